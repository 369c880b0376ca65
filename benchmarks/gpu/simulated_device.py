"""A stand-in for a GPU, which measures how well the search threads can feed one."""

import threading
import time

import numpy as np

from randori.core.arrays import Array, Arrays
from randori.games.game import Game
from randori.inference.batches import DeviceInference, InferenceBatch
from randori.inference.plane_bytes import encode_planes

LAUNCH_SECONDS = 0.0002
PASS_LOGIT = -4.0  # Games then fill the board, as a trained network's do.


class SimulatedDevice(DeviceInference):
    """Runs batches in order, each for `launch_seconds` plus `position_seconds` per position.

    It uses no core and does not hold the GIL. Its outputs are random, and fixed for each row.
    """

    def __init__(
        self, game: Game, position_seconds: float, launch_seconds: float = LAUNCH_SECONDS
    ) -> None:
        self.game = game
        self.busy_seconds = 0.0
        self._position_seconds = position_seconds
        self._launch_seconds = launch_seconds
        self._idle_time = 0.0  # When the last submitted batch ends.
        self._lock = threading.Lock()

    def schedule_batch(self, count: int) -> float:
        """Returns the time at which the batch ends."""
        seconds = self._launch_seconds + count * self._position_seconds
        with self._lock:
            self.busy_seconds += seconds
            self._idle_time = max(self._idle_time, time.perf_counter()) + seconds
            return self._idle_time

    def create_batch(self, shape: tuple[int, ...]) -> InferenceBatch:
        return _SimulatedBatch(shape, self)

    def set_weights(self, weights: Arrays) -> bool:
        return True

    def __call__(self, planes: Array) -> tuple[Array, Array]:
        batch = self.create_batch(planes.shape)
        batch.submit(len(planes))
        return batch.wait()


class _SimulatedBatch(InferenceBatch):
    """Encodes its planes as a GPU's batch does, and then sleeps until the device has run it."""

    def __init__(self, shape: tuple[int, ...], device: SimulatedDevice) -> None:
        super().__init__(shape)
        self._device = device
        self._levels = np.zeros(shape, np.int8)
        self._scales = np.zeros(shape[:2], np.float32)
        rng = np.random.default_rng(0)
        self._logits = rng.standard_normal((shape[0], device.game.num_actions), np.float32)
        self._logits[:, shape[2] * shape[3] :] = PASS_LOGIT
        self._values = rng.uniform(-0.5, 0.5, shape[0]).astype(np.float32)
        self._count = 0
        self._end_time = 0.0

    def submit(self, count: int) -> None:
        encode_planes(self.planes[:count], self._levels, self._scales)
        self._count = count
        self._end_time = self._device.schedule_batch(count)

    def wait(self) -> tuple[Array, Array]:
        if (seconds := self._end_time - time.perf_counter()) > 0:
            time.sleep(seconds)
        return self._logits[: self._count], self._values[: self._count]
