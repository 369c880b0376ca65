"""Loads an OpenSpiel game by name, or explains why Randori cannot play it."""

from typing import Any

from randori.core.errors import RandoriError, suggest_name
from randori.games.object_adapter import MAX_ACTIONS
from randori.games.openspiel.seeds import SEED_PARAMETER
from randori.games.rules import MAX_PLAYERS


def import_pyspiel() -> Any:
    try:
        import pyspiel  # An optional dependency.
    except ModuleNotFoundError:
        raise RandoriError("OpenSpiel is not installed; run pip install open-spiel") from None
    return pyspiel


def load_game(id: str, parameters: dict[str, Any]) -> Any:
    """Load an OpenSpiel game. Raise `RandoriError` if it is unknown or unsupported."""
    pyspiel = import_pyspiel()
    game_types = {game_type.short_name: game_type for game_type in pyspiel.registered_games()}
    name = id.partition("(")[0]
    if name not in game_types:
        raise RandoriError(f"OpenSpiel has no game '{name}'; {suggest_name(name, game_types)}")
    try:
        arguments = {**pyspiel.game_parameters_from_string(id), **parameters}
        del arguments["name"]
        known_keys = game_types[name].parameter_specification
        for key in arguments:
            if key not in known_keys:
                raise RandoriError(
                    f"{name} has no parameter '{key}'; {suggest_name(key, known_keys)}"
                )
        game = pyspiel.load_game(name, arguments)
        reasons = _list_unsupported_features(game)
    except (RuntimeError, TypeError, ValueError, IndexError, OverflowError) as error:
        # These are the Python forms of C++ exceptions; `SpielError` is a `RuntimeError`.
        reason = " ".join(str(error).split())[:200]
        raise RandoriError(f"openspiel:{id} cannot be loaded: {reason}") from error
    if reasons:
        raise RandoriError(f"openspiel:{name} cannot be trained, since it {' and '.join(reasons)}")
    return game


def has_sampled_chance(game: Any) -> bool:
    """Whether `game` samples its outcomes from a generator of its own, and does not list them."""
    return bool(game.get_type().chance_mode.name == "SAMPLED_STOCHASTIC")


def _can_be_seeded(game: Any) -> bool:
    """Whether a game with sampled chance takes a seed, and starts with its deal."""
    has_seed = SEED_PARAMETER in game.get_type().parameter_specification
    return has_seed and bool(game.new_initial_state().is_chance_node())


def _list_unsupported_features(game: Any) -> list[str]:
    game_type = game.get_type()
    player_count = game.num_players()
    action_count = game.num_distinct_actions()
    outcome_count = game.max_chance_outcomes()
    has_observation = (
        game_type.provides_observation_tensor
        or game_type.provides_information_state_tensor
        or game_type.provides_observation_string
        or game_type.provides_information_state_string
    )
    features = {
        f"has {player_count} players (the limit is {MAX_PLAYERS})": player_count > MAX_PLAYERS,
        "is a mean-field game, whose rules depend on the policy of a population": (
            game_type.dynamics.name == "MEAN_FIELD"
        ),
        "has no numbered actions": action_count == 0,
        f"has {action_count:,} actions (the limit is {MAX_ACTIONS:,})": action_count > MAX_ACTIONS,
        f"has {outcome_count:,} chance outcomes (the limit is {MAX_ACTIONS:,})": (
            outcome_count > MAX_ACTIONS
        ),
        "samples chance internally during play, so that its games cannot be replayed": (
            has_sampled_chance(game) and not _can_be_seeded(game)
        ),
        "provides no observation": not has_observation,
    }
    return [reason for reason, is_present in features.items() if is_present]
