"""DQN (Mnih et al., 2015), with double Q-learning (van Hasselt et al., 2016) and n-step returns."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from randori.algorithms.base import Experience
from randori.algorithms.deep.algorithm import DeepRlSetup
from randori.algorithms.deep.distributions import sum_action_columns
from randori.algorithms.deep.trainer import DeepRlTrainer, convert_to_metrics
from randori.algorithms.deep.trajectories import Trajectories, get_next_rows
from randori.algorithms.dqn.algorithm import Dqn
from randori.algorithms.replay_buffer import ReplayBuffer
from randori.algorithms.replay_trainer import ReplayTrainer
from randori.core.arrays import Array, Arrays, Metrics, add_key_prefix, select_key_prefix
from randori.networks import torch_tools

MAX_BATCHES_PER_UPDATE = 32


class NStepReturns(NamedTuple):
    """The terms of each step's target, `returns + discounts * V(s')`."""

    returns: Array  # float64 [steps]: Σ γ^k r(t + k), over at most n steps.
    last_indices: Array  # int64 [steps]: the last step in that sum, whose next state is s'.
    discounts: Array  # float64 [steps]: 0 where s' is terminal.


def compute_n_step_returns(steps: Trajectories, n: int, gamma: float) -> NStepReturns:
    last_indices = np.arange(len(steps.rewards))
    returns = steps.rewards.astype(np.float64)
    discounts = np.full(len(last_indices), gamma)
    for _ in range(n - 1):
        has_next_step = ~steps.last[last_indices]
        last_indices += has_next_step
        returns += has_next_step * discounts * steps.rewards[last_indices]
        discounts[has_next_step] *= gamma
    return NStepReturns(returns, last_indices, discounts * steps.continuations[last_indices])


def compute_double_q_values(
    online_q: Tensor, target_q: Tensor, masks: Tensor, component_sizes: Sequence[int]
) -> Tensor:
    """Return `target_q` at the legal action that maximises `online_q`, or 0 if none is legal.

    Q(s,a) is a sum over the action's components, so each is maximised by itself.
    """
    sizes = list(component_sizes)
    online_parts = online_q.masked_fill(~masks, -torch.inf).split(sizes, dim=1)
    values = [
        target_part.gather(1, online_part.argmax(1, keepdim=True))
        for online_part, target_part in zip(online_parts, target_q.split(sizes, dim=1), strict=True)
    ]
    return torch.cat(values, dim=1).sum(1) * masks.any(1)


class DqnTrainer(ReplayTrainer, DeepRlTrainer):
    """Fits Q(s,a) to n-step targets from the replay window and a periodically copied network."""

    def __init__(self, settings: Dqn, setup: DeepRlSetup) -> None:
        DeepRlTrainer.__init__(self, settings, setup)
        self._settings = settings
        self._target_networks = copy.deepcopy(self.networks)
        self._epsilon = settings.epsilon.at(0)
        observation_dtype = self.networks.encoding.dtype
        fields = [
            ("observations", observation_dtype),
            ("actions", np.dtype((np.int64, self.action_encoding.shape))),
            ("returns", np.dtype(np.float32)),
            ("discounts", np.dtype(np.float32)),
            ("next_observations", observation_dtype),
            ("next_masks", np.dtype((np.bool_, (self.action_encoding.size,)))),
        ]
        window = ReplayBuffer(np.dtype(fields), settings.window_steps, settings.window_megabytes)
        ReplayTrainer.__init__(
            self, window, settings.batch_size, settings.samples_per_step, settings.warmup_steps
        )

    def store_new_experience(self, experience: Experience) -> None:
        steps = self.unpack_experience(experience)
        self._append_steps(steps)
        self.update_statistics(steps)

    def refill(self, experience: Experience) -> None:
        self._append_steps(self.unpack_experience(experience))

    def _append_steps(self, steps: Trajectories) -> None:
        targets = compute_n_step_returns(steps, self._settings.n_step, self._settings.gamma)
        next_observations = get_next_rows(steps.observations, steps.final_observations, steps.last)
        self.replay_buffer.append_rows(
            observations=steps.observations,
            actions=steps.actions,
            returns=targets.returns,
            discounts=targets.discounts,
            next_observations=next_observations[targets.last_indices],
            next_masks=steps.next_masks[targets.last_indices],
        )

    def update(self, progress: float) -> Metrics:
        learning_rate = self._settings.learning_rate.at(progress)
        self._epsilon = self._settings.epsilon.at(progress)
        batch_count = self.claim_batches(MAX_BATCHES_PER_UPDATE)
        batch_metrics = [self._train_batch(learning_rate) for _ in range(batch_count)]
        means = {
            name: torch.stack([metrics[name].detach() for metrics in batch_metrics]).mean()
            for name in batch_metrics[0]
        }
        return convert_to_metrics(means) | {"epsilon": self._epsilon}

    def _train_batch(self, learning_rate: float) -> dict[str, Tensor]:
        """Take one gradient step, and return its metrics."""
        online = self.networks
        target = self._target_networks
        if self.updates % self._settings.target_updates == 0:
            target.load_state_dict(online.state_dict())
        rows = self.replay_buffer.sample_rows(
            self._settings.batch_size, self.replay_buffer.capacity, self.rng
        )
        actions, returns, discounts, next_masks = (
            self.to_tensor(rows[name].copy())
            for name in ("actions", "returns", "discounts", "next_masks")
        )
        next_observations = rows["next_observations"].copy()
        with torch.no_grad():
            online_q = online.q(online.compute_features(next_observations))
            target_q = target.q(target.compute_features(next_observations))
            component_sizes = self.action_encoding.component_sizes
            next_values = compute_double_q_values(online_q, target_q, next_masks, component_sizes)
        features = online.compute_features(rows["observations"].copy())
        outputs = online.q(features)
        estimates = sum_action_columns(outputs, actions)
        loss = self.compute_critic_errors(estimates, returns + discounts * next_values).mean()
        tensors = {
            "features": features,
            "actions": actions,
            "outputs": outputs,
            "values": estimates,
        }
        terms = self.compute_gradients(loss, tensors)
        self.optimisers["q"].apply_gradients(learning_rate)
        self.updates += 1
        return {"critic_loss": loss, "mean_q": estimates.mean()} | terms

    def weights(self) -> Arrays:
        return super().weights() | {"epsilon": np.array(self._epsilon)}

    def state(self) -> Arrays:
        return {
            **super().state(),
            **add_key_prefix("target", torch_tools.get_module_weights(self._target_networks)),
            "epsilon": np.array(self._epsilon),
        }

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        torch_tools.set_module_weights(self._target_networks, select_key_prefix("target", state))
        self._epsilon = state["epsilon"].item()
