"""Runs a training step as one CUDA graph, since a small network's step is mostly launches."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from randori.networks import cuda_graphs

log = logging.getLogger(__name__)


class CapturedStep:
    """Calls `function` on tensors of fixed shapes; on a GPU, by replaying a graph of it.

    `function` may depend only on tensors, since a graph freezes every Python value. If it cannot
    be captured it goes on running eagerly. A result is valid until the next call.
    """

    def __init__(self, function: Callable[..., Tensor], device: torch.device) -> None:
        self._function = function
        self._device = device
        self._remaining_warm_up_count = cuda_graphs.WARM_UP_CALL_COUNT * (device.type == "cuda")
        self._stream = cuda_graphs.Stream(device, cuda_graphs.HIGH_PRIORITY)
        self._inputs: list[Tensor] = []
        self._replay_graph: Callable[[], Tensor] | None = None

    @property
    def is_captured(self) -> bool:
        return self._replay_graph is not None

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        if self._replay_graph:
            for graph_input, tensor in zip(self._inputs, inputs, strict=True):
                graph_input.copy_(tensor)
            return self._replay_graph()
        if self._remaining_warm_up_count:
            return self._warm_up(inputs)
        return self._function(*inputs)

    def _warm_up(self, inputs: Sequence[Tensor]) -> Tensor:
        """Takes a real step on the stream of the capture, and captures after the last such step."""
        self._remaining_warm_up_count -= 1
        self._inputs = [tensor.clone() for tensor in inputs]
        torch.cuda.current_stream(self._device).synchronize()
        with cuda_graphs.capture_lock, self._stream.activate():
            output = self._function(*self._inputs)
            self._stream.synchronize()
            if not self._remaining_warm_up_count:
                self._capture()
        return output

    def _capture(self) -> None:
        try:
            self._replay_graph = self._stream.capture(lambda: self._function(*self._inputs))
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            log.warning("the learner's step runs eagerly, which is slower: %s", cause)
