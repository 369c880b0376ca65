"""The values of SGF's KM and RE properties, in the ways that people and servers write them."""

import re
import unicodedata
from typing import Literal, NamedTuple

Winner = Literal["B", "W", "draw"]

_KOMI = re.compile(r"[+-]?(\d{1,4}([.,]\d{0,20})?|[.,]\d{1,20})")

# Each pattern matches one claim about the result. Those for a side capture its colour.
_LATIN_COLOUR = r"(?<![a-z])(black|white|b|w)"
# Only a margin or a method may separate the colour from the verb: 白 and 백 are also surnames.
_CJK_SUBJECT = (
    r"([黒黑흑白백])(?:[\d ./\u2044+()方棋番のがは이以又目半子点點一二三四五六七八九十分之집반]"
    r"|中[盘盤押]し?|超[时時]|時間切れ?|时间|不[戦战戰]|反則|犯[规規]|불계|시간|기권|칙|获|獲)*"
)
_CJK_WIN = r"[勝胜승](?![負负부])"
_WIN_CLAIM = re.compile(
    rf"{_LATIN_COLOUR}(?: ?\+| (?:wins?|won)\b(?!')| by\b)|^(black|white|b|w)$"
    rf"|{_CJK_SUBJECT}{_CJK_WIN}|^([黒黑흑白백]) ?\+"
)
_LOSS_CLAIM = re.compile(
    rf"{_LATIN_COLOUR} (?:resign|los[et]|forfeit)"
    rf"|{_CJK_SUBJECT}(?:[負负패败敗]|投了|[认認][输輸]|(?:超[时時]|時間切れ)(?=$|[,、。]))"
)
_DRAW_CLAIM = re.compile(
    r"^(?:0(?:[.,]0+)?|d)$|^(?:0\W+)?(?:drawn?|jigo|tie)\b|持碁|和棋|和局|무승부|빅"
)
_DOUBT = re.compile(r"(?<!\+)\?")  # `B+?` is a certain win by an unknown margin.
_OFF_THE_BOARD = re.compile(
    r"\+\s*[tf]\b|time|forfeit|default|disconn|illegal|時間|时间|超[时時]|不[戦战戰]|反則|犯[规規]"
    r"|시간|기권|반칙"
)


class SgfResult(NamedTuple):
    """The parsed value of an RE property."""

    winner: Winner | None = None
    is_on_board: bool = False  # Not by time or forfeit, so it says something about the position.


def parse_komi(text: str) -> float | None:
    """Return the komi in points.

    Chinese records count in stones, worth two points each, and Fox writes hundredths.
    """
    if not _KOMI.fullmatch(text := text.strip()):
        return None
    komi = float(text.replace(",", "."))
    if komi >= 200 and komi % 25 == 0:
        return komi / (50 if komi < 500 else 100)
    return 2 * komi if komi in (2.75, 3.25, 3.75) else komi


def _is_black(claim: re.Match[str]) -> bool:
    colour = next(filter(None, claim.groups()))
    return colour[0] in "b黒黑흑"


def parse_result(text: str) -> SgfResult:
    """Return the result on which all claims in `text` agree, or else an unknown result."""
    text = " ".join(unicodedata.normalize("NFKC", text[:200]).lower().split())
    winners: set[Winner] = {"draw"} if _DRAW_CLAIM.search(text) else set()
    for claim in _WIN_CLAIM.finditer(text):
        winners.add("B" if _is_black(claim) else "W")
    for claim in _LOSS_CLAIM.finditer(text):
        winners.add("W" if _is_black(claim) else "B")
    if len(winners) != 1 or _DOUBT.search(text):
        return SgfResult()
    return SgfResult(winners.pop(), not _OFF_THE_BOARD.search(text))


def format_lead(lead: float) -> str:
    """Format Black's lead as SGF and GTP write it."""
    return f"{'B' if lead > 0 else 'W'}+{abs(lead):g}" if lead else "0"
