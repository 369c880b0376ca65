"""The base class of the trainers of REINFORCE, actor-critic and PPO."""

from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor

from randori.algorithms.base import Experience
from randori.algorithms.deep.algorithm import DeepRlSetup
from randori.algorithms.deep.distributions import Categorical, Distribution, create_distribution
from randori.algorithms.deep.features import Features
from randori.algorithms.deep.grouped_rollout import get_env_fraction
from randori.algorithms.deep.trainer import DeepRlTrainer, convert_to_metrics
from randori.algorithms.deep.trajectories import Trajectories, concatenate_trajectories
from randori.algorithms.opponent_pool import OpponentPool
from randori.algorithms.policy_gradient.algorithms import OnPolicyAlgorithm
from randori.algorithms.policy_gradient.magnet import Magnet
from randori.core.arrays import Arrays, Metrics
from randori.networks import torch_tools

MAX_IMPORTANCE_WEIGHT = 2.0


def compute_importance_weights(log_probs: Tensor, behaviour_log_probs: Tensor) -> Tensor:
    """Return the constant π(a|s) / μ(a|s) [n], truncated to bound its variance.

    μ is the policy that acted. The weight is 1 if there is no lag.
    """
    return (log_probs.detach() - behaviour_log_probs).exp().clamp(max=MAX_IMPORTANCE_WEIGHT)


class PendingRecord(NamedTuple):
    """A record that awaits its update."""

    steps: Trajectories
    env_fraction: float  # Of its worker's environments.


class OnPolicyTrainer(DeepRlTrainer):
    """A trainer that uses each record in one update, and then discards it."""

    def __init__(self, settings: OnPolicyAlgorithm, setup: DeepRlSetup) -> None:
        super().__init__(settings, setup)
        self.pending_records: list[PendingRecord] = []
        self._get_entropy_weight = settings.get_entropy_weight
        self._self_play = settings.self_play
        self._magnet: Magnet | None = None
        self._pool: OpponentPool | None = None
        self._start_self_play()

    def _start_self_play(self) -> None:
        """Start the magnet and the pool, if they are enabled, from the current weights."""
        settings = self._self_play
        if settings.magnet_weight:
            self._magnet = Magnet(self.networks.policy, settings.magnet_updates)
        if settings.pool_fraction:
            self._pool = OpponentPool(self._take_snapshot(), settings.pool_size, self.rng)

    def _take_snapshot(self) -> Arrays:
        weights = torch_tools.get_module_weights(self.networks)
        prefixes = "standardise.", "policy."
        return {name: array for name, array in weights.items() if name.startswith(prefixes)}

    def add(self, experience: Experience) -> None:
        record = PendingRecord(self.unpack_experience(experience), get_env_fraction(experience))
        self.pending_records.append(record)

    def count_update_records(self) -> int:
        """Return the number of the oldest pending records that make the next update, or 0."""
        return len(self.pending_records)

    def has_work(self) -> bool:
        return self.count_update_records() > 0

    def update(self, progress: float) -> Metrics:
        records = self.pending_records[: self.count_update_records()]
        del self.pending_records[: len(records)]
        steps = concatenate_trajectories([record.steps for record in records])
        # The statistics change after training, so that the policy that is trained is the one that
        # acted. The first update is the exception, as it has no statistics yet.
        has_statistics = bool(self.networks.rescale.count)
        if not has_statistics:
            self.update_statistics(steps)
        metrics = self.train_on_steps(steps, len(records), progress)
        if has_statistics:
            self.update_statistics(steps)
        self.updates += 1
        if self._magnet:
            self._magnet.follow_policy()
        if self._pool:
            if self.updates % self._self_play.snapshot_updates == 0:
                self._pool.add_snapshot(self._take_snapshot())
            self._pool.sample_opponent()
        return convert_to_metrics(metrics)

    def weights(self) -> Arrays:
        return super().weights() | (self._pool.get_opponent_weights() if self._pool else {})

    def start_from(self, weights: Arrays) -> None:
        super().start_from(weights)
        self._start_self_play()

    def state(self) -> Arrays:
        state = super().state()
        if self._magnet:
            state |= self._magnet.get_state()
        if self._pool:
            state |= self._pool.get_state()
        return state

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        if self._magnet:
            self._magnet.set_state(state)
        if self._pool:
            self._pool.set_state(state)

    def compute_regulariser(
        self,
        policy: Distribution,
        entropy: Tensor,
        features: Features,
        masks: Tensor,
        progress: float,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the mean loss of the entropy bonus, the barrier and the magnet, and metrics."""
        loss = -self._get_entropy_weight(progress) * entropy
        metrics = {"entropy": entropy}
        if barrier_weight := self._self_play.barrier_weight.at(progress):
            assert isinstance(policy, Categorical)
            loss = loss + barrier_weight * policy.compute_barrier(masks).mean()
        if self._magnet:
            magnet = self.create_distribution(features.apply_network(self._magnet.module), masks)
            assert isinstance(policy, Categorical) and isinstance(magnet, Categorical)
            metrics["magnet_kl"] = policy.compute_kl(magnet).mean()
            loss = loss + self._self_play.magnet_weight * metrics["magnet_kl"]
        return loss, metrics

    def create_distribution(self, outputs: Tensor, masks: Tensor) -> Distribution:
        return create_distribution(outputs, masks, self.action_encoding.component_sizes)

    @torch.no_grad()
    def compute_behaviour_log_probs(self, steps: Trajectories) -> Tensor:
        """Return log μ(a|s) [n], from the outputs that the worker recorded."""
        masks = self.to_tensor(steps.masks)
        behaviour_policy = self.create_distribution(self.to_tensor(steps.outputs), masks)
        return behaviour_policy.compute_log_prob(self.to_tensor(steps.actions))

    @abstractmethod
    def train_on_steps(
        self, steps: Trajectories, record_count: int, progress: float
    ) -> dict[str, Tensor]:
        """Train on the `steps` of `record_count` records, and return scalar metrics."""
