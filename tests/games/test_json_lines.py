"""The JSON Lines format of recorded games, and `Position`."""

import gzip
import json

import pytest

from randori.arena.game_selection import build_game
from randori.core.errors import RandoriError
from randori.games.capabilities import GameResult
from randori.games.connect4 import ConnectFour
from randori.games.go.game import Go
from randori.games.history import MoveHistory
from randori.games.json_lines import JsonLinesFormat, read_lines
from randori.games.othello import Othello
from randori.games.position import Position
from randori.games.tictactoe import TicTacToe


def test_game_is_one_line_of_named_moves_and_returns_by_player():
    record_format = JsonLinesFormat(TicTacToe())
    history = MoveHistory([(0, 0), (1, 3), (0, 1), (1, 4), (0, 8), (1, 5)])
    line = record_format.encode_game(history, ["first", "second"], GameResult("score", 1))
    assert json.loads(line) == {
        "format": 1,
        "game": "tictactoe",
        "players": ["first", "second"],
        "returns": [-1, 1],
        "termination": "score",
        "moves": ["1", "4", "2", "5", "9", "6"],
        "movers": [0, 1, 0, 1, 0, 1],
    }
    assert record_format.decode_game(line + b"the second line is not read") == history


def test_moves_may_be_one_string_and_unknown_keys_are_ignored():
    history = JsonLinesFormat(Othello()).decode_game(b'\xef\xbb\xbf{"moves": "f5d6", "event": 1}')
    assert history.moves == [(0, 37), (1, 43)]


def test_variant_of_go_becomes_the_score_offset():
    history = JsonLinesFormat(Go(5, komi=7)).decode_game(b'{"moves": ["C3"], "variant": -3}')
    assert history == MoveHistory([(0, 12)], [], 5.5)


@pytest.mark.parametrize(
    "history",
    [MoveHistory([(0, 1), (0, 2)]), MoveHistory([], [(0, 1)]), MoveHistory([], [], 0.5)],
    ids=["out_of_turn", "setup", "komi"],
)
def test_history_that_the_format_cannot_store_is_rejected(history):
    with pytest.raises(RandoriError, match="only games in turn from the initial position"):
        JsonLinesFormat(Go(5)).encode_game(history, ["first", "second"], None)


@pytest.mark.parametrize(
    ("line", "expected_text"),
    [
        (b"(;SZ[5])", "not a recorded game"),
        (b'{"moves": [3]}', "Expected str"),
        (b'{"moves": [], "format": 2}', "format"),
        (b'{"moves": [], "game": "othello"}', "'othello', not 'go5'"),
        (b'{"moves": [], "settings": {"komi": 0.5}}', "env.komi=0.5, not 7.0"),
        (b'{"moves": ["C3", "C3"]}', r"move 2 \(C3\) is illegal"),
        (b'{"moves": ["pass", "pass", "C3"]}', "follows the game's end"),
        (b'{"moves": ["Z9"]}', "not a move of go5"),
        (b'{"moves": ["C3"], "values": []}', "one entry for each move"),
    ],
)
def test_invalid_line_is_rejected(line, expected_text):
    with pytest.raises(RandoriError, match=expected_text):
        JsonLinesFormat(build_game({"_target_": "go", "size": 5})).decode_game(line)


def test_compressed_file_is_read_by_line_and_truncation_is_reported(tmp_path):
    path = tmp_path / "games.jsonl.gz"
    path.write_bytes(gzip.compress(b"a\n\nb"))
    assert list(read_lines(path)) == [(1, b"a\n"), (3, b"b")]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(RandoriError, match="cannot read"):
        list(read_lines(path))


def test_position_lists_and_plays_moves_without_changing():
    start = Position(ConnectFour())
    position = start
    for name in "121212":
        position = position.play(name)
    won = position.play(0)
    assert (won.is_terminal, won.returns, won.legal_actions) == (True, [1, -1], [])
    assert (position.ply, position.current_player, position.returns) == (6, 0, [0, 0])
    assert (position.history, position.legal_actions) == ((0, 1) * 3, list(range(7)))
    assert len({start.play(0).play(1).play(2), start.play(2).play(1).play(0), start}) == 2


@pytest.mark.parametrize("action", [-1, 9, 2**70, 4, 1.0, None])
def test_position_rejects_illegal_action(action):
    with pytest.raises(RandoriError, match="not a legal move at ply 1"):
        Position(TicTacToe()).play(4).play(action)
