"""The weights ψ in ∇J = E[Σ ψ(t) ∇log π(a(t)|s(t))], as listed by Schulman et al. (2016).

Each is a pure function of trajectories and of a critic's estimates along them.
"""

from typing import Literal, NamedTuple

import numpy as np

from randori.algorithms.deep.trajectories import (
    Trajectories,
    compute_discounted_sums,
    compute_returns,
)
from randori.core.arrays import Array

PsiWeight = Literal[
    "total_return", "reward_to_go", "baseline", "q_value", "advantage", "td_residual"
]

MONTE_CARLO_WEIGHTS = ("total_return", "reward_to_go", "baseline")  # These need complete episodes.
# The submodule that a weight needs as its critic, if any.
CRITIC_BY_WEIGHT: dict[PsiWeight, Literal["value", "q"]] = {
    "baseline": "value",
    "q_value": "q",
    "advantage": "q",
    "td_residual": "value",
}


class CriticEstimates(NamedTuple):
    """A critic's estimates for each step. For a Q critic, V(s) is Σ π(a|s) Q(s,a)."""

    values: Array  # float32 [n]: V(s)
    next_values: Array  # float32 [n]: V(s')
    q_values: Array  # float32 [n]: Q(s,a)


def compute_td_targets(steps: Trajectories, next_values: Array, gamma: float) -> Array:
    """Return r + γ V(s'), where V(s') is 0 after termination but not after truncation."""
    return (steps.rewards + gamma * steps.continuations * next_values).astype(np.float32)


def compute_td_residuals(steps: Trajectories, critic: CriticEstimates, gamma: float) -> Array:
    """Return δ = r + γ V(s') − V(s)."""
    return np.subtract(compute_td_targets(steps, critic.next_values, gamma), critic.values)


def compute_total_returns(steps: Trajectories, gamma: float) -> Array:
    """Return for each step the return of its entire trajectory."""
    start_indices = np.flatnonzero(np.roll(steps.last, 1))
    lengths = np.diff([*start_indices, len(steps.last)])
    return compute_returns(steps, gamma)[start_indices].repeat(lengths)


def compute_psi(
    weight: PsiWeight,
    steps: Trajectories,
    critic: CriticEstimates,
    gamma: float,
    discount_time: bool,
) -> Array:
    """Return ψ [n]. With `discount_time`, each `weight` is unbiased for ∇E[Σ γ^t r(t)].

    Without it the factor γ^t is omitted, as is usual, and `total_return` is undiscounted.
    """
    match weight:
        case "total_return":  # Its terms already have the factor γ^t.
            return compute_total_returns(steps, gamma if discount_time else 1.0)
        case "reward_to_go":
            psi = compute_returns(steps, gamma)
        case "baseline":
            psi = compute_returns(steps, gamma) - critic.values
        case "q_value":
            psi = critic.q_values
        case "advantage":
            psi = critic.q_values - critic.values
        case "td_residual":
            psi = compute_td_residuals(steps, critic, gamma)
    return (psi * gamma**steps.times).astype(np.float32) if discount_time else psi


def compute_gae(
    steps: Trajectories, critic: CriticEstimates, gamma: float, gae_lambda: float
) -> Array:
    """Return the generalised advantage estimate Σ (γλ)^k δ(t + k), from the same paper."""
    residuals = compute_td_residuals(steps, critic, gamma)
    return compute_discounted_sums(residuals, steps.last, gamma * gae_lambda)
