"""The transition tables of small environments, for fast stepping and for exact returns."""

from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, TimeLimit

from randori.core.arrays import Array

# A subclass, a wrapper or a factory could deviate from the table, so only these classes qualify.
_TABULAR_ENTRY_POINTS = {
    "gymnasium.envs.toy_text.frozen_lake:FrozenLakeEnv",
    "gymnasium.envs.toy_text.cliffwalking:CliffWalkingEnv",
    "gymnasium.envs.toy_text.taxi:TaxiEnv",
}

# The fields are in the order of the tuples in Gymnasium's table `P`.
TRANSITION_DTYPE = np.dtype(
    [
        ("probability", np.float64),
        ("next_state", np.int32),
        ("reward", np.float32),
        ("is_terminal", np.bool_),
    ],
    align=True,
)


class TransitionModel(NamedTuple):
    """The complete dynamics of a finite Markov decision process."""

    transitions: Array  # TRANSITION_DTYPE [states, actions, max transitions], zero-padded.
    start_probabilities: Array  # float64 [states]: the initial state distribution.
    masks: Array  # bool [states, actions]
    time_limit: int


def _is_described_by_table(env: gymnasium.Env[Any, Any]) -> bool:
    base_env: Any = env
    while type(base_env) in (TimeLimit, OrderEnforcing):
        base_env = base_env.env
    return (
        base_env is env.unwrapped
        and base_env.spec is not None
        and base_env.spec.entry_point in _TABULAR_ENTRY_POINTS
        and not getattr(base_env, "fickle_passenger", False)
        and base_env.render_mode != "human"
    )


def extract_transition_model(env: gymnasium.Env[Any, Any]) -> TransitionModel | None:
    """Returns None unless the transition table of `env` fully determines its behaviour."""
    if not _is_described_by_table(env):
        return None

    base_env: Any = env.unwrapped
    state_count = int(base_env.observation_space.n)
    action_count = int(base_env.action_space.n)
    max_transition_count = max(
        len(entries) for row in base_env.P.values() for entries in row.values()
    )
    transitions = np.zeros((state_count, action_count, max_transition_count), TRANSITION_DTYPE)
    for state, action in np.ndindex(state_count, action_count):
        entries = [tuple(entry) for entry in base_env.P[state][action]]
        transitions[state, action, : len(entries)] = entries

    masks = np.ones((state_count, action_count), np.bool_)
    if hasattr(base_env, "action_mask"):
        masks[:] = [base_env.action_mask(state) for state in range(state_count)]
    start_probabilities = np.array(base_env.initial_state_distrib)
    time_limit = env.get_wrapper_attr("_max_episode_steps")
    return TransitionModel(transitions, start_probabilities, masks, time_limit)


def compute_expected_return(model: TransitionModel, actions: Array | None) -> float:
    """The expected undiscounted return within the time limit, by backward induction.

    `actions` [states] is a deterministic policy. With None, the return is the optimal one.
    """
    states = np.arange(len(model.start_probabilities))
    transitions = model.transitions if actions is None else model.transitions[states, actions, None]
    is_allowed = model.masks if actions is None else True
    probabilities = transitions["probability"]
    rewards = np.where(is_allowed, (probabilities * transitions["reward"]).sum(2), -np.inf)
    continuation_probabilities = probabilities * ~transitions["is_terminal"]
    next_states = transitions["next_state"].astype(np.intp)

    values = np.zeros(len(states))
    for _ in range(model.time_limit):
        previous_values = values
        action_values = rewards + (continuation_probabilities * values[next_states]).sum(2)
        values = action_values.max(1)
        if np.array_equal(previous_values, values):
            break
    return float(model.start_probabilities @ values)
