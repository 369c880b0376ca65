"""The format version of run directories and checkpoints, and the migration of older configs.

A change that adds, renames or reinterprets a setting increments `FORMAT` and adds a function to
`_MIGRATIONS`. A migration states the values that reproduce the old behaviour as literals, so that a
later change to a default in conf/ cannot alter an existing run.
"""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

from randori.core.errors import RandoriError
from randori.core.settings import TARGET
from randori.runs.auto_settings import AUTO_KEYS
from randori.runs.config import ConfigDict

FORMAT_VERSION = 3

# The import paths that format 1 stored. They are also accepted as `_target_` overrides.
FORMAT_1_CLASS_NAMES = {
    "randori.algorithms.alphago.algorithm.AlphaGo": "alphago",
    "randori.algorithms.alphago.imitation.Imitation": "alphago_sl",
    "randori.algorithms.alphago.reinforcement.Reinforcement": "alphago_rl",
    "randori.algorithms.alphago.rollout.RolloutLearning": "alphago_rollout",
    "randori.algorithms.alphago.value.ValueLearning": "alphago_value",
    "randori.algorithms.deep.algorithms.Dqn": "dqn",
    "randori.algorithms.deep.algorithms.PolicyGradient": "policy_gradient",
    "randori.algorithms.deep.algorithms.Ppo": "ppo",
    "randori.algorithms.tabular.algorithm.Tabular": "tabular",
    "randori.algorithms.zero.algorithm.Zero": "zero",
    "randori.envs.environment.Environment": "gymnasium",
    "randori.games.connect4.ConnectFour": "connect4",
    "randori.games.go.game.Go": "go",
    "randori.games.gomoku.Gomoku": "gomoku",
    "randori.games.openspiel.OpenSpiel": "openspiel",
    "randori.games.othello.Othello": "othello",
    "randori.games.tictactoe.TicTacToe": "tictactoe",
    "randori.networks.shapes.Mlp": "mlp",
    "randori.networks.shapes.ResNet": "resnet",
    "randori.networks.shapes.Table": "table",
}

# The settings that format 1 could omit, with the values that it then implied.
_FORMAT_1_RUN_VALUES: ConfigDict = {
    "learners": 1,
    "learner_share": 0.5,
    "auto": dict.fromkeys([*AUTO_KEYS, "core_minutes", "steps"]),  # Every setting was a number.
    "mirror": None,
    "records": None,
    "stages": {},
    "evaluation": {"opponent": None, "gate": {"games": 0, "simulations": 32, "win_share": 0.55}},
    "checkpoints": {"retain_all_games": False},
    "ray": {"address": None},
    "redis": {"password_file": None, "port": None},
}
_LINEAR_SCHEDULE: ConfigDict = {"stepped": False}
_FORMAT_1_CLASS_VALUES: dict[str, ConfigDict] = {
    "connect4": {"planes": "threats"},
    "go": {"komi": None, "planes": "tactical", "komi_spread": 0.0},
    "gymnasium": {"wrappers": []},
    "resnet": {"heads": "dense", "global_pooling": False},
    "tabular": {"alpha": _LINEAR_SCHEDULE, "epsilon": _LINEAR_SCHEDULE},
    "dqn": {"learning_rate": _LINEAR_SCHEDULE, "epsilon": _LINEAR_SCHEDULE},
    "policy_gradient": {
        "learning_rate": _LINEAR_SCHEDULE,
        "critic_learning_rate": _LINEAR_SCHEDULE,
    },
    "ppo": {"learning_rate": _LINEAR_SCHEDULE},
    "alphago_sl": {"learning_rate": _LINEAR_SCHEDULE},
    "alphago_rl": {"learning_rate": _LINEAR_SCHEDULE},
    "alphago_rollout": {"learning_rate": _LINEAR_SCHEDULE},
    "alphago_value": {"learning_rate": _LINEAR_SCHEDULE},
    "zero": {
        "search": {"cache_megabytes": 16, "playout_weight": 0.0, "scales_exploration": True},
        "play": {
            "game_seconds": 180.0,
            "fast_share": 0.0,
            "fast_beyond": 0.0,
            "fast_simulations": 8,
            "obvious_share": 1.0,
            "resign": False,
            "played_out_share": 0.1,
            "max_wrong_resignations": 0.05,
        },
        "learn": {"learning_rate": _LINEAR_SCHEDULE, "ownership_weight": 0.0, "lead_weight": 0.0},
    },
}

# The settings that format 3 added, with the values that reproduce format 2.
_NO_SELF_PLAY: ConfigDict = {
    "final_entropy_weight": None,
    "self_play": {
        "barrier_weight": {"start": 0.0, "end": 0.0, "hold": 0.0, "until": 1.0, "stepped": False},
        "magnet_weight": 0.0,
        "magnet_updates": 100,
        "pool_fraction": 0.0,
        "pool_size": 16,
        "snapshot_updates": 100,
    },
}
_PLAIN_MOVE_CHOICE: ConfigDict = {"confidence_scale": 0.0, "lead_utility": 0.0}
_FORMAT_2_CLASS_VALUES: dict[str, ConfigDict] = {
    "policy_gradient": _NO_SELF_PLAY,
    "ppo": _NO_SELF_PLAY,
    "resnet": {"line_radius": 0},
    "openspiel": {"planes": "tensor", "ignore_margin": True},
}


def _get_section(config_dict: ConfigDict, key: str) -> ConfigDict:
    """A malformed section counts as empty here; `Config.from_dict` reports it."""
    section = config_dict.get(key)
    return section if isinstance(section, dict) else {}


def _add_missing_values(section: ConfigDict, values: ConfigDict) -> None:
    for key, value in values.items():
        if key not in section:
            section[key] = copy.deepcopy(value)
        elif isinstance(value, dict):
            _add_missing_values(_get_section(section, key), value)


def _list_class_sections(config_dict: ConfigDict) -> list[ConfigDict]:
    stages = _get_section(config_dict, "stages")
    sections = [_get_section(config_dict, group) for group in ("env", "network", "algorithm")]
    return sections + [_get_section(_get_section(stages, name), "algorithm") for name in stages]


def _migrate_format_1(config_dict: ConfigDict) -> None:
    """Replace import paths with stable names, and write out every implied setting."""
    _add_missing_values(config_dict, _FORMAT_1_RUN_VALUES)
    for section in _list_class_sections(config_dict):
        if name := FORMAT_1_CLASS_NAMES.get(str(section.get(TARGET)).replace(":", ".")):
            section[TARGET] = name
            _add_missing_values(section, _FORMAT_1_CLASS_VALUES.get(name, {}))
        elif "considered_moves" in _get_section(section, "search"):  # A subclass of AlphaZero.
            _add_missing_values(section["search"], _FORMAT_1_CLASS_VALUES["zero"]["search"])


def _migrate_format_2(config_dict: ConfigDict) -> None:
    """Write out the settings that format 3 added."""
    _add_missing_values(config_dict, {"auto": {"early_steps": 0}})
    for section in _list_class_sections(config_dict):
        _add_missing_values(section, _FORMAT_2_CLASS_VALUES.get(str(section.get(TARGET)), {}))
        if "considered_moves" in _get_section(section, "search"):  # `zero`, or a subclass of it.
            _add_missing_values(section["search"], _PLAIN_MOVE_CHOICE)


# By the format that each function reads. It edits the config in place to the next format.
_MIGRATIONS: dict[int, Callable[[ConfigDict], None]] = {1: _migrate_format_1, 2: _migrate_format_2}


def check_format(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise RandoriError(f"{path} has format {version}, from a newer Randori; upgrade to open it")
    if version < 1:
        raise RandoriError(f"{path} has format {version}; expected 1 to {FORMAT_VERSION}")


def migrate_config(config_dict: dict[str, Any], version: int) -> ConfigDict:
    """Return a copy of a config of format `version`, converted to the current format."""
    migrated = copy.deepcopy(config_dict)
    for old_version in range(version, FORMAT_VERSION):
        _MIGRATIONS[old_version](migrated)
    return migrated
