"""Splits the bytes of an SGF file into games, and extracts the nodes of each one's main line."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from sgfmill.sgf_grammar import tokenise

from randori.games.go.sgf.encodings import transcode_to_utf8

MAX_GAME_BYTES = 16 << 20
MAX_TOKENS = 2_000_000  # Brackets, names and values in one game, with its variations.
MAX_NESTING = 20_000

SgfNode = dict[bytes, list[bytes]]
Tokens = list[tuple[str, bytes]]

_MISSING_SEMICOLON = re.compile(rb"\(\s*+(?=[A-Za-z]{1,64}+\s*+\[)")
_GAME_START = re.compile(rb"\(\s*+;")
# Only a game's first node has these properties, so a truncated game cannot absorb the next.
_ROOT_NODE = re.compile(
    rb"\(\s*+;(?:[^;()\[]{0,20}+\[[^\];]{0,100}+\]){0,30}?\s*+(?:GM|FF|SZ)\[\d{1,2}\]"
)
# The end of a value whose `]` was lost to a wrong encoding, so that it absorbed the next property.
_MERGED_PROPERTY = re.compile(
    rb"[\x80-\xff](?:\\\])?[\s;()]*+[A-Z]{1,2}\s*+\[(?:[^\[\]\\]|\\.)*+\Z"
)
# sgfmill's token kinds are D for a delimiter, I for a property identifier and V for a value.
_OPEN_TOKEN = ("D", b"(")
_CLOSE_TOKEN = ("D", b")")


class MainLine(NamedTuple):
    """The nodes of one game, without its variations."""

    nodes: list[SgfNode]  # As far as they could be read. The values are UTF-8.
    error: str | None


def _compute_max_depth(tokens: Tokens) -> int:
    return max(
        itertools.accumulate((token == _OPEN_TOKEN) - (token == _CLOSE_TOKEN) for token in tokens)
    )


def _tokenise_game(text: memoryview) -> tuple[Tokens, int, str | None]:
    """Return the tokens, the byte length and any error of the game that starts `text`.

    Prefixes of increasing length are tried, so that an oversized game is rejected early.
    """
    for limit in (MAX_GAME_BYTES >> shift for shift in (8, 6, 4, 2, 0)):
        tokens, end = tokenise(text[:limit])
        open_count = tokens.count(_OPEN_TOKEN)
        if open_count > MAX_NESTING and _compute_max_depth(tokens) > MAX_NESTING:
            return [], end, f"nested more than {MAX_NESTING:,} deep"
        if len(tokens) > MAX_TOKENS:
            break
        if open_count and open_count == tokens.count(_CLOSE_TOKEN):
            return tokens, end, None
        if limit >= len(text):
            return tokens, end, "truncated or malformed"
    return [], end, f"a game of more than {MAX_GAME_BYTES >> 20} MB or {MAX_TOKENS:,} tokens"


def _build_main_line(tokens: Tokens) -> list[SgfNode]:
    """The main line takes each first variation, so it is all that precedes the first `)`."""
    nodes: list[SgfNode] = []
    values: list[bytes] = []
    for kind, text in tokens:
        if kind == "V":
            values.append(text)
        elif kind == "I":
            values = nodes[-1].setdefault(text, [])
        elif text == b";":
            nodes.append({})
            values = []
        elif text == b")":
            break
    return nodes


def _has_merged_property(tokens: Tokens) -> bool:
    return any(kind == "V" and _MERGED_PROPERTY.search(text) for kind, text in tokens)


def parse_main_lines(data: bytes) -> Iterator[MainLine]:
    utf8_data = transcode_to_utf8(data)
    text = _MISSING_SEMICOLON.sub(b"(;", utf8_data)
    if not _GAME_START.search(text):
        yield MainLine([], "not SGF")
    is_transcoded = not data.endswith(utf8_data)  # A byte-order mark alone does not count.
    game_offsets = [0, *(root.start() for root in _ROOT_NODE.finditer(text)), len(text)]
    for position, end in itertools.pairwise(game_offsets):
        while start := _GAME_START.search(text, position, end):
            tokens, length, error = _tokenise_game(memoryview(text)[start.start() : end])
            if is_transcoded and _has_merged_property(tokens):
                yield MainLine([], "text in an unrecognised encoding; declare it with CA[...]")
            else:
                yield MainLine(_build_main_line(tokens), error)
            position = end if error else start.start() + length
