"""Multilayer perceptrons for vector observations."""

import math

import torch
from torch import Tensor, nn

from randori.networks.shapes import ActivationName, Mlp

HIDDEN_GAIN = math.sqrt(2)


class GaussianLogStd(nn.Module):
    """An output layer that appends learned log standard deviations to a Gaussian's means."""

    def __init__(self, size: int, initial_std: float) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.full((size,), math.log(initial_std)))

    def forward(self, means: Tensor) -> Tensor:
        return torch.cat([means, self.log_std.expand_as(means)], dim=1)


def initialise_layer[T: (nn.Linear, nn.Conv2d)](layer: T, gain: float = HIDDEN_GAIN) -> T:
    """Initialises orthogonally. A small `gain` in the last layer makes a policy nearly uniform."""
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def build_hidden_layers(
    input_size: int, layer_count: int, unit_count: int, activation: ActivationName
) -> nn.Sequential:
    layers = nn.Sequential()
    for depth in range(layer_count):
        layers.append(initialise_layer(nn.Linear(unit_count if depth else input_size, unit_count)))
        layers.append(nn.Tanh() if activation == "tanh" else nn.ReLU())
    return layers


def build_mlp(config: Mlp, input_size: int, output_size: int, output_gain: float) -> nn.Sequential:
    layers = build_hidden_layers(input_size, config.layers, config.units, config.activation)
    feature_size = config.units if config.layers else input_size
    return layers.append(initialise_layer(nn.Linear(feature_size, output_size), output_gain))
