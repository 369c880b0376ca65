"""Area scoring, and the estimation of which stones are dead or in seki."""

import itertools

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import managed_kernel
from randori.games.go.board import BLACK, BORDER, EMPTY, POINT, WHITE, compute_area_ownership
from randori.games.go.rules import BOARD, HALF_KOMI, HISTORY, SIZE, get_board
from randori.games.go.scoring_playouts import compute_mean_ownership

PLAYOUT_COUNT = 150  # For each of the four pairs of policies.


@managed_kernel
def _list_points(board: Array) -> Array:
    """Return the index in `board` of each action other than the pass: [size²]."""
    return np.array([point for point in range(len(board)) if board[point].colour != BORDER])


@managed_kernel
def compute_owners(state: Array, dead_mask: Array) -> Array:
    """Return each point's owner, int8 [size²]: 1 for Black, -1 for White and 0 for neither.

    The stones in `dead_mask`, bool [size²], are removed first.
    """
    board = get_board(state).copy()
    points = _list_points(board)
    for point in points[dead_mask]:
        board[point].colour = EMPTY
    padded_owners = np.empty(len(board), np.int8)
    compute_area_ownership(board, state[SIZE] + 1, padded_owners)
    owners: Array = padded_owners[points]
    return owners


def compute_lead(state: Array, dead_mask: Array) -> float:
    """Return Black's lead after komi, without the stones in `dead_mask`."""
    return float(compute_owners(state, dead_mask).sum() - state[HALF_KOMI] / 2)


def _get_board(state: Array) -> Array:
    """Return `rules.get_board(state)`, which only kernels can call without compiling it."""
    return state[BOARD : state[HISTORY]].view(POINT)


def label_chains(state: Array) -> Array:
    """Return a positive label for each stone, equal within a chain, and 0 elsewhere: [size²]."""
    board = _get_board(state)
    return np.array(board["head"][_list_points(board)])


def _run_playouts(
    state: Array, may_sacrifice: tuple[bool, ...], rng_state: Array
) -> tuple[Array, Array]:
    """Return `compute_mean_ownership` for each action other than the pass: [size²] each."""
    board = _get_board(state)
    mean_owners, neutral_fractions = compute_mean_ownership(
        board, state[SIZE] + 1, np.array(may_sacrifice), PLAYOUT_COUNT, rng_state
    )
    points = _list_points(board)
    return mean_owners[points], neutral_fractions[points]


def estimate_dead_stones(state: Array, rng_state: Array) -> Array:
    """Return the chains whose points the opponent mostly owns after playouts: bool [size²].

    The sacrifice of a killing shape kills some groups, but forfeits a seki with others. Playouts
    therefore run with and without it for each side, and each point takes its minimax value.
    """
    policy_pairs = itertools.product((False, True), repeat=2)
    ownership = np.array([_run_playouts(state, pair, rng_state)[0] for pair in policy_pairs])
    ownership = ownership.reshape(2, 2, -1)  # Black's policy, White's policy, point.
    maximin = ownership.min(axis=1).max(axis=0)
    minimax = ownership.max(axis=0).min(axis=0)
    board = _get_board(state)
    colours = board["colour"][_list_points(board)]
    signs = (colours == BLACK).astype(np.int8) - (colours == WHITE)
    chain_labels = label_chains(state)
    chain_scores = np.bincount(chain_labels, signs * (maximin + minimax))
    dead_mask: Array = chain_scores[chain_labels] < 0
    return dead_mask


def estimate_seki_stones(state: Array, dead_mask: Array, rng_state: Array) -> Array:
    """Return the living groups beside a point that neither side can fill: bool [size²]."""
    from scipy import ndimage  # It is slow to import, and only this function needs it.

    shape = state[SIZE], state[SIZE]
    neutral_fractions = _run_playouts(state, (False, False), rng_state)[1]
    owners = compute_owners(state, dead_mask).reshape(shape)
    is_shared_liberty = (neutral_fractions.reshape(shape) > 0.5) & (owners == 0)
    is_adjacent = ndimage.binary_dilation(is_shared_liberty)
    is_in_seki = np.zeros(shape, np.bool_)
    for owner in (1, -1):  # A group includes the chains that its eyes connect.
        is_owned = owners == owner
        is_in_seki |= ndimage.binary_propagation(is_adjacent & is_owned, mask=is_owned)
    seki_mask: Array = is_in_seki.ravel() & (label_chains(state) > 0) & ~dead_mask
    return seki_mask
