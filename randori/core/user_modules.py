"""Imports the modules that `env.id` and `env.wrappers` name."""

import importlib
import sys
from pathlib import Path
from types import ModuleType

from randori.core.errors import RandoriError

LOCATION_HINT = "put it in the current directory or on PYTHONPATH"


def import_user_module(module_name: str, setting: str, hint: str = LOCATION_HINT) -> ModuleType:
    """Also searches the current directory. `setting` is the prefix of the error message."""
    if module_name not in sys.modules:
        sys.path.append(str(Path.cwd()))  # A console script does not add it to sys.path.
    try:
        return importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if not f"{module_name}.".startswith(f"{error.name}."):
            raise
        raise RandoriError(f"{setting}: no module named {module_name}; {hint}") from error
