"""Exports a PyTorch module as an ONNX graph whose weights are inputs.

PyTorch's exporter imports its compiler and takes seconds, so graphs are cached on disk.
"""

import contextlib
import hashlib
import importlib.metadata
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, resolve_name
from torch.utils._pytree import tree_map_only

from randori.core import user_directories
from randori.core.arrays import Array
from randori.games.game import Game
from randori.networks.shapes import BoardNetwork

_EXPORTER_DISTRIBUTIONS = ("torch", "onnx", "onnx-ir", "onnxscript")
_CONVERSION_SOURCE = Path(__file__).with_name("onnx_conversion.py")
_CHECKSUM_SIZE = hashlib.sha256().digest_size


def export_graph(
    module: nn.Module,
    input_shape: Sequence[int],
    output_names: Sequence[str],
    input_dtype: DTypeLike = np.float32,
) -> Array:
    """The module in evaluation mode, as an ONNX graph (uint8) with a dynamic batch dimension.

    The graph takes `input`, and then each weight that it uses by its name in `state_dict()`.
    """
    inputs = torch.from_numpy(np.zeros((2, *input_shape), input_dtype))
    with _evaluation_mode(module):
        path = user_directories.get_graph_cache_directory() / _compute_cache_key(
            module, inputs, output_names
        )
        graph = _read_cached_graph(path)
        if graph is None:
            # Deferred: the exporter is slow to import.
            from randori.networks.onnx_conversion import convert_module

            graph = convert_module(module, inputs, output_names)
            _write_cached_graph(path, graph)
    return np.frombuffer(graph, np.uint8)


def export_search_graph(network: BoardNetwork, game: Game) -> Array:
    """The graph that accompanies a board network's weights, for inference on a CPU."""
    module = network.build_for_search(game)
    return export_graph(module, game.observation_shape, ["logits", "values"])


@contextlib.contextmanager
def _evaluation_mode(module: nn.Module) -> Iterator[None]:
    training_flags = {submodule: submodule.training for submodule in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for submodule, is_training in training_flags.items():
            submodule.training = is_training


class _CallRecorder(TorchFunctionMode):
    """A log of PyTorch calls and their arguments, which omits the values of `named_tensors`."""

    def __init__(self, named_tensors: dict[str, Tensor]) -> None:
        self.calls: list[str] = []
        # Tensors hash by identity. Holding them keeps their identities from being reused.
        self._labels = {tensor: name for name, tensor in named_tensors.items()}

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        arguments = tree_map_only(Tensor, self.describe_tensor, (args, kwargs))
        self.calls.append(f"{resolve_name(func) or func}{arguments}")
        result = func(*args, **(kwargs or {}))
        tree_map_only(Tensor, self._label_result, result)
        return result

    def _label_result(self, tensor: Tensor) -> None:
        self._labels.setdefault(tensor, f"%{len(self._labels)}")

    def describe_tensor(self, tensor: Tensor) -> str:
        """A tensor with no label becomes a constant of the graph, so its values are included."""
        return f"{self._labels.get(tensor) or tensor.tolist()} {tensor.dtype} {tensor.shape}"


def _record_forward_pass(module: nn.Module, inputs: Tensor) -> list[str]:
    recorder = _CallRecorder({"input": inputs} | module.state_dict(keep_vars=True))
    with torch.no_grad(), recorder:
        result = module(inputs)
    return [*recorder.calls, str(tree_map_only(Tensor, recorder.describe_tensor, result))]


def _compute_cache_key(module: nn.Module, inputs: Tensor, output_names: Sequence[str]) -> str:
    """A hash of everything that determines the graph, which the weights' values do not.

    The recorded calls cover what no class's source shows: attributes, globals, hooks and helper
    functions. Two batch sizes distinguish the batch dimension from a constant.
    """
    batches = [inputs.new_zeros(batch_size, *inputs.shape[1:]) for batch_size in (2, 3)]
    calls = [_record_forward_pass(module, batch) for batch in batches]
    versions = [importlib.metadata.version(name) for name in _EXPORTER_DISTRIBUTIONS]
    digest = hashlib.sha256(repr((calls, versions, list(output_names))).encode())
    for source_path in (_CONVERSION_SOURCE, *_list_source_paths(module)):
        digest.update(source_path.read_bytes())
    return digest.hexdigest()


def _list_source_paths(module: nn.Module) -> list[Path]:
    """The files that define the submodules' classes. A class from a notebook has none."""
    module_names = sorted({type(submodule).__module__ for submodule in module.modules()})
    paths = [Path(getattr(sys.modules.get(name), "__file__", "") or "") for name in module_names]
    return [path for path in paths if path.is_file()]


def _read_cached_graph(path: Path) -> bytes | None:
    """Returns None if the file is missing, unreadable or corrupt."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    graph = content[_CHECKSUM_SIZE:]
    return graph if content[:_CHECKSUM_SIZE] == hashlib.sha256(graph).digest() else None


def _write_cached_graph(path: Path, graph: bytes) -> None:
    """Readers verify the checksum, so an incomplete or failed write costs only another export."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(graph).digest() + graph)
