"""Ranks groups of runs by their mean score over seeds."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr

from randori.arena.intervals import compute_mean_interval
from randori.core.arrays import Array
from randori.report.scores import Measure, Score, Scores, format_score

SIGNIFICANCE_LEVEL = 0.05


class RankedGroup(NamedTuple):
    """One row of a ranking. With several seeds, the score's interval is over seeds."""

    rank: int  # From 1. Groups with equal scores have the same rank.
    label: str
    score: Score
    seed_values: Array  # float64 [seeds]


class Ranking(NamedTuple):
    """The groups that have a score in one measure, best first."""

    measure: Measure
    groups: list[RankedGroup]

    def describe_leader(self) -> str:
        """Return a sentence that says whether the seeds show the first group to be the best."""
        leader, *others = self.groups
        if tied_labels := [group.label for group in others if group.rank == 1]:
            return f"{leader.label} is tied with {_list_labels(tied_labels)}."
        if any(len(group.seed_values) < 2 for group in (leader, others[0])):
            return f"{leader.label} leads, but one seed cannot show that this is more than chance."
        close_labels = [
            group.label
            for group in others
            if compute_welch_p_value(leader.seed_values, group.seed_values) > SIGNIFICANCE_LEVEL
        ]
        if close_labels:
            return f"{leader.label} leads, but not significantly over {_list_labels(close_labels)}."
        return f"{leader.label} is significantly better than every other group."

    def format_lines(self) -> list[str]:
        rows = [
            f"{group.rank:>3}. {group.label}: {format_score(self.measure, group.score)}"
            for group in self.groups
        ]
        return [f"{self.measure.name}, with 95% intervals:", *rows, self.describe_leader()]

    def to_dict(self) -> dict[str, Any]:
        groups = [
            {"rank": group.rank, "group": group.label, "seeds": len(group.seed_values)}
            | {"mean": group.score.value, "interval": group.score.interval}
            for group in self.groups
        ]
        return {"measure": self.measure.name, "groups": groups}


def _list_labels(labels: list[str]) -> str:
    other_count = len(labels) - 1
    return labels[0] + (f" and {other_count} more" if other_count else "")


def compute_welch_p_value(first: Array, second: Array) -> float:
    """Return the two-sided p-value of Welch's t-test, or 1 if a sample has only one value."""
    sizes = np.array([len(first), len(second)])
    difference = abs(float(first.mean() - second.mean()))
    if sizes.min() < 2 or difference == 0:
        return 1.0
    variances = np.array([first.var(ddof=1), second.var(ddof=1)]) / sizes
    if not variances.any():
        return 0.0
    degrees_of_freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return float(2 * stdtr(degrees_of_freedom, -difference / math.sqrt(variances.sum())))


def _summarize_seeds(label: str, scores: list[Score]) -> RankedGroup:
    values = np.array([score.value for score in scores])
    if len(scores) == 1:
        return RankedGroup(
            0, label, scores[0]._replace(source=f"1 seed, {scores[0].source}"), values
        )
    score = Score(float(values.mean()), compute_mean_interval(values), f"{len(values)} seeds")
    return RankedGroup(0, label, score, values)


def rank_groups(scores_by_label: dict[str, list[Scores]]) -> list[Ranking]:
    """Return a ranking for each measure that two or more groups have. Each run has a `Scores`."""
    rows_by_measure: dict[Measure, list[RankedGroup]] = {}
    for label, run_scores in scores_by_label.items():
        for measure in dict.fromkeys(measure for scores in run_scores for measure in scores):
            seed_scores = [scores[measure] for scores in run_scores if measure in scores]
            rows_by_measure.setdefault(measure, []).append(_summarize_seeds(label, seed_scores))
    return [
        Ranking(measure, _assign_ranks(rows, measure.sign))
        for measure, rows in rows_by_measure.items()
        if len(rows) > 1
    ]


def _assign_ranks(groups: list[RankedGroup], sign: int) -> list[RankedGroup]:
    ranked_groups: list[RankedGroup] = []
    for index, group in enumerate(sorted(groups, key=lambda group: -sign * group.score.value)):
        is_tied = index > 0 and math.isclose(group.score.value, ranked_groups[-1].score.value)
        ranked_groups.append(group._replace(rank=ranked_groups[-1].rank if is_tied else index + 1))
    return ranked_groups
