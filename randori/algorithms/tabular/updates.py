"""Q(s,a) += α [r + γ X − Q(s,a)], from Sutton and Barto (2018), sections 6.4 to 6.6."""

import math
from typing import NamedTuple

from randori.core.arrays import Array
from randori.core.jit import inline_kernel, kernel
from randori.envs.batched_env import TERMINAL

Q_LEARNING, SARSA, EXPECTED_SARSA = range(3)


class Transitions(NamedTuple):
    """A batch of n transitions in chronological order. The field names are a record's keys."""

    states: Array  # unsigned [n]
    actions: Array  # unsigned [n]
    rewards: Array  # float32 [n]
    continuations: Array  # int8 [n]: 1; 0 if terminal; or -1 if the opponent moves next.
    next_states: Array  # unsigned [n]
    next_actions: Array  # unsigned [n]: the actions that were taken in `next_states`.
    next_masks: Array  # bool [n, actions]


@inline_kernel
def compute_next_value(
    rule: int, q_values: Array, mask: Array, next_action: int, epsilon: float
) -> float:
    """Return X, the only term in which the rules differ, from the next state's `q_values`."""
    if rule == SARSA:
        return float(q_values[next_action])
    max_value = -math.inf
    value_sum = 0.0
    legal_count = 0
    for action in range(len(q_values)):
        max_value = max(max_value, q_values[action] if mask[action] else -math.inf)
        value_sum += q_values[action] * mask[action]
        legal_count += mask[action]
    if legal_count == 0:  # The episode was truncated in a state with no legal action.
        return 0.0
    if rule == Q_LEARNING:
        return max_value
    return (1 - epsilon) * max_value + epsilon * value_sum / legal_count


@kernel
def apply_updates(
    table: Array, steps: Transitions, rule: int, alpha: float, gamma: float, epsilon: float
) -> float:
    """Update `table` [states, actions] in place, and return the mean absolute TD error."""
    error_sum = 0.0
    for t in range(len(steps.states)):
        target = float(steps.rewards[t])
        if steps.continuations[t] != TERMINAL:
            next_q_values = table[steps.next_states[t]]
            next_value = compute_next_value(
                rule, next_q_values, steps.next_masks[t], steps.next_actions[t], epsilon
            )
            target += gamma * steps.continuations[t] * next_value
        error = target - table[steps.states[t], steps.actions[t]]
        table[steps.states[t], steps.actions[t]] += alpha * error
        error_sum += abs(error)
    return error_sum / len(steps.states)


@kernel
def mark_legal_actions(known_legal: Array, steps: Transitions) -> None:
    """Set `known_legal` [states, actions] for each action that `steps` shows to be legal."""
    for t in range(len(steps.states)):
        known_legal[steps.states[t], steps.actions[t]] = True
        if steps.continuations[t] != TERMINAL:
            for action in range(known_legal.shape[1]):
                known_legal[steps.next_states[t], action] |= steps.next_masks[t, action]
