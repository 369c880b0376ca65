"""AlphaGo's search-based player, which combines the weights of the four stages."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from msgspec import Meta
from scipy.special import logsumexp

from randori.algorithms.alphago.policies import (
    GoNetworkPolicy,
    GoSetup,
    RolloutPolicy,
    select_symmetries,
)
from randori.algorithms.alphago.stage import require_go
from randori.algorithms.base import Assembly, SupportsExport
from randori.core.arrays import Array, Arrays, select_key_prefix
from randori.core.settings import Fraction, NonNegativeFloat
from randori.core.task import Task
from randori.games.go.game import Go
from randori.inference.batches import InferenceFunction
from randori.inference.factory import Precision
from randori.networks.shapes import BoardNetwork, Network
from randori.search.search import StateInferenceFunction
from randori.search.settings import MAX_SIMULATIONS, SearchSettings

if TYPE_CHECKING:
    from randori.networks.export_model import ExportModel


@dataclass(frozen=True)
class AlphaGo(Assembly[Go, BoardNetwork], SupportsExport[Go, BoardNetwork]):
    """The player of Silver et al. (2016): tree search with policy priors, values and rollouts."""

    simulations: Annotated[int, Meta(ge=0, le=MAX_SIMULATIONS)]
    exploration: NonNegativeFloat  # η
    scales_exploration: bool
    rollout_weight: Fraction  # λ
    priors: Literal["sl", "rl"]
    pass_prior: Annotated[float, Meta(gt=0, lt=1)]

    def check(self, task: Task, network: Network) -> None:
        require_go(task, network)

    def player_search(self, simulations: int | None) -> SearchSettings:
        simulations = self.simulations if simulations is None else simulations
        return SearchSettings(
            simulations,
            exploration=self.exploration,
            scales_exploration=self.scales_exploration,
            proofs=simulations > 0,
            confidence_scale=0.0,
        )

    def evaluator(self, setup: GoSetup, weights: Arrays, exact: bool = False) -> InferenceFunction:
        precision: Precision = "float32" if exact else "auto"
        policy_network = GoNetworkPolicy(setup, select_key_prefix(self.priors, weights), precision)
        value_network = GoNetworkPolicy(setup, select_key_prefix("value", weights), precision)
        rollout_policy = RolloutPolicy(select_key_prefix("rollout", weights), setup.rng)
        return MixedLeafInference(self, setup.task, policy_network, value_network, rollout_policy)

    def build_export_model(self, setup: GoSetup, weights: Arrays) -> ExportModel:
        from randori.networks import export_model  # It imports PyTorch, which is slow.

        policy, value = (
            export_model.load_board_module(
                setup.network, setup.task, select_key_prefix(stage, weights)
            )
            for stage in (self.priors, "value")
        )
        module = export_model.PolicyAndValue(policy, value)
        return export_model.ExportModel.from_board_module(module, setup.task, setup.rng)


@dataclass(frozen=True)
class MixedLeafInference(StateInferenceFunction):
    """An inference function whose value is (1 − λ) v + λ z, where z is a rollout's outcome."""

    settings: AlphaGo
    game: Go
    policy_network: GoNetworkPolicy
    value_network: GoNetworkPolicy
    rollout_policy: RolloutPolicy

    def __call__(self, states: Array) -> tuple[Array, Array]:
        symmetries = select_symmetries(self.game, states)
        planes = self.game.observe(states, symmetries)
        logits, _ = self.policy_network.evaluate_planes(planes, states, symmetries)

        # The search may pass early; otherwise it would have to fill its own liberties in a seki.
        pass_log_odds = math.log(self.settings.pass_prior / (1 - self.settings.pass_prior))
        logits[:, -1] = logsumexp(logits[:, :-1], axis=1) + pass_log_odds
        must_pass = ~self.game.get_sensible_action_masks(states)[:, :-1].any(axis=1)
        logits[must_pass, -1] = 0

        rollout_weight = self.settings.rollout_weight
        values = np.zeros(len(states), np.float32)
        if rollout_weight < 1:
            values += (1 - rollout_weight) * self.value_network.infer(planes)[1]
        if rollout_weight > 0:
            values += rollout_weight * self.rollout_policy.play_out(states)
        return logits, values
