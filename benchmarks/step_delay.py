"""A slow environment. This module imports little, because every worker imports it."""

import time
from typing import Any

import gymnasium

STEP_DELAY_SECONDS = 0.005


class StepDelay(gymnasium.Wrapper):
    """A wrapper that sleeps in each step, as a remote simulator would."""

    def step(self, action: Any) -> Any:
        time.sleep(STEP_DELAY_SECONDS)
        return self.env.step(action)
