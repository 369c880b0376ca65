"""`randori play`: a person against a PLAYER, in the terminal or in a browser."""

import json
import sys
from argparse import Namespace

import numpy as np

from randori.arena.live_game import LiveGame
from randori.cli.players import open_command_players
from randori.cli.terminal_game import TerminalGame
from randori.core.errors import RandoriError


def run_play(options: Namespace) -> int:
    with open_command_players(options, options.player) as (game, (player,)):
        if options.side > game.player_count:
            raise RandoriError(
                f"--side must be at most {game.player_count} in {game.name}, got {options.side}"
            )
        seat = options.side - 1
        chance_rng = np.random.default_rng(options.seed).spawn(1)[0]  # Independent of the player's.
        if options.web:
            from randori.web.server import serve_board  # aiohttp is slow to import.
            from randori.web.views import BoardApi

            api = BoardApi(game, player, options.player, seat, options.watch, chance_rng)
            serve_board(api, options.port, open_browser=not options.no_browser)
            return 0
        live_game = LiveGame(game, player, seat, chance_rng)
        output = sys.stderr if options.json else sys.stdout
        result = TerminalGame(live_game, options.watch, output).play_game()
    summary: dict[str, object] = {"result": result, "moves": live_game.list_visible_move_names()}
    if game.has_scores:
        summary["scores"] = live_game.get_visible_scores()
    print(json.dumps(summary) if options.json else f"{result}.")
    return 0
