"""Converts the Python objects that the API accepts as settings to the text of a command line."""

import os
from collections.abc import Mapping
from typing import Any

from randori.core.builtin_classes import BUILTIN_CLASS_PATHS
from randori.core.class_source import get_file_target
from randori.runs.config import flatten_config


def _convert_value(value: object) -> Any:
    if isinstance(value, type):
        stable_names = {path: name for name, path in BUILTIN_CLASS_PATHS.items()}
        return stable_names.get(f"{value.__module__}:{value.__name__}") or get_file_target(value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def convert_python_values(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return `settings` by dotted key, with each path as text and each class as a target."""
    return {key: _convert_value(value) for key, value in flatten_config(settings)}
