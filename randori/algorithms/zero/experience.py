"""Packs finished games into a compact `Experience`, and derives training targets from one."""

from typing import NamedTuple

import numpy as np

from randori.algorithms.base import Experience
from randori.core.arrays import Array, Arrays
from randori.core.errors import MalformedMessageError
from randori.core.jit import managed_kernel
from randori.games.game import Game
from randori.games.rules import CHANCE, DRAWN, MOVER, ONGOING, RESULT, WON_BY, copy_state

MIN_POLICY_WEIGHT = 1e-4  # Smaller probabilities are omitted from a stored policy.
# An optional array, bool [games]: the result need not follow from the moves, as in a recorded game.
ADJUDICATED_KEY = "adjudicated"


def _get_value_dtype(game: Game) -> type[np.floating]:
    return np.float32 if game.has_scores else np.float16


def get_move_dtype(game: Game) -> np.dtype:
    return np.dtype(
        [
            ("action", np.int16),  # Or a chance outcome.
            # The search's value for the current player, or an outcome's advantage for player 0.
            ("value", _get_value_dtype(game)),
            ("random", np.bool_),  # The move was not the search's choice.
            ("policy", np.float32, (game.num_actions,)),  # All zero where there is no target.
        ]
    )


# The arrays of an `Experience` that have one row per game. The field names are stored.
GAME_DTYPE = np.dtype(
    [
        ("lengths", np.int32),
        ("results", np.int8),
        ("variants", np.int16),
        ("played_out", np.bool_),  # Neither side was allowed to resign.
        ("lows", np.float32, (2,)),  # For each player: its minimum value estimate.
    ]
)


class TrainingTargets(NamedTuple):
    """The training targets of n positions, from the current player's perspective."""

    states: Array  # int64 [n, state_size]
    policies: Array  # float16 [n, num_actions]
    values: Array  # float32, as `ReplayedGames.compute_returns` gives them.
    owners: Array  # int8 [n, H * W], at the game's end; no columns if the game has no territory.
    leads: Array  # float32 [n], at the game's end; NaN if it was resigned.


class ReplayedGames(NamedTuple):
    """The validated games of an `Experience`, with their moves concatenated."""

    lengths: Array  # int32 [games]
    results: Array  # int8 [games]
    final_states: Array  # int64 [games, state_size]
    final_returns: Array  # float64 [games, player_count]: the scores, or else from `results`.
    is_played_to_end: Array  # bool [games]: the result is that of the final state.
    states: Array  # int64 [moves, state_size], before each move.
    scores: Array | None  # float64 [moves, player_count], before each move, if the game has any.
    actions: Array  # int16 [moves]
    policies: Array  # float16 [moves, num_actions]
    values: Array  # float32 [moves], as in `get_move_dtype`.
    is_random: Array  # bool [moves]
    is_target: Array  # bool [moves]: the move has a policy.

    @property
    def game_indices(self) -> Array:
        """The game of each move, [moves]."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def compute_returns(self, value_lambda: float) -> Array:
        """The λ-return of each move for its player, float32 [moves], as a network predicts it.

        With scores it is [moves, player_count]: the score still to come of the player who moves,
        and of the others in turn.
        """
        players = self.states[:, MOVER].copy()
        returns = compute_lambda_returns(
            self.lengths,
            self.final_returns,
            players,
            self.values,
            self.is_random,
            value_lambda,
            is_zero_sum=self.scores is None,
        )
        if self.scores is None:
            return returns[np.arange(len(players)), players].astype(np.float32)
        player_count = returns.shape[1]
        columns = (players[:, None] + np.arange(player_count)) % player_count
        return np.take_along_axis(returns - self.scores, columns, axis=1).astype(np.float32)


def pack_games(
    game: Game, moves: Array, games: Array, final_scores: Array | None = None
) -> Experience:
    """`games` has GAME_DTYPE, and `moves` is their concatenated moves, with `get_move_dtype`.

    `final_scores` [games, player_count] is only for a metric.
    """
    rows, actions = np.nonzero(moves["policy"] > MIN_POLICY_WEIGHT)
    policy_sizes = np.bincount(rows, minlength=len(moves))
    arrays: Arrays = {
        **{name: games[name] for name in GAME_DTYPE.names or ()},
        "actions": moves["action"],
        "values": moves["value"],
        "random": moves["random"],
        "policy_sizes": policy_sizes.astype(np.int16),
        "policy_actions": actions.astype(np.int16),
        "policy_weights": moves["policy"][rows, actions].astype(np.float16),
    }
    metrics = {"game_length": float(games["lengths"].mean())}
    if not game.has_scores:
        metrics["first_player_wins"] = float(np.mean(games["results"] == WON_BY))
        metrics["draws"] = float(np.mean(games["results"] == DRAWN))
    elif final_scores is not None:
        metrics["first_player_score"] = float(final_scores[:, 0].mean())
    if game.can_be_capped:
        is_full_length = games["lengths"] == game.max_moves
        actions_played = moves["action"][np.repeat(is_full_length, games["lengths"])]
        variants = games["variants"][is_full_length]
        capped_count = game.count_capped(
            game.start(len(variants), variants), actions_played.reshape(-1, game.max_moves)
        )
        metrics["capped"] = capped_count / len(games)
    return Experience(int(np.count_nonzero(policy_sizes)), len(games), arrays, metrics)


def get_played_out_min_values(experience: Experience) -> Array:
    """The minimum value estimates [n, 2] of the n games in which resignation was disabled.

    Column 0 is the minimum over both players, and column 1 over the players that did not lose.
    """
    game_count = experience.episodes
    min_values = experience.take("lows", np.float32, game_count, 2)
    results = experience.take("results", np.int8, game_count)
    is_played_out = experience.take("played_out", np.bool_, game_count)
    has_lost = results[:, None] == WON_BY + 1 - np.arange(2)
    non_loser_min_values = min_values.min(axis=1, where=~has_lost, initial=1)
    pairs: Array = np.column_stack([min_values.min(axis=1), non_loser_min_values])[is_played_out]
    return pairs


@managed_kernel
def compute_lambda_returns(
    lengths: Array,
    final_returns: Array,
    players: Array,
    values: Array,
    is_random: Array,
    value_lambda: float,
    is_zero_sum: bool,
) -> Array:
    """G(t) = (1 − λ) v(t) + λ G(t + 1) for each player, as float64 [moves, player_count].

    The search's value v(t) is for the player who moves, and for the opponent if `is_zero_sum`. For
    other players, G(t) = G(t + 1). The return after a random move is off-policy, so at such a move
    G(t) = v(t). At a chance outcome, v(t) is its advantage for player 0: G(t) = G(t + 1) − v(t).
    That control variate has mean 0, and removes most of the dice's variance.
    """
    returns = np.empty((len(values), final_returns.shape[1]))
    end = 0
    for game in range(len(lengths)):
        end += lengths[game]
        current_returns = final_returns[game].copy()
        for move in range(end - 1, end - lengths[game] - 1, -1):
            player = players[move]
            if player == CHANCE:
                player = 0
                current_returns[player] -= values[move]
            else:
                weight = 0.0 if is_random[move] else value_lambda
                current_returns[player] *= weight
                current_returns[player] += (1 - weight) * values[move]
            if is_zero_sum:
                current_returns[1 - player] = -current_returns[player]
            copy_state(current_returns, returns[move])
    return returns


def _unpack_policies(experience: Experience, policy_sizes: Array, action_count: int) -> Array:
    """Expands the sparse policies to float16 [moves, action_count]."""
    rows = np.repeat(np.arange(len(policy_sizes)), policy_sizes)
    actions = experience.take("policy_actions", np.int16, len(rows), below=action_count)
    policies = np.zeros((len(policy_sizes), action_count), np.float16)
    policies[rows, actions] = experience.take("policy_weights", np.float16, len(rows), below=2)
    return policies


def replay_experience(experience: Experience, game: Game) -> ReplayedGames:
    """Replays the games of `experience`, and raises `MalformedMessageError` if one is invalid."""
    game_count = experience.episodes
    lengths = experience.take("lengths", np.int32, game_count, below=game.max_moves + 1)
    results = experience.take("results", np.int8, game_count)
    move_count = int(lengths.sum())
    policy_sizes = experience.take("policy_sizes", np.int16, move_count, below=game.num_actions + 1)

    final_states = game.start(game_count, experience.take("variants", np.int16, game_count))
    actions = experience.take("actions", np.int16, move_count)
    states = game.replay(final_states, lengths, actions)
    is_resigned = final_states[:, RESULT] == ONGOING
    resignation_results = WON_BY + 1 - final_states[:, MOVER]
    is_false_result = results != np.where(is_resigned, resignation_results, final_states[:, RESULT])
    is_played_to_end = ~is_resigned & ~is_false_result
    if ADJUDICATED_KEY in experience.arrays:
        is_false_result &= ~experience.take(ADJUDICATED_KEY, np.bool_, game_count)
    if game.has_scores:  # Only the rules can give the scores.
        is_false_result = ~is_played_to_end
    if len(states) < move_count or is_false_result.any():
        raise MalformedMessageError("a game has an illegal move or a false result")

    is_target = policy_sizes > 0
    if (states[is_target, MOVER] == CHANCE).any():
        raise MalformedMessageError("a chance outcome has a policy target")
    if is_target.sum() != experience.steps:
        raise MalformedMessageError(
            f"steps is {experience.steps}, but {is_target.sum()} positions have a policy target"
        )
    adjudicated_states = final_states.copy()
    adjudicated_states[:, RESULT] = results
    return ReplayedGames(
        lengths=lengths,
        results=results,
        final_states=final_states,
        final_returns=game.get_returns(adjudicated_states),
        is_played_to_end=is_played_to_end,
        states=states,
        scores=game.get_returns(states) if game.has_scores else None,
        actions=actions,
        policies=_unpack_policies(experience, policy_sizes, game.num_actions),
        values=experience.take("values", _get_value_dtype(game), move_count).astype(np.float32),
        is_random=experience.take("random", np.bool_, move_count),
        is_target=is_target,
    )


def unpack_targets(experience: Experience, game: Game, value_lambda: float) -> TrainingTargets:
    """Replays the games of `experience`, and keeps the positions that have a policy target."""
    games = replay_experience(experience, game)
    game_count = experience.episodes
    if game.has_territory:
        owners, leads = game.territory(games.final_states)
    else:
        owners = np.zeros((game_count, 0), np.int8)
        leads = np.zeros(game_count)
    leads = np.where(games.is_played_to_end, leads, np.nan)
    game_indices = games.game_indices[games.is_target]
    signs = 1 - 2 * games.states[games.is_target, MOVER]
    return TrainingTargets(
        states=games.states[games.is_target],
        policies=games.policies[games.is_target],
        values=games.compute_returns(value_lambda)[games.is_target],
        owners=(owners[game_indices] * signs[:, None]).astype(np.int8),
        leads=(leads[game_indices] * signs).astype(np.float32),
    )
