"""The PyTorch form of a trained player, from which `randori export` writes ONNX."""

from typing import NamedTuple

import numpy as np
from torch import Tensor, nn

from randori.core.arrays import Array, Arrays
from randori.games.game import Game
from randori.networks import torch_tools
from randori.networks.shapes import BoardNetwork

SAMPLE_COUNT = 33  # The number of inputs on which the ONNX model is compared with PyTorch.


class ExportModel(NamedTuple):
    """A module with its weights loaded, and what is needed to export and verify it."""

    module: nn.Module
    sample_inputs: Array  # float32 [SAMPLE_COUNT, ...]
    output_names: list[str]

    @classmethod
    def from_board_module(
        cls, module: nn.Module, game: Game, rng: np.random.Generator
    ) -> ExportModel:
        planes = game.observe(game.sample_positions(SAMPLE_COUNT, rng))
        return cls(module, planes, ["logits", "values"])


class PolicyAndValue(nn.Module):
    """A board module that takes its logits from one module and its values from another."""

    def __init__(self, policy: nn.Module, value: nn.Module) -> None:
        super().__init__()
        self.policy = policy
        self.value = value

    def forward(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        return self.policy(planes)[0], self.value(planes)[1]


def load_board_module(network: BoardNetwork, game: Game, weights: Arrays) -> nn.Module:
    module = network.build(game)
    torch_tools.set_module_weights(module, weights)
    return module
