"""Selects the one game of a match, and verifies that each trained player can play it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from randori.core.errors import RandoriError
from randori.core.settings import TARGET, instantiate_config
from randori.core.task import Task
from randori.games.game import Game
from randori.games.rule_settings import record_rule_settings
from randori.games.rules import CHANCE, HEADER, MOVER, ONGOING, RESULT
from randori.runs.config import ConfigDict

SAMPLED_GAME_COUNT = 32


def build_game(env_section: ConfigDict) -> Game:
    """Build the game that `env_section` describes, and record its `rule_settings`."""
    game = instantiate_config(Task, env_section, "env")
    if not isinstance(game, Game):
        raise RandoriError(f"{game.name} is not a board game")
    record_rule_settings(game, env_section)
    return game


def select_game(
    player_sections: Mapping[str, ConfigDict],
    env_section: ConfigDict | None,
    env_overrides: Mapping[str, Any],
) -> Game:
    """Return the game of `env_section`, or else the one on which the trained players agree.

    `player_sections` maps each trained player's name to the `env` section of its config.
    """
    default_section = env_section or next(iter(player_sections.values()))
    game = build_game(default_section | dict(env_overrides))
    for name, section in player_sections.items():
        if (trained_name := instantiate_config(Task, section, "env").name) != game.name:
            raise RandoriError(f"{name} plays {trained_name}, not {game.name}")
        if env_section:
            continue
        for key, value in build_game(section).rule_settings.items():
            if key not in env_overrides and game.rule_settings.get(key, value) != value:
                raise RandoriError(
                    f"{next(iter(player_sections))} was trained with env.{key}="
                    f"{game.rule_settings[key]} and {name} with env.{key}={value}; "
                    f"choose the game with --env or env.{key}=VALUE"
                )
    return game


def adapt_game(name: str, player_section: ConfigDict, game: Game) -> Game:
    """Return the game object through which the player `name` reads the states of `game`."""
    trained_game = build_game(player_section)
    if trained_game.can_read_states(game):
        return trained_game
    shared_settings = {
        key: value for key, value in game.rule_settings.items() if key in trained_game.rule_settings
    }
    adapted_game = build_game(player_section | shared_settings)
    if _get_network_shape(adapted_game) != _get_network_shape(trained_game):
        raise RandoriError(
            f"{name} cannot play {describe_game(game)}: "
            f"its network has the input and output shapes of {describe_game(trained_game)}"
        )
    if type(adapted_game) is type(game):
        return adapted_game
    if difference := find_difference(game, adapted_game):
        raise RandoriError(
            f"{name} was trained on another version of {game.name} "
            f"({player_section[TARGET]}), which has different {difference}"
        )
    return game  # The observations are equal, but the two state layouts need not be.


def describe_game(game: Game) -> str:
    """Format the game's name and rule settings, as in `Kalah (pits=6, seeds=4)`."""
    settings = ", ".join(f"{key}={value}" for key, value in game.rule_settings.items())
    return f"{game.name} ({settings})" if settings else game.name


def _get_network_shape(game: Game) -> tuple[tuple[int, ...], int]:
    return tuple(game.observation_shape), game.num_actions


def find_difference(first: Game, second: Game) -> str | None:
    """Play the same random games under both rules, and describe the first difference, if any."""
    if _get_network_shape(first) != _get_network_shape(second):
        return "observation_shape or num_actions"
    if (first.player_count, first.has_scores) != (second.player_count, second.has_scores):
        return "player_count or has_scores"
    rng = np.random.default_rng(0)
    first_states = first.start(SAMPLED_GAME_COUNT)
    second_states = second.start(SAMPLED_GAME_COUNT)
    ply = 0
    while len(first_states):
        if not np.array_equal(first_states[:, :HEADER], second_states[:, :HEADER]):
            return f"players to move at ply {ply}"
        is_turn = first_states[:, MOVER] != CHANCE
        legal_masks = first.legal(first_states)
        if not np.array_equal(legal_masks, second.legal(second_states)):
            return f"legal moves at ply {ply}"
        observations = first.observe(first_states[is_turn])
        if not np.array_equal(observations, second.observe(second_states[is_turn])):
            return f"observations at ply {ply}"
        actions = np.argmax(legal_masks * (1 + rng.random(legal_masks.shape)), axis=1)
        for row in np.flatnonzero(~is_turn):
            outcomes, probabilities = first.get_outcomes(first_states[row])
            other_outcomes, other_probabilities = second.get_outcomes(second_states[row])
            if not (
                np.array_equal(outcomes, other_outcomes)
                and np.allclose(probabilities, other_probabilities)
            ):
                return f"chance outcomes at ply {ply}"
            actions[row] = rng.choice(outcomes[probabilities > 0])
        first_states = first.play(first_states, actions)
        second_states = second.play(second_states, actions)
        ply += 1
        if not np.array_equal(first_states[:, RESULT], second_states[:, RESULT]):
            return f"results at ply {ply}"
        if not np.allclose(first.get_returns(first_states), second.get_returns(second_states)):
            return f"scores at ply {ply}"
        is_ongoing = first_states[:, RESULT] == ONGOING
        first_states = first_states[is_ongoing]
        second_states = second_states[is_ongoing]
    return None
