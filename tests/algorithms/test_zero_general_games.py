"""Self-play and learning in games with chance, scores and any number of players."""

import numpy as np
import pytest
import torch

import randori
from randori.algorithms.zero.experience import (
    compute_lambda_returns,
    replay_experience,
    unpack_targets,
)
from randori.conf.explain import explain_run
from randori.core.errors import MalformedMessageError, RandoriError
from randori.games.probe import probe_game
from randori.games.rules import CHANCE, MOVER
from randori.networks.score_scaling import ScoreScaling
from randori.networks.shapes import ResidualMlp
from tests import toy_games
from tests.helpers import compose_config


def get_env_target(name):
    return f"{toy_games.__file__}:{name}"


def play_experience(name):
    config = compose_config(f"env={get_env_target(name)}")
    actor = config.algorithm.actor(config.make_setup("worker"))
    actor.load(config.algorithm.trainer(config.make_setup("learner")).weights())
    while (experience := actor.step()) is None:
        pass
    return config.env, experience


def test_lambda_returns_of_three_players_match_hand_computed_values():
    # Backwards from (1, 0, 0): player 0 mixes in .6, giving .8; the outcome's advantage of .2 is
    # subtracted, giving .6; player 2 mixes in .4, giving .2; and player 0 mixes in .2, giving .4.
    returns = compute_lambda_returns(
        np.array([4]),
        np.array([[1.0, 0, 0]]),
        np.array([0, 2, CHANCE, 0]),
        np.float32([0.2, 0.4, 0.2, 0.6]),
        np.array([False, False, True, False]),
        0.5,
        False,
    )
    expected = [[0.4, 0, 0.2], [0.6, 0, 0.2], [0.6, 0, 0], [0.8, 0, 0]]
    assert returns == pytest.approx(np.array(expected))


def test_records_replay_chance_outcomes_exactly():
    game, experience = play_experience("Collector")
    games = replay_experience(experience, game)
    is_chance = games.states[:, MOVER] == CHANCE
    assert is_chance.mean() == 0.5 and not games.is_target[is_chance].any()
    assert games.actions[is_chance].mean() == pytest.approx(0.5, abs=0.1)
    assert games.final_returns.mean() == pytest.approx(experience.metrics["first_player_score"])

    experience.arrays["actions"] = np.where(is_chance, 2, games.actions).astype(np.int16)
    with pytest.raises(MalformedMessageError, match="illegal move"):
        replay_experience(experience, game)


def test_advantages_of_outcomes_have_mean_zero():
    game, experience = play_experience("DiceRace")
    games = replay_experience(experience, game)
    advantages = games.values[games.states[:, MOVER] == CHANCE]
    assert advantages.std() > 0.05
    assert abs(advantages.mean()) < 4 * advantages.std() / len(advantages) ** 0.5


def test_targets_are_scores_still_to_come_starting_with_current_player():
    game, experience = play_experience("ThreePlayerNim")
    targets = unpack_targets(experience, game, value_lambda=1.0)
    games = replay_experience(experience, game)
    last_moves = games.lengths.cumsum() - 1
    is_last = np.isin(np.flatnonzero(games.is_target & ~games.is_random), last_moves)
    last_targets = targets.values[~games.is_random[games.is_target]][is_last]
    assert len(last_targets) and (last_targets == [1, 0, 0]).all()

    game, experience = play_experience("Collector")
    targets = unpack_targets(experience, game, value_lambda=1.0)
    is_last_round = targets.states[:, 2] == game.max_moves - 1
    assert set(targets.values[is_last_round, 0].round(-1)) <= {100, 1000}


def test_score_scaling_starts_at_zero_and_follows_targets():
    scaling = ScoreScaling()
    assert scaling(torch.ones(1)) == 0
    assert scaling.update_statistics(torch.tensor([1000.0, 5000.0])) == 2000
    assert scaling(torch.tensor([-1.0, 0.5])).tolist() == [1000, 4000]


def test_one_player_game_learns_large_scores(tmp_path):
    settings = {"stop.steps": 20_000, "runtime": "inline", "run_dir": str(tmp_path / "run")}
    randori.train(env=get_env_target("Collector"), seed=0, **settings)
    player = randori.load(tmp_path / "run", simulations=0)
    assert (player.act("heads"), player.act("tails")) == ("left", "right")
    assert player.value("tails left heads") == pytest.approx(100 + 3000, rel=0.1)


def test_probe_measures_length_branching_and_chance():
    probe = probe_game(toy_games.Collector())
    assert (probe.decision_count, probe.legal_move_count, probe.outcome_count) == (4, 2, 2)


def test_probed_defaults_follow_game_and_yield_to_overrides():
    config_dict, text = explain_run({"env": "openspiel:pig", "algorithm.learn.value_lambda": 0.25})
    assert config_dict["network"]["_target_"] == "residual_mlp"
    assert config_dict["algorithm"]["learn"]["value_lambda"] == 0.25
    assert "simulations: 12  # probe of the game" in text
    config_dict, _ = explain_run({"env": "openspiel:pig", "network.channels": 16})
    assert config_dict["network"]["_target_"] == "resnet"
    config_dict, _ = explain_run({"env": "openspiel:breakthrough"})
    assert config_dict["network"]["_target_"] == "resnet"
    assert config_dict["auto"]["simulations"] == 10
    config_dict, _ = explain_run({"env": "openspiel:breakthrough", "algorithm": "alphazero"})
    assert config_dict["auto"]["simulations"] == 32


@pytest.mark.parametrize(
    ("name", "heads", "line_radius"),
    [
        ("othello", "spatial", 3),
        ("hex", "spatial", 0),  # It has 11 planes.
        ("breakthrough", "pooled", 3),
        ("quoridor", "pooled", 3),  # It has as many actions as cells, but they are not the cells.
    ],
)
def test_probed_network_follows_the_actions_and_planes(name, heads, line_radius):
    network = explain_run({"env": f"openspiel:{name}"})[0]["network"]
    assert (network["heads"], network["line_radius"]) == (heads, line_radius)


def test_resignation_is_rejected_for_game_with_scores():
    with pytest.raises(RandoriError, match="resign needs a game without scores"):
        compose_config(f"env={get_env_target('Collector')}", "algorithm.play.resign=true")


@pytest.mark.parametrize(("name", "bins"), [("oware", 10), ("tic_tac_toe", 0), ("pig", 0)])
def test_counts_are_binned_in_a_game_without_chance(name, bins):
    assert explain_run({"env": f"openspiel:{name}"})[0]["network"]["bins"] == bins


def test_bins_are_triangles_around_their_centres():
    """Four bins have the centres -1.2, 0, 1.2 and 2.4, and a half-width of 1.7 * 0.9."""
    bins = ResidualMlp(0, 8, bins=4).build(toy_games.Collector()).tower[0].eval()
    features = bins(torch.zeros(1, *toy_games.Collector().observation_shape))
    side = 1 - 1.2 / 1.53
    assert features[0, :5].tolist() == pytest.approx([0, side, 1, side, 0], abs=1e-6)
