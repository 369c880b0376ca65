"""Runs a check, and converts its return value or its exception to a result."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from randori.core.errors import RandoriError

# It returns a description of what it found. It raises `RandoriError`, with a hint, if a run fails.
Check = Callable[[], str]
Status = Literal["ok", "warning", "failed"]


class CheckWarningError(RandoriError):
    """A run can start, but is slower or less safe than the user probably expects."""


class CheckResult(NamedTuple):
    node: str | None  # The address of a cluster's node, or None for the caller's machine.
    check: str
    status: Status
    message: str  # One line.


def _run_check(check: Check) -> tuple[Status, str]:
    try:
        return "ok", check()
    except CheckWarningError as warning:
        return "warning", str(warning)
    except RandoriError as error:
        return "failed", str(error)
    except ImportError as error:
        return "failed", f"{error}; reinstall Randori's libraries"
    except Exception as error:  # The remaining checks must still run on a broken machine.
        return "failed", f"{type(error).__name__}: {error}"


def run_checks(checks: Mapping[str, Check], node: str | None = None) -> list[CheckResult]:
    results = []
    for name, check in checks.items():
        status, message = _run_check(check)
        results.append(CheckResult(node, name, status, " ".join(message.split())))
    return results
