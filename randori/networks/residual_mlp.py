"""A fully connected policy and value network, for games whose observation is not a board."""

import math

import torch
from torch import Tensor, nn

from randori.games.game import Game
from randori.networks.score_scaling import build_value_output
from randori.networks.shapes import ResidualMlp

BIN_RANGE = -1.2, 2.4  # Of the bins' centres, in standard deviations. Counts skew to the right.
BIN_OVERLAP = 1.7  # A bin's half-width, in units of the range divided by the number of bins.


def _build_layer(input_size: int, output_size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(input_size, output_size, bias=False), nn.BatchNorm1d(output_size)
    )


class _ResidualBlock(nn.Module):
    def __init__(self, unit_count: int) -> None:
        super().__init__()
        self.first = _build_layer(unit_count, unit_count)
        self.second = _build_layer(unit_count, unit_count)

    def forward(self, features: Tensor) -> Tensor:
        residual: Tensor = self.second(self.first(features).relu_())
        return (features + residual).relu_()


class _SoftBins(nn.Module):
    """Standardises each input, and appends its membership of overlapping, evenly spaced bins.

    A layer can then respond to one value of a count, and not only to its size.
    """

    centres: Tensor  # [bin_count]

    def __init__(self, input_size: int, bin_count: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(input_size, affine=False)
        self.register_buffer("centres", torch.linspace(*BIN_RANGE, bin_count), persistent=False)
        self._half_width = BIN_OVERLAP * (BIN_RANGE[1] - BIN_RANGE[0]) / bin_count

    def forward(self, planes: Tensor) -> Tensor:
        values = self.norm(planes.flatten(1))[:, :, None]
        memberships = (1 - (values - self.centres).abs() / self._half_width).relu()
        return torch.cat([values, memberships], dim=2).flatten(1)


class ResidualMlpModule(nn.Module):
    """Residual blocks over the flattened observation, with a linear layer for each head."""

    def __init__(self, config: ResidualMlp, game: Game) -> None:
        super().__init__()
        input_size = math.prod(game.observation_shape)
        self.tower = nn.Sequential(
            _SoftBins(input_size, config.bins) if config.bins else nn.Flatten(),
            _build_layer(input_size * (1 + config.bins), config.units),
            nn.ReLU(inplace=True),
            *(_ResidualBlock(config.units) for _ in range(config.blocks)),
        )
        self.policy = nn.Linear(config.units, game.num_actions)
        self.value = nn.Linear(config.units, game.value_count)
        self.value_output = build_value_output(game)

    def forward(self, planes: Tensor) -> tuple[Tensor, ...]:
        features = self.tower(planes)
        return self.policy(features).float(), self.value_output(self.value(features).float())
