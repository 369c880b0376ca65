"""Reads and writes the config of a run directory: config.yaml and the user's sources in code/."""

import re
from pathlib import Path
from typing import Any

import yaml

from randori.core.errors import RandoriError
from randori.core.user_code import STORED_NAME_PATTERN
from randori.runs.config import ConfigDict
from randori.runs.files import write_atomically
from randori.runs.formats import FORMAT_VERSION, check_format, migrate_config
from randori.runs.yaml_reader import read_yaml_mapping

CONFIG_FILE_NAME = "config.yaml"

# The spellings that `yaml.safe_dump` writes. YAML 1.1's octal, sexagesimal and date forms stay
# strings, so that a hand-edited `seed: 010` is rejected by its type and never read as 8.
_NON_STRING_SCALAR = re.compile(
    r"|~|null|true|false|-?(0|[1-9]\d{0,999})(\.\d+(e[-+]\d+)?)?|-?\.inf|\.nan", re.IGNORECASE
)


def _parse_stored_scalar(key: str, text: str) -> Any:
    return yaml.safe_load(text) if _NON_STRING_SCALAR.fullmatch(text) else text


def write_run_config(run_directory: Path, config_dict: ConfigDict) -> None:
    settings = {key: value for key, value in config_dict.items() if key != "code"}
    for name, source in config_dict.get("code", {}).items():
        if not re.fullmatch(STORED_NAME_PATTERN, name):
            raise RandoriError(f"the run has a source with the invalid file name {name!r}")
        write_atomically(run_directory / "code" / name, [source.encode()])
    text = yaml.safe_dump(
        {"format": FORMAT_VERSION} | settings, sort_keys=False, allow_unicode=True
    )
    write_atomically(run_directory / CONFIG_FILE_NAME, [text.encode()])


def _read_code(directory: Path) -> dict[str, str]:
    """Return the sources and manifests in `directory`, by relative path."""
    paths = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*")}
    return {
        name: path.read_text(encoding="utf-8", errors="replace")
        for name, path in paths.items()
        if re.fullmatch(STORED_NAME_PATTERN, name)
    }


def read_run_config(run_directory: Path) -> ConfigDict:
    path = run_directory / CONFIG_FILE_NAME
    if not path.is_file():
        raise RandoriError(f"{run_directory} is not a run directory: it has no config.yaml")
    config_dict = read_yaml_mapping(path, _parse_stored_scalar)
    if not isinstance(version := config_dict.pop("format", None), int):
        raise RandoriError(f"{path} is not a run's config: it has no format number")
    check_format(version, path)
    return migrate_config(config_dict, version) | {"code": _read_code(run_directory / "code")}
