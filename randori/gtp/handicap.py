"""The placement of handicap stones."""

from randori.core.errors import RandoriError


def _get_max_fixed_handicap(size: int) -> int:
    if size < 7:
        return 0
    return 9 if size % 2 and size > 7 else 4


def list_fixed_handicap_actions(size: int, stone_count: int) -> list[int]:
    """Return the fixed handicap placement of GTP 2, section 4.1.1."""
    if not 2 <= stone_count <= _get_max_fixed_handicap(size):
        raise RandoriError("invalid number of stones")
    low = 3 if size >= 13 else 2
    middle = size // 2
    high = size - 1 - low
    corners = [(low, low), (high, high), (high, low), (low, high)]
    sides = [(middle, low), (middle, high), (low, middle), (high, middle)]
    centre = [(middle, middle)] if stone_count % 2 and stone_count > 3 else []
    points = (corners + sides)[: stone_count - len(centre)] + centre
    return [row * size + column for row, column in points]


def list_free_handicap_actions(size: int, stone_count: int) -> list[int]:
    """Return at most the fixed placement: GTP lets an engine place fewer than `stone_count`."""
    if not 2 <= stone_count < size * size:
        raise RandoriError("invalid number of stones")
    max_stone_count = _get_max_fixed_handicap(size)
    if not max_stone_count:
        return [size + 1, size * (size - 1) - 2]  # The 2-2 points of two opposite corners.
    return list_fixed_handicap_actions(size, min(stone_count, max_stone_count))
