"""How a search passes batches of planes to a network, and overlaps its own work with them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from randori.core.arrays import Array, Arrays
from randori.core.threads import get_executor

# Planes float32 [n, C, H, W] to logits float32 [n, num_actions] and values float32 [n], or
# [n, player_count] in a game with scores. With territory, they may be [n, 2], with the lead last.
InferenceFunction = Callable[[Array], tuple[Array, Array]]

CPU_BATCH_SIZE = 16  # The smallest batch that uses a core efficiently.
GPU_BATCH_SIZE = 256  # The same for a GPU, when several batches run at once.


class InferenceBatch(ABC):
    """A reusable input buffer. The caller fills `planes`, calls `submit`, and later `wait`."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.planes: Array = np.zeros(shape, np.float32)  # [capacity, C, H, W]

    @abstractmethod
    def submit(self, count: int) -> None:
        """Starts the evaluation of `planes[:count]`."""

    @abstractmethod
    def wait(self) -> tuple[Array, Array]:
        """Returns logits [count, num_actions] and values [count], valid until the next `submit`."""


class AsyncInference(ABC):
    """An `InferenceFunction` whose batches are evaluated while the caller goes on searching."""

    batches_in_flight = 2  # For each search.
    min_batch_size = CPU_BATCH_SIZE

    @abstractmethod
    def __call__(self, planes: Array) -> tuple[Array, Array]: ...

    @abstractmethod
    def create_batch(self, shape: tuple[int, ...]) -> InferenceBatch:
        """`shape` is [capacity, C, H, W]. Different batches may be used by different threads."""

    def divide_among(self, search_count: int) -> InferenceFunction:
        """What each of `search_count` searches uses when they all run at once."""
        return self


class DeviceInference(AsyncInference):
    """Inference on an accelerator, whose buffers outlive any one set of weights."""

    min_batch_size = GPU_BATCH_SIZE

    @abstractmethod
    def set_weights(self, weights: Arrays) -> bool:
        """Replaces the weights in place. No batch may be in flight.

        Returns False if its outputs are no longer accurate, and it must be created again.
        """


class SynchronousBatch(InferenceBatch):
    """Calls a plain function on the caller's thread."""

    def __init__(self, shape: tuple[int, ...], function: InferenceFunction) -> None:
        super().__init__(shape)
        self._function = function
        self._count = 0

    def submit(self, count: int) -> None:
        self._count = count

    def wait(self) -> tuple[Array, Array]:
        return self._function(self.planes[: self._count])


class _ThreadedBatch(InferenceBatch):
    """Calls a plain function on a thread of the shared pool."""

    _future: Future[tuple[Array, Array]]

    def __init__(self, shape: tuple[int, ...], function: InferenceFunction) -> None:
        super().__init__(shape)
        self._function = function

    def submit(self, count: int) -> None:
        self._future = get_executor().submit(self._function, self.planes[:count])

    def wait(self) -> tuple[Array, Array]:
        return self._future.result()


@dataclass
class ThreadedInference(AsyncInference):
    """Gives one search several cores, by running each batch in flight on its own thread.

    `function` must be thread-safe and release the GIL.
    """

    function: InferenceFunction
    batches_in_flight: int

    def __call__(self, planes: Array) -> tuple[Array, Array]:
        return self.function(planes)

    def create_batch(self, shape: tuple[int, ...]) -> InferenceBatch:
        return _ThreadedBatch(shape, self.function)

    def divide_among(self, search_count: int) -> InferenceFunction:
        thread_count = self.batches_in_flight // search_count
        return ThreadedInference(self.function, thread_count) if thread_count > 1 else self.function
