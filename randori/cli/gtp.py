"""`randori gtp`: a PLAYER as a Go engine on stdin and stdout."""

import logging
import os
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from randori.algorithms.base import Assembly
from randori.arena.game_selection import build_game
from randori.arena.player import Player
from randori.arena.player_factory import (
    PlayerOptions,
    create_trained_player,
    create_untrained_player,
    is_trained,
)
from randori.cli.players import open_command_players
from randori.core.errors import RandoriError
from randori.core.stdin_reader import StdinReader
from randori.core.user_code import is_file_target
from randori.games.go.game import Go
from randori.gtp.commands import GtpEngine
from randori.gtp.protocol import serve_gtp
from randori.networks.shapes import ResNet
from randori.runs.config import Config
from randori.runs.directory import load_player_checkpoint
from randori.runs.transfer import transfer_weights

log = logging.getLogger(__name__)


def _resolve_player_path(name: str) -> str:
    """Return `name`, with an absolute path if it is relative and not in the working directory.

    Sabaki starts an engine in the directory of its executable. The path is therefore also tried
    in the directory where the controller was started, and beside the virtual environment.
    """
    paths = [Path(text).expanduser() for text in (name, name.rpartition(":")[0]) if text]
    is_path = is_trained(name) or is_file_target(name)
    if not is_path or any(path.is_absolute() or path.exists() for path in paths):
        return name
    directories = [Path(os.environ.get("PWD", ".")).absolute(), Path(sys.prefix).parent]
    for directory in directories:
        if any((directory / path).exists() for path in paths):
            log.warning("%s is not in %s, so the one in %s is used", name, Path.cwd(), directory)
            return str(directory / name)
    listed_directories = " or ".join(map(str, dict.fromkeys([Path.cwd(), *directories])))
    raise RandoriError(f"there is no {name} in {listed_directories}; give an absolute path")


def _create_resized_player(
    name: str, game: Go, simulations: int | None, rng: np.random.Generator
) -> Player | None:
    """Return the trained player `name` for the size of `game`, or None if it has a fixed size."""
    checkpoint = load_player_checkpoint(name)
    config = Config.from_dict(checkpoint.config)
    is_convolutional = isinstance(config.network, ResNet) and config.network.heads == "spatial"
    if not is_convolutional or isinstance(config.algorithm, Assembly):
        return None
    resized_game = build_game(checkpoint.config["env"] | {"size": game.size})
    resized_config = replace(config, env=resized_game)
    weights = transfer_weights(checkpoint.weights, config, resized_config)
    return create_trained_player(resized_config, weights, simulations, rng)


def run_gtp(options: Namespace) -> int:
    if options.player.startswith("gtp:"):
        raise RandoriError(f"{options.player} is a GTP engine already; run it directly")
    name = _resolve_player_path(options.player)
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # All other output, from Python or a library, goes to stderr.
    options.env = options.env or (None if is_trained(name) else "go19")
    with open_command_players(options, name) as (game, (player,)):
        if not isinstance(game, Go):
            raise RandoriError(
                f"GTP is for Go, not {game.name}; use randori play or randori analyze"
            )

        def get_player(requested_game: Go) -> Player | None:
            if requested_game.name == player.game.name:
                return player
            rng = np.random.default_rng(options.seed)
            if is_trained(name):
                return _create_resized_player(name, requested_game, options.simulations, rng)
            return create_untrained_player(name, requested_game, PlayerOptions(), rng)

        def check_komi(komi: float) -> None:
            if not (is_trained(name) and isinstance(player.game, Go)):
                return
            if mismatch := player.game.describe_komi_mismatch(komi):
                log.warning("%s %s", name, mismatch)

        serve_gtp(GtpEngine(game, get_player, check_komi), StdinReader(), output)
    return 0
