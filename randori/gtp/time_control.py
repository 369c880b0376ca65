"""A player's time, under Canadian byo-yomi as GTP defines it."""

import math
from dataclasses import dataclass

USABLE_TIME_FRACTION = 0.8  # Of the time that is available for a move.
LATENCY_SECONDS = 0.1


@dataclass
class TimeControl:
    """One player's time limits and remaining time.

    It tracks the remaining time itself, in case the controller sends no `time_left`.
    """

    main_seconds: float = 0.0
    period_seconds: float = 1.0  # If positive while `period_stones` is 0, there is no time limit.
    period_stones: int = 0

    def __post_init__(self) -> None:
        self.reset_time()

    def reset_time(self) -> None:
        is_unlimited = self.period_seconds and not self.period_stones
        self.remaining_seconds = math.inf if is_unlimited else self.main_seconds
        self.remaining_stones = 0  # In the current period; 0 during main time.
        self.record_move(0)  # Starts the first period if there is no main time.

    def compute_move_seconds(self, remaining_move_count: int) -> float:
        """Return the time budget of the next move."""
        if self.remaining_stones:
            seconds = self.remaining_seconds / self.remaining_stones
        else:
            seconds = self.remaining_seconds / remaining_move_count
            if self.period_stones:
                seconds += self.period_seconds / self.period_stones
        return max(0.0, USABLE_TIME_FRACTION * seconds - LATENCY_SECONDS)

    def record_move(self, elapsed_seconds: float) -> None:
        self.remaining_seconds -= elapsed_seconds
        is_main_time_over = not self.remaining_stones and self.remaining_seconds <= 0
        if self.period_stones and (is_main_time_over or self.remaining_stones == 1):
            self.remaining_seconds = self.period_seconds + min(self.remaining_seconds, 0)
            self.remaining_stones = self.period_stones
        elif self.remaining_stones:
            self.remaining_stones -= 1
