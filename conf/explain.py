"""Formats the config of a new run as an experiment file, with the source of each value."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import yaml

from randori.conf import targets
from randori.conf.assignment import expand_shorthands
from randori.conf.compose import Composition, compose_run
from randori.conf.interpolation import escape_references
from randori.conf.layers import parse_env_name
from randori.conf.overrides import (
    BUDGET_KEYS,
    GROUPS,
    SettingValues,
    expand_experiment,
    flatten_values,
    is_ambiguous_word,
)
from randori.conf.unused_settings import ALLOW_UNUSED_KEY
from randori.core import user_code
from randori.core.settings import TARGET
from randori.runs.config import ConfigDict, flatten_config

COMMAND_LINE = "command line"
_PLAIN_STRING = re.compile(r"(?!(null|inf|nan)$)[a-z_][\w./-]*", re.ASCII | re.IGNORECASE)


def _format_string(text: str) -> str:
    if _PLAIN_STRING.fullmatch(text) and not is_ambiguous_word(text):
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=1 << 30).strip()


def format_value(value: Any, escape: Callable[[str], str] = escape_references) -> str:
    """Format `value` on one line, so that YAML and the experiment reader both read it back.

    `escape` is applied to each string. By default it keeps `${` from being resolved.
    """
    match value:
        case str():
            return _format_string(escape(value))
        case list():
            return f"[{', '.join(format_value(item, escape) for item in value)}]"
        case dict():
            items = (
                f"{_format_string(key)}: {format_value(item, escape)}"
                for key, item in value.items()
            )
            return f"{{{', '.join(items)}}}"
    return yaml.safe_dump(value).partition("\n")[0]


def format_overrides(values: SettingValues) -> str:
    """Format `values` as an experiment file that means the same as they do."""
    return "\n".join(
        f"{_format_string(key)}: {format_value(value, str)}" for key, value in values.items()
    )


def _format_lines(section: ConfigDict, sources: dict[str, str], prefix: str = "") -> Iterator[str]:
    for name, value in section.items():
        if isinstance(value, dict) and value:
            yield f"{_format_string(name)}:"
            yield from (f"  {line}" for line in _format_lines(value, sources, f"{prefix}{name}."))
        else:
            source = json.dumps(sources[prefix + name], ensure_ascii=False)[1:-1]  # On one line.
            yield f"{_format_string(name)}: {format_value(value)}  # {source}"


def _find_sources(
    composition: Composition, overrides: SettingValues, values: SettingValues
) -> dict[str, str]:
    """Return the source of each setting. `values` are the `overrides` with the file expanded."""
    config_dict = composition.config_dict
    value_sources = {
        key: COMMAND_LINE if key in overrides else overrides["experiment"] for key in values
    }
    sources = composition.layers.find_sources()
    sources |= dict.fromkeys(composition.probed_keys, "probe of the game")
    for group in GROUPS:
        sources[f"recipe.{group}"] = value_sources.get(group, "default for the other settings")
    if values.get("env"):
        _, implied_settings = parse_env_name(values["env"])
        sources |= {f"env.{name}": value_sources["env"] for name in implied_settings}
    for group in composition.inherited_groups:
        keys = [f"recipe.{group}", *dict(flatten_config({group: config_dict[group]}))]
        sources |= dict.fromkeys(keys, f"init={config_dict['init']}")
    for key in values.keys() & BUDGET_KEYS:
        sources |= dict.fromkeys(BUDGET_KEYS, value_sources[key])
    origins = expand_shorthands(config_dict, values)
    return sources | {key: value_sources[origin] for key, origin in origins.items()}


def explain_run(overrides: SettingValues) -> tuple[ConfigDict, str]:
    """Return the config that `overrides` compose, as data and as the text of an experiment file."""
    overrides = flatten_values(overrides)
    values = expand_experiment(overrides)
    composition = compose_run({key: value for key, value in values.items() if key != "stage"})
    sources = _find_sources(composition, overrides, values)
    config_dict = composition.config_dict
    del config_dict["code"]
    # The file names what the user would type, where a run stores a label or a content digest.
    if values.get("env"):
        config_dict["recipe"]["env"] = values["env"]
    for section in targets.get_class_sections(config_dict).values():
        section[TARGET] = user_code.unpin_target(section[TARGET])
    if opponent := config_dict["evaluation"]["opponent"]:
        config_dict["evaluation"]["opponent"] = user_code.unpin_target(opponent)
    if "id" in config_dict["env"]:
        config_dict["env"]["id"] = user_code.unpin_target(config_dict["env"]["id"])
    config_dict |= {key: values[key] for key in ("stage", ALLOW_UNUSED_KEY) if key in values}
    return config_dict, "\n".join(_format_lines(config_dict, sources))
