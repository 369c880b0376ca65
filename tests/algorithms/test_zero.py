"""Self-play records, their targets, and the networks that learn from them."""

import dataclasses
import math
import time

import numpy as np
import pytest
import torch

from randori.algorithms.replay_buffer import ReplayBuffer
from randori.algorithms.schedule import Schedule
from randori.algorithms.zero.experience import compute_lambda_returns, unpack_targets
from randori.algorithms.zero.self_play import SelfPlayActor
from randori.algorithms.zero.trainer import compute_policy_value_losses
from randori.core.errors import MalformedMessageError
from randori.games.connect4 import ConnectFour
from randori.games.rules import DRAWN, WON_BY
from randori.inference.factory import create_inference_function
from randori.inference.torch_inference import TorchInference
from randori.networks.torch_tools import set_module_weights
from randori.runs.config import Config
from randori.runs.directory import load_player_checkpoint
from tests.helpers import compose_config


def compute_game_returns(result, players, values, is_random, value_lambda):
    final_returns = np.zeros((1, 2)) if result == DRAWN else np.array([[1.0, -1.0]])
    game_arrays = np.array([len(players)]), final_returns
    move_arrays = np.array(players), np.float32(values), np.array(is_random, bool)
    returns = compute_lambda_returns(*game_arrays, *move_arrays, value_lambda, True)
    return list(returns[np.arange(len(players)), players])


def test_return_with_lambda_1_is_result_for_current_player():
    assert compute_game_returns(WON_BY, [0, 1, 0, 0], [0.3] * 4, [0] * 4, 1.0) == [1, -1, 1, 1]
    assert compute_game_returns(DRAWN, [0, 1], [0.3] * 2, [0] * 2, 1.0) == [0, 0]


def test_lambda_returns_match_hand_computed_values():
    # Backwards: (.6 + 1) / 2 = .8; (-.4 - .8) / 2 = -.6; (.2 + .6) / 2 = .4.
    expected = pytest.approx([0.4, -0.6, 0.8])
    assert compute_game_returns(WON_BY, [0, 1, 0], [0.2, -0.4, 0.6], [0, 0, 0], 0.5) == expected


def test_random_move_truncates_return():
    expected = pytest.approx([0.3, -0.4, 0.8])
    assert compute_game_returns(WON_BY, [0, 1, 0], [0.2, -0.4, 0.6], [0, 1, 0], 0.5) == expected


def test_losses_match_hand_computed_values():
    losses = compute_policy_value_losses(
        logits=torch.tensor([[1000.0, 0, math.log(3)]]),
        values=torch.tensor([0.5]),
        legal_mask=torch.tensor([[False, True, True]]),
        policies=torch.tensor([[0, 0.5, 0.5]]),
        returns=torch.tensor([-1.0]),
    )
    assert losses["policy_loss"] == pytest.approx(-(math.log(1 / 4) + math.log(3 / 4)) / 2)
    assert losses["value_loss"] == 2.25


def test_schedule_is_constant_and_then_decays_linearly():
    schedule = Schedule(start=4, end=2, hold=0.2, until=0.6)
    values = [schedule.at(progress) for progress in (0, 0.2, 0.4, 0.6, 1)]
    assert values == pytest.approx([4, 4, 3, 2, 2])


def test_replay_buffer_samples_only_newest_rows(rng):
    window = ReplayBuffer(np.dtype([("number", np.int64)]), max_rows=10, max_megabytes=1)
    for start, stop in [(0, 7), (7, 14), (14, 40)]:
        window.append_rows(number=np.arange(start, stop))
        assert set(window.sample_rows(500, 5, rng)["number"]) == set(range(stop - 5, stop))
        assert set(window.sample_rows(500, 99, rng)["number"]) == set(
            range(max(0, stop - 10), stop)
        )
    assert ReplayBuffer(np.dtype([("big", np.uint8, 1 << 18)]), 10, max_megabytes=1).capacity == 4


def generate_experience(config, weights, incarnation=1, worker_index=0):
    actor = config.algorithm.actor(config.make_setup("worker", incarnation, worker_index))
    actor.load(weights)
    while not (experience := actor.step()):
        pass
    return experience


@pytest.fixture(scope="module")
def checkpoint(connect4_run):
    return load_player_checkpoint(connect4_run)


@pytest.fixture(scope="module")
def trained_config(checkpoint):
    return Config.from_dict(checkpoint.config)


@pytest.fixture(scope="module")
def experience(trained_config, checkpoint):
    return generate_experience(trained_config, checkpoint.weights)


def test_targets_have_legal_policies_and_bounded_values(trained_config, experience):
    game = trained_config.env
    targets = unpack_targets(experience, game, 0.8)
    assert len(targets.states) == experience.steps
    assert np.allclose(targets.policies.sum(1), 1, atol=0.005)
    assert not targets.policies[~game.legal(targets.states)].any()
    assert np.abs(targets.values).max() == 1


@pytest.mark.parametrize(
    ("name", "corrupt_array"),
    [
        ("actions", np.zeros_like),
        ("actions", lambda array: array + 100),
        ("lengths", lambda array: -array),
        ("results", lambda array: 3 - array),
        ("values", lambda array: array * np.nan),
        ("policy_actions", lambda array: array + 7),
        ("policy_weights", lambda array: array[1:]),
        ("random", np.float32),
    ],
)
def test_corrupt_experience_is_rejected(trained_config, experience, name, corrupt_array):
    arrays = experience.arrays | {name: corrupt_array(experience.arrays[name])}
    corrupt_experience = dataclasses.replace(experience, arrays=arrays)
    with pytest.raises(MalformedMessageError):
        unpack_targets(corrupt_experience, trained_config.env, 0.8)


def test_obvious_share_controls_targets_with_immediate_win(checkpoint):
    def get_immediate_win_fraction(obvious_share):
        config = compose_config(f"algorithm.play.obvious_share={obvious_share}")
        experience = generate_experience(config, checkpoint.weights)
        states = unpack_targets(experience, config.env, 0.8).states
        planes = ConnectFour("threats").observe(states)
        return (planes[:, 2] * planes[:, 4]).any(axis=(1, 2)).mean()

    assert get_immediate_win_fraction(1e-9) == 0 < get_immediate_win_fraction(1)


def test_games_differ_by_worker_index_and_incarnation(trained_config, checkpoint, experience):
    experiences = [
        experience,
        generate_experience(trained_config, checkpoint.weights, worker_index=1),
        generate_experience(trained_config, checkpoint.weights, incarnation=2),
    ]
    assert len({tuple(experience.arrays["actions"][:100]) for experience in experiences}) == 3


@pytest.mark.parametrize("batch_size", [1, 64])
def test_every_inference_backend_matches_module_in_eval_mode(checkpoint, batch_size, rng):
    config = Config.from_dict(checkpoint.config)
    weights = checkpoint.weights
    planes = config.env.observe(config.env.sample_positions(batch_size, rng))
    module = config.network.build(config.env).eval()
    set_module_weights(module, weights)
    logits, values = (tensor.detach().numpy() for tensor in module(torch.from_numpy(planes)))
    setup = config.make_setup("player")
    for inference, tolerance in [
        (config.algorithm.evaluator(setup, weights, exact=True), 1e-4),
        (
            create_inference_function(config.network, config.env, weights, setup.hardware, "int8"),
            0.05,
        ),
        (TorchInference(module, weights, torch.device("cpu"), planes), 0.05),
    ]:
        actual_logits, actual_values = inference(planes)
        assert np.abs(actual_logits - logits).mean() < tolerance
        assert np.abs(actual_values - values).mean() < tolerance


@pytest.mark.parametrize("optimiser", ["muon", "adamw"])
def test_restored_trainer_updates_identically_to_original(experience, optimiser):
    config = compose_config(f"algorithm.learn.optimiser={optimiser}")
    setups = [config.make_setup("learner", incarnation) for incarnation in (1, 2)]
    original, restored = map(config.algorithm.trainer, setups)
    for _ in range(4):
        original.add(experience)
        restored.refill(experience)
    original.update(0.0)
    restored.start_from(original.weights())
    restored.restore(original.state())
    restored.updates = original.updates
    setups[1].rng.bit_generator.state = setups[0].rng.bit_generator.state
    assert original.update(0.1) == restored.update(0.1)
    for name, array in original.weights().items():
        assert np.array_equal(array, restored.weights()[name])


def test_slow_worker_reduces_concurrent_game_count(rng):
    settings = "game_seconds=0.5", "record_steps=1", "random_opening_share=0"
    config = compose_config(
        "algorithm.search.simulations=32", *(f"algorithm.play.{setting}" for setting in settings)
    )
    algorithm = config.algorithm

    def infer_slowly(planes):
        time.sleep(len(planes) * 1e-4)
        return np.zeros((len(planes), 7), np.float32), np.zeros(len(planes), np.float32)

    actor = SelfPlayActor(
        config.env, algorithm.search, algorithm.play, lambda _: infer_slowly, rng, is_timed=True
    )
    actor.load({})
    while not (experience := actor.step()):
        pass
    # About 0.5 s / (32 simulations x 20 moves x 0.1 ms) = 8 of the 128; a slow machine has fewer.
    assert 1 <= actor.pools[0].target_game_count <= 12
    assert experience.episodes <= 12
