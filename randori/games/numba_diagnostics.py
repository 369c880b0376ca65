"""Bounds checks and readable compilation errors for a user-defined game's Numba functions."""

import linecache
import os
import re
from pathlib import Path

import numba
from numba.core.caching import NullCache
from numba.core.errors import NumbaError, UnsupportedBytecodeError
from numba.extending import is_jitted

from randori.core.user_code import restore_source_paths
from randori.games.compiled_methods import NAMESPACE_PREFIX
from randori.games.game import Game
from randori.games.numba_dependencies import collect_dependencies

NUMBA_ERRORS = NumbaError, UnsupportedBytecodeError

_INTERNAL_DIRECTORIES = Path(numba.__file__).resolve().parent, Path(__file__).resolve().parents[1]
_LOCATION = re.compile(
    r'File "(.+)", line (\d+)|(?:, defined at| at|\. Raised from) (/.+\.py) \((\d+)\)'
)
_SOURCE_EXCERPT = re.compile(r'File ".+", line \d+:\n(?:.*\n)*? *\^')
# The lines that describe the compiler's passes and its search among overloads.
_PROGRESS_LINE = re.compile(
    r"(\w+Error: )?Failed in nopython|During:|There are \d+ candidate|- Of which|Overload (in|of) "
    r"|With argument|No match|Rejected as|raised from"
)
_NAMESPACE = rf"\(?Module\(<module '{NAMESPACE_PREFIX}\w+'>\)\)?"
_REWRITES = {
    rf"Unknown attribute '(\w+)' of type {_NAMESPACE}": (
        r"self.\1 must be a number, a string, a tuple, a NumPy array or one of the game's own "
        "methods, and be set before compile_rules is called"
    ),
    rf"Cannot resolve setattr: {_NAMESPACE}\.(\w+) .*": (
        r"self.\1 is a constant in compiled rules; store a variable in the state"
    ),
    r"Untyped global name '(\w+)': .*<class 'function'>": (
        r"\1 is not compiled; decorate it with @numba.njit"
    ),
    _NAMESPACE: "self",
    r" at 0x[0-9a-f]+|>>> ": "",
}


def enable_bounds_checks(game: Game) -> None:
    """Make the user-defined functions of `game.rules` compile with bounds checks and no cache."""
    if game.is_built_in:
        return
    for _, value in collect_dependencies(game.rules):
        if is_jitted(value) and not (value.__module__.startswith("randori.") or value.signatures):
            value.targetoptions["boundscheck"] = True
            value._cache = NullCache()


def _extract_cause(message: str) -> str:
    """Join the distinct lines of a Numba message that describe the error."""
    lines = [line.strip() for line in _SOURCE_EXCERPT.sub("", message).splitlines()]
    cause = " ".join(dict.fromkeys(line for line in lines if not _PROGRESS_LINE.match(line)))
    for pattern, replacement in _REWRITES.items():
        cause = re.sub(pattern, replacement, cause)
    return " ".join(cause.split())


def describe_numba_error(error: Exception) -> str:
    """Format one of `NUMBA_ERRORS` on one line, after its innermost location in the user's code."""
    message = re.sub(r"\x1b\[[\d;]*m", "", str(error))  # Without terminal colours.
    for location in _LOCATION.finditer(message):
        file_name, line_number = filter(None, location.groups())
        path = Path(os.path.normpath(Path(file_name).absolute()))
        if not any(map(path.resolve().is_relative_to, _INTERNAL_DIRECTORIES)):
            statement = linecache.getline(str(path), int(line_number)).strip()
            cause = _extract_cause(message[: location.start()])
            return restore_source_paths(f"{path}:{line_number}: `{statement}`: {cause}")
    return restore_source_paths(_extract_cause(message))
