"""Policy-gradient self-play: each seat's trajectory, what it can see, and the regularisers."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import sampled_from

from benchmarks.biased_rps import EQUILIBRIUM
from examples.kuhn_poker import KuhnPoker
from randori.algorithms.deep.distinct_rows import find_distinct_rows
from randori.algorithms.deep.distributions import create_distribution
from randori.algorithms.deep.features import Features
from randori.algorithms.deep.game_batch import GameBatch, TurnResult
from randori.algorithms.deep.game_simulators import RuleSimulator, TreeSimulator
from randori.algorithms.deep.seat_recorder import SeatRecorder
from randori.algorithms.deep.trajectories import Trajectories
from randori.algorithms.opponent_pool import OpponentPool
from randori.algorithms.policy_gradient.magnet import Magnet
from randori.arena.player_factory import PlayerOptions, open_players
from randori.conf.compose import compose_run
from randori.conf.overrides import parse_overrides
from randori.core.errors import RandoriError
from randori.games import game_tree
from randori.games.object_game import create_game
from randori.runs.directory import RunDirectory
from tests.helpers import REPOSITORY, compose_config, resume_training, run_training, wait_until
from tests.toy_games import SecondMoveWins

KUHN_ENV = f"env={REPOSITORY}/examples/kuhn_poker.py"
CARD_COUNT = 3  # The first columns of an observation in Kuhn poker.


class StackedKuhnPoker(KuhnPoker):
    """Kuhn poker with a fixed deal."""

    def __init__(self, deal: str = "QK"):
        super().__init__()
        self.deal = deal

    def get_outcome_probabilities(self):
        return {self.deal[len(self.cards)]: 1.0}


class LoadedKuhnPoker(KuhnPoker):
    """Kuhn poker in which the first card is a queen, king or ace with unequal probabilities."""

    def get_outcome_probabilities(self):
        if self.cards:
            return super().get_outcome_probabilities()
        return {"Q": 0.1, "K": 0.3, "A": 0.6}


def record_turn(recorder, label, player, score, final_scores=None):
    """Record one move of game 0, whose observation is `label`."""
    row = np.array([[label]], np.float32)
    ended = np.array([final_scores is not None])
    scores = np.array(final_scores or [], float).reshape(-1, 2)
    zero = np.zeros(1, np.int64)
    result = TurnResult(zero, np.array([player]), np.array([score], float), ended, scores)
    recorder.add_steps(zero, row, np.ones((1, 1), bool), row, zero, zero, result)


def test_step_lasts_until_the_same_seat_moves_again():
    recorder = SeatRecorder(SecondMoveWins(), lookahead_count=0)
    record_turn(recorder, label=10, player=0, score=0)
    record_turn(recorder, label=20, player=1, score=1)
    assert recorder.pop_trajectories() is None

    record_turn(recorder, label=11, player=0, score=3)
    steps = recorder.pop_trajectories()
    assert steps.observations.tolist() == [[10]]
    assert steps.final_observations.tolist() == [[11]]
    assert (steps.rewards.tolist(), steps.continuations.tolist()) == ([3], [1])

    record_turn(recorder, label=12, player=0, score=4)
    record_turn(recorder, label=13, player=0, score=6, final_scores=[9, -5])
    steps = recorder.pop_trajectories()
    assert steps.observations.ravel().tolist() == [11, 12, 13, 20]
    assert steps.rewards.tolist() == [4 - 3, 6 - 4, 9 - 6, -5 - 1]
    assert steps.continuations.tolist() == [1, 1, 0, 0]
    assert steps.last.tolist() == [True, False, True, True]


@pytest.mark.parametrize(("lookahead_count", "is_cut"), [(0, False), (1, True)])
@pytest.mark.parametrize("final_scores", [None, [1, -1]])
def test_trajectory_is_cut_whatever_the_next_action_leads_to(lookahead_count, is_cut, final_scores):
    """A target that bootstraps only if the next action continues the game would be biased."""
    recorder = SeatRecorder(SecondMoveWins(), lookahead_count)
    record_turn(recorder, label=10, player=0, score=0)
    record_turn(recorder, label=11, player=0, score=0, final_scores=final_scores)
    steps = recorder.pop_trajectories()
    if steps is None:
        record_turn(recorder, label=12, player=0, score=0)
        steps = recorder.pop_trajectories()
    assert (steps.observations[0, 0], steps.last[0]) == (10, is_cut)


def test_infinite_score_raises_error():
    recorder = SeatRecorder(SecondMoveWins(), lookahead_count=0)
    record_turn(recorder, label=0, player=0, score=0, final_scores=[np.inf, 0])
    with pytest.raises(RandoriError, match="NaN or infinite"):
        recorder.pop_trajectories()


def collect_steps(config, game, weights):
    actor = config.algorithm.actor(replace(config.make_setup("worker", 0), task=game))
    actor.load(weights)
    return Trajectories(**wait_until(actor.step).arrays)


def list_distinct_inputs(steps, card):
    """Return the distinct observations, masks and logits of the seat that holds `card`."""
    rows = np.hstack([steps.observations, steps.masks, steps.outputs])
    return np.unique(rows[steps.observations[:, "QKA".index(card)] == 1].round(6), axis=0)


@pytest.mark.parametrize("max_node_count", [1000, 0], ids=["tree", "rules"])
def test_other_seats_card_changes_neither_observation_nor_logits(max_node_count, monkeypatch):
    config = compose_config(KUHN_ENV, "algorithm.envs=64")
    weights = config.algorithm.trainer(config.make_setup("learner")).weights()
    monkeypatch.setattr(game_tree, "MAX_NODE_COUNT", max_node_count)
    deals = "KQ", "KA", "QK", "AK"
    steps = {
        deal: collect_steps(config, create_game(StackedKuhnPoker, deal=deal), weights)
        for deal in deals
    }
    inputs = {deal: list_distinct_inputs(steps[deal], "K") for deal in deals}
    assert len(inputs["KQ"]) == len(inputs["QK"]) == 2  # Each seat has two information sets.
    np.testing.assert_array_equal(inputs["KQ"], inputs["KA"])
    np.testing.assert_array_equal(inputs["QK"], inputs["AK"])
    assert not np.array_equal(inputs["KQ"], inputs["QK"])
    for deal_steps in steps.values():  # The critic bootstraps from the seat's own next observation.
        last_observations = deal_steps.observations[deal_steps.last]
        np.testing.assert_array_equal(
            deal_steps.final_observations[:, :CARD_COUNT], last_observations[:, :CARD_COUNT]
        )


def test_tree_simulator_samples_outcomes_with_the_games_probabilities(rng):
    game = create_game(LoadedKuhnPoker)
    simulator = TreeSimulator(game_tree.enumerate_game(game), rng)
    states = simulator.start_games(20_000)
    first_cards = simulator.observe_states(states)[0][:, :CARD_COUNT]
    assert first_cards.mean(axis=0) == pytest.approx([0.1, 0.3, 0.6], abs=0.015)
    for action in (1, 3):  # Bet and call: the first player wins with the ace, and half its kings.
        states = simulator.play_moves(states, np.full(len(states), action))
    assert simulator.get_scores(states)[:, 0].mean() == pytest.approx(2 * (0.6 - 0.1), abs=0.05)


def test_opponents_moves_are_not_the_learners_steps(rng):
    """The learner always bets or calls, and the opponent always checks or folds."""
    game = create_game(KuhnPoker)
    games = GameBatch(game, RuleSimulator(game, rng), 16, rng)
    games.set_opponent(lambda observations, masks: masks.argmax(axis=1), 1.0)
    results = []
    for step in range(6):
        if step == 2:  # The first games, which had no opponent, have ended.
            games.pop_episode_metrics()
        results.append(games.step(games.list_ready_indices(), games.masks.argmax(axis=1) + 1))
    assert all(result.ended.all() for result in results[2:])
    assert set(np.concatenate([result.players for result in results[2:]])) == {0, 1}
    assert games.pop_episode_metrics() == (4 * 16, {"pool_score": 1.0})


def test_pool_retains_its_initial_snapshot_and_restores_its_state(rng):
    pool = OpponentPool({"weight": np.array(0)}, 3, rng)
    for number in range(1, 20):
        pool.add_snapshot({"weight": np.array(number)})
    restored_pool = OpponentPool({}, 3, rng)
    restored_pool.set_state(pool.get_state())
    opponents = set()
    for _ in range(50):
        restored_pool.sample_opponent()
        opponents.add(restored_pool.get_opponent_weights()["opponent/weight"].item())
    assert len(opponents) == 3
    assert 0 in opponents


@pytest.mark.parametrize("step_indices", [[3], [3, 0, 2]])
def test_features_give_each_step_the_output_of_its_row(step_indices):
    features = Features(torch.tensor([[1.0], [2.0]]), torch.tensor([0, 1, 0, 1]))
    outputs = features.select_steps(torch.tensor(step_indices)).apply_network(torch.neg)
    assert outputs.ravel().tolist() == [[-1, -2, -1, -2][index] for index in step_indices]


def test_magnet_is_a_moving_average():
    policy = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(policy.weight)
    magnet = Magnet(policy, horizon=4)
    torch.nn.init.ones_(policy.weight)
    magnet.follow_policy()
    magnet.follow_policy()
    assert magnet.module.weight.item() == pytest.approx(1 - 0.75**2)


def test_divergence_and_barrier_ignore_illegal_actions():
    masks = torch.tensor([[True, True, False]])
    policy = create_distribution(torch.tensor([[1.0, 1.0, 50.0]]).log(), masks)
    magnet = create_distribution(torch.tensor([[1.0, 3.0, 1.0]]).log(), masks)
    assert policy.compute_kl(magnet).item() == pytest.approx(0.5 * np.log(2) + 0.5 * np.log(2 / 3))
    assert magnet.compute_barrier(masks).item() == pytest.approx((np.log(4) + np.log(4 / 3)) / 2)


@given(arrays(np.float32, (20, 3), elements=sampled_from([0.0, 1.0, -2.5])))
def test_distinct_rows_rebuild_the_array(rows):
    distinct_rows, indices = find_distinct_rows(rows)
    assert len(distinct_rows) == len(np.unique(rows, axis=0))
    np.testing.assert_array_equal(distinct_rows[indices], rows)


@pytest.mark.parametrize(
    ("env", "profile", "network"),
    [(KUHN_ENV, "ppo-small_game", "game_mlp"), ("env=connect4", "ppo-game", "game_cnn")],
)
def test_defaults_follow_from_the_games_size_and_shape(env, profile, network):
    layers = compose_run(parse_overrides(["algorithm=ppo", env])).layers
    assert {f"profile={profile}", f"network={network}"} <= set(layers.hydra_overrides)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([KUHN_ENV, "algorithm=alphazero"], "ppo"),
        ([KUHN_ENV, "algorithm=dqn"], "Algorithms that can: actor_critic, ppo, reinforce$"),
        ([KUHN_ENV, "algorithm.self_play.pool_size=3"], "has no effect with"),
        (["algorithm=ppo", "algorithm.self_play.magnet_weight=1"], "needs a game"),
    ],
)
def test_unsupported_combination_raises_error_with_hint(overrides, message):
    with pytest.raises(RandoriError, match=message):
        compose_config(*overrides)


@pytest.mark.parametrize("algorithm", ["ppo", "actor_critic", "reinforce"])
def test_run_with_pool_trains_and_resumes(algorithm, tmp_path):
    pool = "algorithm.self_play.pool_fraction=0.5", "algorithm.self_play.snapshot_updates=1"
    budget = "algorithm.envs=8", "stop.steps=300", "evaluation.episodes=2"
    run_training(tmp_path, f"algorithm={algorithm}", KUHN_ENV, *pool, *budget)
    first_state = RunDirectory(tmp_path).load_latest_checkpoint().state
    resume_training(tmp_path, "stop.steps=600")
    state = RunDirectory(tmp_path).load_latest_checkpoint().state
    assert 1 < first_state["pool_size"] <= state["pool_size"]
    assert any(name.startswith("magnet/") for name in state)
    np.testing.assert_array_equal(
        state["pool/0/policy.0.weight"], first_state["pool/0/policy.0.weight"]
    )


def test_ppo_finds_the_mixed_equilibrium_of_biased_rock_paper_scissors(tmp_path, rng):
    run_training(tmp_path, f"env={REPOSITORY}/benchmarks/biased_rps.py", "stop.steps=1500000")
    with open_players([str(tmp_path)], PlayerOptions(), rng) as (game, (player,)):
        states = np.array([game.parse_position(""), game.parse_position("rock")])
        probabilities = player.select_actions(states).policies
    assert np.abs(probabilities - EQUILIBRIUM).max() < 0.05
