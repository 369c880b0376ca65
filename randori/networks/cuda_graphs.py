"""CUDA streams and graphs that several threads of one process can use at once.

On a CPU the same interface calls functions directly, so their callers need no second code path.
"""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import torch

HIGH_PRIORITY = -1
WARM_UP_CALL_COUNT = 2  # cuDNN chooses its kernels and allocates its workspace in these calls.

# PyTorch hands out streams from a fixed pool, so two owners may get the same one.
_stream_locks = defaultdict[Any, threading.RLock](threading.RLock)
# PyTorch supports one capture at a time, and choosing kernels may synchronise the whole device.
capture_lock = threading.RLock()


class Stream:
    """A CUDA stream. No other thread can enqueue work on it while it is being captured.

    Search threads call `launch` and `synchronize` for every batch, so these release the GIL as
    rarely as possible: each release can hand it to another thread, which takes a system call.
    """

    def __init__(self, device: torch.device, priority: int = 0) -> None:
        self.device = device
        self._backend = torch.get_device_module(device)
        is_cuda = device.type == "cuda"
        self._stream = torch.cuda.Stream(device, priority) if is_cuda else torch.Stream(device)
        self._lock = _stream_locks[self._stream if is_cuda else None]

    @contextlib.contextmanager
    def activate(self) -> Iterator[None]:
        """Makes this the calling thread's current stream."""
        with self._lock, self._backend.stream(self._stream):
            yield

    def launch(self, replay_graph: Callable[[], object]) -> None:
        """Enqueues a result of `capture`. It is faster than `activate`, but not reentrant."""
        with self._lock, self._stream:
            replay_graph()

    def synchronize(self) -> None:
        """Waits for all work on this stream."""
        with self._lock:
            if self._stream.query():
                return
        with self.activate():
            event = create_event(self.device)
            event.record()
        event.synchronize()

    def capture[T](self, function: Callable[[], T]) -> Callable[[], T]:
        """Records the kernels of `function`, which has been warmed up, without running them.

        The returned function replays them on the current stream, and returns the same tensors
        each time. Raises `RuntimeError` if `function` synchronises with the host.
        """
        if self.device.type != "cuda":
            return function
        graph = torch.cuda.CUDAGraph()
        with capture_lock, self.activate():
            graph.capture_begin(capture_error_mode="thread_local")
            try:
                outputs = function()
            finally:
                graph.capture_end()

        def replay_graph() -> T:
            graph.replay()
            return outputs

        return replay_graph


def create_event(device: torch.device) -> Any:
    """An event whose `synchronize` sleeps rather than spins, which leaves the core to others."""
    return torch.cuda.Event(blocking=True) if device.type == "cuda" else torch.cpu.Event()


def allocate_host_tensor(
    shape: tuple[int, ...], dtype: torch.dtype, device: torch.device
) -> torch.Tensor:
    """Zeroed host memory that `device` can copy to and from asynchronously."""
    return torch.zeros(shape, dtype=dtype, pin_memory=device.type == "cuda")
