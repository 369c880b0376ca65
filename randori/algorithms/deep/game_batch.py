"""A batch of self-play games, which a rollout actor steps as it does a batch of environments."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from randori.algorithms.deep.game_simulators import GameSimulator
from randori.core.arrays import Array, Metrics
from randori.core.errors import RandoriError
from randori.games.game import Game
from randori.games.game_tree import FINISHED

EVERY_SEAT = -1  # In place of the learner's seat, in a game that has no opponent.
MAX_RESTART_COUNT = 1000  # For games that end before the learner's first move.

# Returns actions [n], given observations [n, size] and masks [n, num_actions].
type OpponentPolicy = Callable[[Array, Array], Array]


class TurnResult(NamedTuple):
    """The result of one move in each of n games."""

    game_numbers: Array  # int64 [n]: unique within the batch's lifetime.
    players: Array  # int64 [n]: who moved.
    scores: Array  # float64 [n]: that player's score before the move.
    ended: Array  # bool [n]
    final_scores: Array  # float64 [ended games, player_count]


class GameBatch:
    """Games that always await a move of the learner. A finished game is replaced at once."""

    def __init__(
        self,
        game: Game,
        simulator: GameSimulator,
        game_count: int,
        rng: np.random.Generator,
    ) -> None:
        self._game = game
        self._simulator = simulator
        self._rng = rng
        self._opponent_fraction = 0.0
        self._game_indices = np.arange(game_count)
        self._game_numbers = np.arange(game_count)
        self._started_count = game_count
        self._turn_counts = np.zeros((game_count, game.player_count), np.int64)  # The learner's.
        self._states, self._learner_seats = self._start_games(game_count)
        self._movers = simulator.get_movers(self._states)
        self.observations, self.masks = simulator.observe_states(self._states)
        # Of the games that finished since `pop_episode_metrics`: lengths, scores and seats.
        self._finished_games: list[tuple[Array, Array, Array]] = []

    @property
    def episode_steps(self) -> Array:
        """int64 [game_count]: the number of moves that each game's mover has made."""
        turn_counts: Array = self._turn_counts[self._game_indices, self._movers]
        return turn_counts

    def list_ready_indices(self) -> Array:
        return self._game_indices

    def set_opponent(self, opponent: OpponentPolicy, fraction: float) -> None:
        """In `fraction` of the new games, `opponent` takes all seats but a random one."""
        self._opponent = opponent
        self._opponent_fraction = fraction

    def _play_opponent(self, states: Array, learner_seats: Array) -> Array:
        """Advance `states` in place until each is at the learner's turn or finished."""
        simulator = self._simulator
        rows = np.flatnonzero(learner_seats != EVERY_SEAT)
        while len(rows):
            movers = simulator.get_movers(states[rows])
            rows = rows[(movers != FINISHED) & (movers != learner_seats[rows])]
            if len(rows):
                actions = self._opponent(*simulator.observe_states(states[rows]))
                states[rows] = simulator.play_moves(states[rows], actions)
        return states

    def _sample_games(self, count: int) -> tuple[Array, Array]:
        learner_seats = np.full(count, EVERY_SEAT)
        has_opponent = self._rng.random(count) < self._opponent_fraction
        seat_count = self._game.player_count
        learner_seats[has_opponent] = self._rng.integers(seat_count, size=has_opponent.sum())
        states = self._play_opponent(self._simulator.start_games(count), learner_seats)
        return states, learner_seats

    def _start_games(self, count: int) -> tuple[Array, Array]:
        """Return the states at the learner's first move, and its seats."""
        states, learner_seats = self._sample_games(count)
        for _ in range(MAX_RESTART_COUNT):
            rows = np.flatnonzero(self._simulator.get_movers(states) == FINISHED)
            if not len(rows):
                return states, learner_seats
            states[rows], learner_seats[rows] = self._sample_games(len(rows))
        raise RandoriError(
            f"{self._game.name} ended {MAX_RESTART_COUNT:,} times before any player moved; "
            "check its rules with `randori check-game`"
        )

    def _replace_games(self, game_indices: Array, final_scores: Array) -> None:
        lengths = self._turn_counts[game_indices].sum(axis=1)
        self._finished_games.append((lengths, final_scores, self._learner_seats[game_indices]))
        count = len(game_indices)
        self._states[game_indices], self._learner_seats[game_indices] = self._start_games(count)
        self._turn_counts[game_indices] = 0
        self._game_numbers[game_indices] = self._started_count + np.arange(count)
        self._started_count += count

    def step(self, env_indices: Array, actions: Array) -> TurnResult:
        """Play `actions[i]` in the game `env_indices[i]`."""
        simulator = self._simulator
        game_numbers = self._game_numbers[env_indices]
        players = self._movers[env_indices]
        states = self._states[env_indices]
        scores = simulator.get_scores(states)[np.arange(len(states)), players]
        self._turn_counts[env_indices, players] += 1

        states = simulator.play_moves(states, actions)
        self._states[env_indices] = self._play_opponent(states, self._learner_seats[env_indices])
        ended = simulator.get_movers(states) == FINISHED
        final_scores = simulator.get_scores(states[ended])
        if len(final_scores):
            self._replace_games(env_indices[ended], final_scores)

        states = self._states[env_indices]
        self._movers[env_indices] = simulator.get_movers(states)
        if len(env_indices) == len(self._states):
            self.observations, self.masks = simulator.observe_states(states)
        else:
            observations, masks = simulator.observe_states(states)
            self.observations[env_indices] = observations
            self.masks[env_indices] = masks
        return TurnResult(game_numbers, players, scores, ended, final_scores)

    def pop_episode_metrics(self) -> tuple[int, Metrics]:
        """Return the number of games that ended since the last call, and their mean metrics."""
        if not self._finished_games:
            return 0, {}
        lengths, scores, seats = map(np.concatenate, zip(*self._finished_games, strict=True))
        self._finished_games = []
        has_opponent = seats != EVERY_SEAT
        samples = {
            "game_length": lengths[~has_opponent],
            "first_player_score": scores[~has_opponent, 0],
            "pool_score": scores[has_opponent, seats[has_opponent]],
        }
        metrics = {name: float(values.mean()) for name, values in samples.items() if len(values)}
        return len(lengths), metrics

    def close(self) -> None:
        """A game holds no resources."""
