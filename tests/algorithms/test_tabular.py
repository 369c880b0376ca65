"""The update rules, exploration and training results of the tabular algorithms."""

import numpy as np
import pytest

import randori
from randori.algorithms.epsilon_greedy import sample_epsilon_greedy
from randori.algorithms.tabular import updates
from randori.core.jit import create_rng_state
from randori.runs.metrics import read_metrics
from tests.helpers import compose_config, count_suboptimal_actions, run_training


def compute_updated_q(rule, continuation=1, mask=(True, True, True), repeat_count=1):
    """Return Q(0,0), initially 1, after a transition with reward 2 to state 1 and action 2."""
    table = np.array([[1.0, 0, 0], [0, -1, -2]])
    transition = updates.Transitions(
        states=[0],
        actions=[0],
        rewards=np.float32([2]),
        continuations=np.int8([continuation]),
        next_states=[1],
        next_actions=[2],
        next_masks=[mask],
    )
    steps = updates.Transitions(*(np.repeat(column, repeat_count, axis=0) for column in transition))
    updates.apply_updates(table, steps, rule, alpha=0.5, gamma=0.9, epsilon=0.3)
    return table[0, 0]


@pytest.mark.parametrize(
    ("rule", "mask", "next_value"),
    [
        (updates.Q_LEARNING, (True, True, True), 0),
        (updates.Q_LEARNING, (False, True, True), -1),
        (updates.SARSA, (True, True, True), -2),
        (updates.EXPECTED_SARSA, (True, True, True), 0.8 * 0 + 0.1 * -1 + 0.1 * -2),
        (updates.EXPECTED_SARSA, (False, True, True), 0.85 * -1 + 0.15 * -2),
    ],
)
def test_update_rule_matches_manual_calculation(rule, mask, next_value):
    expected = 1 + 0.5 * (2 + 0.9 * next_value - 1)
    assert compute_updated_q(rule, mask=mask) == pytest.approx(expected)


def test_terminal_value_is_zero_and_opponent_value_is_negated():
    assert compute_updated_q(updates.SARSA, continuation=0) == 1.5
    expected = 1 + 0.5 * (2 + 1.8 - 1)
    assert compute_updated_q(updates.SARSA, continuation=-1) == pytest.approx(expected)


def test_updates_are_applied_sequentially():
    assert compute_updated_q(updates.SARSA, continuation=0, repeat_count=2) == 1.75


@pytest.mark.parametrize(
    ("values", "epsilon", "expected"),
    [([0, 0, 0, 0], 0.0, [0, 1 / 3, 1 / 3, 1 / 3]), ([0, -1, -2, -3], 0.3, [0, 0.8, 0.1, 0.1])],
)
def test_epsilon_greedy_breaks_ties_uniformly_among_legal_actions(values, epsilon, expected, rng):
    q_values = np.tile(np.float64(values), (30_000, 1))
    masks = np.tile(np.arange(4) > 0, (30_000, 1))
    actions = sample_epsilon_greedy(q_values, masks, epsilon, create_rng_state(rng))
    assert np.bincount(actions) / len(actions) == pytest.approx(expected, abs=0.01)
    assert actions.min() == 1


def test_sarsa_takes_recorded_next_action_after_loading_new_weights():
    config = compose_config("experiment=cliff", "algorithm=sarsa")
    actor = config.algorithm.actor(config.make_setup("worker"))
    weights = config.algorithm.trainer(config.make_setup("learner")).weights()
    records = []
    for _ in range(50):
        actor.load(weights)
        records.append(actor.step().arrays)
    recorded_next_actions = [record["next_actions"] for record in records[:-1]]
    assert recorded_next_actions == [record["actions"] for record in records[1:]]


def test_q_learning_is_optimal_on_cliff_but_sarsa_has_higher_exploring_return(tmp_path):
    greedy_returns = {}
    exploring_returns = {}
    for algorithm in ("q_learning", "sarsa"):
        status = run_training(tmp_path / algorithm, "experiment=cliff", f"algorithm={algorithm}")
        rows = [row for row in read_metrics(tmp_path / algorithm) if "exploring_return" in row]
        assert all(row["lag"] == 0 for row in rows)
        greedy_returns[algorithm] = status.score
        exploring_returns[algorithm] = np.mean([row["exploring_return"] for row in rows[-100:]])
    assert greedy_returns["q_learning"] == -13
    assert -19 <= greedy_returns["sarsa"] < -13
    assert exploring_returns["sarsa"] > exploring_returns["q_learning"] + 10


@pytest.mark.parametrize("algorithm", ["q_learning", "expected_sarsa"])
def test_taxi_is_solved_with_only_legal_actions(algorithm, tmp_path):
    status = run_training(tmp_path, "env=Taxi-v4", f"algorithm={algorithm}", "stop.steps=8e6")
    assert status.score > 7.83
    agent = randori.load(tmp_path)
    model = status.config.env.model
    assert all(
        model.masks[state, agent.act(state)] for state in np.flatnonzero(model.start_probabilities)
    )


def test_blackjack_agent_accepts_tuple_observations(tmp_path):
    run_training(tmp_path, "env=Blackjack-v1", "stop.steps=50000")
    agent = randori.load(tmp_path)
    assert agent.act((20, 10, 0)) == 0  # Stick.
    assert agent.act((10, 10, 0)) == 1  # Hit.
    assert agent.value((20, 10, 0)) == agent.q_values((20, 10, 0))[0] > 0.2


def test_table_plays_tictactoe_optimally_without_search(tmp_path):
    run_training(tmp_path, "env=tictactoe", "algorithm=q_learning")
    assert count_suboptimal_actions(tmp_path, None) == 0
