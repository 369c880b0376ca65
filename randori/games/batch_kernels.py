"""The kernels behind the methods of `Game`, which apply the rules to a batch of states."""

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import NumbaRef, inline_kernel, managed_kernel
from randori.games.rules import (
    CHANCE,
    MOVER,
    NO_ACTION,
    ONGOING,
    PLY,
    RESULT,
    KernelContext,
    copy_state,
    encode_observation,
    is_chance_state,
    list_outcomes,
    play_move,
    play_move_if_legal,
    sample_outcome,
    sample_playout_action,
    write_returns,
)


@managed_kernel
def play_batch_moves(context_ref: NumbaRef[KernelContext], states: Array, actions: Array) -> None:
    """Apply `actions[i]` to `states[i]` in place, for each row i."""
    context = context_ref.value
    for row in range(len(states)):
        play_move(context, states[row], actions[row])


@managed_kernel
def count_unfinished_games(
    context_ref: NumbaRef[KernelContext], start_states: Array, moves: Array
) -> int:
    """Count the rows of `moves` after which the rules alone, with no move cap, are ONGOING."""
    context = context_ref.value
    unfinished_count = 0
    for row in range(len(moves)):
        copy_state(start_states[row], context.state)
        for action in moves[row]:
            context.rules.play(context.state, action)
        unfinished_count += context.state[RESULT] == ONGOING
    return unfinished_count


@managed_kernel
def get_legal_action_masks(context_ref: NumbaRef[KernelContext], states: Array) -> Array:
    """Return bool [n, num_actions], which is all false unless a player is to move."""
    context = context_ref.value
    masks = np.zeros((len(states), context.action_maps.shape[1]), np.bool_)
    for row in range(len(states)):
        if states[row, RESULT] == ONGOING and states[row, MOVER] != CHANCE:
            for index in range(context.rules.legal(states[row], context.actions)):
                masks[row, context.actions[index]] = True
    return masks


@managed_kernel
def encode_observations(
    context_ref: NumbaRef[KernelContext], states: Array, symmetries: Array, planes: Array
) -> None:
    """Write the observation of `states[i]` under `symmetries[i]` to `planes[i]`, for each row i."""
    context = context_ref.value
    for row in range(len(states)):
        encode_observation(context, states[row], symmetries[row], planes[row])


@managed_kernel
def compute_returns(context_ref: NumbaRef[KernelContext], states: Array) -> Array:
    """Return float64 [n, player_count], as `get_return` defines it."""
    context = context_ref.value
    returns = np.empty((len(states), context.player_count))
    for row in range(len(states)):
        write_returns(context, states[row], returns[row])
    return returns


@managed_kernel
def get_outcomes(context_ref: NumbaRef[KernelContext], state: Array) -> tuple[Array, Array]:
    """Return the outcomes of a chance state, and their probabilities."""
    context = context_ref.value
    count = list_outcomes(context, state)
    return context.actions[:count].copy(), context.probabilities[:count].copy()


@inline_kernel
def _resolve_chance(context: KernelContext, state: Array, rng_state: Array, moves: Array) -> None:
    """Apply outcomes while `state` is a chance state. `moves` is indexed by ply, or empty."""
    while is_chance_state(state):
        outcome = sample_outcome(context, state, rng_state)
        if state[PLY] < len(moves):
            moves[state[PLY]] = outcome
        play_move(context, state, outcome)


@managed_kernel
def play_chance(
    context_ref: NumbaRef[KernelContext], states: Array, rng_states: Array, moves: Array
) -> None:
    """Apply outcomes to each of `states` in place, from its own stream in `rng_states` [n]."""
    context = context_ref.value
    for row in range(len(states)):
        _resolve_chance(context, states[row], rng_states[row : row + 1], moves[row])


@managed_kernel
def play_openings(
    context_ref: NumbaRef[KernelContext],
    states: Array,
    move_counts: Array,
    rng_state: Array,
    max_moves: int,
) -> Array:
    """Apply up to `move_counts[i]` random moves to `states[i]` in place, without ending the game.

    Returns the actions and outcomes as int16 [n, max_moves], padded with NO_ACTION.
    """
    context = context_ref.value
    openings = np.full((len(states), max_moves), NO_ACTION, np.int16)
    moves = np.empty(max_moves, np.int16)
    for row in range(len(states)):
        state = states[row]
        first_ply = state[PLY]
        _resolve_chance(context, state, rng_state, moves)
        for _ in range(move_counts[row] if state[RESULT] == ONGOING else 0):
            moves[state[PLY]] = sample_playout_action(context, state, rng_state)
            copy_state(state, context.state)
            play_move(context, context.state, moves[state[PLY]])
            _resolve_chance(context, context.state, rng_state, moves)
            if context.state[RESULT] != ONGOING:
                break
            copy_state(context.state, state)
        copy_state(moves[first_ply : state[PLY]], openings[row])
    return openings


@managed_kernel
def replay_games(
    context_ref: NumbaRef[KernelContext], states: Array, lengths: Array, actions: Array
) -> Array:
    """Apply each game's moves to its row of `states`, and return the state before each move.

    `actions` holds the games end to end, and `lengths` their move counts. The result is truncated
    at the first illegal move.
    """
    positions = np.empty((len(actions), states.shape[1]), np.int64)
    move_index = 0
    for row in range(len(states)):
        state = states[row]
        for _ in range(lengths[row]):
            copy_state(state, positions[move_index])
            if not play_move_if_legal(context_ref, state, actions[move_index]):
                return positions[:move_index]
            move_index += 1
    return positions
