"""Extracts curves from metrics, averages them over seeds, and selects the range to show."""

from typing import NamedTuple

import numpy as np

from randori.core.arrays import Array, Metrics

MAX_POINT_COUNT = 100  # On one curve.
OUTLIER_FACTOR = 8  # Relative to the curves' late magnitude: this much larger triggers clipping.
CLIP_FACTOR = 3  # Relative to the same magnitude: the values that then remain visible.
MAX_CLIPPED_FRACTION = 0.4
MIN_RELATIVE_RANGE = 1e-3  # A smaller range is drawn as a constant.


class Band(NamedTuple):
    """The mean and the range of several curves. Each field is float64 [n]."""

    xs: Array
    means: Array
    minima: Array
    maxima: Array


def extract_curve(rows: list[Metrics], x_metric: str, y_metric: str) -> Array:
    """Return float [2, n], sorted by x. Adjacent points are averaged down to `MAX_POINT_COUNT`.

    Seconds count from the first row, since only the first run of a sweep pays for most start-up.
    """
    points = np.array(
        sorted(
            (row[x_metric], row[y_metric]) for row in rows if y_metric in row and x_metric in row
        ),
        np.float64,
    ).reshape(-1, 2)
    if x_metric == "seconds" and len(points):
        points[:, 0] -= next(row["seconds"] for row in rows if "seconds" in row)
    if len(points) > MAX_POINT_COUNT:
        points = np.array([chunk.mean(axis=0) for chunk in np.array_split(points, MAX_POINT_COUNT)])
    return points.T


def aggregate_curves(curves: list[Array]) -> Band:
    """Average `curves` over the range of x that all of them cover, which may be empty.

    Elsewhere, the mean would jump whenever a curve started or ended.
    """
    xs = np.unique(np.concatenate([curve[0] for curve in curves]))
    xs = xs[xs >= max(curve[0, 0] for curve in curves)]
    xs = xs[xs <= min(curve[0, -1] for curve in curves)]
    xs = xs[np.linspace(0, len(xs) - 1, min(len(xs), MAX_POINT_COUNT)).round().astype(int)]
    ys = np.array([np.interp(xs, *curve) for curve in curves])
    return Band(xs, ys.mean(axis=0), ys.min(axis=0), ys.max(axis=0))


def split_outside_band(curve: Array, band: Band) -> list[Array]:
    """Return the parts of `curve` before and after `band`, each extended to the band's edge."""
    if not len(band.xs):
        return [curve]
    edge_xs = band.xs[[0, -1]]
    edges = np.array([edge_xs, np.interp(edge_xs, *curve)])
    parts = (
        np.hstack([curve[:, curve[0] < edge_xs[0]], edges[:, :1]]),
        np.hstack([edges[:, 1:], curve[:, curve[0] > edge_xs[1]]]),
    )
    return [part for part in parts if part.shape[1] > 1]


def select_y_limits(series: list[Array]) -> tuple[float, float] | None:
    """Return the y limits for the runs' `series`, or None if they should enclose all values.

    A minority of values of a far larger magnitude than the late ones would flatten all the rest,
    so the limits exclude them. A constant is centred.
    """
    values = np.concatenate(series)
    largest_magnitude = float(np.abs(values).max())
    if np.ptp(values) <= MIN_RELATIVE_RANGE * largest_magnitude:
        margin = 0.1 * largest_magnitude or 1.0
        return float(values.mean()) - margin, float(values.mean()) + margin

    late_magnitude = max(float(np.median(np.abs(ys[len(ys) // 2 :]))) for ys in series)
    visible_values = values[np.abs(values) <= CLIP_FACTOR * late_magnitude]
    clipped_fraction = 1 - len(visible_values) / len(values)
    has_outliers = 0 < OUTLIER_FACTOR * late_magnitude < largest_magnitude
    if not has_outliers or clipped_fraction > MAX_CLIPPED_FRACTION:
        return None
    margin = 0.1 * max(float(np.ptp(visible_values)), late_magnitude)
    return float(visible_values.min()) - margin, float(visible_values.max()) + margin
