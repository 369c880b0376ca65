"""An exported table or network gives the same outputs as the run's player."""

import json

import numpy as np
import pytest

from randori import load
from randori.export import export_onnx
from randori.inference.onnx_inference import open_session
from randori.runs.directory import load_player_checkpoint
from tests.helpers import assert_one_line_error, compose_config, run_cli_subprocess, run_training


def test_table_is_exported_only_as_npz(tmp_path):
    run_directory = tmp_path / "run"
    run_training(run_directory, "algorithm=q_learning", "stop.steps=3000")
    assert_one_line_error(
        run_cli_subprocess("export", run_directory, "--onnx", tmp_path / "q.onnx"), "--npz"
    )
    run_cli_subprocess("export", run_directory, "--npz", tmp_path / "q.npz")
    expected_table = load_player_checkpoint(run_directory).weights["table"]
    assert np.array_equal(np.load(tmp_path / "q.npz")["table"], expected_table)


def test_exported_board_network_matches_player_at_any_batch_size(connect4_run, tmp_path):
    onnx_path = tmp_path / "network.onnx"
    layout = json.loads(
        run_cli_subprocess("export", connect4_run, "--onnx", onnx_path, "--json").stdout
    )
    assert layout["input"] == ["batch", 3, 6, 7]
    game = compose_config().env
    session = open_session(onnx_path.read_bytes())
    expected_value = load(connect4_run, 0).value("")
    for batch_size in (1, 5):
        logits, values = session.run(None, {"input": game.observe(game.start(batch_size))})
        assert logits.shape == (batch_size, 7)
        assert values == pytest.approx(expected_value, abs=1e-4)


@pytest.mark.parametrize("override", ["algorithm=dqn", "env=CartPole-v1", "env=Pendulum-v1"])
def test_exported_policy_accepts_raw_observations(override, tmp_path, rng):
    config = run_training(tmp_path, override, "stop.steps=2000", "evaluation.episodes=1").config
    model_bytes, _ = export_onnx(config, load_player_checkpoint(tmp_path).weights)
    observations = rng.standard_normal((20, *config.env.observation_space.shape), np.float32)
    outputs = open_session(model_bytes).run(None, {"input": observations})[0]
    actions = np.array(list(map(load(tmp_path).act, observations)))
    is_continuous = "Pendulum" in override  # Its action is a torque in [-2, 2].
    expected = 2 * outputs[:, :1].clip(-1, 1) if is_continuous else outputs.argmax(1)
    assert actions == pytest.approx(expected, abs=1e-5)
