"""The policy and critic networks, in PyTorch."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from randori.algorithms.base import Setup
from randori.algorithms.deep.distinct_rows import find_distinct_rows
from randori.algorithms.deep.distributions import sum_action_columns
from randori.algorithms.deep.features import Features
from randori.algorithms.deep.task_spaces import (
    DeepRlTask,
    create_action_encoding,
    create_observation_encoding,
)
from randori.core.arrays import Array, Arrays
from randori.envs.observation_parts import ObservationPart
from randori.games.game import Game
from randori.inference.onnx_inference import GRAPH_KEY
from randori.networks import torch_tools
from randori.networks.export_model import SAMPLE_COUNT, ExportModel
from randori.networks.mlp import GaussianLogStd
from randori.networks.normalisation import ObservationNormaliser, ReturnScaler
from randori.networks.onnx_export import export_graph
from randori.networks.shapes import EnvironmentNetwork

INITIAL_STD = 0.7  # Of a Gaussian policy.
ACTION_PART_NAME = "evaluated_action"  # The extra input of Q(s,a), if actions are continuous.


class AgentNetworks(nn.Module):
    """The networks that `names` selects among `policy`, `value` and `q`. They share no weights.

    Each takes features, which are flattened observations after `standardise`.
    """

    policy: nn.Sequential
    value: nn.Sequential
    q: nn.Sequential

    def __init__(self, setup: Setup[DeepRlTask, EnvironmentNetwork], names: Sequence[str]) -> None:
        super().__init__()
        torch.manual_seed(setup.rng.integers(2**63))
        self.encoding = create_observation_encoding(setup.task)
        self._actions = create_action_encoding(setup.task)
        self._has_repeated_observations = isinstance(setup.task, Game)
        config = setup.network
        parts = self.encoding.parts
        action_size = self._actions.size
        self.standardise = ObservationNormaliser(
            parts, self.encoding.input_dtype, config.is_convolutional
        )
        self.rescale = ReturnScaler(1)
        if "policy" in names:
            self.policy = config.build_module(parts, action_size, output_gain=0.01)
            if not self._actions.is_discrete:
                self.policy.append(GaussianLogStd(action_size, INITIAL_STD))
        if "value" in names:
            self.value = config.build_module(parts, 1, output_gain=1.0).append(self.rescale)
        if "q" in names:
            if not self._actions.is_discrete:
                action_space = spaces.Box(-np.inf, np.inf, (action_size,))
                action_part = ObservationPart((ACTION_PART_NAME,), action_space, self.encoding.size)
                parts = [*parts, action_part]
            output_size = action_size if self._actions.is_discrete else 1
            self.q = config.build_module(parts, output_size, output_gain=0.1).append(self.rescale)

    def compute_features(self, observations: Array) -> Tensor:
        """Return the networks' input [n, size] for encoded `observations`."""
        features: Tensor = self.standardise(self._copy_to_device(observations))
        return features

    def index_features(self, observations: Array) -> Features:
        """Like `compute_features`, with one row for each distinct observation of a game."""
        if not self._has_repeated_observations:
            return Features(self.compute_features(observations))
        distinct_observations, indices = find_distinct_rows(observations)
        rows = self.compute_features(distinct_observations)
        return Features(rows, torch_tools.to_device(indices, rows.device))

    def _copy_to_device(self, observations: Array) -> Tensor:
        vectors = self.encoding.unpack(observations)
        return torch_tools.to_device(vectors, self.rescale.mean.device)

    def update_statistics(self, observations: Array, returns: Tensor) -> None:
        """Update the running means and variances, from encoded `observations` and `returns` [n]."""
        # The counts differ only in weights that were trained on unstandardised observations.
        if self.standardise.count == self.rescale.count:
            self.standardise.update_moments(self._copy_to_device(observations))
        self.rescale.update_moments(returns[:, None])

    def predict_value(self, features: Tensor) -> Tensor:
        """Return V(s) [n]."""
        values: Tensor = self.value(features)
        return values[:, 0]

    def predict_q(self, features: Tensor, actions: Tensor) -> Tensor:
        """Return Q(s,a) [n]."""
        if self._actions.is_discrete:
            return sum_action_columns(self.q(features), actions)
        values: Tensor = self.q(torch.cat([features, actions], dim=1))
        return values[:, 0]

    def export_graphs(self, submodule_names: Iterable[str]) -> Arrays:
        """Return the ONNX graph of each submodule, which takes flattened observations."""
        encoding = self.encoding
        graphs = {}
        for submodule_name in submodule_names:
            sequence = nn.Sequential()
            for name in ("standardise", submodule_name):  # So that the weights keep their names.
                sequence.add_module(name, self.get_submodule(name))
            graph = export_graph(sequence, [encoding.size], ["output"], encoding.input_dtype)
            graphs[f"{GRAPH_KEY}.{submodule_name}"] = graph
        return graphs


class _GameModule(nn.Module):
    """A module from a game's planes to logits, and to values if there is a value network."""

    def __init__(self, networks: AgentNetworks) -> None:
        super().__init__()
        self.networks = networks
        self.has_values = hasattr(networks, "value")

    def forward(self, planes: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        features = self.networks.standardise(planes.flatten(1))
        logits: Tensor = self.networks.policy(features)
        return (logits, self.networks.predict_value(features)) if self.has_values else logits


def _build_game_model(
    setup: Setup[DeepRlTask, EnvironmentNetwork], game: Game, weights: Arrays
) -> ExportModel:
    names = [name for name in ("policy", "value") if f"{GRAPH_KEY}.{name}" in weights]
    networks = AgentNetworks(setup, names)
    torch_tools.set_module_weights(networks, weights)
    model = ExportModel.from_board_module(_GameModule(networks), game, setup.rng)
    return model._replace(output_names=model.output_names[: len(names)])


def build_export_model(
    setup: Setup[DeepRlTask, EnvironmentNetwork], weights: Arrays, name: str
) -> ExportModel:
    """Build the model from flattened observations to the outputs of the submodule `name`.

    The model of a game takes its planes instead, as a board network does.
    """
    if isinstance(setup.task, Game):
        return _build_game_model(setup, setup.task, weights)
    networks = AgentNetworks(setup, [name])
    torch_tools.set_module_weights(networks, weights)
    module = nn.Sequential(networks.standardise, networks.get_submodule(name))
    noise = setup.rng.standard_normal((SAMPLE_COUNT, networks.encoding.size))
    observations = weights["standardise.mean"] + noise * np.sqrt(weights["standardise.variance"])
    policy_output_name = "logits" if setup.task.actions.is_discrete else "gaussian"
    output_names = ["q_values" if name == "q" else policy_output_name]
    return ExportModel(module, observations.astype(networks.encoding.input_dtype), output_names)
