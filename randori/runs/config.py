"""The typed form of a run's settings. conf/config.yaml has the defaults, and explains each one."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal
from urllib.parse import parse_qs, urlsplit

import numpy as np
from msgspec import Meta

from randori.algorithms.base import (
    Algorithm,
    AlgorithmConfig,
    Policy,
    Setup,
    SupportsPolicy,
    SupportsSearch,
    SupportsValidation,
)
from randori.algorithms.scaling import ScalableAlgorithm
from randori.core import user_code
from randori.core.arrays import Arrays
from randori.core.errors import IncompatibleAlgorithmError, RandoriError
from randori.core.hardware import Hardware
from randori.core.settings import (
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    instantiate_config,
)
from randori.core.task import Task
from randori.envs.environment import Environment
from randori.games.game import Game
from randori.networks.shapes import Network
from randori.runs.auto_settings import AutoSettings, substitute_base_values

ConfigDict = dict[str, Any]  # A config as plain data: what is composed, saved and sent to actors.
WorkerCount = Annotated[int, Meta(ge=1, le=10_000)] | Literal["auto"]
LearnerCount = Annotated[int, Meta(ge=1, le=256)] | Literal["auto"]
PASSWORD_VARIABLE = "RANDORI_REDIS_PASSWORD"
_ROLES = ("learner", "worker", "evaluator", "player")
# A file appears only as its pinned target, so that an untrusted run cannot name code or a command.
_STORED_OPPONENT = re.compile(r"random|(mcts|openspiel):[\w:]*|[^/\\:]+\.py@[0-9a-f]{32}:\w+")
_URL_CREDENTIALS = re.compile(
    r"""
    ://[^@]*:[^@]*@  # USER:PASSWORD@, where either part may contain a slash.
    | \b(https?|s3a?|gc?s|github)://[^/@]+@  # A token in place of the user name.
    | ://.*[?&;][\w-]*(sig|signature|token|password|secret|key|credential)=
    """,
    re.IGNORECASE | re.VERBOSE,
)


def merge_configs(config_dict: Mapping[str, Any], changes: Mapping[str, Any]) -> ConfigDict:
    """Return `config_dict` with `changes` applied recursively. Neither argument is modified."""
    result = dict(config_dict)
    for key, value in changes.items():
        are_sections = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merge_configs(result[key], value) if are_sections else value
    return result


def flatten_config(config_dict: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting's dotted key and value. An empty section counts as a value."""
    for key, value in config_dict.items():
        if isinstance(value, dict) and value:
            yield from flatten_config(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


@dataclass(frozen=True)
class StopSettings:
    """The budget of a run, and the return that ends it early."""

    minutes: PositiveFloat | None
    steps: PositiveInt | None
    return_: float | None

    def __post_init__(self) -> None:
        if self.minutes is None and self.steps is None:
            raise ValueError("a run needs a budget; set stop.minutes or stop.steps")

    def compute_progress(self, steps: int, seconds: float) -> float:
        """Return the fraction of the budget that has been used, from 0 to 1."""
        step_fraction = steps / self.steps if self.steps else 0.0
        time_fraction = seconds / (60 * self.minutes) if self.minutes else 0.0
        return min(1.0, max(step_fraction, time_fraction))


@dataclass(frozen=True)
class FlowSettings:
    """The back-pressure between workers and the learner, and the rate of weight broadcasts."""

    records_ahead: PositiveInt
    broadcast_steps: NonNegativeInt
    broadcast_seconds: NonNegativeFloat
    max_lag: NonNegativeInt | None


@dataclass(frozen=True)
class GateSettings:
    """The match that new weights must win before the workers receive them."""

    games: NonNegativeInt
    simulations: NonNegativeInt
    win_share: Annotated[float, Meta(ge=0, lt=1)]


@dataclass(frozen=True)
class EvaluationSettings:
    """How often and against what the evaluator rates the weights during training."""

    every_steps: PositiveInt
    time_share: Annotated[float, Meta(gt=0, le=1)]
    episodes: PositiveInt
    simulations: NonNegativeInt
    opponent_simulations: PositiveInt
    player: Literal["latest", "best"]
    gate: GateSettings
    opponent: str | None = None

    def __post_init__(self) -> None:
        if self.opponent and not _STORED_OPPONENT.fullmatch(self.opponent):
            raise ValueError(
                f"opponent takes FILE.py, random, mcts:N or openspiel:BOT, not {self.opponent}"
            )

    @property
    def opponent_name(self) -> str:
        """The PLAYER that rates the run. A class in a file has its pinned target."""
        return self.opponent or f"mcts:{self.opponent_simulations}"

    @property
    def opponent_label(self) -> str:
        """`opponent_name` without the digest of a file, for display."""
        return re.sub(r"@[0-9a-f]{32}", "", self.opponent_name)


@dataclass(frozen=True)
class CheckpointSettings:
    """The interval between checkpoints, and the number that are retained."""

    every_seconds: PositiveFloat
    recent: Annotated[int, Meta(ge=2)]
    history: NonNegativeInt
    retain_all_games: bool = False


@dataclass(frozen=True)
class RaySettings:
    """The Ray cluster to use, and each worker's fraction of a GPU."""

    dashboard: bool
    worker_gpus: Fraction
    address: str | None

    def __post_init__(self) -> None:
        if "://" in (self.address or ""):
            raise ValueError("ray.address takes HOST:PORT or auto; for a URL, use `randori submit`")


def check_no_credentials(key: str, text: str) -> None:
    """Raise `RandoriError`, without quoting `text`, if it is a URL that contains credentials."""
    if _URL_CREDENTIALS.search(text):
        raise RandoriError(f"take the credentials out of {key}, and give them in the environment")


def check_mirror_url(url: str | None) -> None:
    check_no_credentials("mirror", url or "")


@dataclass(frozen=True)
class RedisSettings:
    """The external Redis server to use, or the port of the one that the run starts."""

    url: str | None
    password_file: str | None = None
    port: Annotated[int, Meta(ge=1, le=65_535)] | None = None

    def __post_init__(self) -> None:
        if self.url is None:
            return
        url_parts = urlsplit(self.url)
        has_credentials = "@" in self.url and (url_parts.password or not url_parts.username)
        if has_credentials or any("password" in key for key in parse_qs(url_parts.query)):
            raise ValueError(
                f"take the password out of redis.url; "
                f"set {PASSWORD_VARIABLE} or redis.password_file"
            )
        if url_parts.scheme not in ("redis", "rediss", "unix") or url_parts.port == 0:
            raise ValueError("redis.url must look like redis://HOST:PORT, rediss://… or unix://…")


@dataclass(frozen=True)
class Config:
    """All settings of a run, validated, with its algorithm, task and network constructed."""

    recipe: dict[str, str | None]  # The name chosen in each of Hydra's groups.
    algorithm: AlgorithmConfig[Any, Any]
    env: Task
    network: Network
    seed: NonNegativeInt
    run_dir: str | None
    init: str | None
    runtime: Literal["ray", "inline"]
    workers: WorkerCount
    device: Literal["auto", "cpu"]
    stop: StopSettings
    flow: FlowSettings
    evaluation: EvaluationSettings
    checkpoints: CheckpointSettings
    ray: RaySettings
    redis: RedisSettings
    learner_share: Annotated[float, Meta(gt=0, le=1)]
    mirror: str | None
    records: str | None
    stages: dict[str, ConfigDict]
    learners: LearnerCount = 1
    auto: AutoSettings = field(default_factory=AutoSettings)
    code: dict[str, str] = field(default_factory=dict)  # User-defined sources, by file name.
    stage: str | None = None  # The stage's name, if this is the config of a stage.

    def __post_init__(self) -> None:
        if missing_groups := {"algorithm", "env", "network"} - self.recipe.keys():
            raise ValueError(f"the setting 'recipe.{min(missing_groups)}' needs a value")
        try:
            self.algorithm.check(self.env, self.network)
        except ValueError as error:
            name = self.recipe["algorithm"]
            raise IncompatibleAlgorithmError(
                f"{name} cannot learn {self.env.name}: {error}"
            ) from error
        for name, stage in self.stages.items():
            if not name.isidentifier():  # It becomes the name of a directory.
                raise ValueError(f"a stage's name must be an identifier, got {name!r}")
            share = stage.get("share")
            if not (isinstance(share, int | float) and 0 < share < 1):
                raise ValueError(f"stages.{name}.share must be between 0 and 1, got {share!r}")
        if self.evaluation.gate.games and not self.env.has_opponents:
            raise ValueError("evaluation.gate needs a board game")
        if self.evaluation.opponent and not self.env.has_opponents:
            raise ValueError("evaluation.opponent needs a board game")
        if self.stop.return_ is not None and self.env.has_opponents:
            raise ValueError("a board game has no return; use stop.minutes or stop.steps")
        if self.learners not in (1, "auto") and not self.stage:
            self._check_data_parallel()

    def _check_data_parallel(self) -> None:
        if not isinstance(self.algorithm, ScalableAlgorithm):
            name = self.recipe["algorithm"]
            raise ValueError(f"{name} trains on one learner; remove learners={self.learners}")
        if self.runtime != "ray":
            raise ValueError(f"learners={self.learners} needs runtime=ray; or set learners=1")

    @property
    def is_repeatable(self) -> bool:
        """Whether the run is bitwise reproducible, so that nothing may depend on elapsed time."""
        return self.runtime == "inline" and self.stop.minutes is None

    @property
    def uses_best_checkpoint(self) -> bool:
        """Whether the run's player is its best checkpoint, and not its latest."""
        return self.evaluation.player == "best" or self.stop.return_ is not None

    @property
    def score_name(self) -> str:
        """The name of the metric by which the evaluator scores weights."""
        if self.algorithm.score:
            return self.algorithm.score[0]
        return self.env.score_name

    @property
    def game(self) -> Game:
        """The task, which must be a board game."""
        if not isinstance(self.env, Game):
            raise RandoriError(f"{self.env.name} is not a board game")
        return self.env

    @property
    def environment(self) -> Environment:
        """The task, which must be a Gymnasium environment."""
        if not isinstance(self.env, Environment):
            raise RandoriError(f"{self.env.name} is not a Gymnasium environment")
        return self.env

    @property
    def training_algorithm(self) -> Algorithm[Any, Any]:
        """The algorithm, which must not be an `Assembly`."""
        return self.algorithm.require_interface(Algorithm)

    def check_evaluable(self) -> None:
        """Raise `RandoriError` if the algorithm lacks a method that the evaluator will call."""
        if self.algorithm.score:
            self.algorithm.require_interface(SupportsValidation)
        if not self.algorithm.score or self.evaluation.gate.games:
            interface = SupportsSearch if self.env.has_opponents else SupportsPolicy
            self.algorithm.require_interface(interface)

    def create_policy(self, weights: Arrays) -> Policy:
        """Create the greedy policy of `weights`, for a Gymnasium environment."""
        algorithm = self.algorithm.require_interface(SupportsPolicy)
        return algorithm.policy(self.make_setup("player"), weights)

    @classmethod
    def from_dict(cls, config_dict: Mapping[str, Any]) -> Config:
        # In an actor's process, `config_dict` is the only copy of the user-defined sources.
        user_code.register_sources(config_dict.get("code", {}))
        return instantiate_config(cls, substitute_base_values(config_dict))

    def make_setup(
        self,
        role: str,
        *identity: int,
        hardware: Hardware | None = None,
        stage_inputs: Arrays | None = None,
    ) -> Setup[Any, Any]:
        """Return a `Setup` with a generator that is seeded by `seed`, `role` and `identity`."""
        seed_sequence = np.random.SeedSequence(self.seed, spawn_key=(_ROLES.index(role), *identity))
        rng = np.random.default_rng(seed_sequence)
        return Setup(
            self.env,
            self.network,
            rng,
            hardware or Hardware(),
            stage_inputs or {},
            self.is_repeatable,
        )
