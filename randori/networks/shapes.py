"""The configs that `network=` selects. PyTorch is imported only when a network is built."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from msgspec import Meta

from randori.envs.observation_parts import ObservationPart
from randori.games.game import Game

if TYPE_CHECKING:
    from torch import nn

MIN_GPU_WEIGHT_COUNT = 200_000  # A smaller network's step on a GPU is mostly kernel launches.
CHANNEL_MULTIPLE = 16  # The width of the vector instructions.

Width = Annotated[int, Meta(ge=1, le=4096)]
Depth = Annotated[int, Meta(ge=0, le=200)]
OptimiserName = Literal["adamw", "muon", "sgd"]
ActivationName = Literal["tanh", "relu"]
# The shape of each part of an observation, by name: (channels, height, width) or (size,).
PartShapes = dict[str, tuple[int, ...]]


class Network(ABC):  # noqa: B024
    """The base class of every config that `network=` can select."""


class BoardNetwork(Network):
    """The config of a policy and value network for board games."""

    @abstractmethod
    def build(self, game: Game) -> nn.Module:
        """A module from planes [n, C, H, W] to logits [n, num_actions] and values [n].

        With scores, the values are [n, player_count]: the score still to come of the current
        player, and of the others in turn. `score_scaling.ScoreScaling` gives them their scale.
        If it `predicts_territory`, then in training mode it adds owners [n, H * W] and leads [n].
        """

    def build_for_search(self, game: Game) -> nn.Module:
        """Like `build`, but the values may be [n, 2], with the lead in board widths last."""
        return self.build(game)

    def check(self, game: Game) -> None:
        """Raises `ValueError` if the network does not support `game`."""

    @property
    def predicts_territory(self) -> bool:
        return False


@dataclass(frozen=True)
class ResNet(BoardNetwork):
    """The config of a residual tower with policy and value heads: `network=resnet`."""

    blocks: Depth
    channels: Width
    head_channels: Width
    head_units: Width
    heads: Literal["dense", "pooled", "spatial", "alphago_zero"]
    global_pooling: bool
    line_radius: Annotated[int, Meta(ge=0, le=18)] = 0

    def check(self, game: Game) -> None:
        if self.heads == "spatial" and not game.has_action_for_each_cell:
            raise ValueError("network.heads=spatial needs a game whose moves are its cells")

    @property
    def predicts_territory(self) -> bool:
        return self.heads == "spatial"

    def build(self, game: Game) -> nn.Module:
        from randori.networks.resnet import RESNET_CLASSES  # Deferred: imports PyTorch.

        module: nn.Module = RESNET_CLASSES[self.heads](self, game)
        return module

    def build_for_search(self, game: Game) -> nn.Module:
        from randori.networks.resnet import SpatialResNet  # Deferred: imports PyTorch.

        module = self.build(game)
        if isinstance(module, SpatialResNet):
            module.appends_lead = game.has_lead
        return module


@dataclass(frozen=True)
class ResidualMlp(BoardNetwork):
    """The config of fully connected residual blocks with both heads: `network=residual_mlp`."""

    blocks: Depth
    units: Width
    bins: Annotated[int, Meta(ge=0, le=256)] = 0

    def build(self, game: Game) -> nn.Module:
        from randori.networks.residual_mlp import ResidualMlpModule  # Deferred: imports PyTorch.

        return ResidualMlpModule(self, game)


def _has_many_weights(parts: Sequence[ObservationPart], layer_count: int, unit_count: int) -> bool:
    input_size = sum(part.size for part in parts)
    return unit_count * (input_size + (layer_count - 1) * unit_count) >= MIN_GPU_WEIGHT_COUNT


class EnvironmentNetwork(Network):
    """The config of the policy and critic networks for a Gymnasium environment."""

    # If true, an image is standardised with one mean and variance for each channel, not each pixel.
    is_convolutional: ClassVar[bool] = True

    @abstractmethod
    def build_module(
        self, parts: Sequence[ObservationPart], output_size: int, output_gain: float
    ) -> nn.Sequential:
        """A module from flattened, standardised observations [n, size] to [n, output_size].

        Its output layer is initialised orthogonally, with `output_gain`.
        """

    def is_faster_on_gpu(self, parts: Sequence[ObservationPart]) -> bool:
        """Whether the learner should use a GPU by default."""
        return True


@dataclass(frozen=True)
class Mlp(EnvironmentNetwork):
    """The config of a multilayer perceptron: `network=mlp`."""

    layers: Depth
    units: Width
    activation: ActivationName

    is_convolutional = False

    def build_module(
        self, parts: Sequence[ObservationPart], output_size: int, output_gain: float
    ) -> nn.Sequential:
        from randori.networks.mlp import build_mlp  # Deferred: imports PyTorch.

        return build_mlp(self, sum(part.size for part in parts), output_size, output_gain)

    def is_faster_on_gpu(self, parts: Sequence[ObservationPart]) -> bool:
        return _has_many_weights(parts, self.layers, self.units)


class EncoderNetwork(EnvironmentNetwork):
    """The config of an encoder, to which Randori adds the output layer of a policy or a critic."""

    @abstractmethod
    def build_encoder(self, shapes: PartShapes) -> nn.Module:
        """A module from a dict of tensors [n, *shape], with the keys of `shapes`, to [n, features].

        It is called once for each network that the algorithm trains.
        """

    def build_module(
        self, parts: Sequence[ObservationPart], output_size: int, output_gain: float
    ) -> nn.Sequential:
        from randori.networks.encoders import build_encoder_module  # Deferred: imports PyTorch.

        return build_encoder_module(self, parts, output_size, output_gain)


@dataclass(frozen=True)
class Encoders(EncoderNetwork):
    """The config of one encoder for each part of an observation: `network=encoders`."""

    channels: Width
    image_units: Width
    layers: Depth
    units: Width
    activation: ActivationName

    def build_encoder(self, shapes: PartShapes) -> nn.Module:
        from randori.networks.encoders import PartEncoders  # Deferred: imports PyTorch.

        return PartEncoders(self, shapes)

    def is_faster_on_gpu(self, parts: Sequence[ObservationPart]) -> bool:
        has_image = any(part.image_layout for part in parts)
        return has_image or _has_many_weights(parts, self.layers + 1, self.units)


@dataclass(frozen=True)
class Table(Network):
    """The config of a table of action values: `network=table`."""

    initial_value: float
