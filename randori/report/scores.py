"""The measures by which runs are compared, and a run's score in one of them."""

from typing import NamedTuple

from randori.runs.scores import format_number


class Measure(NamedTuple):
    """A quantity by which runs are ranked. Only scores of one measure are ranked together."""

    name: str
    template: str | None = None  # A format string. By default, `format_number` is used.
    sign: int = 1  # -1 if lower values are better.

    def format_value(self, value: float) -> str:
        return self.template.format(value) if self.template else format_number(value)


class Score(NamedTuple):
    """An estimate, with its 95% confidence interval if it has one."""

    value: float
    interval: list[float] | None
    source: str  # What was measured, such as "exact" or "50 episodes".


Scores = dict[Measure, Score]


def format_score(measure: Measure, score: Score) -> str:
    """Format `score` as in "473 (452 to 494; 50 episodes)"."""
    details = [score.source]
    if score.interval:
        details.insert(0, " to ".join(map(measure.format_value, score.interval)))
    return f"{measure.format_value(score.value)} ({'; '.join(details)})"
