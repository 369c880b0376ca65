"""Derives the size of a rating during training from a game's length and the speed of its rules.

Durations are estimated and not measured, so that the defaults are repeatable.
"""

from randori.conf.overrides import SettingValues
from randori.games.game import Game
from randori.games.openspiel import OpenSpiel
from randori.games.probe import GameProbe

# One rating should take about this long for the trained network, and as long for its opponent.
TARGET_SECONDS = 2.0
INFERENCE_SECONDS = 5e-5  # Of one position, for a small network in a batch.
# The duration of one ply of a playout, and of a call of rules that are not compiled.
COMPILED_PLY_SECONDS = 3e-7
OPENSPIEL_PLY_SECONDS = 3e-6
PYTHON_PLY_SECONDS = 2e-5
# The candidates, as (games, simulations), from the most expensive to the cheapest.
NETWORK_BUDGETS = (32, 16), (16, 16), (16, 8), (16, 4), (8, 4)
OPPONENT_SIMULATION_COUNTS = 1000, 300, 100, 30
# Random play loses a one-player game early, so trained games are assumed to be this much longer.
ONE_PLAYER_LENGTH_FACTOR = 10


def _select_network_budget(game: Game, probe: GameProbe) -> tuple[int, int]:
    move_count = probe.decision_count * (ONE_PLAYER_LENGTH_FACTOR if game.player_count == 1 else 1)
    max_simulation_count = TARGET_SECONDS / (INFERENCE_SECONDS * move_count)
    budgets = (
        budget for budget in NETWORK_BUDGETS if budget[0] * budget[1] <= max_simulation_count
    )
    return next(budgets, NETWORK_BUDGETS[-1])


def _estimate_simulation_seconds(game: Game, probe: GameProbe) -> float:
    """Of one simulation of `mcts:N`, whose playout covers half of a game on average."""
    ply_count = probe.decision_count / (1 - probe.chance_fraction) / 2
    if game.has_compiled_rules:
        return (1 + ply_count) * COMPILED_PLY_SECONDS
    ply_seconds = OPENSPIEL_PLY_SECONDS if isinstance(game, OpenSpiel) else PYTHON_PLY_SECONDS
    return PYTHON_PLY_SECONDS + ply_count * ply_seconds


def derive_evaluation_defaults(
    game: Game, probe: GameProbe, user_settings: SettingValues
) -> SettingValues:
    """Return the defaults for an algorithm that searches.

    If even a few playouts are too slow, the opponent is `random`, unless the user has set them.
    """
    game_count, simulations = _select_network_budget(game, probe)
    defaults: SettingValues = {
        "evaluation.episodes": game_count,
        "evaluation.simulations": simulations,
    }
    if game.player_count == 1 or "evaluation.opponent_simulations" in user_settings:
        return defaults
    opponent_move_count = game_count * probe.decision_count * (1 - 1 / game.player_count)
    max_count = TARGET_SECONDS / (opponent_move_count * _estimate_simulation_seconds(game, probe))
    for count in OPPONENT_SIMULATION_COUNTS:
        if count <= max_count:
            return defaults | {"evaluation.opponent_simulations": count}
    return defaults | {"evaluation.opponent": "random"}
