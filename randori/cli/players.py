"""Loads the PLAYERs of a command, with the options from its command line."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import AbstractContextManager

import numpy as np

from randori.arena.player import Player
from randori.arena.player_factory import PlayerOptions, open_players
from randori.conf.player_options import compose_player_options
from randori.games.game import Game


def parse_player_options(options: Namespace, overrides: Sequence[str]) -> PlayerOptions:
    values = {"env": options.env}
    if overrides:
        from randori.conf.overrides import parse_overrides  # Hydra is slow to import.

        values |= parse_overrides(overrides)
    return compose_player_options(values, options.simulations, options.timeout)


def open_command_players(
    options: Namespace, *names: str
) -> AbstractContextManager[tuple[Game, list[Player]]]:
    """Return a context manager that yields the game and one player for each of `names`."""
    player_options = parse_player_options(options, options.overrides)
    return open_players(names, player_options, np.random.default_rng(options.seed))
