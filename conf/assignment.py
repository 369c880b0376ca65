"""Writes the user's values into a config, rejecting keys that are not settings."""

import copy
from collections.abc import Collection
from typing import NoReturn

from randori.conf import targets
from randori.conf.interpolation import resolve_references
from randori.conf.overrides import BUDGET_KEYS, GROUPS, SettingValues
from randori.conf.trust import trust_values
from randori.core import user_code
from randori.core.errors import RandoriError, suggest_name
from randori.runs.auto_settings import AUTO
from randori.runs.config import ConfigDict, flatten_config

# The settings of the whole run that a stage can override.
_STAGE_SECTIONS = ("flow", "evaluation", "checkpoints", "learner_share")


def _list_settings(config_dict: ConfigDict) -> SettingValues:
    """Return every setting that an override can name, with its present value."""
    settings = {
        key: value
        for key, value in flatten_config(config_dict)
        if key.partition(".")[0] not in ("recipe", "code")
    }
    inherited = {
        f"stages.{name}.{key}": value
        for name in config_dict["stages"]
        for key, value in settings.items()
        if key.partition(".")[0] in _STAGE_SECTIONS
    }
    return settings | {key: value for key, value in inherited.items() if key not in settings}


def expand_shorthands(config_dict: ConfigDict, values: SettingValues) -> dict[str, str]:
    """Return each key that `values` assign in `config_dict`, with the key in `values` that does."""
    existing = dict(flatten_config(config_dict))
    origins: dict[str, str] = {}
    for key in values:
        if f"{key}.hold" in existing:  # A number in place of a schedule holds it constant.
            origins |= {f"{key}.start": key, f"{key}.end": key}
        elif values[key] != {} or not any(name.startswith(f"{key}.") for name in existing):
            origins[key] = key
    for name in config_dict["stages"]:
        # A stage's algorithm is separate. For any other setting, the user's value takes precedence.
        for key in values:
            if key.partition(".")[0] in _STAGE_SECTIONS and f"stages.{name}.{key}" in existing:
                origins.setdefault(f"stages.{name}.{key}", key)
    return origins


def _reject_unknown_key(key: str, known_keys: Collection[str]) -> NoReturn:
    related = [
        name for name in known_keys if name.startswith(f"{key}.") or name.endswith(f".{key}")
    ]
    related.sort(key=lambda name: name.startswith(f"{AUTO}."))  # A setting, before its base value.
    hint = f"did you mean '{related[0]}'?" if related else suggest_name(key, [*known_keys, *GROUPS])
    raise RandoriError(f"unknown setting '{key}'; {hint}")


def _set_value(config_dict: ConfigDict, key: str, value: object) -> None:
    *section_names, name = key.split(".")
    section = config_dict
    for section_name in section_names:
        section = section.setdefault(section_name, {})
        if not isinstance(section, dict):
            raise RandoriError(f"cannot set {key}, since {section_name} is a value, not a section")
    section[name] = value


def assign_values(config_dict: ConfigDict, values: SettingValues, prefix: str = "") -> None:
    """Resolve, trust and assign in place the user's `values` whose keys start with `prefix`."""
    assigned = {
        key: values[origin] for key, origin in expand_shorthands(config_dict, values).items()
    }
    if not assigned.keys().isdisjoint(BUDGET_KEYS):  # The user's budget replaces the default one.
        assigned = dict.fromkeys(BUDGET_KEYS) | assigned
    settings = _list_settings(config_dict)
    assigned = resolve_references(assigned, settings | config_dict["recipe"], prefix)
    # A user-defined class, Gymnasium and OpenSpiel validate their own arguments.
    sections = targets.get_class_sections(config_dict)
    open_prefixes = [
        f"{key}." for key, section in sections.items() if targets.is_user_defined(section)
    ]
    if "kwargs" in config_dict["env"]:
        open_prefixes.append("env.kwargs.")
    for key, value in assigned.items():
        if key not in settings and not key.startswith(tuple(open_prefixes)):
            _reject_unknown_key(key, settings)
        _set_value(config_dict, key, copy.deepcopy(value))
    trust_values(assigned)
    if assigned.get("redis.password_file"):
        user_code.mark_trusted("{url} {password_file}".format(**config_dict["redis"]))
