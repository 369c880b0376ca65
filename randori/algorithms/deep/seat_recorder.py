"""Turns the interleaved moves of self-play games into one trajectory for each seat."""

from typing import NamedTuple

import numpy as np

from randori.algorithms.deep.game_batch import TurnResult
from randori.algorithms.deep.trajectories import Trajectories
from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.games.game import Game


class _Turns(NamedTuple):
    """A batch of n moves. Its first five fields are as in `Trajectories`."""

    observations: Array
    masks: Array
    outputs: Array
    actions: Array
    times: Array
    streams: Array  # int64 [n]: the game's number times the player count, plus the player.
    scores: Array  # float64 [n]: the player's score before the move.
    windows: Array  # int64 [n]: the number of the period in which the move was made.

    def select_rows(self, rows: Array) -> _Turns:
        return _Turns._make(column.take(rows, axis=0) for column in self)


class SeatRecorder:
    """Collects moves as steps that last until the same seat's next turn, or the game's end.

    A step's reward is what the seat scored in that time, on anyone's move. A step contains no
    observation of another seat.

    A trajectory is a seat's steps in one window of time, and is returned once its last step is
    complete. Cutting it before an incomplete step instead would bias the advantages, since the
    actions that end a game complete their steps sooner. A window ends `lookahead_count` calls of
    `add_steps` before `pop_trajectories`, so that most of its trajectories are complete by then.
    """

    def __init__(self, game: Game, lookahead_count: int) -> None:
        self._game = game
        self._lookahead_count = lookahead_count
        self._window = 0
        self._retained_turns: list[_Turns] = []
        self._turns: list[_Turns] = []
        # The streams of the games that have ended, and the final score of each.
        self._ended_streams: list[Array] = []
        self._final_scores: list[Array] = []

    def add_steps(
        self,
        env_indices: Array,
        observations: Array,
        masks: Array,
        outputs: Array,
        actions: Array,
        times: Array,
        result: TurnResult,
    ) -> None:
        player_count = self._game.player_count
        first_streams = result.game_numbers * player_count
        streams = first_streams + result.players
        windows = np.full(len(streams), self._window)
        self._turns.append(
            _Turns(observations, masks, outputs, actions, times, streams, result.scores, windows)
        )
        self._ended_streams.append(first_streams[result.ended, None] + np.arange(player_count))
        self._final_scores.append(result.final_scores)

    def _end_window(self) -> _Turns:
        """Start a new window with the newest moves, and return all moves that are stored."""
        self._window += 1
        for turns in self._turns[::-1][: self._lookahead_count]:
            turns.windows[:] = self._window
        columns = zip(*self._retained_turns, *self._turns, strict=True)
        return _Turns._make(map(np.concatenate, columns))

    def pop_trajectories(self) -> Trajectories | None:
        """Remove and return the complete trajectories, if there are any."""
        turns = self._end_window()
        ended_streams = np.concatenate(self._ended_streams, axis=None)
        final_scores = np.concatenate(self._final_scores, axis=None)
        turn_count = len(turns.streams)

        # A stream's events are its turns, and then its end, whose index is at least `turn_count`.
        streams = np.concatenate([turns.streams, ended_streams])
        scores = np.concatenate([turns.scores, final_scores])
        events = streams.argsort(kind="stable")
        positions = np.flatnonzero(events < turn_count)
        rows = events[positions]
        is_complete = (np.diff(streams[events], append=-1) == 0)[positions]
        is_last = np.diff(streams[rows], append=-1) != 0
        is_last |= np.diff(turns.windows[rows], append=-1) != 0
        trajectory_indices = is_last.cumsum() - is_last
        is_ready = is_complete[is_last][trajectory_indices]

        self._retained_turns = [turns.select_rows(rows[~is_ready])]
        self._turns = []
        self._ended_streams = []
        self._final_scores = []
        if not is_ready.any():
            return None

        rows = rows[is_ready]
        last = is_last[is_ready]
        next_events = events[positions[is_ready] + 1]
        is_continued = next_events < turn_count
        next_rows = np.where(is_continued, next_events, rows)  # A terminal step repeats its own.
        steps = Trajectories(
            *turns.select_rows(rows)[:5],
            final_observations=turns.observations.take(next_rows[last], axis=0),
            next_masks=turns.masks.take(next_rows, axis=0),
            rewards=(scores[next_events] - scores[rows]).astype(np.float32),
            continuations=is_continued.astype(np.int8),
            last=last,
        )
        if not (np.isfinite(steps.rewards).all() and np.isfinite(steps.observations).all()):
            raise RandoriError(
                f"{self._game.name} gave a score or an observation that is NaN or infinite"
            )
        return steps
