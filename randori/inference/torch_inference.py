"""Inference with PyTorch, for processes that have a GPU."""

import logging
import math
import threading
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import nn

from randori.core.arrays import Array, Arrays
from randori.inference.batches import DeviceInference, InferenceBatch, SynchronousBatch
from randori.inference.fusion import fuse_convolutions, update_fused_weights
from randori.inference.plane_bytes import encode_planes
from randori.networks import cuda_graphs
from randori.networks.torch_tools import set_module_weights, to_array

log = logging.getLogger(__name__)

HALF_PRECISION = torch.float16  # It has three more bits than bfloat16, and all GPUs support it.
TOLERANCE = 0.03  # Of the outputs' scale. Half precision typically differs by a tenth of this.
MIN_GRAPH_ROWS = 32
GRAPH_SIZE_RATIO = 4  # Between the batch sizes that have a graph. Each takes time to capture.


class _InaccurateOutputError(Exception):
    """The captured form of a network disagrees with the module that it was derived from."""


@cache  # Once for each cause, since every rating creates players anew.
def _warn_of_eager_mode(cause: str) -> None:
    log.warning("the network runs eagerly in float32, which is slower: %s", cause)


class _GraphBatch(InferenceBatch):
    """Runs as one CUDA graph: copy bytes from pinned memory, widen, infer and copy back."""

    def __init__(
        self,
        shape: tuple[int, ...],
        module: nn.Module,
        output_shapes: list[tuple[int, ...]],
        device: torch.device,
    ) -> None:
        super().__init__(shape)
        self._module = module
        self._stream = cuda_graphs.Stream(device)
        self._graphs: dict[int, Callable[[], None]] = {}  # By row count.
        self._count = 0
        capacity, plane_count = shape[:2]
        allocate = cuda_graphs.allocate_host_tensor
        self._levels = allocate(shape, torch.int8, device)
        self._scales = allocate((capacity, plane_count), torch.float32, device)
        self._logits, self._values = (
            allocate((capacity, *row_shape), torch.float32, device) for row_shape in output_shapes
        )
        self._inputs = self._levels.numpy(), self._scales.numpy()
        self._outputs = self._logits.numpy(), self._values.numpy()

    def _run_module(self, row_count: int) -> None:
        device = self._stream.device
        autocast = torch.autocast(device.type, HALF_PRECISION, cache_enabled=False)
        with torch.no_grad(), autocast:
            levels = self._levels[:row_count].to(device, non_blocking=True)
            scales = self._scales[:row_count].to(device, non_blocking=True)
            logits, values = self._module(levels * scales[:, :, None, None])[:2]
            self._logits[:row_count].copy_(logits.float().contiguous(), non_blocking=True)
            self._values[:row_count].copy_(values.float().contiguous(), non_blocking=True)

    def _get_graph(self, count: int) -> Callable[[], None]:
        """The graph of the smallest batch size that holds `count` rows, captured on first use."""
        row_count = len(self.planes)
        while row_count // GRAPH_SIZE_RATIO >= max(count, MIN_GRAPH_ROWS):
            row_count //= GRAPH_SIZE_RATIO
        if row_count not in self._graphs:
            with cuda_graphs.capture_lock, self._stream.activate():
                self._run_module(row_count)
                self._graphs[row_count] = self._stream.capture(lambda: self._run_module(row_count))
        return self._graphs[row_count]

    def submit(self, count: int) -> None:
        self._count = count
        encode_planes(self.planes[:count], *self._inputs)
        self._stream.launch(self._get_graph(count))

    def wait(self) -> tuple[Array, Array]:
        self._stream.synchronize()
        logits, values = self._outputs
        return logits[: self._count], values[: self._count]


class TorchInference(DeviceInference):
    """A board network with fused convolutions, in half precision, run as CUDA graphs.

    If that form cannot be built, or disagrees with `module` on `sample_planes` [n, C, H, W], the
    module runs eagerly in float32 instead.
    """

    def __init__(
        self, module: nn.Module, weights: Arrays, device: torch.device, sample_planes: Array
    ) -> None:
        set_module_weights(module, weights)
        self._device = device
        self._stream = cuda_graphs.Stream(device)
        self._thread_state = threading.local()
        self._sample_planes = sample_planes
        self._fused_module: nn.Module | None = None
        with cuda_graphs.capture_lock, self._stream.activate():
            self._module = module.to(device).eval().requires_grad_(False)
            self._output_shapes = [array.shape[1:] for array in self._run_eagerly(sample_planes)]
            try:
                self._fused_module = fuse_convolutions(self._module, HALF_PRECISION)
                self._stream.synchronize()
                self._sample_batch = self.create_batch(sample_planes.shape)
                # Captured on zeros, a graph that ignores its input fails the check.
                self._sample_batch.submit(len(sample_planes))
                self._sample_batch.wait()
                self._check_outputs()
            except Exception as error:  # Tracing runs the user's code on proxy objects.
                self._fused_module = None
                _warn_of_eager_mode(str(error).strip().partition("\n")[0])

    @property
    def is_captured(self) -> bool:
        return self._fused_module is not None

    def _check_outputs(self) -> None:
        self._sample_batch.planes[:] = self._sample_planes
        self._sample_batch.submit(len(self._sample_planes))
        actual_outputs = self._sample_batch.wait()
        expected_outputs = self._run_eagerly(self._sample_planes)
        for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
            if not np.abs(actual - expected).max() <= TOLERANCE * max(1, np.abs(expected).max()):
                raise _InaccurateOutputError("its outputs differ in half precision")

    def _run_eagerly(self, planes: Array) -> tuple[Array, Array]:
        with torch.no_grad(), self._stream.activate():
            logits, values = self._module(torch.from_numpy(planes).to(self._device))[:2]
            return to_array(logits.float()), to_array(values.float())

    def set_weights(self, weights: Arrays) -> bool:
        with self._stream.activate():
            set_module_weights(self._module, weights)
            if self._fused_module is None:
                return True
            update_fused_weights(self._fused_module)
        self._stream.synchronize()
        try:
            self._check_outputs()
        except _InaccurateOutputError:
            return False
        return True

    def create_batch(self, shape: tuple[int, ...]) -> InferenceBatch:
        if self._fused_module is None:
            return SynchronousBatch(shape, self._run_eagerly)
        return _GraphBatch(shape, self._fused_module, self._output_shapes, self._device)

    def __call__(self, planes: Array) -> tuple[Array, Array]:
        count = len(planes)
        batch: InferenceBatch | None = getattr(self._thread_state, "batch", None)
        if batch is None or len(batch.planes) < count:
            capacity = 2 ** math.ceil(math.log2(max(count, MIN_GRAPH_ROWS)))
            batch = self._thread_state.batch = self.create_batch((capacity, *planes.shape[1:]))
        batch.planes[:count] = planes
        batch.submit(count)
        logits, values = batch.wait()
        return logits.copy(), values.copy()
