"""The interfaces that an algorithm implements for the shared worker, learner and evaluator loops.

A new algorithm subclasses `BoardGameAlgorithm` or `EnvironmentAlgorithm`, whose abstract methods
are all that it must define. The `Supports…` classes are the capabilities that these are made of.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from randori.core.arrays import Array, Arrays, Metrics
from randori.core.errors import MalformedMessageError, RandoriError
from randori.core.hardware import Hardware
from randori.core.settings import NonNegativeInt, PositiveInt
from randori.core.task import Task
from randori.envs.environment import Environment
from randori.envs.spaces import Encoding
from randori.games.game import Game
from randori.inference.batches import InferenceFunction
from randori.networks.shapes import Network
from randori.search.settings import SearchSettings

if TYPE_CHECKING:  # These import PyTorch, which workers do without.
    from torch import Tensor, nn

    from randori.networks.export_model import ExportModel


@dataclass(frozen=True)
class Experience:
    """The training data in one replay record. It is self-contained: any record may be lost."""

    steps: PositiveInt  # Environment steps, or positions to learn from.
    episodes: NonNegativeInt  # The number of episodes that finished.
    arrays: Arrays
    metrics: Metrics = field(default_factory=dict)  # Means over the finished episodes.

    def take(self, name: str, dtype: DTypeLike, *shape: int, below: int | None = None) -> Array:
        """Return `arrays[name]` after validating it, since kernels do not check bounds.

        Raises `MalformedRecordError` unless the array has `dtype` and `shape`, is finite, and,
        if `below` is set, has only values in [0, `below`).
        """
        array = self.arrays.get(name)
        if array is None:
            raise MalformedMessageError(f"array {name!r} is missing")
        if array.dtype != dtype or array.shape != shape:
            raise MalformedMessageError(
                f"array {name!r}: expected dtype {np.dtype(dtype)} and shape {shape}, "
                f"got {array.dtype} and {array.shape}"
            )
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise MalformedMessageError(f"array {name!r} is not finite")
        if below is not None and array.size and not 0 <= array.min() <= array.max() < below:
            raise MalformedMessageError(f"array {name!r} is out of range: expected [0, {below})")
        return array


@dataclass(frozen=True)
class Setup[TaskT: Task, NetworkT: Network]:
    """The inputs from which an actor, a trainer or a player is constructed.

    The type parameters are the types of task and network that the algorithm's `check` accepts.
    """

    task: TaskT
    network: NetworkT
    rng: np.random.Generator
    hardware: Hardware
    # A stage's inputs: `records/*`, and `STAGE/*` for the weights of each earlier stage.
    given: Arrays = field(default_factory=dict)
    is_repeatable: bool = True  # If true, results must not depend on a clock.


# Computes validation metrics from weights. It returns none if it has no validation data.
Examiner = Callable[[Arrays], Metrics]
# The type of `Algorithm.compute_loss_terms`.
type LossTermFunction = Callable[[nn.Module, dict[str, Tensor]], dict[str, Tensor]]


class Actor(ABC):
    """The part of an algorithm that runs in each worker and generates experience."""

    @abstractmethod
    def load(self, weights: Arrays) -> None:
        """Act on `weights` from now on. Called before the first `step`."""

    @abstractmethod
    def step(self) -> Experience | None:
        """Act for a short, bounded time. Return experience if a record is complete."""

    def close(self) -> None:  # noqa: B027
        """Close the environments. Called once, when the worker ends."""


class Trainer(ABC):
    """The part of an algorithm that runs in the learner and turns experience into weights."""

    updates = 0  # The number of weight updates so far, which is the unit of weight lag.

    @abstractmethod
    def add(self, experience: Experience) -> None:
        """Store new experience, or raise `MalformedRecordError` without changing any state."""

    @abstractmethod
    def has_work(self) -> bool:
        """Whether `update` is due. The learner reads no records while it is."""

    @abstractmethod
    def update(self, progress: float) -> Metrics:
        """Train for a short, bounded time. `progress` is the used fraction of the run's budget."""

    @abstractmethod
    def weights(self) -> Arrays:
        """Return the arrays that actors and players need. Later updates must not mutate them."""

    @abstractmethod
    def start_from(self, weights: Arrays) -> None:
        """Load arrays that `weights` returned."""

    def state(self) -> Arrays:
        """Return what a resumed run needs besides the weights and the replay window."""
        return {}

    def restore(self, state: Arrays) -> None:  # noqa: B027
        """Load arrays that `state` returned. Called after `start_from`."""

    def window_steps(self) -> int:
        """Return the number of most recent steps that are still sampled. Redis retains them."""
        return 0

    def refill(self, experience: Experience) -> None:  # noqa: B027
        """Put back into the replay window a record that predates the restored checkpoint."""


class Policy(ABC):
    """A trained greedy policy for an environment, over batches of encoded observations."""

    encoding: Encoding

    def encode(self, observations: Iterable[Any]) -> Array:
        return np.fromiter(map(self.encoding.encode, observations), self.encoding.dtype)

    @abstractmethod
    def actions(self, observations: Array, masks: Array) -> Array:
        """Return the greedy actions in the form of `ActionEncoding`. `masks` marks legal ones."""

    def q_values(self, observations: Array) -> Array | None:
        """Return Q(s,a) [n, actions], or None if the algorithm does not estimate it."""
        return None

    def values(self, observations: Array, masks: Array) -> Array | None:
        """Return V(s) [n], or None if the algorithm does not estimate it."""
        return None

    def usual_masks(self, observations: Array) -> Array | None:
        """Return the legal actions [n, actions], if training or the observations recorded them."""
        return None


class _Capability(ABC):  # noqa: B024
    """The base of the `Supports…` interfaces.

    As with `collections.abc`, a class that defines an interface's methods is a subclass of it,
    with or without inheriting from it. Inheriting lets mypy check the signatures.
    """

    @classmethod
    def __subclasshook__(cls, subclass: type) -> Any:
        is_interface = _Capability in cls.__bases__
        if is_interface and not _find_missing_methods(subclass, cls):
            return True
        return NotImplemented


def _find_missing_methods(cls: type, interface: type[ABC]) -> list[str]:
    names = sorted(interface.__abstractmethods__)
    return [name for name in names if not callable(getattr(cls, name, None))]


class SupportsPolicy[NetworkT: Network](_Capability):
    """The capability to act in a Gymnasium environment."""

    @abstractmethod
    def policy(self, setup: Setup[Environment, NetworkT], weights: Arrays) -> Policy:
        """Create the greedy policy of `weights`."""


class SupportsSearch[GameT: Game, NetworkT: Network](_Capability):
    """The capability to play a board game, by guiding a tree search."""

    @abstractmethod
    def evaluator(
        self, setup: Setup[GameT, NetworkT], weights: Arrays, exact: bool = False
    ) -> InferenceFunction:
        """Create the function from planes to logits and values. `exact` forbids low precision."""


class SupportsValidation[TaskT: Task, NetworkT: Network](_Capability):
    """The capability to measure `AlgorithmConfig.score`, in place of matches or episodes."""

    @abstractmethod
    def examiner(self, setup: Setup[TaskT, NetworkT]) -> Examiner:
        """Create the function that computes the validation metrics."""


class SupportsExport[TaskT: Task, NetworkT: Network](_Capability):
    """The capability to be exported as ONNX. Weights of one `BoardNetwork` do not need it."""

    @abstractmethod
    def build_export_model(self, setup: Setup[TaskT, NetworkT], weights: Arrays) -> ExportModel:
        """Build the PyTorch module with which `weights` act."""


class AlgorithmConfig[TaskT: Task, NetworkT: Network](ABC):
    """The settings that `algorithm=` selects: either an `Algorithm` or an `Assembly`."""

    default_simulations: ClassVar[int] = 400  # Per move of the trained player, on a board game.
    # The name and format string of the main metric of `SupportsValidation.examiner`.
    score: ClassVar[tuple[str, str] | None] = None
    # If true, the trained player of a game samples its network's policy, and does not search.
    samples_moves: ClassVar[bool] = False

    @abstractmethod
    def check(self, task: Task, network: Network) -> None:
        """Raise `ValueError`, stating the requirement, unless `task` and `network` are supported.

        It must reject whatever is not a `TaskT` and a `NetworkT`: other methods rely on that.
        """

    def count_gpu_search_threads(self, task: TaskT) -> int:
        """Return the maximum number of threads that one worker with a GPU can keep busy."""
        return 1

    def player_search(self, simulations: int | None) -> SearchSettings:
        """Return the trained player's search settings. With 0 simulations it does not search."""
        simulations = self.default_simulations if simulations is None else simulations
        return SearchSettings(simulations, proofs=simulations > 0)

    def require_interface[InterfaceT: ABC](self, interface: type[InterfaceT]) -> InterfaceT:
        """Return `self` as an `interface`, or raise `RandoriError` naming the missing methods."""
        if not isinstance(self, interface):
            methods = ", ".join(_find_missing_methods(type(self), interface))
            raise RandoriError(
                f"{type(self).__name__} must define {methods} (see {interface.__name__})"
            )
        return self


class Algorithm[TaskT: Task, NetworkT: Network](AlgorithmConfig[TaskT, NetworkT]):
    """A training algorithm: its settings, and the factory of its actor and its trainer."""

    acts_on_weights: ClassVar[bool] = True  # If false, weight lag is harmless and is not reported.
    # The hint that is shown when the learner is the bottleneck.
    lighter_learning: ClassVar[str] = "use fewer workers, or a faster machine for the learner"

    @abstractmethod
    def actor(self, setup: Setup[TaskT, NetworkT]) -> Actor:
        """Create the actor of one worker."""

    @abstractmethod
    def trainer(self, setup: Setup[TaskT, NetworkT]) -> Trainer:
        """Create the learner's trainer."""

    def compute_loss_terms(
        self, module: nn.Module, tensors: dict[str, Tensor]
    ) -> dict[str, Tensor]:
        """Return scalars, by name, that a built-in trainer adds to its loss and logs as metrics.

        `module` is being trained, and `tensors` holds the batch and the module's outputs for it.
        """
        return {}

    def get_loss_term_function(self) -> LossTermFunction | None:
        """Return `compute_loss_terms` if a subclass defines it, and otherwise None."""
        is_overridden = type(self).compute_loss_terms is not Algorithm.compute_loss_terms
        return self.compute_loss_terms if is_overridden else None

    def reject_loss_terms(self) -> None:
        """Raise `ValueError` if a subclass defines loss terms. For algorithms that have no loss."""
        if self.get_loss_term_function():
            raise ValueError("it trains no PyTorch module, so it cannot use compute_loss_terms")


class BoardGameAlgorithm[GameT: Game, NetworkT: Network](
    Algorithm[GameT, NetworkT], SupportsSearch[GameT, NetworkT]
):
    """An algorithm for board games. It defines `check`, `actor`, `trainer` and `evaluator`."""


class EnvironmentAlgorithm[NetworkT: Network](
    Algorithm[Environment, NetworkT], SupportsPolicy[NetworkT]
):
    """An algorithm for Gymnasium environments. It defines `actor`, `trainer` and `policy`."""

    def check(self, task: Task, network: Network) -> None:
        if not isinstance(task, Environment):
            raise ValueError("it needs a Gymnasium environment")
        self.check_environment(task, network)

    def check_environment(self, environment: Environment, network: Network) -> None:
        """Raise `ValueError`, stating the requirement, for unsupported spaces or `network`."""


class Assembly[GameT: Game, NetworkT: Network](
    AlgorithmConfig[GameT, NetworkT], SupportsSearch[GameT, NetworkT]
):
    """A board-game player that combines the weights of a run's stages, nested by stage name.

    Only its stages are trained, each by an `Algorithm`.
    """
