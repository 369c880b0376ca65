"""A game that reaches `max_moves` unfinished is a counted, reported draw."""

import json

import numpy as np
import pytest

from randori.algorithms.zero.experience import (
    GAME_DTYPE,
    get_move_dtype,
    pack_games,
    unpack_targets,
)
from randori.arena.game_selection import build_game
from randori.arena.match import play_match
from randori.arena.player import create_uct_player
from randori.conf import compose
from randori.games.go.game import Go
from randori.games.rules import DRAWN, ONGOING, PLY, RESULT, WON_BY
from randori.games.tictactoe import TicTacToe
from randori.runs.metrics import read_metrics
from tests.cli_runner import run_cli_in_process
from tests.helpers import run_training
from tests.toy_games import RACE_SOURCE


@pytest.fixture(scope="module")
def game_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("game") / "race.py"
    path.write_text(RACE_SOURCE.replace("max_moves=12", "max_moves=6"))
    return path


@pytest.fixture(scope="module")
def game(game_path):
    return build_game(compose.compose_env_section(str(game_path), {}))


def test_only_an_unfinished_game_is_drawn_at_the_cap(game):
    penultimate_state = game.parse_position("1 1 0 0 0")
    end_states = game.play(np.stack([penultimate_state] * 2), [0, 1])
    assert end_states[:, RESULT].tolist() == [DRAWN, WON_BY + 1]


def test_record_of_a_capped_game_is_counted_and_replays_as_a_draw(game):
    moves = np.zeros(17, get_move_dtype(game))
    moves["action"] = [1, 1, 0, 0, 0, 0] + [1] * 5 + [1, 1, 0, 0, 0, 1]
    moves["policy"] = 0.5
    games = np.zeros(3, GAME_DTYPE)
    games["lengths"] = 6, 5, 6
    games["results"] = DRAWN, WON_BY, WON_BY + 1
    experience = pack_games(game, moves, games)
    assert experience.metrics["capped"] == pytest.approx(1 / 3)
    assert unpack_targets(experience, game, 1.0).values[:6].tolist() == [0] * 6


def test_draw_by_the_rules_on_the_last_move_is_not_capped():
    game = TicTacToe()
    state, moves = game.parse_line("1 2 3 5 4 6 8 7 9")
    assert state[RESULT] == DRAWN
    assert game.count_capped(game.start(1), moves[None]) == 0


def test_reopened_go_game_continues_past_max_moves():
    game = Go(5)
    state = game.start(1)[0]
    state[PLY] = game.max_moves - 1
    assert game.play(game.copy_with_current_player(state, 0)[None], [0])[0, RESULT] == ONGOING


def test_match_reports_capped_games_as_draws(game_path, capsys):
    assert run_cli_in_process("match", "random", "random", "--env", game_path, "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    assert 0 < summary["capped"] == summary["draws"] < 100


def test_check_game_prints_the_longest_game(game_path, capsys):
    assert run_cli_in_process("check-game", game_path, "--games", 30) == 0
    output = capsys.readouterr().out
    assert "The longest game had 6 moves; max_moves is 6." in output
    assert "games reached max_moves unfinished" in output


def test_search_and_playouts_stop_at_the_cap(game, rng):
    player = create_uct_player(game, 50, rng)
    match = play_match(game, (player, player), 8, rng)
    assert (match.states[:, RESULT] != ONGOING).all()
    # Two moves remain before the cap, and they cannot take the total from 4 to 9.
    assert player.select_actions(game.parse_position("0 0 0 0")[None]).values.tolist() == [0]


def test_self_play_reports_capped_games(game_path, tmp_path):
    overrides = "stop.steps=1500", "evaluation.episodes=2", "evaluation.opponent_simulations=5"
    status = run_training(tmp_path, f"env={game_path}", *overrides)
    rows = read_metrics(tmp_path)
    assert status.counters.malformed_records == 0
    assert all(row["capped"] == pytest.approx(row["draws"]) for row in rows if "draws" in row)
    assert any(row.get("capped") for row in rows)
