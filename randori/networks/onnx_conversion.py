"""Runs PyTorch's ONNX exporter. This is slow to import and to run: use `export_graph`."""

import logging
from collections.abc import Sequence
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript import optimizer, rewriter
from onnxscript.rewriter.rules import common as common_rules
from torch import Tensor, nn

from randori.core.errors import RandoriError

OPSET_VERSION = 18  # The exporter's native version. Any other needs a conversion pass.

# Every export would warn that torchvision, which Randori does not use, is not installed.
logging.getLogger("torch.onnx._internal.exporter._registration").addFilter(
    lambda record: "torchvision" not in record.getMessage()
)


def convert_module(module: nn.Module, inputs: Tensor, output_names: Sequence[str]) -> bytes:
    """A serialized ONNX model that takes `input` and the weights, and returns `output_names`."""
    model = _run_exporter(module, inputs, output_names)
    _move_weights_to_inputs(model.graph, module)
    _simplify_model(model)
    # The metadata holds stack traces, with paths that do not belong in a checkpoint.
    ClearMetadataAndDocStringPass()(model)
    graph: bytes = ir.to_proto(model).SerializeToString()
    return graph


def _run_exporter(module: nn.Module, inputs: Tensor, output_names: Sequence[str]) -> ir.Model:
    error_prefix = f"cannot export the network {type(module).__name__} to ONNX"
    try:
        program = torch.onnx.export(
            module,
            (inputs,),
            input_names=["input"],
            output_names=output_names,
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET_VERSION,
            optimize=False,  # It would fold and merge the weights while they are still constants.
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise RandoriError(f"{error_prefix}: {cause}") from error
    assert program is not None
    exported_shape = program.model.graph.inputs[0].shape
    if exported_shape is not None and exported_shape.is_static():
        raise RandoriError(f"{error_prefix}: forward() loops over the batch or fixes its size")
    return program.model


def _move_weights_to_inputs(graph: ir.Graph, module: nn.Module) -> None:
    """Tensors outside `state_dict()`, such as non-persistent buffers, remain constants."""
    for name in module.state_dict():
        if name in graph.initializers:
            weight = graph.initializers.pop(name)
            weight.const_value = None
            if weight.uses():
                graph.inputs.append(weight)


def _simplify_model(model: ir.Model) -> None:
    """Applies exact rules only: `optimizer.optimize` rewrites `variance + 1e-8` as `variance`."""
    optimizer.fold_constants(model, onnx_shape_inference=True)
    rules = [
        common_rules.collapse_slice_rule,
        common_rules.collapse_slice2_rule,
        common_rules.materialize_reshape_shape_rule,
        common_rules.max_min_rule,
        common_rules.squeeze_reshape_1d_rule,
        _GlobalAveragePoolRule.rule(),  # type: ignore[no-untyped-call]
    ]
    rewriter.rewrite(model, rules)
    optimizer.remove_unused_nodes(model)


class _GlobalAveragePoolRule(rewriter.pattern.RewriteRuleClassBase):
    """A rule that restores global pooling, which is exported as ReduceMean with no int8 kernel."""

    def pattern(self, op: Any, features: Any) -> Any:
        return op.ReduceMean(features, [-1, -2], keepdims=1)

    def check(self, context: Any, features: ir.Value) -> Any:
        return features.shape is not None and features.shape.rank() == 4

    def rewrite(self, op: Any, features: ir.Value) -> Any:
        return op.GlobalAveragePool(features)
