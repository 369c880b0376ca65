"""The meaning of the input planes of each built-in game, for an exported network."""

from collections.abc import Sequence
from typing import NamedTuple

from randori.games.connect4 import ConnectFour
from randori.games.game import Game
from randori.games.go import alphago_planes
from randori.games.go import planes as go_planes
from randori.games.go.game import Go
from randori.games.gomoku import Gomoku
from randori.games.openspiel import OpenSpiel
from randori.games.othello import Othello
from randori.games.tictactoe import TicTacToe


class PlaneDescriptions(NamedTuple):
    """What a game's observation holds. Either field is None if it is unknown."""

    names: list[str] | None  # One for each plane.
    layout: str | None  # How rows and columns map to the board.


_OWNERS = "the current player's", "the opponent's"
_STONES = [f"{owner} stones" for owner in _OWNERS]
_WINNING_CELLS = [f"{owner} winning cells: empty cells that complete a line" for owner in _OWNERS]
_CONNECT4_THREATS = [
    *_STONES,
    *_WINNING_CELLS,
    "playable cells: the lowest empty cell of each column",
    "the current player's rows: 0, 2 and 4 for the first player, 1, 3 and 5 for the second",
    "empty cells",
    "ones",
]
_CONNECT4_LINES = [
    f"the empty cells of {owner} open lines that have {condition}"
    for owner in _OWNERS
    for condition in (
        "at least two stones",
        "at least one stone",
        "all their empty cells on that player's rows",
        "three stones, with the empty cell on that player's rows",
    )
]
_GO_BASIC = [
    *_STONES,
    "ones",
    "the last move",
    "the move before the last",
    "ones if the last move was a pass",
    "komi / 10, negated if Black is to move",
    "after a pass, the sign of the current player's lead if the game ended now",
]
_GO_TACTICAL = [
    "stones with 1 liberty",
    "stones with 2 liberties",
    "stones with 3 liberties",
    "the ko point",
    "stones caught in a ladder",
]
_GO_HISTORY = [
    f"{stones}, {age} plies ago" for age in range(go_planes.HISTORY_LENGTH) for stones in _STONES
]


def _list_one_hot_names(description: str, first_count: int) -> list[str]:
    counts = range(first_count, first_count + alphago_planes.ONE_HOT_SIZE)
    return [f"{description}: {count}{' or more' * (count == counts[-1])}" for count in counts]


_GO_ALPHAGO = [
    *_STONES,
    "empty points",
    "ones",
    *_list_one_hot_names("turns since the stone was played", 1),
    *_list_one_hot_names("liberties of the stone's chain", 1),
    *_list_one_hot_names("stones that a legal move here captures", 0),
    *_list_one_hot_names("own stones that a legal move here leaves in atari", 1),
    *_list_one_hot_names("liberties after a legal move here", 1),
    "moves that capture in a ladder",
    "moves that escape from a ladder",
    "sensible moves: legal, and not filling an own eye",
    "ones if Black is to move",
]

# By game class: the layout, and the names of each encoding. Encodings differ in their plane counts.
_DESCRIPTIONS: dict[type[Game], tuple[str, list[list[str]]]] = {
    TicTacToe: (
        "Row 0 is the top row. Cell 3 * row + column + 1 is at [row, column].",
        [[*(f"{owner} marks" for owner in _OWNERS), "empty cells"]],
    ),
    ConnectFour: (
        "Row 0 is the bottom row, and column 0 is move 1. An open line is four cells in a line "
        "that hold none of the other player's stones.",
        [[*_STONES, "empty cells"], _CONNECT4_THREATS, _CONNECT4_THREATS + _CONNECT4_LINES],
    ),
    Othello: (
        "[0, 0] is a1, and [0, 1] is b1.",
        [
            [
                *(f"{owner} discs" for owner in _OWNERS),
                *(f"{owner} legal moves" for owner in _OWNERS),
                "empty squares",
                "ones if the number of empty squares is odd",
                "ones",
            ]
        ],
    ),
    Gomoku: ("[0, 0] is a1, and [0, 1] is b1.", [[*_STONES, *_WINNING_CELLS, "ones"]]),
    Go: (
        "[0, 0] is A1, and [0, 1] is B1.",
        [
            _GO_BASIC,
            _GO_BASIC + _GO_TACTICAL,
            [*_GO_HISTORY, "ones if Black is to move"],
            _GO_ALPHAGO,
        ],
    ),
}


def describe_planes(game: Game) -> PlaneDescriptions:
    """Describe a built-in game's planes, or those of a game that has `plane_names`."""
    plane_count = game.observation_shape[0]
    layout, encodings = _DESCRIPTIONS.get(type(game), (None, []))
    if isinstance(game, OpenSpiel):
        layout = f"The leading planes are {game.observer.description}."
        players = range(game.player_count)
        tensor_names = [f"OpenSpiel's plane {index}" for index in range(plane_count - len(players))]
        player_names = [f"ones if player {player} is to move" for player in reversed(players)]
        encodings = [[*tensor_names, *player_names]]
    declared_names: Sequence[str] = getattr(game, "plane_names", ())
    candidates = [list(declared_names), *encodings]
    names = next((names for names in candidates if len(names) == plane_count), None)
    return PlaneDescriptions(names, layout)
