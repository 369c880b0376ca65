"""The slowly moving copy of a policy in magnetic mirror descent (Sokota et al., 2023).

A penalty on the divergence from it damps the cycles of self-play. Unlike an entropy bonus, it
vanishes at a fixed point, so it does not move the equilibrium.
"""

import copy

import torch
from torch import nn

from randori.core.arrays import Arrays, add_key_prefix, select_key_prefix
from randori.networks import torch_tools

STATE_PREFIX = "magnet"


class Magnet:
    """An exponential moving average of the weights of `policy`, over about `horizon` updates."""

    def __init__(self, policy: nn.Module, horizon: int) -> None:
        self._policy = policy
        self._step_size = 1 / horizon
        self.module = copy.deepcopy(policy).requires_grad_(False)

    @torch.no_grad()
    def follow_policy(self) -> None:
        for average, weight in zip(
            self.module.parameters(), self._policy.parameters(), strict=True
        ):
            average.lerp_(weight, self._step_size)

    def get_state(self) -> Arrays:
        return add_key_prefix(STATE_PREFIX, torch_tools.get_module_weights(self.module))

    def set_state(self, state: Arrays) -> None:
        """Load the arrays of `get_state`. The magnet is unchanged if `state` has none of them."""
        if weights := select_key_prefix(STATE_PREFIX, state):
            torch_tools.set_module_weights(self.module, weights)
