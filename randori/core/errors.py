"""Errors that the command line reports in one line, with no traceback."""

import difflib
from collections.abc import Iterable


class RandoriError(Exception):
    """An error that the user can correct. The message names the cause and gives a hint."""


class IncompatibleAlgorithmError(RandoriError):
    """The algorithm is incompatible with the environment."""


class InterpolationError(RandoriError):
    """A `${key}` reference in a setting cannot be resolved."""


class UnknownEnvironmentError(RandoriError):
    """Gymnasium has no environment of that name."""


class DivergedError(RandoriError):
    """Training produced NaN or infinity, so its present state must not be saved."""


class MalformedMessageError(RandoriError):
    """A message in the replay stream has contents that no worker of this run can produce."""


def suggest_name(name: str, valid_names: Iterable[str], otherwise: str = "") -> str:
    """Return the hint for an unknown `name`: the closest of `valid_names`, if one is similar.

    If none is similar, return `otherwise`, or by default a list of all `valid_names`.
    """
    sorted_names = sorted(valid_names)
    if close_matches := difflib.get_close_matches(name, sorted_names, n=1):
        return f"did you mean '{close_matches[0]}'?"
    if otherwise:
        return otherwise
    return f"choose from: {', '.join(sorted_names)}" if sorted_names else "there are none"
