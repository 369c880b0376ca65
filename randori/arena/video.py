"""Records a policy's episode as a video, with Gymnasium's recorder."""

import contextlib
import importlib.util
import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import RecordVideo

from randori.algorithms.base import Policy
from randori.arena.episodes import play_episodes
from randori.core.arrays import Arrays
from randori.core.errors import RandoriError
from randori.core.user_code import UserCodeError
from randori.envs.environment import Environment
from randori.runs.config import Config
from randori.runs.output_files import FileFormat, OutputFile

RENDER_MODE = "rgb_array"


def _is_mp4_file(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(8)[4:] == b"ftyp"


MP4_FORMAT = FileFormat("an MP4 video", _is_mp4_file)


def _check_recordable(environment: Environment) -> None:
    if not importlib.util.find_spec("moviepy"):
        raise RandoriError("--video needs MoviePy; install it with pip install '.[video]'")
    with contextlib.closing(environment.make()) as env:
        if RENDER_MODE not in env.metadata.get("render_modes", ()):
            raise RandoriError(
                f"--video needs the render mode {RENDER_MODE}, which {environment.name} lacks"
            )


def _record_episode(environment: Environment, policy: Policy, rng: np.random.Generator) -> bytes:
    with tempfile.TemporaryDirectory() as temporary_directory:
        video_directory = Path(temporary_directory, "videos")  # The recorder warns if it exists.

        def make_env() -> gymnasium.Env[Any, Any]:
            env = environment.make(render_mode=RENDER_MODE)
            return RecordVideo(env, str(video_directory), lambda episode_index: episode_index == 0)

        play_episodes(environment, policy, 1, rng, make_env)
        for path in video_directory.glob("*.mp4"):
            return path.read_bytes()
    raise RandoriError(f"{environment.name} rendered no frames")


def write_video(config: Config, weights: Arrays, path: Path, rng: np.random.Generator) -> None:
    """Play one greedy episode of `weights`, and write it to `path` as MP4."""
    output_file = OutputFile(path, MP4_FORMAT)
    if config.env.has_opponents:
        raise RandoriError(f"--video needs a Gymnasium environment, not {config.env.name}")
    _check_recordable(config.environment)
    try:
        video = _record_episode(config.environment, config.create_policy(weights), rng)
    except UserCodeError as error:
        if isinstance(error.__cause__, gymnasium.error.DependencyNotInstalled):
            raise RandoriError(f"--video: {error.__cause__}") from error
        raise
    output_file.write(video)
