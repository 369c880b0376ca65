"""The base classes of AlphaGo's training stages."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from randori.algorithms.alphago.policies import GoNetworkPolicy, GoSetup
from randori.algorithms.base import Actor, BoardGameAlgorithm, Experience, SupportsValidation
from randori.algorithms.schedule import Schedule
from randori.core.arrays import Array, Arrays
from randori.core.errors import MalformedMessageError
from randori.core.settings import NonNegativeFloat
from randori.core.task import Task
from randori.games.go.game import Go
from randori.games.rules import ONGOING, RESULT
from randori.inference.batches import InferenceFunction
from randori.networks.shapes import BoardNetwork, Network, OptimiserName
from randori.search.settings import SearchSettings


def require_go(task: Task, network: Network) -> None:
    if not (isinstance(task, Go) and isinstance(network, BoardNetwork)):
        raise ValueError("it needs Go and network=resnet")
    network.check(task)


class AlphaGoStage(BoardGameAlgorithm[Go, BoardNetwork], SupportsValidation[Go, BoardNetwork]):
    """One training stage of AlphaGo. Its player does no search, whatever `simulations` is."""

    acts_on_weights = False

    def check(self, task: Task, network: Network) -> None:
        require_go(task, network)

    def player_search(self, simulations: int | None) -> SearchSettings:
        return SearchSettings(0, proofs=False)

    def evaluator(self, setup: GoSetup, weights: Arrays, exact: bool = False) -> InferenceFunction:
        return GoNetworkPolicy(setup, weights, "float32" if exact else "auto")


@dataclass(frozen=True)
class NetworkStage(AlphaGoStage):
    """A stage that trains a neural network."""

    batch_size: Annotated[int, Meta(ge=2, le=65_536)]
    optimiser: OptimiserName
    learning_rate: Schedule
    weight_decay: NonNegativeFloat
    average_decay: Annotated[float, Meta(ge=0, lt=1)]


class GeneratorActor(Actor):
    """An actor written as a generator, which yields None wherever it may be interrupted."""

    def __init__(self, setup: GoSetup) -> None:
        self.setup = setup
        self.game = setup.task
        self.rng = setup.rng
        self.weights: Arrays = {}
        self._generator = self.generate_experience()

    @abstractmethod
    def generate_experience(self) -> Iterator[Experience | None]: ...

    def load(self, weights: Arrays) -> None:
        self.weights = weights

    def step(self) -> Experience | None:
        return next(self._generator)


def replay_games(experience: Experience, game: Go) -> tuple[Array, Array, Array]:
    """Returns each game's length and final state, and the state before each move."""
    lengths = experience.take("lengths", "int32", experience.episodes, below=game.max_moves + 1)
    final_states = game.start(len(lengths))
    actions = experience.take("actions", "int16", int(lengths.sum()))
    states = game.replay(final_states, lengths, actions)
    is_unfinished = final_states[:, RESULT] == ONGOING
    if not len(lengths) or len(states) < len(actions) or is_unfinished.any():
        raise MalformedMessageError("a game has an illegal move or is unfinished")
    return lengths, final_states, states
