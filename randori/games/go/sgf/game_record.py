"""Reads and writes Go games as SGF. Stones and moves are (player, action); Black is player 0."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sgfmill import sgf, sgf_grammar

from randori.core.errors import RandoriError
from randori.games.go.limits import MAX_SIZE, MIN_SIZE
from randori.games.go.sgf.main_lines import MAX_GAME_BYTES, SgfNode, parse_main_lines
from randori.games.go.sgf.properties import SgfResult, parse_komi, parse_result
from randori.games.history import MAX_HISTORY_MOVES, Move, MoveHistory

# SGF's game-info properties, except for HA and KM, which are parsed.
_INFO_PROPERTY_NAME = re.compile(rb"[BW][RT]|P[BCW]|R[EOU]|AN|CP|DT|EV|GN|ON|OT|SO|TM|US")


@dataclass
class GameRecord:
    """The main line of one SGF game."""

    size: int | None = None  # None unless the board is square.
    komi: float | None = None
    setup: list[Move] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    result: SgfResult = field(default_factory=SgfResult)
    move_count: int = 0  # As written, even where `moves` could not be read.
    error: str | None = None  # The reason why the game cannot be used.
    handicap: int = 0
    next_player: int | None = None  # From a PL property that no move follows.
    # The game information, as text. Two records of one game may word it differently.
    properties: dict[str, str] = field(default_factory=dict, compare=False)

    def create_history(self) -> MoveHistory:
        return MoveHistory(
            self.moves, self.setup, self.komi, self.handicap, self.next_player, self.properties
        )


class _InvalidGameError(Exception):
    """An error in one game, which becomes its `GameRecord.error`."""


def serialize_sgf(
    record: GameRecord, black_name: str, white_name: str, result: str | None
) -> bytes:
    assert record.size
    size = record.size
    game = sgf.Sgf_game(size)
    root = game.get_root()
    if record.komi is not None:
        root.set("KM", record.komi)
    if record.handicap or record.setup:  # HA[0] states that the setup stones are no handicap.
        root.set("HA", record.handicap)
    texts = {"RU": "Chinese", **record.properties, "PB": black_name, "PW": white_name, "RE": result}
    for name, text in texts.items():
        if text and _INFO_PROPERTY_NAME.fullmatch(name.encode()):
            root.set_raw(name, sgf_grammar.escape_text(text.encode(errors="replace")))
    black_points = {divmod(action, size) for player, action in record.setup if player == 0}
    white_points = {divmod(action, size) for player, action in record.setup if player == 1}
    root.set_setup_stones(black_points, white_points)
    for player, action in record.moves:
        point = None if action == size**2 else divmod(action, size)
        game.extend_main_sequence().set_move("bw"[player], point)
    if record.next_player is not None:  # A setup property cannot share a node with a move.
        last_node = game.extend_main_sequence() if record.moves else root
        last_node.set("PL", "bw"[record.next_player])
    return bytes(game.serialise())


@cache
def _get_action_table(size: int) -> dict[bytes, int]:
    """Map SGF coordinates to actions. SGF counts rows from the top; actions, from the bottom."""
    point_actions = {
        bytes([ord("a") + column, ord("a") + row]): (size - 1 - row) * size + column
        for row in range(size)
        for column in range(size)
    }
    return point_actions | dict.fromkeys((b"", b"tt", b"pass"), size * size)


def _parse_action(value: bytes, size: int) -> int:
    if (action := _get_action_table(size).get(value.strip())) is None:
        raise _InvalidGameError("a point off the board")
    return action


def _parse_points(values: list[bytes], size: int) -> Iterator[int]:
    """Yield the actions of `values`, each of which is a point or a rectangle such as aa:cd."""
    for value in set(values):
        first, _, last = value.partition(b":")
        first_corner = _parse_action(first, size)
        last_corner = _parse_action(last or first, size)
        if size * size in (first_corner, last_corner):
            continue  # A pass is not a point.
        min_row, max_row = sorted((first_corner // size, last_corner // size))
        min_column, max_column = sorted((first_corner % size, last_corner % size))
        for row in range(min_row, max_row + 1):
            yield from range(row * size + min_column, row * size + max_column + 1)


def _parse_setup_and_moves(nodes: list[SgfNode], size: int) -> tuple[list[Move], list[Move]]:
    owners: dict[int, int | None] = {}
    moves: list[Move] = []
    for node in nodes:
        if b"AB" in node or b"AW" in node or b"AE" in node:
            if moves:
                raise _InvalidGameError("stones added or removed in mid-game")
            for name, owner in ((b"AE", None), (b"AB", 0), (b"AW", 1)):
                owners |= dict.fromkeys(_parse_points(node.get(name, []), size), owner)
        for name, values in node.items():
            if name == b"B" or name == b"W":
                if len(values) != 1:
                    raise _InvalidGameError("truncated or malformed")
                moves.append((int(name == b"W"), _parse_action(values[0], size)))
    setup = sorted((owner, action) for action, owner in owners.items() if owner is not None)
    return setup, moves


def _get_property(nodes: list[SgfNode], name: bytes) -> str:
    """Return the first value of the property `name`, or "" if no node has it."""
    value = next((node[name][0] for node in nodes if node.get(name)), b"")
    return value.decode().strip()


def _parse_next_player(nodes: list[SgfNode]) -> int | None:
    for node in reversed(nodes):
        if colour := _get_property([node], b"PL")[:1].upper():
            return {"B": 0, "1": 0, "W": 1, "2": 1}.get(colour)  # FF[3] files may have digits.
        if b"B" in node or b"W" in node:
            break
    return None


def _parse_handicap(text: str, record: GameRecord) -> int:
    """Parse HA. Without it, setup stones are a handicap if all are Black's and White moves next."""
    if text.isdecimal() and len(text) < 4:
        stone_count = int(text)
    else:
        first_player = record.moves[0][0] if record.moves else record.next_player
        is_handicap = first_player != 0 and all(player == 0 for player, _ in record.setup)
        stone_count = len(record.setup) * is_handicap
    return stone_count if stone_count >= 2 else 0


def _parse_info_properties(root: SgfNode) -> dict[str, str]:
    return {
        name.decode(): sgf_grammar.simpletext_value(values[0]).decode(errors="replace").strip()
        for name, values in root.items()
        if values and _INFO_PROPERTY_NAME.fullmatch(name)
    }


def _parse_size(text: str) -> int | None:
    """Parse SZ, which is N or COLUMNS:ROWS. Return None unless it describes a square."""
    sides = {side.strip() for side in (text or "19").split(":")}
    side = sides.pop()
    return int(side) if not sides and side.isdecimal() and len(side) < 4 else None


def _parse_record(nodes: list[SgfNode], syntax_error: str | None) -> GameRecord:
    record = GameRecord(
        _parse_size(_get_property(nodes, b"SZ")) if nodes else None,
        parse_komi(_get_property(nodes, b"KM")),
        result=parse_result(_get_property(nodes, b"RE")),
        move_count=sum((b"B" in node) + (b"W" in node) for node in nodes),
    )
    try:
        if syntax_error:
            raise _InvalidGameError(syntax_error)
        if _get_property(nodes[:1], b"GM").lower() not in ("", "1", "go"):
            raise _InvalidGameError("not a game of Go")
        if not (record.size and MIN_SIZE <= record.size <= MAX_SIZE):
            raise _InvalidGameError(
                f"a board size that is not a square from {MIN_SIZE} to {MAX_SIZE}"
            )
        if record.move_count > MAX_HISTORY_MOVES:
            raise _InvalidGameError(f"more than {MAX_HISTORY_MOVES:,} moves")
        record.setup, record.moves = _parse_setup_and_moves(nodes, record.size)
        record.next_player = _parse_next_player(nodes)
        record.handicap = _parse_handicap(_get_property(nodes, b"HA"), record)
        record.properties = _parse_info_properties(nodes[0])
    except _InvalidGameError as error:
        record.error = str(error)
    return record


def parse_sgf(data: bytes) -> Iterator[GameRecord]:
    """Yield each game in a file: at least one record, which may hold only an `error`."""
    return (_parse_record(*main_line) for main_line in parse_main_lines(data))


def parse_first_game(data: bytes) -> GameRecord:
    if (record := next(parse_sgf(data))).error:
        raise RandoriError(f"the game cannot be read: {record.error}")
    return record


def read_sgf(path: Path) -> GameRecord:
    if not path.is_file() or path.stat().st_size > MAX_GAME_BYTES:
        raise RandoriError(f"{path} is not a file of at most {MAX_GAME_BYTES >> 20} MB")
    return parse_first_game(path.read_bytes())
