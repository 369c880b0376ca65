"""Recorded games of any `Game` as JSON Lines, one game to a line. docs/records.md has the format.

Everything that depends on the number of players is a list, and a reader ignores unknown keys, so
that the format can be extended without a new `FORMAT_VERSION`.
"""

import gzip
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args

import msgspec
import numpy as np
from msgspec import Meta

from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.capabilities import GameMetadata, GameResult, RecordFormat, Termination
from randori.games.game import Game
from randori.games.history import MoveHistory
from randori.games.position import find_winner
from randori.games.rules import MOVER, NO_ACTION, ONGOING, RESULT, play_move_if_legal

FORMAT_VERSION = 1
SUFFIXES = (".jsonl", ".jsonl.gz")
MAX_LINE_BYTES = 64 << 20
DECIMAL_COUNT = 4  # Of a stored value or probability.

_Probability = Annotated[float, Meta(ge=0, le=1)]


class RecordedGame(msgspec.Struct, omit_defaults=True, kw_only=True):
    """One line of a file. Only `moves` is required."""

    format: Annotated[int, Meta(ge=1, le=FORMAT_VERSION)] | None = None
    game: str | None = None  # `Game.name`.
    settings: dict[str, Any] = {}  # `Game.rule_settings`.
    variant: Annotated[int, Meta(ge=-(2**15), lt=2**15)] = 0  # The argument of `Game.start`.
    players: list[str] | None = None  # Names, by player index.
    weights: dict[str, int] | None = (
        None  # The version of the weights that played a self-play game.
    )
    returns: list[float] | None = None  # By player index. None if the game has no result.
    termination: str | None = None  # As in `GameResult`.
    lead: float | None = None  # Player 0's score minus player 1's, if a referee scored the game.
    moves: list[str] | str  # The names of moves and chance outcomes, or one string of them.
    movers: list[int] | None = None  # The player index of each move, or CHANCE. Readers derive it.
    random_plies: list[int] = []  # The indices of the moves that were chosen at random.
    # For each move: its player's value estimate, and probabilities by move name.
    values: list[float | None] | None = None
    policies: list[dict[str, _Probability] | None] | None = None


class ReplayedGame(NamedTuple):
    """A recorded game that has been checked against the rules."""

    actions: list[int]
    states: Array  # int64 [moves + 1, state_size]: before each move, and after the last.


_decoder = msgspec.json.Decoder(RecordedGame)
_encoder = msgspec.json.Encoder(enc_hook=str)  # A game's settings may be of any type.


def is_json_lines_path(path: str | Path) -> bool:
    return str(path).lower().endswith(SUFFIXES)


def encode_record(record: RecordedGame) -> bytes:
    """Return one line, with its newline."""
    return _encoder.encode(record) + b"\n"


def decode_record(line: bytes) -> RecordedGame:
    try:
        return _decoder.decode(line.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise RandoriError(f"the line is not a recorded game: {error}".replace("`", "")) from error


def read_lines(path: str | Path) -> Iterator[tuple[int, bytes]]:
    """Yield the number and the bytes of each line that is not blank, one line at a time."""
    path = Path(path).expanduser()
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            for line_number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
                if len(line) == MAX_LINE_BYTES:
                    raise RandoriError(f"line {line_number} of {path} exceeds {len(line) >> 20} MB")
                if line.strip():
                    yield line_number, line
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise RandoriError(f"cannot read {path}: {reason}") from error


def _check_same_game(game: Game, record: RecordedGame) -> None:
    if record.game not in (None, game.name):
        raise RandoriError(f"the game is {record.game!r:.40}, not {game.name!r}")
    # The round trip gives the values the types that they have in a record.
    rule_settings = msgspec.json.decode(_encoder.encode(dict(game.rule_settings)))
    for key, value in rule_settings.items():
        if record.settings.get(key, value) != value:
            raise RandoriError(f"the game has env.{key}={record.settings[key]!r:.40}, not {value}")


def _parse_moves(game: Game, moves: list[str] | str, initial_state: Array) -> list[int]:
    """Return the actions of `moves`. It may stop after the first illegal one."""
    if isinstance(moves, str):
        padded_actions = game.parse_line(moves)[1]
        return [action for action in padded_actions.tolist() if action != NO_ACTION]
    if len(moves) > game.max_moves:
        raise RandoriError(f"the game has more than max_moves={game.max_moves} moves")
    if type(game).parse_at is Game.parse_at and not game.has_chance:  # No name needs a position.
        return [game.parse_move(name) for name in moves]
    state = initial_state.copy()
    actions = []
    for name in moves:
        actions.append(game.parse_at(state, name))
        if not play_move_if_legal(game.engine, state, actions[-1]):
            break
    return actions


def replay_actions(game: Game, actions: Sequence[int], variant: int = 0) -> Array:
    """Return `ReplayedGame.states`, up to the state in which an action is illegal."""
    last_states = game.start(1, np.array([variant], np.int16))
    states = game.replay(last_states, np.array([len(actions)]), np.array(actions))
    return np.concatenate([states, last_states])


def replay_record(game: Game, record: RecordedGame) -> ReplayedGame:
    """Play the moves of `record`. Raise `RandoriError` if it is not a legal game of `game`."""
    _check_same_game(game, record)
    actions = _parse_moves(game, record.moves, replay_actions(game, [], record.variant)[0])
    states = replay_actions(game, actions, record.variant)
    if (ply := len(states) - 1) < len(actions):
        reason = "is illegal" if states[-1, RESULT] == ONGOING else "follows the game's end"
        raise RandoriError(f"move {ply + 1} ({record.moves[ply]:.20}) {reason}")
    for key, entries in (("values", record.values), ("policies", record.policies)):
        if entries is not None and len(entries) != len(actions):
            raise RandoriError(f"{key} must have one entry for each move")
    return ReplayedGame(actions, states)


def _list_returns(game: Game, result: GameResult, last_state: Array) -> list[float]:
    """Without scores, a resignation or a referee may have decided `result`, and not the rules."""
    if game.has_scores:
        scores: list[float] = game.get_returns(last_state[None])[0].tolist()
        return scores
    if result.winner is None:
        return [0.0, 0.0]
    return [-1.0, 1.0] if result.winner else [1.0, -1.0]


def create_record(
    game: Game, actions: Sequence[int], states: Array, result: GameResult | None, **fields: Any
) -> RecordedGame:
    """Describe a game. `states` is as in `ReplayedGame`, and `result` is None if unfinished."""
    record = RecordedGame(
        format=FORMAT_VERSION,
        game=game.name,
        settings=dict(game.rule_settings),
        moves=[game.name_at(states[ply], action) for ply, action in enumerate(actions)],
        movers=states[: len(actions), MOVER].tolist(),
        **fields,
    )
    if result:
        record.termination = result.termination
        record.lead = result.lead
        if result.termination != "illegal_move":
            record.returns = _list_returns(game, result, states[-1])
    return record


def format_policy(game: Game, state: Array, policy: Array) -> dict[str, float] | None:
    """Return the non-zero probabilities of `policy` [num_actions] by move name, or None."""
    rounded_policy = policy.astype(np.float64).round(DECIMAL_COUNT)
    actions = rounded_policy.nonzero()[0]
    entries = zip(actions.tolist(), rounded_policy[actions].tolist(), strict=True)
    return {game.name_at(state, action): probability for action, probability in entries} or None


def format_values(values: Iterable[float]) -> list[float | None]:
    """Round `values`, and replace NaN with None. Adding 0.0 turns -0.0 into 0.0."""
    return [None if np.isnan(value) else round(value, DECIMAL_COUNT) + 0.0 for value in values]


def get_history(game: Game, replayed_game: ReplayedGame) -> MoveHistory:
    """Return the moves as a `MoveHistory`, which a `RecordFormat` or the browser board takes."""
    actions, states = replayed_game
    history = MoveHistory(list(zip(states[:-1, MOVER].tolist(), actions, strict=True)))
    if game.referee is not None:  # The lead before the first move is all due to the offset.
        history.score_offset = -game.referee.score_position(states[0]).lead
    return history


def _decode_first_record(data: bytes) -> RecordedGame:
    return decode_record(data.lstrip().partition(b"\n")[0])


class JsonLinesFormat(RecordFormat):
    """JSON Lines as a `RecordFormat`. Every game has it, in addition to `Game.record_format`."""

    suffix = ".jsonl"

    def __init__(self, game: Game) -> None:
        self._game = game

    def decode_game(self, data: bytes) -> MoveHistory:
        return get_history(self._game, replay_record(self._game, _decode_first_record(data)))

    def decode_metadata(self, data: bytes) -> GameMetadata:
        record = _decode_first_record(data)
        player_count = self._game.player_count
        player_names = record.players if len(record.players or ()) == player_count else None
        termination: Termination = next(
            (name for name in get_args(Termination) if name == record.termination), "score"
        )
        if record.returns is None or len(record.returns) != player_count:
            is_void = termination == "illegal_move"
            return GameMetadata(player_names, GameResult(termination) if is_void else None)
        winner = find_winner(record.returns)
        return GameMetadata(player_names, GameResult(termination, winner, record.lead))

    def encode_game(
        self, history: MoveHistory, player_names: Sequence[str], result: GameResult | None
    ) -> bytes:
        game = self._game
        states = np.array(game.replay_history(history))
        actions = [action for _, action in history.moves]
        record = create_record(game, actions, states, result, players=list(player_names))
        is_in_turn = record.movers == [player for player, _ in history.moves]
        if not (is_in_turn and np.array_equal(states[0], game.start(1)[0])):
            raise RandoriError("JSON Lines stores only games in turn from the initial position")
        return encode_record(record)
