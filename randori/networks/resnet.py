"""A residual tower with policy and value heads."""

import math

import torch
from torch import Tensor, nn

from randori.games.game import Game
from randori.networks.line_stem import LineStem
from randori.networks.score_scaling import build_value_output
from randori.networks.shapes import ResNet

STEM_LAYER_COUNT = 2  # The layers of a tower that precede its residual blocks.
MIN_POLICY_FEATURES = 2  # For each cell, with pooled heads.


def _build_convolution(in_channels: int, out_channels: int, kernel_size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
    )


def _build_neck(in_channels: int, out_channels: int) -> list[nn.Module]:
    return [_build_convolution(in_channels, out_channels, 1), nn.ReLU(inplace=True)]


def _build_scalar_head(input_size: int, unit_count: int, output_size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(input_size, unit_count), nn.ReLU(), nn.Linear(unit_count, output_size)
    )


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions with a skip connection.

    With `global_pooling`, the mean over the board is added to every cell, as in Wu (2019).
    """

    def __init__(self, channels: int, global_pooling: bool) -> None:
        super().__init__()
        self.first = _build_convolution(channels, channels, 3)
        self.second = _build_convolution(channels, channels, 3)
        self.pooled = nn.Conv2d(channels, channels, 1) if global_pooling else None

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.first(features).relu_()
        residual: Tensor = self.second(hidden)
        if self.pooled:
            residual = residual + self.pooled(nn.functional.adaptive_avg_pool2d(hidden, 1))
        return (features + residual).relu_()


def _build_tower(config: ResNet, game: Game) -> list[nn.Module]:
    stem: nn.Module
    if config.line_radius:
        stem = LineStem(game.observation_shape, config.line_radius, config.channels)
    else:
        stem = _build_convolution(game.observation_shape[0], config.channels, 3)
    blocks = [
        ResidualBlock(config.channels, global_pooling=config.global_pooling and index % 2 == 1)
        for index in range(config.blocks)
    ]
    return [stem, nn.ReLU(inplace=True), *blocks]


def _count_cells(game: Game) -> int:
    return game.observation_shape[1] * game.observation_shape[2]


class DenseResNet(nn.Module):
    """A ResNet with fully connected heads, which suit small boards and any kind of action."""

    CELL_WEIGHTS = "policy.weight", "value.0.weight"  # Their inputs are [cells, head_channels].

    def __init__(self, config: ResNet, game: Game) -> None:
        super().__init__()
        self.tower = nn.Sequential(
            *_build_tower(config, game), *_build_neck(config.channels, config.head_channels)
        )
        feature_count = config.head_channels * _count_cells(game)
        self.policy = nn.Linear(feature_count, game.num_actions)
        self.value = _build_scalar_head(feature_count, config.head_units, game.value_count)
        self.value_output = build_value_output(game)

    def forward(self, planes: Tensor) -> tuple[Tensor, ...]:
        features = self.tower(planes).permute(0, 2, 3, 1).flatten(1)  # No copy if channels-last.
        return self.policy(features).float(), self.value_output(self.value(features).float())


class PooledResNet(nn.Module):
    """A ResNet whose value shares its weights across the board, for any kind of action.

    The policy is fully connected to a few features of each cell, and the value reads the mean
    features.
    """

    def __init__(self, config: ResNet, game: Game) -> None:
        super().__init__()
        self.tower = nn.Sequential(
            *_build_tower(config, game), *_build_neck(config.channels, config.head_channels)
        )
        cell_count = _count_cells(game)
        # There are at least as many features as actions, so that no logit depends on the others.
        local_size = max(MIN_POLICY_FEATURES, math.ceil(game.num_actions / cell_count))
        self.local = nn.Linear(config.head_channels, local_size, bias=False)
        self.policy = nn.Linear(cell_count * local_size, game.num_actions)
        self.value = _build_scalar_head(config.head_channels, config.head_units, game.value_count)
        self.value_output = build_value_output(game)

    def forward(self, planes: Tensor) -> tuple[Tensor, ...]:
        features = self.tower(planes).permute(0, 2, 3, 1).flatten(1, 2)
        logits = self.policy(self.local(features).flatten(1)).float()
        return logits, self.value_output(self.value(features.mean(1)).float())


class SpatialResNet(nn.Module):
    """A ResNet whose heads share their weights across the board.

    `local` maps each cell's features to its move's logit and its owner. `overall` maps the mean
    features to the value, the lead, and the logits of the actions that are not cells.
    """

    appends_lead = False  # In evaluation mode, the values are then [n, 2], with the lead last.

    def __init__(self, config: ResNet, game: Game) -> None:
        super().__init__()
        self.tower = nn.Sequential(
            *_build_tower(config, game), *_build_neck(config.channels, config.head_channels)
        )
        # A bias would be exported as an Add node, which would be quantized to int8.
        self.local = nn.Linear(config.head_channels, 2, bias=False)
        pass_count = game.num_actions - _count_cells(game)
        self._lead_index = game.value_count
        output_size = game.value_count + 1 + pass_count
        self.overall = _build_scalar_head(config.head_channels, config.head_units, output_size)
        self.value_output = build_value_output(game)

    def forward(self, planes: Tensor) -> tuple[Tensor, ...]:
        features = self.tower(planes).permute(0, 2, 3, 1).flatten(1, 2)
        local = self.local(features).float()
        overall = self.overall(features.mean(1)).float()
        logits = torch.cat([local[..., 0], overall[:, self._lead_index + 1 :]], dim=1)
        values = self.value_output(overall[:, : self._lead_index])
        leads = overall[:, self._lead_index]
        if not self.training:
            return logits, torch.stack([values, leads], dim=1) if self.appends_lead else values
        return logits, values, local[..., 1].tanh(), leads


class AlphaGoZeroResNet(nn.Module):
    """The ResNet of Silver et al. (2017), with two planes for the policy and one for the value."""

    def __init__(self, config: ResNet, game: Game) -> None:
        super().__init__()
        self.tower = nn.Sequential(*_build_tower(config, game))
        policy = nn.Linear(2 * _count_cells(game), game.num_actions)
        self.policy = nn.Sequential(*_build_neck(config.channels, 2), nn.Flatten(), policy)
        value = _build_scalar_head(_count_cells(game), config.head_units, game.value_count)
        self.value = nn.Sequential(*_build_neck(config.channels, 1), nn.Flatten(), value)
        self.value_output = build_value_output(game)

    def forward(self, planes: Tensor) -> tuple[Tensor, ...]:
        features = self.tower(planes)
        return self.policy(features).float(), self.value_output(self.value(features).float())


RESNET_CLASSES = {
    "dense": DenseResNet,
    "pooled": PooledResNet,
    "spatial": SpatialResNet,
    "alphago_zero": AlphaGoZeroResNet,
}
