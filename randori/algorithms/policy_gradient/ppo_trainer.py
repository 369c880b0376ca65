"""Proximal policy optimisation (Schulman et al., 2017), with generalised advantage estimation.

The ratio is taken against the probabilities that the worker recorded. That corrects for lag, and
the clipping keeps the policy near the one that acted, however many updates have passed since.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from randori.algorithms.deep.algorithm import DeepRlSetup
from randori.algorithms.deep.features import Features
from randori.algorithms.deep.trajectories import Trajectories, get_next_rows
from randori.algorithms.policy_gradient.algorithms import Ppo
from randori.algorithms.policy_gradient.estimators import CriticEstimates, compute_gae
from randori.algorithms.policy_gradient.on_policy_trainer import OnPolicyTrainer

FRACTION_TOLERANCE = 1e-9  # For rounding in a sum of fractions.


def compute_clipped_loss(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """Return −E[min(r A, clip(r, 1 − ε, 1 + ε) A)], equation 7 of the paper."""
    return -torch.min(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages).mean()


class _Batch(NamedTuple):
    """The inputs and targets of a batch of steps, which stay fixed for all epochs."""

    features: Features
    masks: Tensor  # bool [n, actions]
    actions: Tensor  # [n, *ActionEncoding.shape]
    behaviour_log_probs: Tensor  # [n]: under the policy that selected the action.
    advantages: Tensor  # [n]: standardised.
    value_targets: Tensor  # [n]

    def select_steps(self, indices: Tensor) -> _Batch:
        columns = (column.index_select(0, indices) for column in self[1:])
        return _Batch(self.features.select_steps(indices), *columns)


class PpoTrainer(OnPolicyTrainer):
    """Trains the policy and the value network on each record, for several epochs of minibatches."""

    def __init__(self, settings: Ppo, setup: DeepRlSetup) -> None:
        super().__init__(settings, setup)
        self._settings = settings

    def count_update_records(self) -> int:
        """An update has one worker's environments, whatever the number of workers."""
        env_fractions = [record.env_fraction for record in self.pending_records]
        is_complete = np.cumsum(env_fractions) >= 1 - FRACTION_TOLERANCE
        return int(is_complete.argmax()) + 1 if is_complete.any() else 0

    def _estimate_values(self, steps: Trajectories, features: Features) -> CriticEstimates:
        final_features = self.networks.index_features(steps.final_observations)
        values = features.apply_network(self.networks.predict_value).numpy(force=True)
        final_values = final_features.apply_network(self.networks.predict_value).numpy(force=True)
        next_values = get_next_rows(values, final_values, steps.last)
        return CriticEstimates(values, next_values, q_values=np.zeros(0, np.float32))

    @torch.no_grad()
    def _prepare_batch(self, steps: Trajectories) -> _Batch:
        features = self.networks.index_features(steps.observations)
        critic = self._estimate_values(steps, features)
        advantages = compute_gae(steps, critic, self._settings.gamma, self._settings.gae_lambda)
        value_targets = self.to_tensor(critic.values + advantages)
        advantages = (advantages - advantages.mean()) / (advantages.std() + np.float32(1e-8))
        return _Batch(
            features,
            self.to_tensor(steps.masks),
            self.to_tensor(steps.actions),
            self.compute_behaviour_log_probs(steps),
            self.to_tensor(advantages),
            value_targets,
        )

    def train_on_steps(
        self, steps: Trajectories, record_count: int, progress: float
    ) -> dict[str, Tensor]:
        """The metrics are those of the last minibatch."""
        settings = self._settings
        batch = self._prepare_batch(steps)
        step_count = len(steps.rewards)
        minibatch_count = max(1, round(step_count / settings.batch_size))
        for _ in range(settings.epochs):
            permutation = self.to_tensor(self.rng.permutation(step_count))
            for indices in permutation.tensor_split(minibatch_count):
                metrics, log_ratios = self._train_minibatch(batch.select_steps(indices), progress)
        ratios = log_ratios.exp()
        return metrics | {
            "kl": (ratios - 1 - log_ratios).mean(),
            "clipped": ((ratios - 1).abs() > settings.clip).float().mean(),
        }

    def _train_minibatch(self, batch: _Batch, progress: float) -> tuple[dict[str, Tensor], Tensor]:
        """Take one step for each network. Return the losses, and log(π / behaviour π) [n]."""
        settings = self._settings
        outputs = batch.features.apply_network(self.networks.policy)
        policy = self.create_distribution(outputs, batch.masks)
        log_probs = policy.compute_log_prob(batch.actions)
        log_ratios = log_probs - batch.behaviour_log_probs
        policy_loss = compute_clipped_loss(log_ratios.exp(), batch.advantages, settings.clip)
        entropies = policy.compute_entropy()
        regulariser, regulariser_metrics = self.compute_regulariser(
            policy, entropies.mean(), batch.features, batch.masks, progress
        )
        values = batch.features.apply_network(self.networks.predict_value)
        critic_loss = self.compute_critic_errors(values, batch.value_targets).mean()
        loss = policy_loss + critic_loss + regulariser

        tensors = {
            "features": batch.features.gather_rows(),
            "masks": batch.masks,
            "actions": batch.actions,
            "outputs": outputs,
            "log_probs": log_probs,
            "entropies": entropies,
            "values": values,
        }
        terms = self.compute_gradients(loss, tensors)
        learning_rate = settings.learning_rate.at(progress)
        self.optimisers["policy"].apply_gradients(learning_rate, settings.max_gradient_norm)
        self.optimisers["value"].apply_gradients(learning_rate)
        metrics = {"policy_loss": policy_loss, "critic_loss": critic_loss}
        return metrics | regulariser_metrics | terms, log_ratios
