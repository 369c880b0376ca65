"""The bookkeeping of every trainer that samples its batches from a replay window."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from randori.algorithms.base import Experience, Trainer
from randori.algorithms.replay_buffer import ReplayBuffer
from randori.core.arrays import Arrays


class ReplayTrainer(Trainer):
    """A trainer that draws `samples_per_step` samples from `window` for each step that is added.

    Steps that are added while `window` has fewer than `warmup_steps` rows earn no samples.
    """

    checkpoints_pending_samples: ClassVar[bool] = True  # If false, a resumed run starts with none.

    def __init__(
        self, window: ReplayBuffer, batch_size: int, samples_per_step: float, warmup_steps: int = 0
    ) -> None:
        self.replay_buffer = window
        self._batch_size = batch_size
        self._samples_per_step = samples_per_step
        self._warmup_steps = min(warmup_steps, window.capacity)
        self._pending_sample_count = 0.0

    @abstractmethod
    def refill(self, experience: Experience) -> None:
        """Validate `experience` and append its rows to `window`."""

    def store_new_experience(self, experience: Experience) -> None:
        """Like `refill`. Override it to update statistics that a checkpoint already includes."""
        self.refill(experience)

    def add(self, experience: Experience) -> None:
        self.store_new_experience(experience)
        if len(self.replay_buffer) >= self._warmup_steps:
            self._pending_sample_count += experience.steps * self._samples_per_step

    def window_steps(self) -> int:
        return self.replay_buffer.capacity

    def has_work(self) -> bool:
        return self.replay_buffer.can_sample and self._pending_sample_count >= self._batch_size

    def claim_batches(self, max_count: int) -> int:
        """Deduct up to `max_count` batches from the pending samples, and return their number."""
        batch_count = min(max_count, int(self._pending_sample_count // self._batch_size))
        self._pending_sample_count -= batch_count * self._batch_size
        return batch_count

    def state(self) -> Arrays:
        if not self.checkpoints_pending_samples:
            return super().state()
        return super().state() | {"samples_owed": np.array(self._pending_sample_count)}

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        if self.checkpoints_pending_samples:
            self._pending_sample_count = state["samples_owed"].item()
