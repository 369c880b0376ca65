"""The supported board sizes and komi values."""

MIN_SIZE = 5
MAX_SIZE = 19
MAX_KOMI = 400


def is_valid_komi(komi: float) -> bool:
    return abs(komi) <= MAX_KOMI and float(2 * komi).is_integer()
