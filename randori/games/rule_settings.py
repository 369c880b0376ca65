"""Recovers a game's constructor arguments from the `env` section that it was built from."""

import inspect
from collections.abc import Mapping
from typing import Any

from randori.core.task import Task
from randori.games.game import Game


def get_constructor_arguments(task: Task, env_section: Mapping[str, Any]) -> dict[str, Any]:
    """Return the value of each parameter: the one in `env_section`, or else its default."""
    return {
        parameter.name: env_section.get(parameter.name, parameter.default)
        for parameter in inspect.signature(type(task)).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and (parameter.name in env_section or parameter.default is not parameter.empty)
    }


def record_rule_settings(game: Game, env_section: Mapping[str, Any]) -> None:
    game.rule_settings = game.select_rule_settings(get_constructor_arguments(game, env_section))
