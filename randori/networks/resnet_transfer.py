"""Copies a ResNet's weights into a wider or deeper one, or into one for another board size."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from randori.core.arrays import Arrays
from randori.games.game import Game
from randori.networks.resnet import STEM_LAYER_COUNT, DenseResNet, ResidualBlock
from randori.networks.shapes import ResNet
from randori.networks.torch_tools import set_module_weights


class Transfer(NamedTuple):
    """A module with transferred weights, and the names of the layers that could not take them."""

    module: nn.Module
    untrained_layer_names: list[str]


def _copy_into_corner(source: Tensor, target: Tensor) -> None:
    """Gives the first units of `target` the weights of `source`, and none from added inputs.

    The added units retain their random weights, so each of them learns a different feature.
    """
    if source.dim():
        target[: len(source)] = 0
    target[tuple(slice(size) for size in source.shape)] = source


def _make_identity(block: ResidualBlock) -> None:
    """Zeroes the last scale of the block's residual, as in Goyal et al. (2017)."""
    block.second[1].get_parameter("weight").zero_()
    for parameter in block.pooled.parameters() if block.pooled else ():
        parameter.zero_()


@torch.no_grad()
def transfer_resnet_weights(
    weights: Arrays, source: ResNet, source_game: Game, target: ResNet, target_game: Game
) -> Transfer:
    """Builds `target`, which is nowhere smaller than `source`, from the `weights` of `source`.

    On the same board, it computes the same function. On another board, the fully connected layers
    of heads that are not spatial remain random.
    """
    source_module = source.build(source_game)
    set_module_weights(source_module, weights)
    module = target.build(target_game)
    source_tower = source_module.get_submodule("tower")
    tower = module.get_submodule("tower")
    assert isinstance(source_tower, nn.Sequential) and isinstance(tower, nn.Sequential)
    for index in range(STEM_LAYER_COUNT + source.blocks, STEM_LAYER_COUNT + target.blocks):
        block = tower[index]
        assert isinstance(block, ResidualBlock)
        _make_identity(block)
        source_tower.insert(index, nn.Identity())  # The later layers then have the same names.

    is_resized = source_game.observation_shape != target_game.observation_shape
    cell_count = math.prod(target_game.observation_shape[1:])
    untrained_layer_names = []
    for layer_name, layer in source_module.named_modules():
        is_dense_head = isinstance(layer, nn.Linear) and not layer_name.startswith("tower.")
        if is_dense_head and is_resized and target.heads != "spatial":
            untrained_layer_names.append(layer_name)
            continue
        if any(layer.children()):
            continue
        target_tensors = module.get_submodule(layer_name).state_dict()
        for name, source_tensor in layer.state_dict().items():
            target_tensor = target_tensors[name]
            if isinstance(module, DenseResNet) and f"{layer_name}.{name}" in module.CELL_WEIGHTS:
                source_tensor = source_tensor.unflatten(1, (cell_count, -1))
                target_tensor = target_tensor.unflatten(1, (cell_count, -1))
            _copy_into_corner(source_tensor, target_tensor)
    return Transfer(module, untrained_layer_names)
