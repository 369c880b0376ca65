"""The self-play games of one search thread."""

import statistics
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from randori.algorithms.scaling import Workload
from randori.algorithms.zero.experience import GAME_DTYPE, get_move_dtype
from randori.algorithms.zero.moves import (
    GAME_STATUS_DTYPE,
    MOVE_DTYPE,
    ActiveGames,
    MoveParameters,
    play_moves,
)
from randori.algorithms.zero.resignation import NEVER_RESIGN
from randori.algorithms.zero.settings import PlaySettings
from randori.core.arrays import Array
from randori.core.jit import create_numba_ref
from randori.games.game import Game
from randori.games.probe import probe_game
from randori.games.rules import ONGOING, PLY, RESULT
from randori.search.search import Search
from randori.search.settings import SearchSettings

BATCHES_PER_STEP = 32
MAX_STEP_SECONDS = 1.0  # In a timed run, where a large network on a CPU would take minutes.
# Ended games are replaced together once they are this fraction, to amortise NumPy's overhead.
REPLACEMENT_FRACTION = 0.2


class FinishedGames(NamedTuple):
    """The arguments of `pack_games`, with the number of positions that have a policy target."""

    moves: Array  # move_dtype [moves]: concatenated over the games.
    games: Array  # GAME [games]
    final_scores: Array  # float64 [games, player_count]
    target_count: int


class GamePool:
    """A set of `settings.games` concurrent games, each of which moves when its search finishes.

    If `is_timed`, it plays only as many games as will end within `settings.game_seconds`.
    """

    def __init__(
        self,
        game: Game,
        search_settings: SearchSettings,
        settings: PlaySettings,
        rng: np.random.Generator,
        is_timed: bool,
    ) -> None:
        self.search = Search(game, search_settings, trees=settings.games, rng=rng)
        self.resign_below = NEVER_RESIGN
        self.finished: list[FinishedGames] = []
        self.simulation_count = 0  # In finished searches.
        self.target_game_count = settings.games
        self._game = game
        self._settings = settings
        self._rng = rng
        self._is_timed = is_timed
        self._batch_seconds: list[float] = []
        self._mean_game_length = _estimate_game_length(game) if is_timed else 0.0
        self._has_finished_any = False
        self._games = ActiveGames(
            np.zeros(settings.games, GAME_STATUS_DTYPE),
            np.zeros((settings.games, game.max_moves), MOVE_DTYPE),
            np.zeros((settings.games, game.max_moves, game.num_actions), np.float32),
            _get_move_parameters(settings, search_settings.simulations),
        )
        self._boxed_games = create_numba_ref(self._games)
        self._start_games(np.arange(settings.games))

    @property
    def finished_target_count(self) -> int:
        return sum(games.target_count for games in self.finished)

    def set_workload(self, workload: Workload) -> None:
        """Continues the games in progress. `workload.games` is at most the number of trees."""
        if workload.simulations != self.search.settings.simulations:
            self._replace_search(workload.simulations)
        previous_game_count = self._settings.games
        self._settings = replace(
            self._settings, games=workload.games, record_steps=workload.record_steps
        )
        if workload.games < self.target_game_count or (
            workload.games > previous_game_count == self.target_game_count
        ):
            self._set_target_game_count(workload.games)

    def _replace_search(self, simulations: int) -> None:
        """Allocates trees for `simulations`. The search of each game's current move restarts."""
        previous = self.search
        previous.flush_batches()
        tree_count = len(previous.states)
        settings = replace(previous.settings, simulations=simulations)
        self.search = Search(self._game, settings, trees=tree_count, rng=self._rng)
        self.search.reset_trees(np.arange(tree_count), previous.states)
        self.search.active_tree_count = previous.active_tree_count
        self.search.evaluation_count = previous.evaluation_count
        if previous.inference_function:
            self.search.set_inference_function(previous.inference_function)
        self._games = self._games._replace(
            parameters=_get_move_parameters(self._settings, simulations)
        )
        self._boxed_games = create_numba_ref(self._games)

    def play_games(self) -> None:
        """Submits `BATCHES_PER_STEP` batches, or fewer if `finished` fills a message first."""
        search = self.search
        deadline = time.monotonic() + MAX_STEP_SECONDS
        for _ in range(BATCHES_PER_STEP):
            simulation_count, ended_count = play_moves(
                self._game.engine, search.workspace, self._boxed_games, self.resign_below
            )
            self.simulation_count += simulation_count
            if ended_count >= REPLACEMENT_FRACTION * search.active_tree_count:
                self._replace_ended_games()
                if self.finished_target_count >= self._settings.record_steps:
                    return
            start_time = time.monotonic()
            search.step()
            if self._is_timed:
                self._update_game_count(time.monotonic() - start_time)
                if time.monotonic() > deadline:
                    break
        self._replace_ended_games()

    def _update_game_count(self, batch_seconds: float) -> None:
        self._batch_seconds.append(batch_seconds)
        is_slow = len(self._batch_seconds) >= 5 and min(self._batch_seconds) > MAX_STEP_SECONDS / 5
        if len(self._batch_seconds) < BATCHES_PER_STEP and not is_slow:
            return
        # The median excludes compilation time.
        simulation_seconds = statistics.median(self._batch_seconds) * self.search.batches_in_flight
        self._batch_seconds.clear()
        move_seconds = simulation_seconds * self.search.settings.simulations
        game_seconds = move_seconds * self._mean_game_length
        active_count = self.search.active_tree_count
        affordable_count = active_count * self._settings.game_seconds / game_seconds
        self._set_target_game_count(int(max(1, min(affordable_count, self._settings.games))))

    def _set_target_game_count(self, game_count: int) -> None:
        self.target_game_count = game_count
        active_count = self.search.active_tree_count
        is_active = self._games.status["is_active"]
        if self.target_game_count > active_count:
            self._start_games(np.flatnonzero(~is_active)[: self.target_game_count - active_count])
        elif not self._has_finished_any and self.target_game_count <= active_count / 2:
            self._remove_surplus_games(np.flatnonzero(is_active))  # Little work is lost yet.

    def _remove_surplus_games(self, indices: Array) -> None:
        """Abandons as many of these games as exceed `target_game_count`."""
        surplus_indices = indices[: max(0, self.search.active_tree_count - self.target_game_count)]
        if len(surplus_indices):
            self._games.status[surplus_indices] = np.zeros((), GAME_STATUS_DTYPE)
            self.search.reset_trees(surplus_indices, self._game.start(len(surplus_indices)))
            self.search.active_tree_count -= len(surplus_indices)

    def _start_games(self, indices: Array) -> None:
        settings = self._settings
        count = len(indices)
        status: Array = np.zeros(count, GAME_STATUS_DTYPE)
        status["is_active"] = True
        status["min_values"] = 1
        variants = self._game.draw_variants(count, self._rng)
        status["variant"] = variants
        status["may_resign"] = self._rng.random(count) >= settings.played_out_share
        self._games.status[indices] = status

        states = self._game.start(count, variants)
        plies = self._rng.integers(1, settings.random_opening_plies + 1, count)
        plies *= self._rng.random(count) < settings.random_opening_share
        plies = np.minimum(plies, self._game.max_moves)
        actions = self._game.play_openings(states, plies, self._rng)
        openings: Array = np.zeros(actions.shape, MOVE_DTYPE)
        openings["action"] = actions
        openings["is_random"] = True
        self._games.moves[indices, : actions.shape[1]] = openings
        self._games.status["result"][indices] = states[:, RESULT]  # Chance alone can end a game.
        self.search.reset_trees(indices, states)
        self.search.active_tree_count = int(np.count_nonzero(self._games.status["is_active"]))

    def _replace_ended_games(self) -> None:
        indices = np.flatnonzero(self._games.status["result"] != ONGOING)
        if len(indices):
            self.finished.append(self._copy_games(indices))
            searched_count = np.count_nonzero(~self.finished[-1].moves["random"])
            mean_length = searched_count / len(indices)
            self._mean_game_length += 0.1 * (mean_length - self._mean_game_length)
            self._has_finished_any = True
            self._start_games(indices)
            self._remove_surplus_games(indices)

    def _copy_games(self, indices: Array) -> FinishedGames:
        status = self._games.status[indices]
        games: Array = np.empty(len(indices), GAME_DTYPE)
        games["lengths"] = self.search.states[indices, PLY]
        games["results"] = status["result"]
        games["variants"] = status["variant"]
        games["played_out"] = ~status["may_resign"]
        games["lows"] = status["min_values"]
        rows, plies = np.nonzero(np.arange(self._game.max_moves) < games["lengths"][:, None])
        played_moves = self._games.moves[indices[rows], plies]
        moves: Array = np.empty(len(played_moves), get_move_dtype(self._game))
        moves["action"] = played_moves["action"]
        moves["value"] = played_moves["value"]
        moves["random"] = played_moves["is_random"]
        moves["policy"] = (
            self._games.policies[indices[rows], plies] * played_moves["is_target"][:, None]
        )
        final_scores = self._game.get_returns(self.search.states[indices])
        target_count = int(np.count_nonzero(played_moves["is_target"]))
        return FinishedGames(moves, games, final_scores, target_count)


def _estimate_game_length(game: Game) -> float:
    """The searches in a game, before any has ended. `max_moves` may be far above that."""
    return min(game.max_moves / 2, 2 * probe_game(game).decision_count)


def _get_move_parameters(settings: PlaySettings, simulations: int) -> MoveParameters:
    return MoveParameters(
        simulations=simulations,
        fast_simulations=min(settings.fast_simulations, simulations),
        fast_share=float(settings.fast_share),
        fast_beyond=float(settings.fast_beyond),
        obvious_share=float(settings.obvious_share),
        temperature=float(settings.temperature),
        temperature_plies=settings.temperature_plies,
        random_move_chance=float(settings.random_move_chance),
        random_move_decay=float(settings.random_move_decay),
    )
