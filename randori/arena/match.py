"""Plays a fixed number of games between one player for each seat, as one batch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from randori.arena.player import RESIGNED, Player, PlayerError
from randori.arena.standings import compute_win_shares
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.capabilities import GameResult, Referee
from randori.games.game import Game
from randori.games.position import find_winner
from randori.games.rules import DRAWN, MOVER, NO_ACTION, ONGOING, PLY, RESULT, WON_BY
from randori.search.search import PolicyOutput

MIN_OPENING_PLIES = 2
MAX_OPENING_PLIES = 8

# It receives the indices of some games, their states, and the output of the player to move there.
MoveCallback = Callable[[Array, Array, PolicyOutput], object]


class Openings(NamedTuple):
    """How games start, with one row for each game. An opening has one game for each seat."""

    states: Array  # int64 [games, state_size]
    moves: Array  # int16 [games, plies], padded with NO_ACTION.
    rng_states: Array  # uint64 [games]: the random stream of each game's chance outcomes.
    seats: Array  # int64 [games, player_count]: the seat of each of the match's players.
    first_game_number: int = 1  # For error messages.

    def select_games(self, start: int, count: int) -> Openings:
        rows = slice(start, start + count)
        return Openings(
            self.states[rows],
            self.moves[rows],
            self.rng_states[rows],
            self.seats[rows],
            self.first_game_number + start,
        )


@dataclass
class Match:
    """The games of a match."""

    game: Game
    states: Array  # int64 [games, state_size]. A game that remains ONGOING is void.
    moves: Array  # int16 [games, max_moves], with chance outcomes, padded with NO_ACTION.
    seats: Array  # As in `Openings`.
    resigned_indices: set[int] = field(default_factory=set)  # The indices of the resigned games.
    illegal_move_errors: dict[int, str] = field(default_factory=dict)  # Of void games, by index.
    leads: dict[int, float] = field(default_factory=dict)  # Player 0's, from the game's referee.
    disputed_count: int = 0  # The number of games whose `FinalScore.is_disputed` is true.

    @property
    def returns(self) -> Array:
        """The return of each of the match's players, [games, player_count]. NaN if void."""
        returns = np.take_along_axis(self.game.get_returns(self.states), self.seats, axis=1)
        returns[self.states[:, RESULT] == ONGOING] = np.nan
        return returns

    @property
    def result_counts(self) -> tuple[int, int, int]:
        """The first player's wins, draws and losses."""
        return count_results(self.returns)

    @property
    def score(self) -> float:
        """The first player's share of the wins. Those who tie for the highest return share one."""
        return float(_get_first_win_shares(self.returns).mean())

    def get_result(self, index: int) -> GameResult:
        if index in self.illegal_move_errors:
            return GameResult("illegal_move")
        winner = find_winner(self.game.get_returns(self.states[index, None])[0].tolist())
        if index in self.resigned_indices:
            return GameResult("resignation", winner)
        return GameResult("score", winner, self.leads.get(index))


def _get_first_win_shares(returns: Array) -> Array:
    """Return the first player's share of the win in each game that is not void."""
    return compute_win_shares(returns[~np.isnan(returns[:, 0])])[:, 0]


def count_results(returns: Array) -> tuple[int, int, int]:
    """Count the first player's sole wins, shared wins and losses in `Match.returns`."""
    win_shares = _get_first_win_shares(returns)
    wins = int(np.sum(win_shares == 1))
    losses = int(np.sum(win_shares == 0))
    return wins, len(win_shares) - wins - losses, losses


def round_game_count(game: Game, game_count: int) -> int:
    """In a game with scores, round up so that each player has each seat equally often."""
    return game_count + -game_count % game.player_count if game.has_scores else game_count


def assign_seats(game_count: int, player_count: int) -> Array:
    """Return `Openings.seats`. The players rotate, and in every second opening they are mirrored.

    Three players thereby sit in all six orders, and partners who sit opposite remain partners.
    """
    opening_indices, rotations = np.divmod(np.arange(game_count)[:, None], player_count)
    directions = 1 - 2 * (opening_indices % 2)
    seats: Array = (rotations + directions * np.arange(player_count)) % player_count
    return seats


def uses_random_openings(game: Game) -> bool:
    """Whether games start with random moves, without which two searches would repeat one game.

    Dice and sampled moves vary the other games, and a random move would distort their scores.
    """
    return game.player_count > 1 and not (game.has_chance or game.has_hidden_information)


def _sample_random_moves(game: Game, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the states and the moves of `count` distinct openings, as short as possible."""
    min_plies = max(MIN_OPENING_PLIES, min(game.player_count, game.max_moves // 3))
    max_plies = max(min_plies, min(MAX_OPENING_PLIES, game.max_moves // 3))
    for plies in range(min_plies, max_plies + 1):
        states = game.start(2 * count + 16)
        moves = game.play_openings(states, np.full(len(states), plies), rng)
        distinct_indices = np.sort(np.unique(moves, axis=0, return_index=True)[1])
        if len(distinct_indices) >= count:
            break
    selected_indices = np.resize(distinct_indices, count)
    return states[selected_indices], moves[selected_indices]


def sample_openings(game: Game, game_count: int, rng: np.random.Generator) -> Openings:
    """Return the starts of `game_count` games. An opening's games have equal moves and dice."""
    opening_indices = np.arange(game_count) // game.player_count
    count = int(opening_indices[-1]) + 1
    if uses_random_openings(game):
        states, moves = _sample_random_moves(game, count, rng)
        rng_states = np.zeros(count, np.uint64)
    else:
        states = game.start(count)
        moves = np.zeros((count, 0), np.int16)
        rng_states = rng.integers(2**64, size=count, dtype=np.uint64)
    return Openings(
        states[opening_indices],
        moves[opening_indices],
        rng_states[opening_indices],
        assign_seats(game_count, game.player_count),
    )


def play_match(
    game: Game,
    players: Sequence[Player],
    game_count: int,
    rng: np.random.Generator,
    report_progress: Callable[[int], object] = lambda finished_count: None,
) -> Match:
    """Play each opening once for each rotation of `players`, which has a player for each seat."""
    openings = sample_openings(game, round_game_count(game, game_count), rng)
    return play_from_openings(game, players, openings, rng, report_progress)


def play_from_openings(
    game: Game,
    players: Sequence[Player],
    openings: Openings,
    rng: np.random.Generator,
    report_progress: Callable[[int], object] = lambda finished_count: None,
    on_moves: MoveCallback | None = None,
) -> Match:
    """Play one game from each row of `openings`."""
    states = openings.states.copy()
    rng_states = openings.rng_states.copy()
    game_count = len(states)
    moves = np.full((game_count, game.max_moves), NO_ACTION, np.int16)
    moves[:, : openings.moves.shape[1]] = openings.moves
    match = Match(game, states, moves, openings.seats)
    game.play_chance(states, rng_states, moves)
    is_active = states[:, RESULT] == ONGOING
    while is_active.any():
        for player, seats in zip(players, match.seats.T, strict=True):
            indices = np.flatnonzero(is_active & (states[:, MOVER] == seats))
            if len(indices):
                try:
                    output = player.select_actions(states[indices], moves[indices])
                except PlayerError as error:
                    number = openings.first_game_number + indices[error.row]
                    raise RandoriError(f"game {number}: {error}") from error.__cause__
                if on_moves:
                    on_moves(indices, states[indices], output)
                _play_moves(game, match, indices, output.actions)
                game.play_chance(states, rng_states, moves)
                is_active = states[:, RESULT] == ONGOING
                is_active[list(match.illegal_move_errors)] = False
        report_progress(game_count - int(is_active.sum()))
    if game.referee is not None:
        score_games(game.referee, match, players, rng)
    return match


def _play_moves(game: Game, match: Match, indices: Array, actions: Array) -> None:
    """Apply one of `actions` in each of the games `indices`, unless it is illegal or resigns."""
    states = match.states
    is_legal = (actions >= 0) & game.legal(states[indices])[np.arange(len(indices)), actions]
    for index, action in zip(indices[~is_legal].tolist(), actions[~is_legal].tolist(), strict=True):
        if action == RESIGNED:
            match.resigned_indices.add(index)
            states[index, RESULT] = WON_BY + 1 - states[index, MOVER]
        else:
            player_label = ascii_uppercase[match.seats[index].tolist().index(states[index, MOVER])]
            number = states[index, PLY] + 1
            move_name = game.move_name(action) if action >= 0 else "an unparsable response"
            match.illegal_move_errors[index] = (
                f"{player_label} played an illegal move {number}: {move_name}"
            )
    indices = indices[is_legal]
    actions = actions[is_legal]
    match.moves[indices, states[indices, PLY]] = actions
    states[indices] = game.play(states[indices], actions)


def score_games(
    referee: Referee, match: Match, players: Sequence[Player], rng: np.random.Generator
) -> None:
    """Set the lead and the result of each game that was played to its end.

    Built-in players play until the position can be scored as it stands. An external engine may
    stop earlier, so its games are adjudicated.
    """
    unscored_indices = {*match.resigned_indices, *match.illegal_move_errors}
    indices = [index for index in range(len(match.states)) if index not in unscored_indices]
    claims_by_player = [player.claim_removed_cells(match.moves[indices]) for player in players]
    needs_adjudication = any(player.is_external for player in players)
    for index, *optional_claims in zip(indices, *claims_by_player, strict=True):
        state = match.states[index]
        if needs_adjudication:
            claims = [claim for claim in optional_claims if claim is not None]
            score = referee.adjudicate_position(state, claims, rng)
        else:
            score = referee.score_position(state)
        match.disputed_count += score.is_disputed
        match.leads[index] = score.lead
        state[RESULT] = DRAWN if score.winner is None else WON_BY + score.winner
