"""Renders the report from page.html."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import jinja2

from randori.report import charts
from randori.report.groups import find_differing_settings
from randori.report.ranking import Ranking
from randori.report.ratings import name_history_measure
from randori.report.results import RunResult, TaskResults
from randori.report.scores import format_score
from randori.runs.output_files import FileFormat
from randori.runs.scores import MEAN_SCORE, format_number, select_main_metric

_COUNTER_METRICS = ("steps", "seconds", "episodes", "updates")
# These and the main metric are also plotted over time.
_LEARNING_METRICS = (MEAN_SCORE, "elo", "exploring_return")


def _is_html_page(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(256).lstrip().lower().startswith((b"<!doctype html", b"<html"))


HTML_FORMAT = FileFormat("an HTML page", _is_html_page)


def _layout_intervals(ranking: Ranking) -> list[list[float]]:
    """Return each group's lower bound, value and upper bound, in percent of a common axis."""
    rows = []
    for group in ranking.groups:
        lower_bound, upper_bound = group.score.interval or [group.score.value] * 2
        rows.append([lower_bound, group.score.value, upper_bound])
    minimum = min(map(min, rows))
    maximum = max(map(max, rows))
    if minimum == maximum:
        return [[50.0] * 3 for _ in rows]
    return [[round(100 * (x - minimum) / (maximum - minimum), 1) for x in row] for row in rows]


def _build_curve_section(
    groups: dict[str, list[RunResult]], styles: dict[str, charts.LineStyle]
) -> dict[str, Any]:
    """Return the template variables for the curves of groups that are in the same stage."""
    lines = [(styles[label], [result.run for result in group]) for label, group in groups.items()]
    runs = [run for _, line_runs in lines for run in line_runs]
    metric_names = dict.fromkeys(name for run in runs for row in run.metrics_rows for name in row)
    main_metrics = [select_main_metric(run.config).name for run in runs]
    score_names = dict.fromkeys([*main_metrics, *_LEARNING_METRICS])
    learning_metrics = [name for name in score_names if name in metric_names]
    excluded_metrics = {*_COUNTER_METRICS, *learning_metrics, "steps_per_second"}
    other_metrics = [name for name in metric_names if name not in excluded_metrics]
    learning_charts = [
        charts.plot_metric(lines, x_metric, y_metric)
        for y_metric in learning_metrics
        for x_metric in ("steps", "seconds")
    ]
    histories = [
        (styles[label], result.rating_history)
        for label, (result, *_) in groups.items()
        if result.rating_history
    ]
    if histories:
        measure_name = name_history_measure(runs[0].config.game)
        learning_charts.append(charts.plot_ratings(measure_name, histories))
    return {
        "stage": runs[0].config.stage,
        "groups": groups,
        "learning_charts": [
            *learning_charts,
            charts.plot_metric(lines, "seconds", "steps_per_second"),
        ],
        "other_charts": [charts.plot_metric(lines, "steps", name) for name in other_metrics],
    }


def _build_section(task: TaskResults) -> dict[str, Any]:
    """Return the template variables for one task. Curves are compared only within a stage."""
    styles = dict(zip(task.groups, charts.list_line_styles(len(task.groups)), strict=True))
    groups_by_stage = defaultdict[str | None, dict[str, list[RunResult]]](dict)
    for label, group in task.groups.items():
        if any(result.run.metrics_rows for result in group):
            groups_by_stage[group[0].run.config.stage][label] = group
    runs = [result.run for result in task.results]
    return {
        "task": task,
        "styles": styles,
        "curve_sections": [
            _build_curve_section(groups, styles) for groups in groups_by_stage.values()
        ],
        "differing_settings": find_differing_settings(runs),
    }


def render_page(tasks: list[TaskResults], errors: dict[str, str]) -> str:
    """`errors` holds the reason why each of its runs is missing from `tasks`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,  # A misspelt attribute raises, instead of being blank.
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        format_number=format_number, format_score=format_score, layout_intervals=_layout_intervals
    )
    return environment.get_template("page.html").render(
        sections=list(map(_build_section, tasks)),
        results=[result for task in tasks for result in task.results],
        errors=errors,
    )
