"""Serialises a trained player for use without Randori: as ONNX, or as arrays in a .npz file."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from google.protobuf.message import DecodeError

from randori.algorithms.base import SupportsExport
from randori.core.arrays import Array, Arrays
from randori.core.errors import RandoriError
from randori.inference.onnx_inference import GRAPH_KEY, embed_weights, open_session
from randori.networks import torch_tools
from randori.networks.export_model import ExportModel, load_board_module
from randori.networks.onnx_export import export_graph
from randori.networks.onnx_metadata import describe_model
from randori.networks.shapes import BoardNetwork
from randori.runs.config import Config, ConfigDict
from randori.runs.output_files import FileFormat

TOLERANCE = 1e-3  # The maximum difference from PyTorch, relative to outputs that exceed 1.


def _is_onnx_model(path: Path) -> bool:
    if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
        return False
    try:
        return bool(onnx.load_from_string(path.read_bytes()).graph.node)
    except DecodeError:
        return False


ONNX_FORMAT = FileFormat("an ONNX model", _is_onnx_model)


def has_network(weights: Arrays) -> bool:
    return any(GRAPH_KEY in name for name in weights)


def _build_export_model(config: Config, weights: Arrays) -> ExportModel:
    setup = config.make_setup("player")
    if isinstance(config.algorithm, SupportsExport):
        return config.algorithm.build_export_model(setup, weights)
    if not isinstance(config.network, BoardNetwork):
        raise RandoriError(
            f"{type(config.algorithm).__name__} does not define build_export_model, "
            "which --onnx needs; --npz writes its weights"
        )
    module = load_board_module(config.network, config.game, weights)
    return ExportModel.from_board_module(module, config.game, setup.rng)


def _measure_difference(output: Array, expected: Array) -> float:
    """Return the largest absolute difference, or raise `RandoriError` if it exceeds `TOLERANCE`."""
    difference = float(np.abs(output - expected).max())
    scale = max(1.0, float(np.abs(expected).max()))
    if not difference <= TOLERANCE * scale:  # This form also rejects NaN.
        raise RandoriError(f"the ONNX model differs from PyTorch's by {difference:.3g}")
    return difference


def export_onnx(
    config: Config, weights: Arrays, env_section: ConfigDict | None = None
) -> tuple[bytes, dict[str, Any]]:
    """Return the serialised model, and its shapes with its largest difference from PyTorch.

    `env_section` has the settings of the game or environment, for the model's metadata.
    """
    module, inputs, output_names = _build_export_model(config, weights)
    graph = export_graph(module.eval(), inputs.shape[1:], output_names, inputs.dtype)
    model = onnx.load_from_string(
        embed_weights(torch_tools.get_module_weights(module) | {GRAPH_KEY: graph})
    )
    session = open_session(model.SerializeToString())

    with torch.inference_mode():
        torch_result = module(torch.from_numpy(inputs))
    expected_outputs = torch_result if len(output_names) > 1 else [torch_result]
    outputs = session.run(output_names, {"input": inputs})
    differences = [
        _measure_difference(output, expected.numpy())
        for output, expected in zip(outputs, expected_outputs, strict=False)
    ]
    output_shapes = {
        name: ["batch", *output.shape[1:]]
        for name, output in zip(output_names, outputs, strict=True)
    }
    samples_moves = config.algorithm.samples_moves
    describe_model(model, config.env, env_section or {}, inputs[:1], session, samples_moves)
    return model.SerializeToString(), {
        "input": ["batch", *inputs.shape[1:]],
        "outputs": output_shapes,
        "difference": max(differences),
    }


def export_npz(weights: Arrays) -> tuple[bytes, dict[str, Any]]:
    """Return the serialised arrays of `weights`, without ONNX graphs, and their shapes."""
    arrays: dict[str, Any] = {
        name: array for name, array in weights.items() if GRAPH_KEY not in name
    }
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    shapes = {name: list(array.shape) for name, array in arrays.items()}
    return buffer.getvalue(), {"arrays": shapes}
