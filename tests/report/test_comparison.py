"""The arithmetic of the report's curves and rankings."""

import numpy as np
import pytest

from randori.report.charts import format_tick, list_line_styles
from randori.report.curves import (
    aggregate_curves,
    extract_curve,
    select_y_limits,
    split_outside_band,
)
from randori.report.ranking import compute_welch_p_value, rank_groups
from randori.report.ratings import list_ring_pairings
from randori.report.scores import Measure, Score

MEASURE = Measure("Return")


def select_limits(*ys):
    return select_y_limits([np.array(ys, float)])


def rank_values(**values_by_label):
    (ranking,) = rank_groups(
        {
            label: [{MEASURE: Score(value, None, "exact")} for value in values]
            for label, values in values_by_label.items()
        }
    )
    return ranking


def test_band_covers_only_the_range_in_which_every_curve_has_data():
    curves = [np.array([[0, 2], [0, 4]]), np.array([[1, 3, 4], [0, 6, 8]])]
    band = aggregate_curves(curves)
    assert [column.tolist() for column in band] == [[1, 2], [1, 3.5], [0, 3], [2, 4]]
    parts = [part.tolist() for curve in curves for part in split_outside_band(curve, band)]
    assert parts == [[[0, 1], [0, 2]], [[2, 3, 4], [3, 6, 8]]]


def test_curves_without_common_range_have_no_mean():
    curves = [np.array([[start, start + 1], [-5000, -13]]) for start in (0, 7)]
    band = aggregate_curves(curves)
    assert band.means.size == 0
    assert np.array_equal(split_outside_band(curves[0], band), curves[:1])


def test_seconds_exclude_start_up():
    rows = [{"seconds": 8.0, "steps": 1}, {"seconds": 9.5, "steps": 2, "score": 3}]
    assert extract_curve(rows, "seconds", "score").tolist() == [[1.5], [3]]


def test_y_limits_centre_a_constant_with_rounding_errors():
    assert select_limits(0.1, 0.1 + 1e-17, 0.1 - 3e-17) == pytest.approx((0.09, 0.11))


def test_y_limits_exclude_early_outliers_but_not_a_rise():
    assert select_limits(-5000, -800, -120, -60, -50, -40, -50, -20) == pytest.approx((-130, -10))
    assert select_limits(20, 100, 500, 500, 500, 500) is None


@pytest.mark.parametrize(
    ("value", "expected"), [(-0.00025, "−0.00025"), (-0.0, "0"), (2500, "2500"), (1.5e6, "1.5M")]
)
def test_tick_has_its_sign_and_magnitude(value, expected):
    assert format_tick(value) == expected


@pytest.mark.parametrize("count", [8, 9, 100])
def test_groups_have_distinct_colours(count):
    assert len({style.colour for style in list_line_styles(count)}) == count


def test_ranking_has_student_interval_over_seeds():
    ranking = rank_values(low=[1, 2, 3], high=[11, 12, 13])
    best = ranking.groups[0]
    half_width = 4.3027 / np.sqrt(3)  # The 97.5% quantile with 2 degrees of freedom.
    assert (best.rank, best.label, best.score.value) == (1, "high", 12)
    assert best.score.interval == pytest.approx([12 - half_width, 12 + half_width], abs=1e-3)
    assert ranking.describe_leader() == "high is significantly better than every other group."


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([1, 5], [2, 3], "a leads, but not significantly over b."),
        ([0.7402, 0.7402], [0.7402], "a is tied with b."),
        ([9], [1], "a leads, but one seed cannot show that this is more than chance."),
    ],
)
def test_ranking_does_not_overstate_a_lead(first, second, expected):
    assert rank_values(a=first, b=second).describe_leader() == expected


def test_welch_p_value_matches_scipy():
    from scipy.stats import ttest_ind

    first, second = np.array([1.0, 4, 2, 8]), np.array([9.0, 7, 10])
    expected = ttest_ind(first, second, equal_var=False).pvalue
    assert compute_welch_p_value(first, second) == pytest.approx(expected)


@pytest.mark.parametrize(("count", "expected"), [(1, 0), (2, 1), (7, 21), (41, 123)])
def test_pairing_count_is_linear_in_run_count(count, expected):
    assert len(list_ring_pairings(list(range(count)))) == expected
