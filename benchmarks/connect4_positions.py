"""Generates solved Connect Four positions, in the six sets and the format of Pascal Pons's.

    python -m benchmarks.connect4_positions [--seed 0] > fresh.tsv

They come from random play that never allows an immediate win, and the BitBully solver labels them.
"""

import argparse
import random
from collections.abc import Iterable, Iterator

import bitbully
import numpy as np

# A set is named for its phase (L: moves played) and its depth (R: moves left under perfect play).
PLY_COUNTS_BY_PHASE = {"L1": range(4, 15), "L2": range(15, 29), "L3": range(29, 42)}
SET_NAMES = "L1_R1", "L1_R2", "L1_R3", "L2_R1", "L2_R2", "L3_R1"
PLIES_PER_DEPTH = 14


def play_random_moves(ply_count: int, rng: random.Random) -> str | None:
    """Return the columns played, as digits from 0, or None if the game is decided earlier."""
    board = bitbully.Board()
    moves = ""
    for _ in range(ply_count):
        safe_moves = [
            move for move in board.legal_moves() if not board.play_on_copy(move).can_win_next()
        ]
        if not safe_moves:
            return None
        move = rng.choice(safe_moves)
        board.play(move)
        moves += str(move)
    return moves


def format_columns(moves: Iterable[int | str]) -> str:
    """Convert columns from BitBully's numbering, which starts at 0, to the file's, from 1."""
    return "".join(str(int(move) + 1) for move in moves)


def generate_solved_positions(
    count_per_set: int, rng: random.Random
) -> Iterator[tuple[str, str, int, str]]:
    """Yield each position's set, moves and value, and the moves that preserve that value."""
    solver = bitbully.BitBully()
    seen_positions = set()
    remaining_counts = dict.fromkeys(SET_NAMES, count_per_set)
    while incomplete_sets := [name for name in SET_NAMES if remaining_counts[name]]:
        phase = rng.choice(incomplete_sets)[:2]
        moves = play_random_moves(rng.choice(PLY_COUNTS_BY_PHASE[phase]), rng)
        if moves is None or moves in seen_positions:
            continue
        seen_positions.add(moves)
        board = bitbully.Board(moves)
        score = solver.mtdf(board)
        depth = 1 + min(2, solver.score_to_moves_left(score, board) // PLIES_PER_DEPTH)
        set_name = f"{phase}_R{depth}"
        if remaining_counts.get(set_name):
            remaining_counts[set_name] -= 1
            value = np.sign(score)
            move_scores = solver.score_all_moves(board)
            best_moves = sorted(move for move in move_scores if np.sign(move_scores[move]) == value)
            yield set_name, format_columns(moves), value, format_columns(best_moves)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000, help="positions in each set")
    options = parser.parse_args()
    print("set", "moves", "value", "best", sep="\t")
    for row in sorted(generate_solved_positions(options.count, random.Random(options.seed))):
        print(*row, sep="\t")


if __name__ == "__main__":
    main()
