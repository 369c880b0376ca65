"""`randori check-game`: tests that a game satisfies the contract that the search relies on."""

import json
from argparse import Namespace

import numpy as np

from randori.conf import compose
from randori.conf.overrides import parse_overrides
from randori.core.errors import RandoriError
from randori.core.settings import instantiate_config
from randori.core.task import Task
from randori.games import contract
from randori.games.game import Game

TIME_LIMIT_SECONDS = 10


def check_game(options: Namespace) -> int:
    env_name = options.game.removeprefix("env=")
    env_section = compose.compose_env_section(env_name, parse_overrides(options.overrides))
    game = instantiate_config(Task, env_section, "env")
    if not isinstance(game, Game):
        raise RandoriError(f"{game.name} is not a board game")
    rng = np.random.default_rng(0)
    try:
        statistics = contract.check_game(game, options.games, TIME_LIMIT_SECONDS, rng)
    except contract.BrokenGameError as error:
        if options.json:
            print(json.dumps({"game": game.name, "problem": str(error)}))
        raise
    result = {
        "game": game.name,
        "problem": None,
        "games": len(statistics.lengths),
        "positions": sum(statistics.lengths),
        "longest_game": max(statistics.lengths),
        "max_moves": int(game.max_moves),
        "capped": statistics.capped_count,
    }
    template = (
        "{game} keeps the contract, in {games:,} random games with {positions:,} positions.\n"
        "The longest game had {longest_game:,} moves; max_moves is {max_moves:,}."
    )
    if statistics.capped_count:
        template += "\n{capped:,} games reached max_moves unfinished, and "
        template += "keep their scores." if game.has_scores else "count as draws."
    print(json.dumps(result) if options.json else template.format(**result))
    return 0
