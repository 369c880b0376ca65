"""Converts rows of the replay buffer into training batches on the learner's device."""

from collections import deque
from concurrent.futures import Future, wait

import numpy as np
import torch
from torch import Tensor

from randori.algorithms.replay_buffer import ReplayBuffer
from randori.core.arrays import Array
from randori.core.threads import get_executor
from randori.games.game import Game, apply_symmetry
from randori.networks import cuda_graphs
from randori.networks.torch_tools import to_device


class BatchLoader:
    """A source of training batches, in which each position is under a random symmetry.

    With a `prefetch_count`, that many batches are built and copied to the device on other threads
    while the current one trains.
    """

    def __init__(
        self,
        game: Game,
        window: ReplayBuffer,
        batch_size: int,
        has_territory: bool,
        device: torch.device,
        rng: np.random.Generator,
        prefetch_count: int,
    ) -> None:
        self._game = game
        self._window = window
        self._batch_size = batch_size
        self._has_territory = has_territory
        self._device = device
        self._rng = rng
        self._prefetch_count = prefetch_count
        self._copy_stream = cuda_graphs.Stream(device)
        self._futures = deque[Future[list[Tensor]]]()

    def get_batch(self, newest_count: int) -> list[Tensor]:
        """Planes, legal moves, policies and values; then owners and leads if `has_territory`."""
        if not self._prefetch_count:
            arrays = self._build_arrays(*self._sample_indices(newest_count))
            return [to_device(array, self._device) for array in arrays]
        while len(self._futures) <= self._prefetch_count:
            indices = self._sample_indices(newest_count)
            self._futures.append(get_executor().submit(self._prefetch_batch, *indices))
        tensors = self._futures.popleft().result()
        if self._device.type == "cuda":
            for tensor in tensors:  # Otherwise the copy stream would reuse its memory too early.
                tensor.record_stream(torch.cuda.current_stream(self._device))
        return tensors

    def wait_for_readers(self) -> None:
        """Call before changing the replay buffer, which the prefetching threads read."""
        wait(self._futures)

    def _sample_indices(self, newest_count: int) -> tuple[Array, Array]:
        row_indices = self._window.sample_indices(self._batch_size, newest_count, self._rng)
        symmetries = self._rng.integers(len(self._game.action_maps), size=self._batch_size)
        return row_indices, symmetries

    def _prefetch_batch(self, row_indices: Array, symmetries: Array) -> list[Tensor]:
        arrays = self._build_arrays(row_indices, symmetries)
        with self._copy_stream.activate():
            tensors = [to_device(array, self._device) for array in arrays]
        self._copy_stream.synchronize()
        return tensors

    def _build_arrays(self, row_indices: Array, symmetries: Array) -> list[Array]:
        game = self._game
        rows = self._window.get_rows(row_indices)
        states = np.ascontiguousarray(rows["states"])
        action_maps = game.action_maps[symmetries]
        arrays = [
            game.observe(states, symmetries),
            apply_symmetry(game.legal(states), action_maps),
            apply_symmetry(rows["policies"].astype(np.float32), action_maps),
            rows["values"].copy(),
        ]
        if self._has_territory:
            owners = apply_symmetry(rows["owners"].astype(np.float32), game.cell_maps[symmetries])
            arrays += [owners, rows["leads"].copy()]
        return arrays
