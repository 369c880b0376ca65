"""Othello on bitboards. Square a1 is bit 0 and h8 is bit 63. Action 64 is a forced pass."""

import re
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from randori.core.arrays import Array
from randori.core.jit import inline_kernel, kernel, mix_bits, sample_integer
from randori.games.drawing import Drawing, convert_bitboards_to_stones
from randori.games.game import Game, square_symmetries
from randori.games.rules import DRAWN, HEADER, LOSS, MOVER, ONGOING, PLY, RESULT, WIN, WON_BY, Rules

PASS = 64
MAX_WIPE_OUT_DISCS = 10  # Wipe-outs are searched for only if a player has at most this many.
INNER_FILES_MASK = 0x7E7E7E7E7E7E7E7E  # Files b to g: a line in them cannot wrap around.
# Pairs of a bit offset, and the mask of the squares that can be flipped in that direction.
DIRECTIONS = ((1, INNER_FILES_MASK), (7, INNER_FILES_MASK), (8, -1), (9, INNER_FILES_MASK))

# State fields, all bitboards: the current player's discs, the opponent's, and the legal squares.
CURRENT_DISCS = HEADER
OPPONENT_DISCS = HEADER + 1
LEGAL_SQUARES = HEADER + 2


@inline_kernel
def _shift_squares(squares: int, step: int) -> Any:
    """Shift left by a positive `step`, or logically right by a negative one."""
    return squares << step if step > 0 else np.int64(np.uint64(squares) >> np.uint64(-step))


@inline_kernel
def _find_runs(starts: int, discs: int, step: int) -> Any:
    """Return the unbroken lines of `discs` that begin one `step` from a square of `starts`."""
    runs = _shift_squares(starts, step) & discs
    for _ in range(5):
        runs |= _shift_squares(runs, step) & discs
    return runs


@kernel
def _find_legal_squares(current_discs: int, opponent_discs: int) -> int:
    legal_squares = 0
    for step, mask in DIRECTIONS:
        forward_runs = _find_runs(current_discs, opponent_discs & mask, step)
        backward_runs = _find_runs(current_discs, opponent_discs & mask, -step)
        legal_squares |= _shift_squares(forward_runs, step)
        legal_squares |= _shift_squares(backward_runs, -step)
    return legal_squares & ~(current_discs | opponent_discs)


@kernel
def _find_flipped_discs(current_discs: int, opponent_discs: int, square: int) -> int:
    """Return the opponent's discs that a move on `square`, a bitboard of one bit, would flip."""
    flipped = 0
    for step, mask in DIRECTIONS:
        forward_run = _find_runs(square, opponent_discs & mask, step)
        backward_run = _find_runs(square, opponent_discs & mask, -step)
        flipped |= forward_run if _shift_squares(forward_run, step) & current_discs else 0
        flipped |= backward_run if _shift_squares(backward_run, -step) & current_discs else 0
    return flipped


@inline_kernel
def _count_bits(squares: int) -> int:
    count = 0
    while squares:
        squares &= squares - 1
        count += 1
    return count


@kernel
def apply_action(state: Array, action: int) -> None:
    current_discs = state[CURRENT_DISCS]
    opponent_discs = state[OPPONENT_DISCS]
    if action != PASS:
        flipped = _find_flipped_discs(current_discs, opponent_discs, 1 << action)
        current_discs |= flipped | 1 << action
        opponent_discs ^= flipped
    state[CURRENT_DISCS] = opponent_discs
    state[OPPONENT_DISCS] = current_discs
    state[LEGAL_SQUARES] = _find_legal_squares(opponent_discs, current_discs)
    if not state[LEGAL_SQUARES] and not _find_legal_squares(current_discs, opponent_discs):
        lead = _count_bits(current_discs) - _count_bits(opponent_discs)
        state[RESULT] = DRAWN if lead == 0 else WON_BY + (state[MOVER] ^ (lead < 0))
    state[MOVER] ^= 1
    state[PLY] += 1


@kernel
def list_legal_actions(state: Array, actions: Array) -> int:
    legal_squares = state[LEGAL_SQUARES]
    count = 0
    actions[0] = PASS
    while legal_squares:
        actions[count] = trailing_zeros(legal_squares)
        legal_squares &= legal_squares - 1
        count += 1
    return max(count, 1)


@kernel
def sample_playout_action(state: Array, rng_state: Array) -> int:
    legal_squares = state[LEGAL_SQUARES]
    for _ in range(sample_integer(rng_state, _count_bits(legal_squares))):
        legal_squares &= legal_squares - 1
    return int(trailing_zeros(legal_squares))  # With no legal square this is 64, which is PASS.


@kernel
def _can_wipe_out(current_discs: int, opponent_discs: int) -> bool:
    """Return whether one move can flip all of `opponent_discs`."""
    legal_squares = _find_legal_squares(current_discs, opponent_discs)
    while legal_squares:
        lowest_square = legal_squares & -legal_squares
        if _find_flipped_discs(current_discs, opponent_discs, lowest_square) == opponent_discs:
            return True
        legal_squares &= legal_squares - 1
    return False


@kernel
def prove_immediate_outcomes(state: Array, actions: Array, proofs: Array) -> None:
    """Mark the actions that flip all of the opponent's discs, or that allow such a reply.

    Strong play keeps few discs, and self-play alone does not learn the risk of a wipe-out.
    """
    current_discs = state[CURRENT_DISCS]
    opponent_discs = state[OPPONENT_DISCS]
    if min(_count_bits(current_discs), _count_bits(opponent_discs)) > MAX_WIPE_OUT_DISCS:
        return
    for index, action in enumerate(actions):
        square = 0 if action == PASS else 1 << int(action)
        flipped = _find_flipped_discs(current_discs, opponent_discs, square)
        if flipped == opponent_discs:
            proofs[index] = WIN
        elif _can_wipe_out(opponent_discs ^ flipped, current_discs | flipped | square):
            proofs[index] = LOSS


@kernel
def encode_observation(state: Array, planes: Array) -> None:
    current_discs = state[CURRENT_DISCS]
    opponent_discs = state[OPPONENT_DISCS]
    empty = ~(current_discs | opponent_discs)
    # All ones if the current player has the last move of the game, provided that nobody passes.
    last_move_mask = -(_count_bits(empty) & 1)
    bitboards = (
        current_discs,
        opponent_discs,
        state[LEGAL_SQUARES],
        _find_legal_squares(opponent_discs, current_discs),
        empty,
        last_move_mask,
        -1,
    )
    for plane in range(len(bitboards)):
        bitboard = bitboards[plane]
        for square in range(64):
            planes[plane, square >> 3, square & 7] = bitboard >> square & 1


@kernel
def hash_observation(state: Array) -> Any:
    return mix_bits(mix_bits(state[CURRENT_DISCS]) + np.uint64(state[OPPONENT_DISCS]))


class Othello(Game):
    """Othello. Moves are named a1 to h8, and `pass`, which a transcript may omit."""

    name = "othello"
    rules = Rules(
        apply_action,
        list_legal_actions,
        encode_observation,
        hash_observation,
        prove_immediate_outcomes,
        sample_playout_action,
    )
    state_size = HEADER + 3
    num_actions = 65
    max_legal = 40  # No position is known with more than 33.
    max_moves = 120
    observation_shape = (7, 8, 8)
    cells_are_actions = True
    has_territory = True
    sides = ("Black", "White")

    def start(self, count: int, variants: Array | None = None) -> Array:
        states = super().start(count)
        black = 1 << 28 | 1 << 35
        white = 1 << 27 | 1 << 36
        states[:, CURRENT_DISCS:] = black, white, _find_legal_squares(black, white)
        return states

    def symmetries(self) -> tuple[Array, Array]:
        """Return the four symmetries that preserve the initial position."""
        cells, actions = square_symmetries(8, self.num_actions)
        preserves_start = np.isin(cells[:, 28], (28, 35))
        return cells[preserves_start], actions[preserves_start]

    def territory(self, states: Array) -> tuple[Array, Array]:
        discs = (states[:, CURRENT_DISCS:LEGAL_SQUARES, None] >> np.arange(64) & 1).astype(np.int8)
        owners = (discs[:, 0] - discs[:, 1]) * (1 - 2 * states[:, MOVER, None])
        return owners, owners.sum(axis=1)

    def move_name(self, action: int) -> str:
        return "pass" if action == PASS else f"{'abcdefgh'[action % 8]}{action // 8 + 1}"

    def split_moves(self, text: str) -> list[str]:
        return re.findall(r"(?i)pass|[a-z]\d+|[^\s,]+", text)

    def implied_move(self, state: Array, action: int) -> int | None:
        must_pass = state[RESULT] == ONGOING and not state[LEGAL_SQUARES]
        return PASS if must_pass and action != PASS else None

    def drawing(self, state: Array) -> Drawing:
        squares = np.arange(64).reshape(8, 8)
        stones = convert_bitboards_to_stones(
            state[CURRENT_DISCS], state[OPPONENT_DISCS], state[MOVER], squares
        )
        return Drawing(
            "othello", stones, squares, list("abcdefgh"), list("12345678"), is_scored_by_count=True
        )
