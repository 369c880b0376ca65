"""User-defined games, networks and algorithms, and OpenSpiel's games."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import randori as library
from randori.arena.match import play_match
from randori.arena.player import create_uct_player
from randori.conf import compose
from randori.core.errors import RandoriError
from randori.core.settings import instantiate_config
from randori.core.task import Task
from randori.core.user_code import UserCodeError
from randori.games.contract import REPEAT_COUNT, BrokenGameError, check_game
from randori.runs.directory import RunDirectory
from tests.helpers import (
    REPOSITORY,
    assert_one_line_error,
    compose_config,
    count_suboptimal_actions,
    resume_training,
    run_cli_subprocess,
    run_training,
)

COMPILED_SOURCE = (REPOSITORY / "examples/dots_and_boxes.py").read_text()
PYTHON_SOURCE = COMPILED_SOURCE.replace("@njit\n", "")
SHORT_RUN_OVERRIDES = (
    "stop.steps=1500",
    "evaluation.episodes=2",
    "evaluation.opponent_simulations=5",
)


def load_game_source(directory, source):
    (directory / "game.py").write_text(source)
    return instantiate_config(
        Task, compose.compose_env_section(str(directory / "game.py"), {}), "env"
    )


def test_python_and_compiled_rules_play_identical_games(tmp_path):
    results = []
    for source in (
        COMPILED_SOURCE,
        PYTHON_SOURCE,
        "\ufeff" + COMPILED_SOURCE.replace("\n", "\r\n"),
    ):
        game = load_game_source(tmp_path, source)
        rng = np.random.default_rng(0)
        match = play_match(game, (create_uct_player(game, 20, rng),) * 2, 4, rng)
        observations = game.observe(game.sample_positions(9, rng))
        results.append((match.moves.tolist(), observations.tolist()))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize(
    ("source", "old", "new", "message"),
    [
        (PYTHON_SOURCE, "if not has_scored:", "if np.random.random() < 0.5:", "chance"),
        (
            PYTHON_SOURCE,
            "    count = 0\n",
            "    count = 0\n    state[CELLS] += 1\n",
            "legal mutated",
        ),
        (PYTHON_SOURCE, "== LINES:", "== LINES + 1:", "never ends"),
        (
            PYTHON_SOURCE,
            "for action in range(LINES):",
            "for action in range(1, LINES):",
            "no legal move",
        ),
        (
            PYTHON_SOURCE,
            "cells[:, 1::2] // 2",
            "cells[[0, 3], 1::2].repeat([1, 7], 0) // 2",
            "is false",
        ),
        (
            PYTHON_SOURCE,
            "legal, observe)",
            "legal, observe, lambda s: s[PLY])",
            "cache key omits state",
        ),
        (
            PYTHON_SOURCE,
            "planes[2 if",
            "planes[4 if",
            r"observe used an index out of bounds.*game.py:\d+",
        ),
        (COMPILED_SOURCE, "planes[2 if", "planes[4 if", "observe used an index out of bounds"),
        (
            COMPILED_SOURCE,
            "grid[row + 1, column]",
            "grid[row + 2, column]",
            "play.* index out of bounds",
        ),
        (
            COMPILED_SOURCE,
            "    count = 0\n",
            "    count = open('x')\n",
            "Numba cannot compile legal",
        ),
        (PYTHON_SOURCE, "    state[PLY] += 1\n", "", r"add 1 to state\[PLY\]"),
        (PYTHON_SOURCE, "    max_moves = LINES\n", "", "must set max_moves"),
    ],
    ids=lambda value: "" if len(value) > 99 else None,
)
def test_check_game_reports_contract_violation(source, old, new, message, tmp_path, rng):
    assert old in source
    with pytest.raises(BrokenGameError, match=message):
        check_game(load_game_source(tmp_path, source.replace(old, new)), 50, 5, rng)


def test_check_game_detects_nondeterminism_when_repeated_moves_agree(tmp_path, rng):
    source = PYTHON_SOURCE.replace("if not has_scored:", f"if next(CALLS) // {REPEAT_COUNT} % 5:")
    with pytest.raises(BrokenGameError, match="chance or on hidden state: the same moves"):
        check_game(
            load_game_source(tmp_path, f"{source}\nCALLS = iter(range(10**6))\n"), 50, 5, rng
        )


def test_exception_in_python_rules_propagates_from_search(tmp_path, rng):
    game = load_game_source(
        tmp_path,
        PYTHON_SOURCE.replace("state[PLY] += 1", "state[PLY] += 1 // (3 - int(state[PLY]) > 0)"),
    )
    with pytest.raises(UserCodeError, match="ZeroDivisionError") as error:
        create_uct_player(game, 5, rng).select_actions(game.start(1))
    assert isinstance(error.value.__cause__, ZeroDivisionError)


def test_run_stores_user_code_and_other_user_must_trust_it(tmp_path):
    marker_path = tmp_path / "ran"
    source_path = tmp_path / "my game.py"
    source_path.write_text(f"{PYTHON_SOURCE}\nopen({str(marker_path)!r}, 'w').close()\n")
    run = run_training(tmp_path / "run", f"env={source_path}", *SHORT_RUN_OVERRIDES).run_directory
    source_path.write_text("raise SystemExit")
    assert resume_training(run.path, "stop.steps=3000").counters.steps >= 3000
    assert (
        run_training(tmp_path / "next", f"init={run.path}", *SHORT_RUN_OVERRIDES).config.env.name
        == "dots_and_boxes"
    )

    marker_path.unlink()
    other_user_options = {"env": os.environ | {"XDG_DATA_HOME": str(tmp_path)}, "stdin": "b1\n"}
    checkpoint = shutil.copy(run.list_checkpoint_paths().popitem()[1], tmp_path)
    for command in (("analyze", checkpoint), ("resume", run.path), ("train", f"init={run.path}")):
        assert_one_line_error(
            run_cli_subprocess(*command, **other_user_options), "--trust-code", "my game.py"
        )
    assert not marker_path.exists()
    result = run_cli_subprocess(
        "analyze", checkpoint, "--trust-code", "--simulations", 9, "--json", **other_user_options
    )
    assert len(json.loads(result.stdout)["policy"]) == 11 and marker_path.exists()


def test_checkpoint_cannot_import_untrusted_module(tictactoe_run, tmp_path):
    (tmp_path / "payload.py").write_text("open('ran', 'w')")
    checkpoint = RunDirectory(tictactoe_run).load_latest_checkpoint()
    checkpoint.config["network"]["_target_"] = "payload.Network"
    checkpoint.save(tmp_path / "gift")
    assert_one_line_error(run_cli_subprocess("analyze", "gift", cwd=tmp_path), "--trust-code")
    assert not (tmp_path / "ran").exists()


USER_CLASSES_SOURCE = """
import dataclasses

from randori.algorithms.zero.algorithm import Zero
from randori.networks.shapes import BoardNetwork


@dataclasses.dataclass(frozen=True)
class Linear(BoardNetwork):
    units: int = 8

    def build(self, game):
        from torch import nn

        class Module(nn.Sequential):
            def forward(self, planes):
                outputs = super().forward(planes).float()
                return outputs[:, 1:], outputs[:, 0].tanh()

        return Module(nn.Flatten(), nn.Linear(27, self.units), nn.Linear(self.units, 10))


@dataclasses.dataclass(frozen=True)
class ShallowSearch(Zero):
    default_simulations = 3
"""


def test_user_defined_network_and_algorithm_train_play_and_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "parts.py").write_text(USER_CLASSES_SOURCE)
    targets = (
        "network._target_=parts.py",
        "algorithm._target_=parts.ShallowSearch",
        "network.units=5",
    )
    status = run_training("run", "env=tictactoe", *targets, *SHORT_RUN_OVERRIDES)
    with pytest.raises(RandoriError, match=r"did you mean 'network\.units'"):
        compose_config("env=tictactoe", *targets, "network.unit=1")
    (tmp_path / "parts.py").unlink()
    assert status.run_directory.load_latest_checkpoint().weights["1.weight"].shape == (5, 27)
    assert status.config.algorithm.player_search(None).simulations == 3
    # The player is the user's network, which is evaluated here directly from the stored weights.
    weights = status.run_directory.load_latest_checkpoint().weights
    game = status.config.env
    planes = game.observe(game.parse_position("5")[None]).ravel()
    hidden = weights["1.weight"] @ planes + weights["1.bias"]
    outputs = weights["2.weight"] @ hidden + weights["2.bias"]
    legal_actions = [0, 1, 2, 3, 5, 6, 7, 8]
    expected_action = max(legal_actions, key=lambda action: outputs[1 + action])
    player = library.load("run", simulations=0)
    # The search applies a symmetry, which leaves this position unchanged but permutes its actions.
    equivalent_actions = (1, 3, 5, 7) if expected_action % 2 else (0, 2, 6, 8)
    assert player.act("5") in [game.move_name(action) for action in equivalent_actions]
    assert player.value("5") == pytest.approx(np.tanh(outputs[0]), abs=1e-4)
    assert run_cli_subprocess("export", "run", "--onnx", "model.onnx").returncode == 0


def test_openspiel_game_trains(tmp_path):
    pytest.importorskip("pyspiel")
    run_training(tmp_path, "env=openspiel:tic_tac_toe", *SHORT_RUN_OVERRIDES)
    assert library.load(tmp_path, 50).act("x(0_0) o(1_0) x(0_1) o(1_1)") == "x(0_2)"


PYTHON_API_SCRIPT = """
import asyncio, os, sys
import randori

assert not {"numpy", "ray", "torch"} & set(sys.modules)
settings = {"env": "FrozenLake-v1", "stop": {"steps": 100_000}, "workers": 1}

async def run_cell():  # A notebook calls from inside an event loop.
    return randori.train("ray.dashboard=false", algorithm="sarsa", **settings)

first = asyncio.run(run_cell())
assert first.metrics[-1]["steps"] >= 100_000 and first.player.act(0) in range(4)
second = first.resume(stop={"steps": first.summary["steps"] + 1})
assert second.summary["steps"] > first.summary["steps"]

import ray
from randori.cluster.ray.local import start_local_ray

with start_local_ray(1, dashboard=False) as local:
    ray.init(local.address)
    assert randori.train(**settings).summary["state"] == "finished"
    assert ray.get(ray.remote(lambda: 7).remote()) == 7
"""


def test_train_works_twice_from_python_and_under_the_callers_ray(tmp_path):
    result = subprocess.run(
        [sys.executable, "-c", PYTHON_API_SCRIPT], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_dots_and_boxes_trains_to_perfect_play(tmp_path):
    run_training(
        tmp_path,
        f"env={REPOSITORY}/examples/dots_and_boxes.py",
        "stop.steps=150000",
        "evaluation.episodes=2",
    )
    assert count_suboptimal_actions(tmp_path, 400) == 0


def test_untrusted_run_cannot_send_file_as_redis_password(tictactoe_run, tmp_path):
    run = RunDirectory(shutil.copytree(tictactoe_run, tmp_path / "run"))
    redis = {"url": "redis://127.0.0.1:1", "password_file": __file__}
    run.write_config(run.read_config() | {"redis": redis})
    with pytest.raises(RandoriError, match="would send"):
        resume_training(run.path, "stop.steps=1e6", f"redis.url={redis['url']}")
