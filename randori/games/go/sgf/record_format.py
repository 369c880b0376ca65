"""SGF as the `RecordFormat` of Go."""

from collections.abc import Sequence

from randori.core.errors import RandoriError
from randori.games.capabilities import GameMetadata, GameResult, RecordFormat
from randori.games.go.sgf.game_record import GameRecord, parse_first_game, serialize_sgf
from randori.games.go.sgf.properties import format_lead
from randori.games.history import MoveHistory


def _format_result(result: GameResult) -> str:
    """Return the value of the RE property."""
    if result.text:
        return result.text
    if result.lead is not None:
        return format_lead(result.lead)
    if result.winner is None:
        return "0" if result.termination == "score" else "Void"
    return f"{'BW'[result.winner]}+{'R' if result.termination == 'resignation' else ''}"


class SgfFormat(RecordFormat):
    """The reader and writer of SGF games on a board of one size."""

    suffix = ".sgf"

    def __init__(self, size: int, default_komi: float) -> None:
        self._size = size
        self._default_komi = default_komi

    def decode_game(self, data: bytes) -> MoveHistory:
        record = parse_first_game(data)
        if record.size != self._size:
            raise RandoriError(
                f"that game is on {record.size}x{record.size}, not {self._size}x{self._size}"
            )
        return record.create_history()

    def decode_metadata(self, data: bytes) -> GameMetadata:
        record = parse_first_game(data)
        player_names = [record.properties.get(name, "") for name in ("PB", "PW")]
        if not (text := record.properties.get("RE")):
            return GameMetadata(player_names)
        winner = {"B": 0, "W": 1}.get(record.result.winner or "")
        is_resignation = text.upper().startswith(("B+R", "W+R"))
        result = GameResult("resignation" if is_resignation else "score", winner, text=text)
        return GameMetadata(player_names, result)

    def encode_game(
        self, history: MoveHistory, player_names: Sequence[str], result: GameResult | None
    ) -> bytes:
        komi = self._default_komi if history.score_offset is None else history.score_offset
        record = GameRecord(
            self._size,
            komi,
            history.setup,
            history.moves,
            handicap=history.handicap,
            next_player=history.next_player,
            properties=dict(history.properties),
        )
        if result and result.lead is not None:  # The referee counted it, by the default rules.
            record.properties.pop("RU", None)
        black_name, white_name = player_names
        result_text = _format_result(result) if result else None
        return serialize_sgf(record, black_name, white_name, result_text)
