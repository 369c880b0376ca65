"""Parses `key=value` overrides and experiment files, with one grammar for the values of both."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, QuotedString
from hydra.errors import HydraException

from randori.core.errors import RandoriError
from randori.core.settings import TARGET
from randori.runs.config import flatten_config
from randori.runs.yaml_reader import read_yaml_mapping

SettingValues = dict[str, Any]  # Settings by dotted key.

GROUPS = ("algorithm", "env", "network", "experiment")
BUDGET_KEYS = ("stop.minutes", "stop.steps")
MAX_VALUE_DEPTH = 16
# These values are taken as typed, since Hydra's grammar rejects many paths and addresses.
_TEXT_KEYS = (
    "run_dir",
    "init",
    "records",
    "stage",
    "evaluation.opponent",
    "mirror",
    "ray.address",
    "redis.url",
    "redis.password_file",
    "env.id",
)
# Hydra reads these as strings, while YAML or Python reads them as booleans, null or numbers.
_AMBIGUOUS_WORD = re.compile(r"yes|no|on|off|true|false|none|~", re.IGNORECASE)
_AMBIGUOUS_NUMBER = re.compile(
    r"[-+]?(0[\d_]+|0x[\da-f_]+|0o[0-7_]+|0b[01_]+|\.inf|\.nan)", re.IGNORECASE
)


def is_text_key(key: str) -> bool:
    return key in _TEXT_KEYS or key.removeprefix("recipe.") in GROUPS or key.endswith(TARGET)


def is_experiment_file(name: object) -> bool:
    return str(name).lower().endswith((".yaml", ".yml"))


@cache
def parse_hydra_value(text: str) -> Override | None:
    """Parse the right-hand side of an override; return None if Hydra's grammar rejects it."""
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except HydraException, RecursionError:
        return None


def is_ambiguous_word(text: str) -> bool:
    return _AMBIGUOUS_WORD.fullmatch(text) is not None


def _reject_ambiguous_word(key: str, text: str) -> None:
    if is_ambiguous_word(text):
        hint = "null" if is_text_key(key) else "true, false or null"
        raise RandoriError(f"{key}={text} is ambiguous; write {hint}, or '{text}' for a string")


def _convert_element(key: str, element: Any, depth: int = 0) -> Any:
    """Convert an element of Hydra's grammar to plain data, rejecting ambiguous unquoted text."""
    if depth > MAX_VALUE_DEPTH:
        raise RandoriError(f"the value of {key} is nested more than {MAX_VALUE_DEPTH} levels deep")
    match element:
        case QuotedString():
            return element.text
        case list():
            return [_convert_element(key, item, depth + 1) for item in element]
        case dict():
            return {
                str(name): _convert_element(key, item, depth + 1) for name, item in element.items()
            }
        case str() if _AMBIGUOUS_NUMBER.fullmatch(element):
            hint = f"write a decimal number with no leading zero, or '{element}' for a string"
            raise RandoriError(f"{key}={element} is ambiguous; {hint}")
        case str():
            _reject_ambiguous_word(key, element)
    return element


def parse_value(key: str, text: str) -> Any:
    """Parse the value of the setting `key`, as it is written after `key=`."""
    if is_text_key(key):
        if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
            return text[1:-1]
        _reject_ambiguous_word(key, text)
        return None if text.lower() in ("", "null") else text
    if not text:
        raise RandoriError(f"{key} has no value; write null, or '' for an empty string")
    if (override := parse_hydra_value(text)) is None:
        raise RandoriError(f"cannot read the value of {key}; put it in quotes")
    if override.is_sweep_override():
        raise RandoriError(f"{key}={text} lists several values; give one, with no commas")
    return _convert_element(key, override._value)  # `value()` would drop the quoting.


def parse_overrides(overrides: Sequence[str]) -> SettingValues:
    values: SettingValues = {}
    for override in overrides:
        key, separator, text = override.partition("=")
        key = key.lstrip("+")
        if not separator:
            raise RandoriError(f"expected key=value, not {override!r}")
        values.pop(key, None)  # Values are applied in order, so the last override comes last.
        values[key] = parse_value(key, text)
    return values


def flatten_values(values: SettingValues) -> SettingValues:
    """Flatten nested sections to dotted keys, and check that paths and names are strings."""
    for key, value in (*values.items(), *flatten_config(values)):
        is_section = key in GROUPS and isinstance(value, dict)
        if is_text_key(key) and not (is_section or isinstance(value, str | None)):
            raise RandoriError(f"{key} takes one name or path, not {type(value).__name__}")
    return {key: value for key, value in flatten_config(values) if key not in GROUPS or value != {}}


def _parse_file_scalar(key: str, text: str) -> Any:
    """YAML has already delimited the scalar, so text outside Hydra's grammar is a string."""
    if key.partition(".")[0] == "defaults":
        return text
    if not text:
        return None
    if not is_text_key(key) and parse_hydra_value(text) is None:
        _reject_ambiguous_word(key, text)
        return text
    return parse_value(key, text)


def _parse_defaults_list(entries: Any, path: Path) -> SettingValues:
    """Return the group choices in a Hydra defaults list, such as `- override /env: go`."""
    choices: SettingValues = {}
    for entry in entries if isinstance(entries, list) else [entries]:
        if entry == "_self_":
            continue
        # An entry that is not a mapping becomes an item that fails the check below.
        items = entry.items() if isinstance(entry, dict) else [("", None)]
        for key, name in items:
            group = key.removeprefix("override ").removeprefix("/")
            if group not in GROUPS or not isinstance(name, str):
                hint = (
                    "expected `- override /GROUP: NAME`, where GROUP is algorithm, env or network"
                )
                raise RandoriError(f"{path}: cannot use {entry!r} under defaults; {hint}")
            choices[group] = name
    return choices


def read_experiment(path: Path) -> tuple[SettingValues, SettingValues]:
    """Return the settings in an experiment file, and the choices of its `recipe` section."""
    mapping = read_yaml_mapping(path, _parse_file_scalar)
    values = _parse_defaults_list(mapping.pop("defaults", []), path)
    recipe: SettingValues = {}
    for key, value in flatten_config(mapping):
        if (group := key.removeprefix("recipe.")) != key and group in GROUPS:
            recipe[group] = value
        elif key in values:
            raise RandoriError(f"{path} sets {key} twice; remove one")
        else:
            values[key] = value
    values = flatten_values(recipe | values)
    if is_experiment_file(values.get("experiment")):
        raise RandoriError(f"{path} names another experiment file; merge the two files")
    return values, recipe


def expand_experiment(values: SettingValues) -> SettingValues:
    """Replace `experiment=FILE.yaml` with the settings in that file. `values` take precedence."""
    values = flatten_values(values)
    if not is_experiment_file(values.get("experiment")):
        return values
    file_values, recipe = read_experiment(Path(values.pop("experiment")).expanduser())
    # Output of `--cfg` lists every setting of the options in its recipe, and of no other option.
    replaced_groups = {group for group, name in recipe.items() if values.get(group, name) != name}

    def is_overridden(key: str) -> bool:
        section = key.partition(".")[0]
        if section == "stages":
            run_key = key.split(".", 2)[-1]
            is_shared = run_key in values and not run_key.startswith("algorithm.")
            return key in values or is_shared or "algorithm" in replaced_groups
        if key in BUDGET_KEYS:
            return not values.keys().isdisjoint(BUDGET_KEYS)
        return key in values or section in replaced_groups

    return {key: value for key, value in file_values.items() if not is_overridden(key)} | values
