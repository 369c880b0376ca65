"""A game's rules as compiled functions, and the kernels that apply them to one state.

Kernels call the rules through function pointers. The search is therefore compiled once for all
games, and a game consists of a few functions of a single state, with no loops over batches.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types

from randori.core.arrays import Array
from randori.core.jit import (
    NumbaRef,
    inline_kernel,
    kernel,
    managed_kernel,
    mix_bits,
    sample_integer,
    sample_uniform,
)

# A state is int64 [state_size]. It starts with these fields; the others are game-specific.
MOVER = 0  # The index of the current player, or CHANCE.
RESULT = 1  # One of the results below.
PLY = 2  # The number of moves played so far, including chance outcomes.
HEADER = 3  # The number of fields above.
SCORES = HEADER  # In a game with scores: each player's total so far, as the bits of a float64.

CHANCE = -1
MAX_PLAYERS = 8

# Results.
ONGOING = 0
WON_BY = 1  # Plus the winner, in a game without scores, which has two players.
DRAWN = 3  # Also a game with scores that the move cap ended.
SCORED = 4  # A game with scores has ended.

# Proofs: game-theoretic values for the current player.
WIN = 1
DRAW = 0
LOSS = -1
UNPROVEN = 2

NO_ACTION = -1
NO_MOVE_CAP = np.iinfo(np.int64).max


@kernel
def hash_state(state: Array) -> Any:
    """Hash the entire state. This is the default for `Rules.key`."""
    digest = np.uint64(0)
    for word in state:
        digest = mix_bits(digest + np.uint64(word) + np.uint64(1))
    return digest


@kernel
def prove_no_outcomes(state: Array, actions: Array, proofs: Array) -> None:
    """Leave `proofs` unchanged. This is the default for `Rules.foresee`."""


@kernel
def defer_playout_action(state: Array, rng_state: Array) -> int:
    """Request a uniformly random legal action. This is the default for `Rules.playout_move`."""
    return NO_ACTION


@kernel
def keep_uniform_probabilities(state: Array, outcomes: Array, probabilities: Array) -> None:
    """Leave `probabilities` unchanged. This is the default for `Rules.chance`."""


@kernel
def defer_playout(state: Array, rng_state: Array) -> None:
    """Request a playout that proceeds move by move. This is the default for `Rules.playout`."""


@kernel
def get_score(state: Array, player: int) -> float:
    """Return the total of `player` so far, in a game with scores."""
    return float(np.int64(state[SCORES + player]).view(np.float64))


@kernel
def set_score(state: Array, player: int, score: float) -> None:
    state[SCORES + player] = np.float64(score).view(np.int64)


@kernel
def add_score(state: Array, player: int, reward: float) -> None:
    set_score(state, player, get_score(state, player) + reward)


class Rules(NamedTuple):
    """The functions that define a game.

    Only `play` and `playout` modify the state, and no function is called on a terminal state. At
    a chance state, `play` and `legal` take outcomes for actions, and `chance` and `playout` are
    the only other functions that are called.
    """

    # (state, action): applies a legal action in place, and updates MOVER, RESULT and PLY.
    play: Callable[[Array, int], None]
    # (state, actions int16 [max_legal]): writes the legal actions in ascending order, and returns
    # their count.
    legal: Callable[[Array, Array], int]
    # (state, planes float32 [C, H, W]): writes the current player's observation to zeroed planes.
    observe: Callable[[Array, Array], None]
    # (state): returns a uint64 that differs between states whose planes differ.
    key: Callable[[Array], Any] = hash_state
    # (state, legal actions, proofs int8): marks the actions that WIN or DRAW immediately, and as
    # LOSS those that let the opponent win immediately. The search need not expand them.
    foresee: Callable[[Array, Array, Array], None] = prove_no_outcomes
    # (state, rng_state): returns a playout's next action, or NO_ACTION for a uniformly random one.
    playout_move: Callable[[Array, Array], int] = defer_playout_action
    # (state, outcomes, probabilities float64): overwrites the outcomes' uniform probabilities.
    chance: Callable[[Array, Array, Array], None] = keep_uniform_probabilities
    # (state, rng_state): plays at random to the end. Only RESULT and the scores need be right.
    playout: Callable[[Array, Array], None] = defer_playout


_STATE = types.int64[::1]
_ACTIONS = types.int16[::1]
_SIGNATURES = (  # In the order of the fields of `Rules`.
    types.void(_STATE, types.int64),
    types.int64(_STATE, _ACTIONS),
    types.void(_STATE, types.float32[:, :, ::1]),
    types.uint64(_STATE),
    types.void(_STATE, _ACTIONS, types.int8[::1]),
    types.int64(_STATE, types.uint64[::1]),
    types.void(_STATE, _ACTIONS, types.float64[::1]),
    types.void(_STATE, types.uint64[::1]),
)


class KernelContext(NamedTuple):
    """The rules, symmetry maps and scratch arrays that a kernel needs to play a game."""

    rules: Rules
    cell_maps: Array  # int32 [symmetries, H * W]: the image of each cell under each symmetry.
    action_maps: Array  # int32 [symmetries, num_actions]: the image of each action.
    actions: Array  # int16 [max_legal], scratch.
    planes: Array  # float32 [C, H, W], scratch.
    state: Array  # int64 [state_size], scratch.
    probabilities: Array  # float64 [max_legal], scratch.
    move_cap: int  # `play_move` ends a game that is unfinished at this ply as DRAWN.
    player_count: int
    has_scores: bool


@managed_kernel
def _create_context_ref(
    play: Any,
    legal: Any,
    observe: Any,
    key: Any,
    foresee: Any,
    playout_move: Any,
    chance: Any,
    playout: Any,
    fields: Any,
) -> NumbaRef[KernelContext]:
    rules = Rules(play, legal, observe, key, foresee, playout_move, chance, playout)
    return NumbaRef(KernelContext(rules, *fields))


def create_context_ref(context: KernelContext) -> NumbaRef[KernelContext]:
    """Wrap `context`, with its rules converted to pointers of the same type for every game."""
    fields = tuple(context[1:])
    pointer_types = tuple(types.FunctionType(signature) for signature in _SIGNATURES)
    dispatcher: Any = _create_context_ref
    convert = dispatcher.compile((*pointer_types, dispatcher.typeof_pyval(fields)))
    context_ref: NumbaRef[KernelContext] = convert(*context.rules, fields)
    return context_ref


@kernel
def get_result_value(result: int, player: int) -> int:
    """Return WIN, DRAW or LOSS: the value for `player` of a finished game's `result`."""
    if result == DRAWN:
        return DRAW
    return WIN if result == WON_BY + player else LOSS


@inline_kernel
def get_return(context: KernelContext, state: Array, player: int) -> float:
    """Return the score of `player` so far. Without scores, it is 0 until a player has won."""
    if context.has_scores:
        return get_score(state, player)
    return 0.0 if state[RESULT] == ONGOING else float(get_result_value(state[RESULT], player))


@inline_kernel
def write_returns(context: KernelContext, state: Array, returns: Array) -> None:
    for player in range(context.player_count):
        returns[player] = get_return(context, state, player)


@kernel
def is_chance_state(state: Array) -> bool:
    return bool(state[MOVER] == CHANCE and state[RESULT] == ONGOING)


@inline_kernel
def list_outcomes(context: KernelContext, state: Array) -> int:
    """Write a chance state's outcomes and probabilities to `context`, and return their count."""
    count: int = context.rules.legal(state, context.actions)
    for index in range(count):
        context.probabilities[index] = 1 / count
    context.rules.chance(state, context.actions[:count], context.probabilities[:count])
    return count


@inline_kernel
def sample_outcome(context: KernelContext, state: Array, rng_state: Array) -> int:
    """Sample an outcome of a chance state, with one number from `rng_state`."""
    count = list_outcomes(context, state)
    remainder = sample_uniform(rng_state)
    selected_index = 0
    for index in range(count):
        if remainder >= 0 and context.probabilities[index] > 0:
            selected_index = index
        remainder -= context.probabilities[index]
    return int(context.actions[selected_index])


@inline_kernel
def play_move(context: KernelContext, state: Array, action: int) -> None:
    """Apply a legal `action` to `state` in place, and draw the game if it reaches the move cap."""
    context.rules.play(state, action)
    if state[PLY] >= context.move_cap and state[RESULT] == ONGOING:
        state[RESULT] = DRAWN


@inline_kernel
def encode_observation(context: KernelContext, state: Array, symmetry: int, planes: Array) -> None:
    """Write the network's input for `state` to `planes`, transformed by `symmetry`."""
    untransformed = planes if symmetry == 0 else context.planes
    flat_untransformed = untransformed.reshape(-1)
    for index in range(flat_untransformed.size):
        flat_untransformed[index] = 0
    context.rules.observe(state, untransformed)
    if symmetry != 0:
        cell_map = context.cell_maps[symmetry]
        flat_transformed = planes.reshape(-1)
        for offset in range(0, flat_untransformed.size, cell_map.size):
            for cell in range(cell_map.size):
                value = flat_untransformed[np.uint32(offset + cell)]
                flat_transformed[np.uint32(offset + cell_map[cell])] = value


@kernel
def copy_state(source: Array, target: Array) -> None:
    """Copy the 1-D array `source` to the start of `target`, without allocating."""
    for index in range(source.size):
        target[index] = source[index]


@inline_kernel
def sample_playout_action(context: KernelContext, state: Array, rng_state: Array) -> int:
    if state[MOVER] == CHANCE:
        return sample_outcome(context, state, rng_state)
    action = context.rules.playout_move(state, rng_state)
    if action == NO_ACTION:
        action_count = context.rules.legal(state, context.actions)
        action = context.actions[sample_integer(rng_state, action_count)]
    return action


@inline_kernel
def run_playout(context: KernelContext, state: Array, rng_state: Array) -> None:
    """Play a copy of `state` to the end at random, in `context.state`."""
    copy_state(state, context.state)
    context.rules.playout(context.state, rng_state)
    while context.state[RESULT] == ONGOING:
        play_move(context, context.state, sample_playout_action(context, context.state, rng_state))


@managed_kernel
def play_move_if_legal(context_ref: NumbaRef[KernelContext], state: Array, action: int) -> bool:
    """Apply `action` to `state` in place if it is legal, and return whether it was."""
    context = context_ref.value
    count = context.rules.legal(state, context.actions) if state[RESULT] == ONGOING else 0
    if action not in context.actions[:count]:
        return False
    play_move(context, state, action)
    return True
