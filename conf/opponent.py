"""Pins and checks `evaluation.opponent`, the player that rates a run during training."""

import numpy as np

from randori.arena.player_factory import PlayerOptions, create_untrained_player
from randori.arena.user_player_adapter import pin_player_file
from randori.conf import targets
from randori.conf.overrides import SettingValues
from randori.core import user_code
from randori.core.settings import TARGET
from randori.runs.config import Config, ConfigDict

OPPONENT_KEY = "evaluation.opponent"


def apply_opponent_file(config_dict: ConfigDict, values: SettingValues) -> SettingValues:
    """If `values` name a file as the opponent, add its source to `config_dict`, and pin it."""
    name = values.get(OPPONENT_KEY)
    if not (name and user_code.is_file_target(name)) or name.startswith("gtp:"):
        return values
    pinned_target = pin_player_file(name)
    sections = targets.get_class_sections(config_dict).values()
    class_targets = [section[TARGET] for section in sections]
    config_dict["code"] |= user_code.get_pinned_sources([*class_targets, pinned_target])
    return values | {OPPONENT_KEY: pinned_target}


def check_opponent(config: Config) -> None:
    """Raise `RandoriError` if the opponent cannot be created, or if its code is not trusted."""
    has_hidden_information = config.env.has_opponents and config.game.has_hidden_information
    if config.evaluation.opponent or (has_hidden_information and config.game.player_count > 1):
        name = config.evaluation.opponent_name
        create_untrained_player(name, config.game, PlayerOptions(), np.random.default_rng(0))
