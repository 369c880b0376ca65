"""CPU inference with ONNX Runtime, which needs no PyTorch in the process."""

import os

# ONNX Runtime uploads usage events unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnxruntime

from randori.core.arrays import Array, Arrays
from randori.core.hardware import cpu_has_int8_dot_product

GRAPH_KEY = "onnx_graph"  # The key, in a network's weights, of the result of `export_graph`.


def _create_session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 3  # Errors only.
    return options


def open_session(model: bytes, options: onnxruntime.SessionOptions | None = None) -> Any:
    return onnxruntime.InferenceSession(
        model, options or _create_session_options(), ["CPUExecutionProvider"]
    )


def embed_weights(weights: Arrays) -> bytes:
    """An ONNX model with the weights as constants, so that they can be folded and packed."""
    model = onnx.load_from_string(weights[GRAPH_KEY].tobytes())
    for graph_input in model.graph.input[1:]:
        constant = onnx.numpy_helper.from_array(weights[graph_input.name], graph_input.name)
        model.graph.initializer.append(constant)
    del model.graph.input[1:]
    return model.SerializeToString()  # type: ignore[no-any-return]


class _CalibrationReader:
    """A source of one batch, with the interface of ONNX Runtime's `CalibrationDataReader`."""

    def __init__(self, planes: Array) -> None:
        self._batches: Iterator[Arrays] = iter([{"input": planes}])

    def get_next(self) -> Arrays | None:
        return next(self._batches, None)


def quantize_model(model: bytes, calibration_planes: Array) -> bytes:
    """Converts the convolutions to int8, with ranges measured on `calibration_planes`."""
    if all(node.op_type != "Conv" for node in onnx.load_from_string(model).graph.node):
        return model
    from onnxruntime import quantization  # Deferred: slow to import.

    with tempfile.TemporaryDirectory() as directory:
        folded_path = Path(directory, "folded.onnx")
        quantized_path = Path(directory, "int8.onnx")
        options = _create_session_options()
        # This level merges batch normalisation into the convolutions.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded_path)
        open_session(model, options)
        proto = onnx.load(folded_path)
        quantization.quant_utils.add_pre_process_metadata(proto)
        quantization.quantize_static(
            proto,
            quantized_path,
            _CalibrationReader(calibration_planes),
            quant_format=quantization.QuantFormat.QOperator,
            op_types_to_quantize=["Conv", "Add", "Relu", "GlobalAveragePool"],
            per_channel=True,
            reduce_range=not cpu_has_int8_dot_product(),  # 7-bit weights cannot saturate.
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
        )
        return quantized_path.read_bytes()


class OnnxInference:
    """The inference function of a board network, quantized if it has `calibration_planes`."""

    def __init__(self, weights: Arrays, calibration_planes: Array | None = None) -> None:
        model = embed_weights(weights)
        if calibration_planes is not None:
            model = quantize_model(model, calibration_planes)
        self._session = open_session(model)

    def __call__(self, planes: Array) -> tuple[Array, Array]:
        logits, values = self._session.run(["logits", "values"], {"input": planes})
        return logits, values


class OnnxSubmoduleInference:
    """The inference function of one small submodule, whose weights can change in a session."""

    def __init__(self, weights: Arrays, submodule_name: str) -> None:
        self._session = open_session(weights[f"{GRAPH_KEY}.{submodule_name}"].tobytes())
        self._weight_names = [graph_input.name for graph_input in self._session.get_inputs()[1:]]
        self._binding = self._session.io_binding()
        self.set_weights(weights)

    def set_weights(self, weights: Arrays) -> None:
        self._weights = weights  # The binding refers to their memory, so keep them alive.
        for name in self._weight_names:
            self._binding.bind_cpu_input(name, weights[name])

    def __call__(self, inputs: Array) -> Array:
        self._binding.bind_cpu_input("input", inputs)
        self._binding.bind_output("output")
        self._session.run_with_iobinding(self._binding)
        output: Array = self._binding.copy_outputs_to_cpu()[0]
        return output
