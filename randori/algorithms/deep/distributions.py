"""A policy's action distributions, which cost a third of those in `torch.distributions`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor


def sum_action_columns(scores: Tensor, actions: Tensor) -> Tensor:
    """Return each action's score [n]: the sum, over its components, of `scores` [n, columns]."""
    return scores.gather(1, actions.view(len(actions), -1)).sum(1)


class Categorical(NamedTuple):
    """A batch of distributions over discrete actions, whose components are independent."""

    log_probabilities: Tensor  # [n, columns]: normalised within each component.

    def compute_log_prob(self, actions: Tensor) -> Tensor:
        return sum_action_columns(self.log_probabilities, actions)

    def compute_entropy(self) -> Tensor:
        return -(self.log_probabilities.exp() * self.log_probabilities).sum(1)

    def compute_barrier(self, masks: Tensor) -> Tensor:
        """Return the mean of −log π over the legal actions [n], which `masks` marks.

        Unlike the entropy's, its gradient does not vanish for an action whose probability is tiny.
        """
        return -(self.log_probabilities * masks).sum(1) / masks.sum(1)

    def compute_kl(self, other: Categorical) -> Tensor:
        """Return KL(self ‖ other) [n]."""
        log_ratios = self.log_probabilities - other.log_probabilities
        return (self.log_probabilities.exp() * log_ratios).sum(1)


class Gaussian(NamedTuple):
    """A batch of normal distributions over continuous actions, with diagonal covariance."""

    means: Tensor  # [n, action_size]
    log_stds: Tensor  # [n, action_size]

    def compute_log_prob(self, actions: Tensor) -> Tensor:
        z_scores = (actions - self.means) / self.log_stds.exp()
        return -(z_scores.square() / 2 + self.log_stds + math.log(2 * math.pi) / 2).sum(1)

    def compute_entropy(self) -> Tensor:
        return (self.log_stds + math.log(2 * math.pi * math.e) / 2).sum(1)


type Distribution = Categorical | Gaussian


def create_distribution(
    outputs: Tensor, masks: Tensor, component_sizes: Sequence[int] = ()
) -> Distribution:
    """Interpret the policy network's `outputs`. `masks` has no columns for continuous actions."""
    if not masks.shape[1]:
        return Gaussian(*outputs.chunk(2, dim=1))
    logits = outputs.masked_fill(~masks, -1e9)
    if len(component_sizes) <= 1:
        return Categorical(logits.log_softmax(1))
    components = logits.split(list(component_sizes), dim=1)
    return Categorical(torch.cat([component.log_softmax(1) for component in components], dim=1))
