"""Creates the players of one game from the names of PLAYERs."""

import contextlib
import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from randori.algorithms.base import Assembly, SupportsSearch
from randori.arena.game_selection import adapt_game, select_game
from randori.arena.gtp_player import GtpPlayer
from randori.arena.openspiel_bots import create_named_bot_player
from randori.arena.player import (
    Player,
    RandomPlayer,
    SamplingPlayer,
    SearchPlayer,
    create_uct_player,
)
from randori.arena.user_player_adapter import UserPlayerAdapter, is_user_player, pin_player_file
from randori.core import user_code
from randori.core.arrays import Arrays
from randori.core.errors import RandoriError
from randori.core.hardware import Hardware, count_allowed_cores
from randori.games.game import Game
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config, ConfigDict, merge_configs
from randori.runs.directory import load_player_checkpoint
from randori.search.settings import MAX_SIMULATIONS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PlayerOptions:
    """The options that apply to all players of a command."""

    simulations: int | None = None  # Of trained players.
    env_section: ConfigDict | None = None  # The game. By default, the first trained player's.
    env_overrides: dict[str, Any] | None = None  # Overrides of the game's settings.
    timeout: float = 60.0  # Seconds to wait for each response of an external engine.
    search_overrides: dict[str, Any] | None = None  # Overrides of AlphaGo's search settings.


def create_trained_player(
    config: Config,
    weights: Arrays,
    simulations: int | None,
    rng: np.random.Generator,
    hardware: Hardware | None = None,
) -> Player:
    """Create the player of `weights`. By default it uses all cores, and a GPU if there is one.

    With 0 `simulations` it is the network alone, in float32 on the CPU. So is a player that
    samples its moves, which ignores `simulations`.
    """
    is_count = isinstance(simulations, int | np.integer) and 0 <= simulations <= MAX_SIMULATIONS
    if not (is_count or simulations is None):
        raise RandoriError(f"simulations must be from 0 to {MAX_SIMULATIONS}, got {simulations!r}")
    samples_moves = config.algorithm.samples_moves
    settings = config.algorithm.player_search(simulations)
    is_exact = samples_moves or settings.simulations == 0
    hardware = hardware or Hardware("auto", count_allowed_cores())
    if is_exact:
        hardware = replace(hardware, device="cpu")
    setup = config.make_setup("player", hardware=hardware)
    algorithm = config.algorithm.require_interface(SupportsSearch)
    inference_function = algorithm.evaluator(setup, weights, exact=is_exact)
    if samples_moves:
        return SamplingPlayer(config.game, inference_function, rng)
    return SearchPlayer(config.game, settings, inference_function, rng, hardware.threads)


def _is_player_file(name: str) -> bool:
    """Whether `name` is `FILE.py[:Class]` or its pinned target, and not a run directory."""
    has_file_form = user_code.is_file_target(name) or ".py@" in name
    return has_file_form and not (name.startswith("gtp:") or Path(name).expanduser().is_dir())


def is_trained(name: str) -> bool:
    is_built_in = name == "random" or name.startswith(("mcts:", "gtp:", "openspiel:"))
    return not (is_built_in or _is_player_file(name))


def create_untrained_player(
    name: str,
    game: Game,
    options: PlayerOptions,
    rng: np.random.Generator,
    thread_count: int | None = None,
) -> Player:
    """Create any PLAYER but a run or a checkpoint. By default, `mcts:N` uses all cores."""
    kind, _, argument = name.partition(":")
    if _is_player_file(name):
        player_class = user_code.resolve_target(pin_player_file(name))
        label = re.sub(r"@[0-9a-f]{32}", "", name)
        return UserPlayerAdapter(label, player_class, game, rng)
    if kind == "random":
        return RandomPlayer(game, rng)
    if kind == "gtp":
        return GtpPlayer(argument, game, options.timeout)
    if kind == "openspiel":
        return UserPlayerAdapter(name, create_named_bot_player(argument, game, rng), game, rng)
    if not (argument.isdecimal() and 1 <= int(argument) <= MAX_SIMULATIONS):
        raise RandoriError(f"{name}: write mcts:N, with N from 1 to {MAX_SIMULATIONS}")
    return create_uct_player(game, int(argument), rng, thread_count or count_allowed_cores())


@dataclass(frozen=True)
class PlayerSpec:
    """A PLAYER with its files loaded. Without `python_object`, it can be sent to a process."""

    name: str
    checkpoint: Checkpoint | None = None  # Of a trained player.
    pinned_target: str | None = None  # Of a player in a file.
    python_object: object = None  # A player or a class that was given through the Python API.
    env_section: ConfigDict | None = None  # The game that it plays unless another is chosen.
    simulations: int | None = None  # They take precedence over `PlayerOptions.simulations`.

    @property
    def runs_python(self) -> bool:
        """Whether Python code selects the moves, so that threads cannot speed it up."""
        is_user_defined = self.pinned_target is not None or self.python_object is not None
        return is_user_defined or self.name.startswith("openspiel:")


def load_player_spec(player: object) -> PlayerSpec:
    """Load a PLAYER from its name or path, or from an object that `is_user_player` accepts."""
    if isinstance(player, PlayerSpec):
        return player
    if is_user_player(player):
        player_class = player if isinstance(player, type) else type(player)
        return PlayerSpec(player_class.__name__, python_object=player)
    if not isinstance(player, str | os.PathLike):
        raise RandoriError(
            f"a player is a name, a path, a randori.Player or an OpenSpiel bot, not {player!r:.60}"
        )
    name = os.fspath(player)
    if _is_player_file(name):
        return PlayerSpec(name, pinned_target=pin_player_file(name))
    if not is_trained(name):
        return PlayerSpec(name)
    checkpoint = replace(load_player_checkpoint(name), state={})
    return PlayerSpec(name, checkpoint, env_section=checkpoint.config["env"])


class PlayerFactory:
    """The game on which `specs` agree, and the factory of their players."""

    def __init__(self, specs: Sequence[PlayerSpec], options: PlayerOptions) -> None:
        self.specs = list(specs)
        self.options = options
        sections = {spec.name: spec.env_section for spec in specs if spec.env_section}
        if not (options.env_section or sections):
            names = " or ".join(spec.name for spec in specs) or "no player"
            raise RandoriError(
                f"the game does not follow from {names}; name one with --env (in Python, env=)"
            )
        configs = {
            index: self._load_config(spec.checkpoint)
            for index, spec in enumerate(specs)
            if spec.checkpoint
        }
        algorithms = [config.algorithm for config in configs.values()]
        has_multi_stage_player = any(isinstance(algorithm, Assembly) for algorithm in algorithms)
        if options.search_overrides and not has_multi_stage_player:
            raise RandoriError(
                "algorithm.* is for AlphaGo's search; otherwise only env.* can be set"
            )
        env_overrides = options.env_overrides or {}
        self.game = select_game(sections, options.env_section, env_overrides)
        self.env_section = (options.env_section or next(iter(sections.values()))) | env_overrides
        # By index in `specs`. Each trained player encodes states with the planes it was trained on.
        self._configs = {
            index: self._adapt_config(specs[index], config) for index, config in configs.items()
        }

    def _load_config(self, checkpoint: Checkpoint) -> Config:
        config = Config.from_dict(checkpoint.config)
        if self.options.search_overrides and isinstance(config.algorithm, Assembly):
            overrides = {"algorithm": self.options.search_overrides}
            return Config.from_dict(merge_configs(checkpoint.config, overrides))
        return config

    def _adapt_config(self, spec: PlayerSpec, config: Config) -> Config:
        assert spec.checkpoint
        adapted_game = adapt_game(spec.name, spec.checkpoint.config["env"], self.game)
        if mismatch := adapted_game.describe_mismatch(self.game):
            log.warning("%s %s", spec.name, mismatch)
        return replace(config, env=adapted_game)

    def create_player(
        self,
        index: int,
        rng: np.random.Generator,
        thread_count: int | None = None,
        simulations: int | None = None,
    ) -> Player:
        """Create the player of `specs[index]`. The caller must close it."""
        spec = self.specs[index]
        if spec.checkpoint:
            budgets = simulations, spec.simulations, self.options.simulations
            simulations = next((count for count in budgets if count is not None), None)
            hardware = Hardware("auto", thread_count or count_allowed_cores())
            weights = spec.checkpoint.weights
            return create_trained_player(self._configs[index], weights, simulations, rng, hardware)
        if spec.pinned_target:
            player_class = user_code.resolve_target(spec.pinned_target)
            return UserPlayerAdapter(spec.name, player_class, self.game, rng)
        if spec.python_object is not None:
            return UserPlayerAdapter(spec.name, spec.python_object, self.game, rng)
        return create_untrained_player(spec.name, self.game, self.options, rng, thread_count)

    @contextlib.contextmanager
    def open_players(
        self, indices: Iterable[int], rng: np.random.Generator, thread_count: int | None = None
    ) -> Iterator[list[Player]]:
        with contextlib.ExitStack() as stack:
            yield [
                stack.enter_context(
                    contextlib.closing(self.create_player(index, rng, thread_count))
                )
                for index in indices
            ]


def create_player_factory(players: Iterable[object], options: PlayerOptions) -> PlayerFactory:
    """`players` has PLAYER names, or any other arguments of `load_player_spec`."""
    return PlayerFactory([load_player_spec(player) for player in players], options)


@contextlib.contextmanager
def open_players(
    names: Sequence[str], options: PlayerOptions, rng: np.random.Generator
) -> Iterator[tuple[Game, list[Player]]]:
    """Yield the game, and one player for each of `names`."""
    factory = create_player_factory(names, options)
    with factory.open_players(range(len(names)), rng) as players:
        yield factory.game, players
