"""The actor of the self-play algorithms: search threads that share one network."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from randori.algorithms.base import Experience
from randori.algorithms.scaling import ScalableActor, Workload
from randori.algorithms.zero.experience import pack_games
from randori.algorithms.zero.game_pool import GamePool
from randori.algorithms.zero.moves import sample_action
from randori.algorithms.zero.resignation import THRESHOLD_KEY
from randori.algorithms.zero.settings import PlaySettings
from randori.core.arrays import Array, Arrays
from randori.core.jit import managed_kernel
from randori.core.threads import map_in_threads
from randori.games.game import Game
from randori.inference.batches import (
    CPU_BATCH_SIZE,
    GPU_BATCH_SIZE,
    AsyncInference,
    DeviceInference,
    InferenceFunction,
)
from randori.search.settings import SearchSettings

MIN_GPU_BATCH_CELLS = 128 * 9 * 9  # A convolution then fills most of a large GPU.


@managed_kernel
def sample_actions(weights: Array, temperature: float, rng: np.random.Generator) -> Array:
    """One column of each row of `weights` [n, num_actions], as `sample_action` chooses it."""
    actions = np.empty(len(weights), np.int64)
    for row in range(len(weights)):
        actions[row] = sample_action(weights[row], temperature, rng)
    return actions


def count_search_threads(game: Game, game_count: int, has_gpu: bool) -> int:
    """The most threads for which `game_count` games fill two efficient batches per thread."""
    if not game.has_compiled_rules:  # Python rules hold the GIL.
        return 1
    cell_count = math.prod(game.observation_shape[1:])
    batch_size = math.ceil(MIN_GPU_BATCH_CELLS / cell_count) if has_gpu else CPU_BATCH_SIZE
    return max(1, game_count // (2 * min(batch_size, GPU_BATCH_SIZE)))


class SelfPlayActor(ScalableActor):
    """An actor that divides its games and evaluation cache among `thread_count` search threads."""

    def __init__(
        self,
        game: Game,
        search_settings: SearchSettings,
        settings: PlaySettings,
        load_inference: Callable[[Arrays], InferenceFunction],
        rng: np.random.Generator,
        is_timed: bool = False,
        thread_count: int = 1,
    ) -> None:
        self._game = game
        self._settings = settings
        self._load_inference = load_inference
        self._inference: InferenceFunction | None = None
        cache_megabytes = math.ceil(search_settings.cache_megabytes / thread_count)
        search_settings = replace(search_settings, cache_megabytes=cache_megabytes)
        pool_settings = replace(
            settings,
            games=settings.games // thread_count,
            record_steps=math.ceil(settings.record_steps / thread_count),
        )
        self.pools = [
            GamePool(game, search_settings, pool_settings, pool_rng, is_timed)
            for pool_rng in rng.spawn(thread_count)
        ]

    @property
    def evaluation_count(self) -> int:
        return sum(pool.search.evaluation_count for pool in self.pools)

    @property
    def simulation_count(self) -> int:
        return sum(pool.simulation_count for pool in self.pools)

    def load(self, weights: Arrays) -> None:
        for pool in self.pools:
            pool.search.flush_batches()
        inference = self._inference
        if not (isinstance(inference, DeviceInference) and inference.set_weights(weights)):
            inference = self._load_inference(weights)
            self._inference = inference
        if isinstance(inference, AsyncInference):
            inference = inference.divide_among(len(self.pools))
        for pool in self.pools:
            pool.search.set_inference_function(inference)
            if self._settings.resign and THRESHOLD_KEY in weights:
                pool.resign_below = weights[THRESHOLD_KEY].item()

    def set_workload(self, workload: Workload) -> None:
        self._settings = replace(self._settings, record_steps=workload.record_steps)
        pool_workload = workload._replace(
            games=max(1, workload.games // len(self.pools)),
            record_steps=math.ceil(workload.record_steps / len(self.pools)),
        )
        for pool in self.pools:
            pool.set_workload(pool_workload)

    def step(self) -> Experience | None:
        map_in_threads(GamePool.play_games, self.pools)
        if sum(pool.finished_target_count for pool in self.pools) < self._settings.record_steps:
            return None
        finished = [games for pool in self.pools for games in pool.finished]
        moves, games, final_scores, _ = zip(*finished, strict=True)
        for pool in self.pools:
            pool.finished.clear()
        return pack_games(
            self._game,
            np.concatenate(moves, dtype=moves[0].dtype),
            np.concatenate(games, dtype=games[0].dtype),
            np.concatenate(final_scores),
        )
