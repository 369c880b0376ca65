"""The settings of the tabular algorithms, and their greedy policy."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from randori.algorithms.base import (
    Actor,
    Algorithm,
    Policy,
    Setup,
    SupportsPolicy,
    SupportsSearch,
    Trainer,
)
from randori.algorithms.epsilon_greedy import select_greedy_actions
from randori.algorithms.schedule import Schedule
from randori.algorithms.tabular import tictactoe
from randori.algorithms.tabular.actor import TabularActor
from randori.algorithms.tabular.trainer import TabularTrainer, UpdateRule
from randori.core.arrays import Array, Arrays
from randori.core.settings import Fraction, PositiveInt
from randori.core.task import Task
from randori.envs.batched_env import BatchedEnv, GymnasiumBatchedEnv
from randori.envs.environment import Environment
from randori.envs.model_batched_env import ModelBatchedEnv
from randori.envs.spaces import Indices
from randori.games.tictactoe import TicTacToe
from randori.inference.batches import InferenceFunction
from randori.networks.shapes import Network, Table

MAX_TABLE_ENTRIES = 1 << 24  # 128 MB. Each broadcast sends the entire table.
# A record has at least one step for this many table entries, so that broadcasts never dominate.
ENTRIES_PER_RECORD_STEP = 64

type TabularTask = Environment | TicTacToe


def get_table_shape(task: TabularTask) -> tuple[int, int]:
    """Return the numbers of states and actions. Raises `ValueError` for a continuous space."""
    if isinstance(task, TicTacToe):
        return tictactoe.STATE_COUNT, task.num_actions
    state_count = Indices(task.observation_space).size
    task.actions.require_discrete()
    return state_count, task.actions.size


@dataclass(frozen=True)
class Tabular(
    Algorithm[TabularTask, Table], SupportsPolicy[Table], SupportsSearch[TicTacToe, Table]
):
    """Temporal-difference control on a table: `q_learning`, `sarsa` and `expected_sarsa`."""

    rule: UpdateRule
    gamma: Fraction
    alpha: Schedule
    epsilon: Schedule
    envs: Annotated[int, Meta(ge=1, le=4096)]
    compiled_envs: Annotated[int, Meta(ge=1, le=65_536)]
    rollout_steps: PositiveInt

    default_simulations = 0

    def __post_init__(self) -> None:
        self.alpha.check_fraction_range("alpha")
        self.epsilon.check_fraction_range("epsilon")
        self.reject_loss_terms()

    def check(self, task: Task, network: Network) -> None:
        if not isinstance(task, Environment | TicTacToe):
            raise ValueError("tic-tac-toe is the only board game small enough for a table")
        state_count, action_count = get_table_shape(task)
        if state_count * action_count > MAX_TABLE_ENTRIES:
            raise ValueError(
                f"a table of {state_count:,} states by {action_count:,} actions is too large; "
                f"the limit is {MAX_TABLE_ENTRIES:,} entries"
            )
        if not isinstance(network, Table):
            raise ValueError("it needs network=table")

    def _create_envs(self, task: TabularTask, rng: np.random.Generator) -> BatchedEnv:
        if isinstance(task, TicTacToe):
            return tictactoe.TicTacToeBatchedEnv(task, self.compiled_envs)
        if task.model:
            return ModelBatchedEnv(task.model, self.compiled_envs, rng)
        return GymnasiumBatchedEnv(task, Indices(task.observation_space), self.envs, rng)

    def actor(self, setup: Setup[TabularTask, Table]) -> Actor:
        envs = self._create_envs(setup.task, setup.rng)
        rollout_steps = self.rollout_steps
        if rollout_steps > 1:  # A value of 1 requests an update after every step.
            state_count, action_count = get_table_shape(setup.task)
            min_record_steps = state_count * action_count // ENTRIES_PER_RECORD_STEP
            rollout_steps = max(rollout_steps, min_record_steps // len(envs.observations))
        keeps_next_action = self.rule == "sarsa"
        return TabularActor(envs, self.envs, rollout_steps, keeps_next_action, setup.rng)

    def trainer(self, setup: Setup[TabularTask, Table]) -> Trainer:
        table = np.full(get_table_shape(setup.task), setup.network.initial_value)
        return TabularTrainer(table, self.rule, self.gamma, self.alpha, self.epsilon)

    def policy(self, setup: Setup[Environment, Table], weights: Arrays) -> Policy:
        return GreedyTablePolicy(setup.task, weights)

    def evaluator(
        self, setup: Setup[TicTacToe, Table], weights: Arrays, exact: bool = False
    ) -> InferenceFunction:
        return tictactoe.create_inference_function(weights["table"])


class GreedyTablePolicy(Policy):
    """The greedy policy of a trained Q-table."""

    def __init__(self, environment: Environment, weights: Arrays) -> None:
        self.encoding = Indices(environment.observation_space)
        self._table = weights["table"]  # float64 [states, actions]
        known_legal = weights["known_legal"]
        is_unvisited = ~known_legal.any(axis=1, keepdims=True)
        self._masks = known_legal | is_unvisited  # bool [states, actions]

    def usual_masks(self, observations: Array) -> Array | None:
        masks: Array = self._masks[observations]
        return masks

    def actions(self, observations: Array, masks: Array) -> Array:
        return select_greedy_actions(self._table[observations], masks)

    def q_values(self, observations: Array) -> Array | None:
        values: Array = self._table[observations]
        return values

    def values(self, observations: Array, masks: Array) -> Array | None:
        values: Array = self._table[observations].max(axis=1, where=masks, initial=-np.inf)
        return values
