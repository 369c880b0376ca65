"""The output layer through which a network predicts scores of any size."""

import torch
from torch import Tensor, nn

from randori.games.game import Game

MIN_UPDATE_WEIGHT = 0.02  # Of one batch in the running statistics.
MIN_RELATIVE_DEVIATION = 1e-3  # Of the mean.
MIN_VARIANCE = 1e-30


class ScoreScaling(nn.Module):
    """Maps standardised values to scores, with the running mean and deviation of the targets.

    Both start at 0, so an untrained network predicts no score at all, whatever the game's scale.
    """

    mean: Tensor
    deviation: Tensor
    batch_count: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in "mean", "deviation", "batch_count":
            self.register_buffer(name, torch.zeros(1))

    def forward(self, values: Tensor) -> Tensor:
        return values * self.deviation + self.mean

    @torch.no_grad()
    def update_statistics(self, returns: Tensor) -> Tensor:
        """Adds a batch of targets, and returns the deviation, which is then positive."""
        self.batch_count += 1
        weight = self.batch_count.reciprocal().clamp(min=MIN_UPDATE_WEIGHT)
        self.mean.lerp_(returns.mean(), weight)
        batch_variance = (returns - self.mean).square().mean()
        variance = self.deviation.square().lerp(batch_variance, weight)
        min_variance = (MIN_RELATIVE_DEVIATION * self.mean).square() + MIN_VARIANCE
        return self.deviation.copy_(variance.maximum(min_variance).sqrt())


class _ZeroSumValue(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return values.tanh().squeeze(1)


def build_value_output(game: Game) -> nn.Module:
    """The last layer of a value head, which takes float32 [n, value_count]."""
    return ScoreScaling() if game.has_scores else _ZeroSumValue()


def find_score_scaling(module: nn.Module) -> ScoreScaling:
    """Returns the layer in `module`, or else a separate one, which can still scale the loss."""
    layers = (layer for layer in module.modules() if isinstance(layer, ScoreScaling))
    return next(layers, ScoreScaling())
