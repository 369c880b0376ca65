"""The trainer of the tabular algorithms."""

from typing import Literal

import numpy as np

from randori.algorithms.base import Experience, Trainer
from randori.algorithms.schedule import Schedule
from randori.algorithms.tabular import updates
from randori.algorithms.tabular.actor import get_record_dtypes
from randori.core.arrays import Array, Arrays, Metrics
from randori.core.errors import RandoriError

UpdateRule = Literal["q_learning", "sarsa", "expected_sarsa"]

_RULE_CODES: dict[UpdateRule, int] = {
    "q_learning": updates.Q_LEARNING,
    "sarsa": updates.SARSA,
    "expected_sarsa": updates.EXPECTED_SARSA,
}


class TabularTrainer(Trainer):
    """A trainer that applies each transition to the Q-table once, in order of arrival."""

    def __init__(
        self, table: Array, rule: UpdateRule, gamma: float, alpha: Schedule, epsilon: Schedule
    ) -> None:
        self._table = table  # float64 [states, actions]
        self._known_legal = np.zeros(table.shape, np.bool_)  # [states, actions]
        self._rule_code = _RULE_CODES[rule]
        self._gamma = gamma
        self._alpha_schedule = alpha
        self._epsilon_schedule = epsilon
        self._epsilon = epsilon.at(0)
        # Each record's transitions, and the ε with which they were generated.
        self._pending_records: list[tuple[updates.Transitions, float]] = []

    def add(self, experience: Experience) -> None:
        step_count = experience.steps
        state_count, action_count = self._table.shape
        dtypes = get_record_dtypes(self._table)
        mask_bit_count = step_count * action_count
        packed_masks = experience.take("next_masks", np.uint8, (mask_bit_count + 7) // 8)
        mask_bits = np.unpackbits(packed_masks, count=mask_bit_count)
        steps = updates.Transitions(
            experience.take("states", dtypes.states, step_count, below=state_count),
            experience.take("actions", dtypes.actions, step_count, below=action_count),
            experience.take("rewards", np.float32, step_count),
            experience.take("continuations", np.int8, step_count),
            experience.take("next_states", dtypes.states, step_count, below=state_count),
            experience.take("next_actions", dtypes.actions, step_count, below=action_count),
            mask_bits.view(np.bool_).reshape(step_count, action_count),
        )
        epsilon = experience.take("epsilon", np.float64).item()
        self._pending_records.append((steps, epsilon))

    def has_work(self) -> bool:
        return bool(self._pending_records)

    def update(self, progress: float) -> Metrics:
        alpha = self._alpha_schedule.at(progress)
        td_errors = []
        for steps, epsilon in self._pending_records:
            updates.mark_legal_actions(self._known_legal, steps)
            td_error = updates.apply_updates(
                self._table, steps, self._rule_code, alpha, self._gamma, epsilon
            )
            td_errors.append(td_error)
        self._pending_records.clear()
        self.updates += 1
        self._epsilon = self._epsilon_schedule.at(progress)
        mean_td_error = sum(td_errors) / len(td_errors)
        return {"td_error": mean_td_error, "alpha": alpha, "epsilon": self._epsilon}

    def weights(self) -> Arrays:
        return {
            "table": self._table.copy(),
            "known_legal": self._known_legal.copy(),
            "epsilon": np.array(self._epsilon),
        }

    def start_from(self, weights: Arrays) -> None:
        if "table" not in weights or weights["table"].shape != self._table.shape:
            raise RandoriError(f"the saved weights are not a table of shape {self._table.shape}")
        self._table = weights["table"].copy()
        self._known_legal = weights["known_legal"].copy()

    def state(self) -> Arrays:
        return {"epsilon": np.array(self._epsilon)}

    def restore(self, state: Arrays) -> None:
        self._epsilon = state["epsilon"].item()
