"""Environments from files, classes and wrappers; the defaults that they select; and videos."""

import json

import numpy as np
import pytest

import randori
from randori.arena.video import write_video
from randori.conf.explain import explain_run
from randori.conf.job_files import copy_job_files
from randori.conf.overrides import parse_overrides
from randori.core.errors import RandoriError
from randori.envs.environment import Environment
from randori.runs.config import Config
from randori.runs.directory import load_player_checkpoint
from tests.cli_runner import run_cli_in_process
from tests.helpers import compose_config, compose_config_dict, resume_training, run_training

ENVIRONMENT_SOURCE = """
import gymnasium
import numpy as np


class Lamp(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}
    observation_space = gymnasium.spaces.Discrete(1)
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, rewarded_action=0, render_mode=None):
        self.rewarded_action = rewarded_action
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        self.brightness = 0
        return 0, {}

    def step(self, action):
        self.brightness += 30 * action
        return 0, action == self.rewarded_action, False, False, {}

    def render(self):
        return np.full((16, 16, 3), self.brightness, np.uint8)
"""
SPACE_SOURCE = """
import gymnasium
from gymnasium.spaces import Box, Dict, Discrete


class Probed(gymnasium.Env):
    observation_space = {space}
    action_space = Discrete(2)
"""


@pytest.fixture(scope="module")
def file_run(tmp_path_factory):
    """A run on an environment whose file has since been deleted."""
    directory = tmp_path_factory.mktemp("file_run")
    path = directory / "lamp.py"
    path.write_text(ENVIRONMENT_SOURCE)
    settings = "env.kwargs.rewarded_action=2", "env.time_limit=3", "evaluation.episodes=1"
    run_training(directory / "run", f"env={path}", *settings, "stop.steps=3000")
    path.unlink()
    return directory / "run"


def test_run_stores_its_environment_file_and_resumes(file_run):
    assert (file_run / "code/lamp.py").read_text() == ENVIRONMENT_SOURCE
    assert randori.load(file_run).act(0) == 2
    assert resume_training(file_run, "stop.steps=4000").config.env.name == "Lamp"
    assert compose_config_dict(f"init={file_run}")["code"] == {"lamp.py": ENVIRONMENT_SOURCE}


def test_stored_environment_file_needs_trust(file_run, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with pytest.raises(RandoriError, match="--trust-code"):
        randori.load(file_run)


def test_environment_file_is_copied_to_a_job_and_survives_cfg_output(tmp_path, monkeypatch):
    (tmp_path / "lamp.py").write_text(ENVIRONMENT_SOURCE)
    job_directory = tmp_path / "job"
    values = copy_job_files({"env": str(tmp_path / "lamp.py")}, job_directory)
    monkeypatch.chdir(job_directory)
    expected = compose_config_dict(f"env={values['env']}")
    assert expected["code"] == {"lamp.py": ENVIRONMENT_SOURCE}
    (tmp_path / "experiment.yaml").write_text(explain_run(values)[1])
    assert compose_config_dict(f"experiment={tmp_path / 'experiment.yaml'}") == expected


def test_video_shows_the_greedy_episode(file_run, tmp_path, capsys):
    imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")  # MoviePy depends on it.
    path = tmp_path / "episode.mp4"
    assert run_cli_in_process("eval", file_run, "--episodes", 1, "--json", "--video", path) == 0
    assert json.loads(capsys.readouterr().out)["mean_return"] == 3
    _, *frames = imageio_ffmpeg.read_frames(str(path))
    brightnesses = [np.frombuffer(frame, np.uint8).mean() for frame in frames]
    assert brightnesses == pytest.approx([0, 60, 120, 180], abs=4)


def test_video_does_not_replace_another_kind_of_file(file_run, tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("These notes are not a video.")
    checkpoint = load_player_checkpoint(file_run)
    with pytest.raises(RandoriError, match="is not an MP4 video"):
        write_video(Config.from_dict(checkpoint.config), checkpoint.weights, path, rng=None)


def test_wrappers_are_applied_in_order_with_their_arguments():
    wrappers = "[{name:FrameStackObservation,stack_size:3},{name:ReshapeObservation,shape:[2,6]}]"
    environment = compose_config("env=CartPole-v1", f"env.wrappers={wrappers}").env
    assert environment.observation_space.shape == (2, 6)
    assert environment.make().reset(seed=0)[0].shape == (2, 6)


def test_id_may_name_a_class():
    environment = Environment("tests.user_envs:Corridor", {"goal": 7}, None)
    assert (environment.observation_space.n, environment.time_limit) == (10, None)


@pytest.mark.parametrize(
    ("space", "overrides", "expected_network", "expected_source", "expected_device"),
    [
        ("Box(0, 1, (4,))", [], "mlp", "algorithm/ppo", "cpu"),
        ("Box(0, 1, (4,))", ["network.units=512"], "mlp", "algorithm/ppo", "auto"),
        ("Box(0, 1, (4,))", ["env.time_limit=501"], "mlp", "profile/ppo-long_discrete", "cpu"),
        ("Dict(a=Discrete(2), b=Box(0, 1))", [], "encoders", "algorithm/ppo", "cpu"),
        ("Box(0, 1, (10, 10, 4), bool)", [], "encoders", "profile/ppo-image", "auto"),
        ("Box(0, 1, (10, 10, 4), bool)", ["network=mlp"], "mlp", "profile/ppo-image", "cpu"),
        ("Box(0, 255, (210, 160, 3), 'uint8')", [], "nature_cnn", "profile/ppo-frames", "auto"),
    ],
)
def test_defaults_follow_the_spaces_and_the_time_limit(
    space, overrides, expected_network, expected_source, expected_device, tmp_path
):
    (tmp_path / "probed.py").write_text(SPACE_SOURCE.format(space=space))
    values = parse_overrides([f"env={tmp_path / 'probed.py'}", "algorithm=ppo", *overrides])
    config_dict, text = explain_run(values)
    assert config_dict["recipe"]["network"] == expected_network
    assert config_dict["device"] == expected_device
    gamma_line = next(line for line in text.splitlines() if "gamma:" in line)
    assert gamma_line.endswith(f"conf/{expected_source}.yaml")
