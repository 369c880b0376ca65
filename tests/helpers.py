"""Shared test utilities: composing configs, running commands, polling, and solving small games."""

import dataclasses
import inspect
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from randori.arena.player_factory import PlayerOptions, open_players
from randori.cluster import training
from randori.conf import compose
from randori.conf.overrides import parse_overrides
from randori.games.rules import DRAWN, MOVER, ONGOING, RESULT, WON_BY
from randori.runs.config import Config

CLI_COMMAND = [sys.executable, "-m", "randori"]
REPOSITORY = Path(__file__).parent.parent
FIXTURE_RUNS_DIRECTORY = (
    REPOSITORY / "tests/fixtures"
)  # Run directories written by released versions.
ILLEGAL_ACTION_VALUE = -2  # Below the value of a loss.


def compose_config_dict(*overrides):
    return compose.compose_new_config(parse_overrides(overrides))


def compose_config(*overrides):
    return Config.from_dict(compose_config_dict(*overrides))


def list_missing_parameters(instance, section, prefix=""):
    """Return the constructor parameters of `instance`, recursively, that `section` omits."""
    missing = []
    for name in inspect.signature(type(instance)).parameters:
        key = name.rstrip("_")
        child = getattr(instance, name, None)
        if key not in section:
            missing.append(prefix + key)
        elif dataclasses.is_dataclass(child) or key == "env":
            missing += list_missing_parameters(child, section[key], f"{prefix}{key}.")
    return missing


def run_training(run_directory, *overrides, show=lambda status: None):
    """Train in this process, with `runtime=inline` unless `overrides` set another runtime."""
    values = parse_overrides(["runtime=inline", f"run_dir={run_directory}", *overrides])
    return training.start_run(values, lambda: 0.0, show)


def resume_training(run_directory, *overrides):
    return training.resume_run(
        run_directory, parse_overrides(overrides), lambda: 0.0, lambda status: None
    )


def run_cli_subprocess(*arguments, stdin="", **options):
    command = [*CLI_COMMAND, *map(str, arguments)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, **options)


def assert_one_line_error(result, *expected_phrases):
    """Assert that a subprocess failed with a one-line error that contains each phrase."""
    assert result.returncode != 0
    assert len(result.stderr.strip().splitlines()) == 1, result.stderr
    for phrase in expected_phrases:
        assert phrase in result.stderr


def wait_until(condition, timeout=120):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.05)
    return value


def require_data_file(name):
    path = Path(os.environ.get("RANDORI_TEST_DATA", "/nonexistent")) / name
    if not path.exists():
        pytest.skip(f"RANDORI_TEST_DATA has no {name}")
    return path


def list_successors(game, states):
    """Return every successor of `states`, with its parent's row index and its action."""
    rows, actions = np.nonzero(game.legal(states))
    return game.play(states[rows], actions), rows, actions


def solve_game(game):
    """Return every non-terminal state, and its minimax action values for the current player.

    The values have shape (states, actions), with `ILLEGAL_ACTION_VALUE` for an illegal action.
    """
    action_values_by_state = {}

    def compute_first_player_value(state):
        if state[RESULT] != ONGOING:
            return {WON_BY: 1, WON_BY + 1: -1, DRAWN: 0}[state[RESULT]]
        sign = 1 - 2 * state[MOVER]
        key = tuple(state)
        if key not in action_values_by_state:
            successors, _, actions = list_successors(game, state[None])
            action_values = np.full(game.num_actions, ILLEGAL_ACTION_VALUE)
            action_values_by_state[key] = action_values
            action_values[actions] = [
                sign * compute_first_player_value(successor) for successor in successors
            ]
        return sign * action_values_by_state[key].max()

    compute_first_player_value(game.start(1)[0])
    return np.array(list(action_values_by_state)), np.array(list(action_values_by_state.values()))


def count_suboptimal_actions(run, simulations):
    """Count the states of a solvable game in which the run's player chooses a suboptimal action."""
    with open_players([str(run)], PlayerOptions(simulations), np.random.default_rng(0)) as (
        game,
        players,
    ):
        states, action_values = solve_game(game)
        chosen_actions = players[0].select_actions(states).actions
    chosen_values = action_values[np.arange(len(states)), chosen_actions]
    return int((chosen_values < action_values.max(axis=1)).sum())
