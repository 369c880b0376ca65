"""Parsers of the arguments of GTP commands. Each raises ValueError for a syntax error."""

from randori.core.errors import RandoriError
from randori.games.go.game import Go


def parse_colour(word: str) -> int:
    if word.lower() not in ("b", "black", "w", "white"):
        raise ValueError(word)
    return "bw".index(word[0].lower())


def parse_non_negative_int(word: str) -> int:
    if not word.isdecimal():
        raise ValueError(word)
    return int(word)


def parse_vertex_list(game: Go, word: str) -> set[int]:
    """Parse Leela Zero's list of moves and rectangles, such as `pass,A1,C3:D5`, into actions."""
    actions = set[int]()
    for entry in word.lower().split(","):
        if entry in ("", "resign"):
            continue
        try:
            corners = [game.parse_move(vertex) for vertex in entry.split(":", 1)]
        except RandoriError:
            raise ValueError(entry) from None
        rows, columns = zip(*(divmod(corner, game.size) for corner in corners), strict=True)
        for row in range(min(rows), max(rows) + 1):
            actions.update(
                range(row * game.size + min(columns), row * game.size + max(columns) + 1)
            )
    return actions
