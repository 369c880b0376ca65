"""Gating, resignation, the recipe of the AlphaGo Zero paper, and the auxiliary targets for Go."""

import numpy as np
import pytest
import torch

from randori.algorithms.zero.experience import get_played_out_min_values, unpack_targets
from randori.algorithms.zero.resignation import NEVER_RESIGN, THRESHOLD_KEY, ResignationTuner
from randori.algorithms.zero.self_play import SelfPlayActor
from randori.algorithms.zero.trainer import compute_territory_losses
from randori.games.rules import MOVER, ONGOING, RESULT, WON_BY
from randori.networks.optimiser import Optimiser
from randori.replay.messages import ExperienceMessage, decode_message
from randori.runs.directory import RunDirectory
from randori.runs.metrics import read_metrics
from tests.helpers import compose_config, resume_training, run_training

GATED_OVERRIDES = (
    "algorithm=alphago_zero",
    "env=tictactoe",
    "evaluation.every_steps=2000",
    "evaluation.episodes=2",
    "evaluation.gate.simulations=0",
    "flow.broadcast_steps=500",
)


def generate_experience(config, compute_values, weights=None):
    """Runs self-play with uniform priors and the values `compute_values(planes)`."""

    def evaluate(planes):
        logits = np.zeros((len(planes), config.env.num_actions), np.float32)
        return logits, np.float32(compute_values(planes))

    algorithm = config.algorithm
    rng = np.random.default_rng(0)
    actor = SelfPlayActor(config.env, algorithm.search, algorithm.play, lambda _: evaluate, rng)
    actor.load(weights or {})
    while not (experience := actor.step()):
        pass
    return experience


def get_zero_values(planes):
    return np.zeros(len(planes))


def read_weights_versions(run_directory):
    """The step counts of the weights that generated the archived experience."""
    entries = RunDirectory(run_directory).replay_archive.read_messages(0)
    return {decode_message(data, ExperienceMessage).weights_version.steps for _, data in entries}


def test_workers_play_only_weights_that_passed_the_gate_even_after_resuming(tmp_path):
    run_training(tmp_path, *GATED_OVERRIDES, "stop.steps=20000", "algorithm.learn.window.growth=1")
    resume_training(tmp_path, "stop.steps=24000")
    gate_rows = [row for row in read_metrics(tmp_path) if "gate_passed" in row]
    assert all(row["gate_passed"] == (row["gate_score"] > 0.55) for row in gate_rows)
    passed_steps = [row["steps"] for row in gate_rows if row["gate_passed"]]
    assert 0 < len(passed_steps) < len(gate_rows)
    assert {0, passed_steps[0]} <= read_weights_versions(tmp_path) <= {0, *passed_steps}
    assert RunDirectory(tmp_path).load_player_checkpoint().counters.steps == passed_steps[-1]


def test_resigning_player_loses_regardless_of_score():
    config = compose_config("algorithm=alphago_zero", "env=go5", "env.komi=25.5")
    game = config.env
    experience = generate_experience(
        config, lambda planes: 1.9 * planes[:, 16, 0, 0] - 0.95, {THRESHOLD_KEY: np.array(-0.9)}
    )
    final_states = game.start(experience.episodes)
    game.replay(final_states, experience.arrays["lengths"], experience.arrays["actions"])
    is_resigned = final_states[:, RESULT] == ONGOING
    assert is_resigned.any() and not (is_resigned & experience.arrays["played_out"]).any()
    is_white_resignation = is_resigned & (final_states[:, MOVER] == 1)
    assert (
        is_white_resignation.any()
        and (game.territory(final_states[is_white_resignation])[1] < 0).all()
    )
    assert (experience.arrays["results"][is_white_resignation] == WON_BY).all()
    targets = unpack_targets(experience, game, 1.0)
    rows = np.repeat(is_white_resignation, experience.arrays["lengths"])
    assert np.array_equal(targets.values[rows], 1 - 2 * targets.states[rows, MOVER])
    assert np.isnan(targets.leads[rows]).all()
    assert len(get_played_out_min_values(experience)) == experience.arrays["played_out"].sum()


def test_threshold_keeps_wrong_resignation_rate_below_limit(rng):
    def sample_min_values(count):
        """A loser's minimum value is near -1, and a winner's is uniform on [-1, 0]."""
        return np.column_stack([np.full(count, -0.999), -rng.random(count)])

    resignation = ResignationTuner(max_wrong_fraction=0.05)
    resignation.add_games(sample_min_values(10))
    assert resignation.threshold == NEVER_RESIGN
    rates = []
    for _ in range(400):
        resignation.add_games(sample_min_values(20))
        rates.append(resignation.get_metrics().get("wrong_resignations", 0))
    assert -0.99 < resignation.threshold < -0.93
    assert 0.02 < np.mean(rates) < 0.05


def test_sgd_minimises_loss_plus_weight_decay_times_squared_norm():
    module = torch.nn.Linear(1, 1, bias=False)
    module.weight.data.fill_(2)
    Optimiser(module, "sgd", weight_decay=0.25).apply_gradient_step(
        3 * module.weight.sum(), learning_rate=0.1
    )
    assert module.weight.item() == pytest.approx(2 - 0.1 * (3 + 2 * 0.25 * 2))


def test_paper_recipe_builds_on_19x19_and_takes_training_step():
    config = compose_config("experiment=alphago_zero_paper")
    search = config.algorithm.search
    schedule = config.algorithm.learn.learning_rate
    assert config.env.observation_shape == (17, 19, 19)
    assert (search.simulations, search.proofs, search.cache_megabytes) == (1600, False, 0)
    learning_rates = [schedule.at(step / 700_000) for step in (399_000, 401_000, 601_000)]
    assert learning_rates == pytest.approx([1e-2, 1e-3, 1e-4])

    small_overrides = "search.simulations=2", "learn.batch_size=2", "learn.samples_per_step=0.002"
    overrides = (
        f"algorithm.{override}" for override in (*small_overrides, "learn.window.max_steps=5000")
    )
    config = compose_config("experiment=alphago_zero_paper", *overrides)
    trainer = config.algorithm.trainer(config.make_setup("learner"))
    experience = generate_experience(config, get_zero_values)
    initial_weights = trainer.weights()
    assert 22e6 < sum(array.size for array in initial_weights.values()) < 24e6
    while not trainer.has_work():
        trainer.add(experience)
    assert 0 < trainer.update(0.0)["policy_loss"] < 2 * np.log(362)
    assert not np.array_equal(
        initial_weights["tower.0.0.weight"], trainer.weights()["tower.0.0.weight"]
    )


def test_fast_searches_give_no_targets_and_territory_is_relative_to_current_player():
    config = compose_config(
        "env=go5", "algorithm.play.fast_share=0.75", "algorithm.play.fast_beyond=0"
    )
    experience = generate_experience(config, get_zero_values)
    searched_move_count = np.count_nonzero(~experience.arrays["random"])
    assert experience.steps / searched_move_count == pytest.approx(0.25, abs=0.05)
    targets = unpack_targets(experience, config.env, 1.0)
    komi = 10 * config.env.observe(targets.states)[:, 6, 0, 0]
    assert targets.leads == pytest.approx(targets.owners.sum(1) + komi)
    is_outcome = np.abs(targets.values) == 1
    assert np.mean(np.sign(targets.leads[is_outcome]) == targets.values[is_outcome]) > 0.98


def test_territory_losses_match_hand_computed_values():
    owners = torch.tensor([[1.0, 1, -1, 0]] * 2)
    leads = torch.tensor([1.0, torch.nan])
    losses = compute_territory_losses(torch.zeros(2, 4), torch.zeros(2), owners, leads)
    assert (losses["ownership_loss"], losses["lead_loss"]) == (0.75 / 2, 0.5**2 / 2 / 2)


@pytest.mark.parametrize("algorithm", ["gumbel_zero", "alphazero", "alphago_zero"])
@pytest.mark.parametrize("env", ["env=go5", "env=othello", "env=gomoku env.size=6 env.line=4"])
def test_every_search_algorithm_trains_on_every_game(algorithm, env, tmp_path):
    small_overrides = (
        "algorithm.search.simulations=4",
        "algorithm.play.games=8",
        "evaluation.gate.games=2",
    )
    overrides = f"algorithm={algorithm}", *env.split(), "stop.steps=1000", "evaluation.episodes=2"
    status = run_training(
        tmp_path, *overrides, *small_overrides, "evaluation.opponent_simulations=2"
    )
    assert status.counters.updates > 0 == status.counters.malformed_records
    assert ("capped" in status.latest_metrics) == (env == "env=go5")
