"""Randori: distributed self-play training. Imports are deferred, so `import randori` is fast."""

import importlib
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from randori.core import checkout, openmp
from randori.core.errors import RandoriError

if TYPE_CHECKING:
    from randori.api import Run
    from randori.arena.agent import Agent, BoardAgent
    from randori.arena.user_player import OpenSpielPlayer, Player
    from randori.games.information_state import InformationState
    from randori.games.position import Position

__all__ = [
    "InformationState",
    "OpenSpielPlayer",
    "Player",
    "Position",
    "RandoriError",
    "load",
    "match",
    "train",
]

_DEFERRED_CLASS_MODULES = {
    "InformationState": "randori.games.information_state",
    "OpenSpielPlayer": "randori.arena.user_player",
    "Player": "randori.arena.user_player",
    "Position": "randori.games.position",
}

checkout.check_package_links(Path(__file__).parent)
# Every entry point imports this package before PyTorch: the command, and each Ray actor too.
openmp.limit_spin_waiting()


def __getattr__(name: str) -> object:
    if name not in _DEFERRED_CLASS_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_DEFERRED_CLASS_MODULES[name]), name)


def train(
    *overrides: str,
    on_metrics: Callable[[dict[str, float]], object] | None = None,
    trust_code: bool = False,
    **settings: Any,
) -> Run:
    """Train a new run, as `randori train` does, on the caller's Ray cluster if it has one.

    Examples: `train(env="tictactoe", stop={"minutes": 1})`, `train("seed=1")` and
    `train(env=MyGame)`. `on_metrics` receives each row of metrics. If it returns True, the run
    saves and stops; if it raises, the run saves and stops, and then the exception propagates.
    """
    from randori import api
    from randori.core import user_code

    openmp.throttle_loaded_runtime()
    with user_code.open_trust_scope(trust_code):
        return api.train(overrides, settings, on_metrics)


def load(
    run: object,
    simulations: int | None = None,
    trust_code: bool = False,
    *,
    env: str | os.PathLike[str] | type | None = None,
    env_settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    timeout: float = 60.0,
) -> Agent | BoardAgent:
    """Load a PLAYER, a `Player` or an OpenSpiel bot. It starts neither Ray nor Redis.

    `simulations` is the search budget per move of a trained player of a board game. `env` names
    the game if the player does not, and `env_settings` changes its settings, such as `komi`.
    `seed` defaults to one derived from the player's run. `timeout` is in seconds, for each response
    of a `gtp:` engine. `trust_code` allows a run from another user to execute its Python code.
    """
    from randori.arena.agent import load_agent
    from randori.conf.player_options import compose_call_options
    from randori.core import user_code

    with user_code.open_trust_scope(trust_code):
        return load_agent(run, compose_call_options(env, env_settings, simulations, timeout), seed)


def match(
    *players: object,
    games: int = 100,
    simulations: int | None = None,
    env: str | os.PathLike[str] | type | None = None,
    env_settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    sprt: tuple[float, float] | None = None,
    processes: int | None = None,
    save: str | os.PathLike[str] | None = None,
    timeout: float = 60.0,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Play a match of `games` games, and return what `match --json` prints.

    With fewer `players` than the game has, the last one fills the other seats. With more, every
    combination plays. A player is anything that `load` takes or returns. The options are those of
    the command.
    """
    from randori.arena.agent import BoardAgent
    from randori.arena.player_factory import create_player_factory
    from randori.arena.sprt import SequentialTest
    from randori.arena.tournament import TournamentOptions, play_tournament
    from randori.conf.player_options import compose_call_options
    from randori.core import user_code
    from randori.runs.game_files import create_json_lines_output

    games_file = create_json_lines_output(save) if save else None
    test = SequentialTest(*sprt) if sprt else None
    options = TournamentOptions(games, seed, test, processes, is_recorded=games_file is not None)
    with user_code.open_trust_scope(trust_code):
        factory = create_player_factory(
            [player.spec if isinstance(player, BoardAgent) else player for player in players],
            compose_call_options(env, env_settings, simulations, timeout),
        )
        tournament = play_tournament(factory, options)
    if games_file:
        games_file.write_chunks(tournament.iterate_record_lines())
    return tournament.summarize()
