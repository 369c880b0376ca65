"""The report's charts, as inline SVG elements that follow the page's theme."""

import colorsys
import contextlib
import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter

from randori.core.arrays import Array
from randori.report import curves
from randori.report.runs import RunData
from randori.report.scores import Score
from randori.runs.scores import format_number

MAX_MARKER_COUNT = 13  # A curve with more points is drawn without markers.
SIZE_POINTS = (330, 208)
CHARACTER_WIDTH_POINTS = 6.0
# Each has a contrast of at least 3:1 with the background of both themes.
_COLOURS = ("#14948a", "#e0612a", "#5578e6", "#c44fad", "#97851a", "#7d8794", "#2b9a3e", "#e0425a")
_DASH_PATTERNS = ((), (4, 2), (1, 1.5))  # In line widths.
# Matplotlib accepts only literal colours, so these stand for the page's CSS variables.
_THEME_VARIABLES = {"#010101": "--text", "#020202": "--muted", "#030303": "--rule"}
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "text.color": "#010101",
    "axes.edgecolor": "#020202",
    "axes.labelcolor": "#020202",
    "xtick.color": "#020202",
    "ytick.color": "#020202",
    "grid.color": "#030303",
}


class LineStyle(NamedTuple):
    """The appearance of one group's lines."""

    colour: str
    dashes: tuple[float, ...] = ()


def list_line_styles(count: int) -> list[LineStyle]:
    """Return `count` styles of distinct colours. If those must be similar, dashes differ too."""
    if count <= len(_COLOURS):
        return [LineStyle(colour) for colour in _COLOURS[:count]]
    return [
        LineStyle(
            matplotlib.colors.to_hex(colorsys.hls_to_rgb(index / count, 0.48, 0.6)),
            _DASH_PATTERNS[index % len(_DASH_PATTERNS)],
        )
        for index in range(count)
    ]


def format_tick(value: float, _position: object = None) -> str:
    """Format a tick in full, so that no offset or multiplier has to be read from elsewhere."""
    if 1e4 <= abs(value) < 1e15:
        return EngFormatter(sep="").format_eng(value)
    return f"{value + 0.0:.6g}".replace("-", "−")


@contextlib.contextmanager
def _open_chart(output: io.StringIO, title: str, x_label: str) -> Iterator[Axes]:
    """Yield axes to draw on, and then write the figure to `output` as an SVG document."""
    width_points, height_points = SIZE_POINTS
    with matplotlib.rc_context(_STYLE):
        figure = Figure((width_points / 72, height_points / 72))
        axes = figure.add_subplot(title=title, xlabel=x_label)
        axes.grid(axis="y")
        axes.xaxis.set_major_formatter(FuncFormatter(format_tick))
        axes.yaxis.set_major_formatter(FuncFormatter(format_tick))
        axes.locator_params(nbins=6)
        yield axes
        label_length = max(len(format_tick(tick)) for tick in axes.get_yticks())
        left_fraction = (CHARACTER_WIDTH_POINTS * max(4, label_length) + 12) / width_points
        figure.subplots_adjust(left=left_fraction, bottom=0.17, right=0.96, top=0.89)
        empty_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(output, format="svg", metadata=empty_metadata, transparent=True)


def _extract_svg_element(output: io.StringIO) -> str:
    """Remove the XML prolog, which is not valid inside HTML, and insert the theme's colours."""
    document = output.getvalue()
    for colour, variable in _THEME_VARIABLES.items():
        document = document.replace(f": {colour}", f": var({variable})")
    return document[document.index("<svg") :]


def _apply_y_limits(axes: Axes, series: list[Array]) -> None:
    """Set the limits of the y axis, and state the extent of any values that they exclude."""
    limits = curves.select_y_limits(series)
    if limits is None:
        return
    axes.set_ylim(limits)
    extreme_value = float(max(np.concatenate(series), key=abs))
    if not limits[0] <= extreme_value <= limits[1]:
        note = f"off scale to {format_number(extreme_value)}"
        axes.set_title(note, loc="right", size=8, color="#020202")


def _draw_group(axes: Axes, style: LineStyle, run_curves: list[Array]) -> None:
    """Draw the mean and the range where all runs have data, and elsewhere each run by itself."""
    band = curves.aggregate_curves(run_curves)
    marker = "o" if len(band.xs) <= MAX_MARKER_COUNT else None
    line_options: dict[str, Any] = {"color": style.colour, "dashes": style.dashes, "marker": marker}
    axes.plot(band.xs, band.means, markersize=3, **line_options)
    if len(run_curves) > 1:
        axes.fill_between(
            band.xs, band.minima, band.maxima, color=style.colour, alpha=0.18, lw=0, gid="band"
        )
    for curve in run_curves:
        for part in curves.split_outside_band(curve, band):
            axes.plot(*part, markersize=2, lw=0.6, **line_options)


def plot_metric(groups: list[tuple[LineStyle, list[RunData]]], x_metric: str, y_metric: str) -> str:
    output = io.StringIO()
    x_label = "seconds after start-up" if x_metric == "seconds" else x_metric
    with _open_chart(output, y_metric.replace("_", " "), x_label) as axes:
        series = []
        for style, runs in groups:
            all_curves = (
                curves.extract_curve(run.metrics_rows, x_metric, y_metric) for run in runs
            )
            if run_curves := [curve for curve in all_curves if curve.size]:
                _draw_group(axes, style, run_curves)
                series += [curve[1] for curve in run_curves]
        if series:
            _apply_y_limits(axes, series)
    return _extract_svg_element(output)


def plot_ratings(measure_name: str, histories: list[tuple[LineStyle, dict[int, Score]]]) -> str:
    """Each history holds the scores of one run's checkpoints, by their steps."""
    output = io.StringIO()
    with _open_chart(output, f"{measure_name} and 95% intervals of checkpoints", "steps") as axes:
        for (colour, dashes), scores in histories:
            values = [score.value for score in scores.values()]
            bounds = np.transpose(
                [score.interval or [score.value] * 2 for score in scores.values()]
            )
            axes.plot(list(scores), values, color=colour, dashes=dashes, marker="o", markersize=4)
            axes.vlines(list(scores), *bounds, color=colour, alpha=0.6)
    return _extract_svg_element(output)
