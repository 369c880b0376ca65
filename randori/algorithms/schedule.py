"""Settings that change with the used fraction of a run's budget."""

import math
from dataclasses import dataclass

from randori.core.settings import Fraction, NonNegativeFloat


@dataclass(frozen=True)
class Schedule:
    """A value as a function of progress, which is the used fraction of the run's budget.

    It is `start` up to the progress `hold`, and then changes linearly to reach `end` at `until`.
    A run that is extended stretches its schedules over the new total. The field defaults give a
    linear schedule to user-defined algorithms; conf/ states every field of the built-in ones.
    """

    start: NonNegativeFloat
    end: NonNegativeFloat
    hold: Fraction = 0.0
    until: Fraction = 1.0
    stepped: bool = False  # If true, it is √(start · end) between `hold` and `until`.

    def __post_init__(self) -> None:
        if self.hold > self.until:
            raise ValueError(f"hold ({self.hold}) must not come after until ({self.until})")

    def check_fraction_range(self, name: str) -> None:
        """Raise `ValueError`, naming the setting `name`, if the value can exceed 1."""
        if max(self.start, self.end) > 1:
            raise ValueError(f"{name} must stay between 0 and 1, got {self.start} to {self.end}")

    def at(self, progress: float) -> float:
        if progress <= self.hold:
            return self.start
        if progress >= self.until:
            return self.end
        if self.stepped:
            return math.sqrt(self.start * self.end)
        duration = self.until - self.hold
        return self.start + (self.end - self.start) * (progress - self.hold) / duration
