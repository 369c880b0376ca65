"""The settings that accept `auto`, and the base values from which they are scaled."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from randori.core.errors import RandoriError
from randori.core.settings import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

AUTO = "auto"
# By the name of a base value in the section `auto`: the setting that is scaled from it.
AUTO_KEYS = {
    "simulations": "algorithm.search.simulations",
    "games": "algorithm.play.games",
    "record_steps": "algorithm.play.record_steps",
    "batch_size": "algorithm.learn.batch_size",
    "learning_rate": "algorithm.learn.learning_rate.start",
    "final_learning_rate": "algorithm.learn.learning_rate.end",
    "broadcast_seconds": "flow.broadcast_seconds",
    "blocks": "network.blocks",
    "channels": "network.channels",
}


@dataclass(frozen=True)
class AutoSettings:
    """The section `auto`. In a `Config`, the base value of a pinned setting is None."""

    simulations: PositiveInt | None = None
    early_steps: NonNegativeInt = 0
    games: PositiveInt | None = None
    record_steps: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: NonNegativeFloat | None = None
    final_learning_rate: NonNegativeFloat | None = None
    broadcast_seconds: NonNegativeFloat | None = None
    blocks: NonNegativeInt | None = None
    channels: PositiveInt | None = None
    # The budget that the base network suits. If the relevant one is None, the network never grows.
    core_minutes: PositiveFloat | None = None
    steps: PositiveInt | None = None


def _find_auto_section(config_dict: dict[str, Any], key: str) -> dict[str, Any] | None:
    """Return the section that holds the setting `key`, if that setting is `auto`."""
    *section_names, name = key.split(".")
    section: Any = config_dict
    for section_name in section_names:
        section = section.get(section_name)
        if not isinstance(section, dict):
            return None
    return section if section.get(name) == AUTO else None


def list_unused_base_keys(config_dict: dict[str, Any]) -> dict[str, str]:
    """Return the key of each base value whose setting is not `auto`, by that setting's key."""
    return {
        key: f"{AUTO}.{base_name}"
        for base_name, key in AUTO_KEYS.items()
        if _find_auto_section(config_dict, key) is None
    }


def substitute_base_values(config_dict: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy in which each `auto` is its base value, and other base values are None."""
    result = copy.deepcopy(dict(config_dict))
    base_values = result.get(AUTO, {})
    if not isinstance(base_values, dict):
        return result  # `instantiate_config` reports it.
    for base_name, key in AUTO_KEYS.items():
        section = _find_auto_section(result, key)
        if section is None:
            base_values[base_name] = None
        elif base_values.get(base_name) is None:
            raise RandoriError(f"{key}={AUTO} needs a base value; set {AUTO}.{base_name}")
        else:
            section[key.rpartition(".")[2]] = base_values[base_name]
    return result
