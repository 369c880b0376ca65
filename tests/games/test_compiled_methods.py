"""Compiled rules that read a game's settings, their disk cache, and their error messages."""

import subprocess
import sys

import numpy as np
import pytest

from examples.kalah import Kalah
from randori.core import user_code
from randori.games import HEADER, MOVER, ONGOING, RESULT, Game
from randori.games.contract import check_game
from randori.games.numba_diagnostics import (
    NUMBA_ERRORS,
    describe_numba_error,
    enable_bounds_checks,
)
from tests.helpers import REPOSITORY

COUNTER_SOURCE = """
import numpy as np
from randori.games import Game, Rules, compile_rules
import offsets

class Counter(Game):
    def __init__(self, step=1, scale=1):
        self.step = step
        self.table = np.array([scale])
        self.items = [1]
        self.rules = compile_rules(Rules(self.advance, self.advance, self.advance))

    def get_increment(self, index=0):
        return self.step * self.table[index]

    def advance(self, state, action):
        state[0] += offsets.add_offset(self.get_increment(), action)
"""
OFFSETS_SOURCE = """
import numba
import numpy as np

OFFSETS = np.array([0])

@numba.njit
def add_offset(number, index):
    return number + OFFSETS[index]

def identity(number):
    return number
"""
CACHE_SCRIPT = """
import sys
import numpy as np
from counter import Counter

for settings in sys.argv[1:]:
    rule = Counter(*map(int, settings)).rules.play
    state = np.zeros(1, np.int64)
    rule(state, 0)
    print(state[0], "hit" if rule.stats.cache_hits else "miss")
"""


def create_counter(directory, source=COUNTER_SOURCE, offsets_source=OFFSETS_SOURCE):
    (directory / "counter.py").write_text(source)
    (directory / "offsets.py").write_text(offsets_source)
    return user_code.resolve_target(user_code.pin_target(str(directory / "counter.py"), Game))()


@pytest.mark.parametrize(
    ("moves", "expected_board", "expected_player"),
    [
        ("2", [2, 0, 3, 1, 2, 2, 2, 0], 0),  # The last seed is in the store.
        ("3", [2, 2, 0, 1, 3, 2, 2, 0], 1),
    ],
)
def test_kalah_reads_board_size_from_settings(moves, expected_board, expected_player):
    game = Kalah(pits=3, seeds=2)
    state = game.parse_position(moves)
    assert game.has_compiled_rules
    assert (state[HEADER:].tolist(), state[MOVER]) == (expected_board, expected_player)


def test_kalah_satisfies_contract(rng):
    assert check_game(Kalah(pits=4, seeds=3), games=10, seconds=1, rng=rng).capped_count == 0


def test_kalah_matches_openspiel_mancala(rng):
    pyspiel = pytest.importorskip("pyspiel")
    game = Kalah()
    for _ in range(30):
        reference = pyspiel.load_game("mancala").new_initial_state()
        state = game.start(1)
        while not reference.is_terminal():
            assert (state[0, RESULT], state[0, MOVER]) == (ONGOING, reference.current_player())
            first_pit = 1 + 7 * state[0, MOVER]  # In OpenSpiel's numbering.
            actions = np.flatnonzero(game.legal(state))
            assert (first_pit + actions).tolist() == sorted(reference.legal_actions())
            action = rng.choice(actions)
            reference.apply_action(first_pit + action)
            state = game.play(state, [action])
        assert game.get_returns(state)[0].tolist() == reference.returns()


def test_disk_cache_distinguishes_settings_and_imported_constants(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "counter.py").write_text(COUNTER_SOURCE)
    (tmp_path / "offsets.py").write_text(OFFSETS_SOURCE)

    def run_counters(*settings):
        command = [sys.executable, "-c", CACHE_SCRIPT, *settings]
        return subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()

    assert run_counters("21") == ["2 miss"]
    assert run_counters("31", "21", "24") == ["3 miss", "2 hit", "8 miss"]
    assert run_counters("21", "31") == ["2 hit", "3 hit"]  # From two different processes.
    (tmp_path / "offsets.py").write_text(OFFSETS_SOURCE.replace("[0]", "[5]"))
    assert run_counters("21") == ["7 miss"]


def test_bounds_checks_reach_function_in_imported_module(tmp_path):
    game = create_counter(tmp_path)
    enable_bounds_checks(game)
    with pytest.raises(IndexError):
        game.rules.play(np.zeros(1, np.int64), 1)


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("index += self.missing", "self.missing must be a number"),
        ("index += self.items[0]", "self.items must be a number"),
        ("self.step = 2", "self.step is a constant"),
        ("self.table.tolist()", "Unknown attribute 'tolist'"),
        ("np.zeros(1, 2, 3)", "too many positional arguments"),
        ("import math", "unsupported opcode (IMPORT_NAME)"),
    ],
)
def test_numba_error_names_original_file_and_cause(statement, cause, tmp_path):
    source = COUNTER_SOURCE.replace("return self.step", f"{statement}\n        return self.step")
    game = create_counter(tmp_path, source)
    with pytest.raises(NUMBA_ERRORS) as error:
        game.rules.play(np.zeros(1, np.int64), 0)
    message = describe_numba_error(error.value)
    assert message.startswith(f"{tmp_path}/counter.py:14: `{statement}`: ")
    assert cause in message and "\n" not in message and "randori/code" not in message


def test_numba_error_names_imported_module(tmp_path):
    offsets_source = OFFSETS_SOURCE.replace("number + O", "identity(number) + O")
    game = create_counter(tmp_path, offsets_source=offsets_source)
    with pytest.raises(NUMBA_ERRORS) as error:
        game.rules.play(np.zeros(1, np.int64), 0)
    assert describe_numba_error(error.value) == (
        f"{tmp_path}/offsets.py:9: `return identity(number) + OFFSETS[index]`: "
        "identity is not compiled; decorate it with @numba.njit"
    )
