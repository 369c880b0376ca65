"""Greedy and ε-greedy action selection, for tables and networks."""

import math

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import managed_kernel, sample_integer, sample_uniform


@managed_kernel
def sample_epsilon_greedy(q_values: Array, masks: Array, epsilon: float, rng_state: Array) -> Array:
    """Return an action for each row of `q_values` and `masks`, both [n, actions].

    It is drawn uniformly from the legal actions with probability `epsilon`, and otherwise from
    the legal actions with the highest value.
    """
    row_count, action_count = q_values.shape
    actions = np.zeros(row_count, np.int64)
    candidates = np.zeros(action_count + 1, np.int64)
    for row in range(row_count):
        max_value = -math.inf
        for action in range(action_count):
            max_value = max(max_value, q_values[row, action] if masks[row, action] else -math.inf)
        threshold = -math.inf if sample_uniform(rng_state) < epsilon else max_value
        candidate_count = 0
        for action in range(action_count):
            # No branch: the entry is overwritten unless the action is a candidate.
            candidates[candidate_count] = action
            candidate_count += masks[row, action] & (q_values[row, action] >= threshold)
        actions[row] = candidates[sample_integer(rng_state, candidate_count)]
    return actions


def select_greedy_actions(q_values: Array, masks: Array) -> Array:
    """Return each row's first legal action of highest value, so that a policy is deterministic."""
    actions: Array = np.where(masks, q_values, -np.inf).argmax(axis=1)
    return actions
