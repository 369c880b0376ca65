"""Derives a module for inference in which each convolution absorbs the operations after it.

A small network's time on a GPU goes to memory traffic. Batch normalisation is therefore folded
into the weights, and cuDNN applies the bias, the residual sum and the ReLU in the same kernel.
"""

import functools
import operator
import threading
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

CHANNEL_MULTIPLE = 8  # Tensor cores need this alignment.
_RELU_TARGETS = ("relu", "relu_", torch.relu, torch.relu_, nn.functional.relu)
_ADD_TARGETS = (operator.add, torch.add)


class FusedConvolution(nn.Module):
    """Computes relu(norm(convolution(input)) + residual) in `dtype`."""

    weight: Tensor
    bias: Tensor

    def __init__(
        self, convolution: nn.Conv2d, norm: nn.BatchNorm2d | None, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self._convolution = convolution
        self._norm = norm
        self._channel_padding = -convolution.in_channels % CHANNEL_MULTIPLE
        weight, bias = self._fold_norm()
        self.register_buffer("weight", weight.to(dtype, memory_format=torch.channels_last))
        self.register_buffer("bias", bias.to(dtype))

    def _pad_channels(self, tensor: Tensor) -> Tensor:
        if not self._channel_padding:
            return tensor
        return nn.functional.pad(tensor, (0, 0, 0, 0, 0, self._channel_padding))

    def _fold_norm(self) -> tuple[Tensor, Tensor]:
        weight: Tensor = self._convolution.weight
        bias = self._convolution.bias
        if norm := self._norm:
            assert norm.running_mean is not None and norm.running_var is not None
            statistics = norm.running_mean, norm.running_var, norm.eps
            weight, bias = fuse_conv_bn_weights(weight, bias, *statistics, norm.weight, norm.bias)
        bias = weight.new_zeros(len(weight)) if bias is None else bias
        return self._pad_channels(weight).detach().clone(), bias.detach().clone()

    def update_weights(self) -> None:
        """Folds the source layers' current weights into the same memory."""
        weight, bias = self._fold_norm()
        self.weight.copy_(weight)
        self.bias.copy_(bias)

    def forward(self, features: Tensor, residual: Tensor | None = None) -> Tensor:
        features = self._pad_channels(features.to(self.weight.dtype))
        features = features.contiguous(memory_format=torch.channels_last)
        layer = self._convolution
        geometry: Any = layer.stride, layer.padding, layer.dilation, layer.groups
        if not features.is_cuda:
            output = nn.functional.conv2d(features, self.weight, self.bias, *geometry)
            return (output if residual is None else output + residual).relu_()
        if residual is None:
            return torch.cudnn_convolution_relu(features, self.weight, self.bias, *geometry)
        residual = residual.to(self.weight.dtype).contiguous(memory_format=torch.channels_last)
        return torch.cudnn_convolution_add_relu(
            features,
            self.weight,
            residual,
            1.0,
            self.bias,
            *geometry,
        )


class _ThreadTracer(fx.Tracer):
    """Tracing patches `nn.Module` for the whole process, so this lets other threads pass."""

    proxy_buffer_attributes = True  # Or what is computed from a buffer would become a constant.

    def __init__(self) -> None:
        super().__init__()
        self._thread = threading.current_thread()

    def call_module(self, m: nn.Module, forward: Any, args: Any, kwargs: Any) -> Any:
        if threading.current_thread() is self._thread:
            return super().call_module(m, forward, args, kwargs)
        return forward(*args, **kwargs)

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: Any) -> Any:
        if threading.current_thread() is self._thread:
            return super().getattr(attr, attr_val, parameter_proxy_cache)
        return attr_val


def _get_layer(module: fx.GraphModule, node: object) -> nn.Module | None:
    is_layer = isinstance(node, fx.Node) and node.op == "call_module"
    return module.get_submodule(str(node.target)) if is_layer else None  # type: ignore[attr-defined]


def _list_summands(node: fx.Node) -> list[fx.Node]:
    """Flattens nested sums of tensors whose intermediate results have no other user."""
    is_sum = node.target in _ADD_TARGETS and len(node.all_input_nodes) == 2 and not node.kwargs
    if not (is_sum and len(node.users) == 1):
        return [node]
    return [summand for operand in node.all_input_nodes for summand in _list_summands(operand)]


def _match_convolution(
    module: fx.GraphModule, node: fx.Node
) -> tuple[nn.Conv2d, nn.BatchNorm2d | None, fx.Node] | None:
    """The convolution, the optional norm and the input that give `node`, if they can be fused."""
    layer = _get_layer(module, node)
    norm = layer if type(layer) is nn.BatchNorm2d and layer.track_running_stats else None
    convolution_node = node.all_input_nodes[0] if norm else node
    convolution = _get_layer(module, convolution_node)
    if (
        type(convolution) is nn.Conv2d
        and len(node.users) == len(convolution_node.users) == convolution.groups == 1
        and convolution.padding_mode == "zeros"
        and not isinstance(convolution.padding, str)
    ):
        return convolution, norm, convolution_node.all_input_nodes[0]
    return None


def _fuse_relu(module: fx.GraphModule, relu: fx.Node, dtype: torch.dtype) -> None:
    summands = _list_summands(relu.all_input_nodes[0])
    for summand in summands:
        if match := _match_convolution(module, summand):
            break
    else:
        return
    convolution, norm, features = match
    name = f"fused_{relu.name}"
    module.add_submodule(name, FusedConvolution(convolution, norm, dtype))
    with module.graph.inserting_before(relu):
        others = [other for other in summands if other is not summand]
        residual = None
        if others:
            residual = functools.reduce(
                lambda left, right: module.graph.call_function(operator.add, (left, right)), others
            )
        relu.replace_all_uses_with(module.graph.call_module(name, (features, residual)))


def fuse_convolutions(module: nn.Module, dtype: torch.dtype) -> nn.Module:
    """A form of `module`, which is in eval mode, that shares its other layers.

    Raises whatever `torch.fx` does if the module's control flow depends on its input.
    """
    fused = fx.GraphModule(module, _ThreadTracer().trace(module))
    for node in list(fused.graph.nodes):
        if node.target in _RELU_TARGETS or type(_get_layer(fused, node)) is nn.ReLU:
            _fuse_relu(fused, node, dtype)
    fused.graph.eliminate_dead_code()
    fused.recompile()
    return fused


def update_fused_weights(fused: nn.Module) -> None:
    """Call after changing the weights of the module that `fused` was derived from."""
    for layer in fused.modules():
        if isinstance(layer, FusedConvolution):
            layer.update_weights()
