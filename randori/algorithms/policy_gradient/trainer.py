"""REINFORCE (Williams, 1992) and actor-critic: one ascent step on Σ ψ log π for each batch."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from randori.algorithms.deep.algorithm import DeepRlSetup
from randori.algorithms.deep.distributions import Categorical, Distribution
from randori.algorithms.deep.features import Features
from randori.algorithms.deep.modules import AgentNetworks
from randori.algorithms.deep.trajectories import Trajectories, compute_returns, get_next_rows
from randori.algorithms.policy_gradient.algorithms import PolicyGradient
from randori.algorithms.policy_gradient.estimators import (
    CRITIC_BY_WEIGHT,
    CriticEstimates,
    compute_psi,
    compute_td_targets,
)
from randori.algorithms.policy_gradient.on_policy_trainer import (
    OnPolicyTrainer,
    compute_importance_weights,
)
from randori.core.arrays import Array

ACTION_SAMPLE_COUNT = 16  # For the integral over continuous actions in V(s) = E[Q(s,a)].


def compute_policy_gradient_loss(log_probs: Tensor, psi: Tensor, trajectory_count: int) -> Tensor:
    """Return −Σ ψ log π per trajectory. Dividing by the random step count would bias it."""
    return -(psi * log_probs).sum() / trajectory_count


def compute_expected_q(networks: AgentNetworks, features: Tensor, policy: Distribution) -> Tensor:
    """Return V(s) = Σ π(a|s) Q(s,a); for continuous actions, the mean over a sample of them."""
    if isinstance(policy, Categorical):
        values: Tensor = (policy.log_probabilities.exp() * networks.q(features)).sum(1)
        return values
    noise = torch.randn(ACTION_SAMPLE_COUNT, *policy.means.shape, device=features.device)
    actions = policy.means + policy.log_stds.exp() * noise
    q_values = networks.predict_q(features.repeat(ACTION_SAMPLE_COUNT, 1), actions.flatten(0, 1))
    return q_values.view(ACTION_SAMPLE_COUNT, -1).mean(0)


class _Batch(NamedTuple):
    """The networks' inputs for a batch of steps, on the learner's device."""

    features: Features
    masks: Tensor  # bool [n, actions]
    actions: Tensor  # [n, *ActionEncoding.shape]
    next_features: Features
    next_masks: Tensor  # bool [n, actions]


class PolicyGradientTrainer(OnPolicyTrainer):
    """Trains the policy, and the critic that `settings.weight` needs, if any."""

    def __init__(self, settings: PolicyGradient, setup: DeepRlSetup) -> None:
        super().__init__(settings, setup)
        self._settings = settings
        self._critic_name = CRITIC_BY_WEIGHT.get(settings.weight)
        self._previous_gradient: Tensor | None = None  # float64 [policy parameters]

    def train_on_steps(
        self, steps: Trajectories, record_count: int, progress: float
    ) -> dict[str, Tensor]:
        settings = self._settings
        next_observations = get_next_rows(steps.observations, steps.final_observations, steps.last)
        batch = _Batch(
            self.networks.index_features(steps.observations),
            self.to_tensor(steps.masks),
            self.to_tensor(steps.actions),
            self.networks.index_features(next_observations),
            self.to_tensor(steps.next_masks),
        )
        # ψ is computed before the critic trains on this batch and absorbs part of its signal.
        critic = self._estimate_with_critic(batch)
        psi = compute_psi(settings.weight, steps, critic, settings.gamma, settings.discount_time)
        metrics = {}
        if self._critic_name:
            learning_rate = settings.critic_learning_rate.at(progress)
            for _ in range(settings.critic_steps):
                metrics["critic_loss"] = self._compute_batch_critic_loss(steps, batch)
                self.optimisers[self._critic_name].apply_gradient_step(
                    metrics["critic_loss"], learning_rate
                )
        trajectory_count = record_count * settings.envs
        return metrics | self._train_policy(steps, batch, psi, trajectory_count, progress)

    @torch.no_grad()
    def _estimate_state_values(self, features: Features, masks: Tensor) -> Array:
        """Return V(s) [n], as a constant."""
        if self._critic_name == "q":
            policy = self.create_distribution(features.apply_network(self.networks.policy), masks)
            values = compute_expected_q(self.networks, features.gather_rows(), policy)
            return values.numpy(force=True)
        return features.apply_network(self.networks.predict_value).numpy(force=True)

    def _predict_with_critic(self, batch: _Batch) -> Tensor:
        """Return the output that the critic is trained on: Q(s,a) or V(s)."""
        if self._critic_name == "q":
            return self.networks.predict_q(batch.features.gather_rows(), batch.actions)
        return batch.features.apply_network(self.networks.predict_value)

    def _estimate_with_critic(self, batch: _Batch) -> CriticEstimates:
        """Return the critic's estimates, which are empty if there is no critic."""
        if not self._critic_name:
            empty = np.zeros(0, np.float32)
            return CriticEstimates(empty, empty, empty)
        return CriticEstimates(
            self._estimate_state_values(batch.features, batch.masks),
            self._estimate_state_values(batch.next_features, batch.next_masks),
            self._predict_with_critic(batch).numpy(force=True),
        )

    def _compute_batch_critic_loss(self, steps: Trajectories, batch: _Batch) -> Tensor:
        if self._settings.weight == "baseline":
            targets = compute_returns(steps, self._settings.gamma)
        else:
            next_values = self._estimate_state_values(batch.next_features, batch.next_masks)
            targets = compute_td_targets(steps, next_values, self._settings.gamma)
        return self.compute_critic_errors(
            self._predict_with_critic(batch), self.to_tensor(targets)
        ).mean()

    def _train_policy(
        self, steps: Trajectories, batch: _Batch, psi: Array, trajectory_count: int, progress: float
    ) -> dict[str, Tensor]:
        outputs = batch.features.apply_network(self.networks.policy)
        policy = self.create_distribution(outputs, batch.masks)
        entropies = policy.compute_entropy()
        log_probs = policy.compute_log_prob(batch.actions)
        weights = compute_importance_weights(log_probs, self.compute_behaviour_log_probs(steps))
        weighted_psi = weights * self.to_tensor(psi)
        loss = compute_policy_gradient_loss(log_probs, weighted_psi, trajectory_count)
        # The loss sums a trajectory's steps, in units of the return. Other terms are means over
        # steps, so they are scaled to match.
        term_scale = self.networks.rescale.compute_scale()[0] * len(psi) / trajectory_count
        regulariser, metrics = self.compute_regulariser(
            policy, entropies.mean(), batch.features, batch.masks, progress
        )
        tensors = {
            "features": batch.features.gather_rows(),
            "masks": batch.masks,
            "actions": batch.actions,
            "outputs": outputs,
            "log_probs": log_probs,
            "entropies": entropies,
        }
        terms = self.compute_gradients(loss + term_scale * regulariser, tensors, term_scale)
        self.optimisers["policy"].apply_gradients(self._settings.learning_rate.at(progress))
        return metrics | terms | self._estimate_gradient_variance(trajectory_count)

    def _estimate_gradient_variance(self, trajectory_count: int) -> dict[str, Tensor]:
        """Estimate the total variance of one trajectory's gradient, from two successive batches."""
        parameter_gradients = [
            parameter.grad.flatten()
            for parameter in self.networks.policy.parameters()
            if parameter.grad is not None
        ]
        gradient = torch.cat(parameter_gradients).double()
        previous_gradient = self._previous_gradient
        self._previous_gradient = gradient
        if previous_gradient is None:
            return {}
        squared_distance = (gradient - previous_gradient).square().sum()
        return {"gradient_variance": squared_distance * trajectory_count / 2}
