"""The entry point: runs one subcommand, and converts its result or error to an exit status."""

import argparse
import logging
import os
import pkgutil
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from typing import NoReturn

from randori.cli.parser import build_parser
from randori.core import user_code
from randori.core.errors import RandoriError


def _parse_arguments(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    options, unparsed = parser.parse_known_args(arguments)
    if unparsed:  # argparse does not collect the overrides that follow an option.
        if "overrides" not in options or any(argument.startswith("-") for argument in unparsed):
            parser.error(f"unrecognized arguments: {' '.join(unparsed)}")
        options.overrides += unparsed
    return options


def load_handler(name: str) -> Callable[[argparse.Namespace], int]:
    """Import "MODULE:FUNCTION" from this package, so that a command loads only its libraries."""
    handler: Callable[[argparse.Namespace], int] = pkgutil.resolve_name(f"{__package__}.{name}")
    return handler


def _open_closed_streams() -> None:
    """Python sets a standard stream to None if its descriptor is closed, as under `>&-`."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            # `os.open` returns the lowest free descriptor, which in this order is the stream's.
            descriptor = os.open(os.devnull, os.O_RDWR)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="replace"))


def _flush_or_discard_stdout() -> None:
    """Prevent a second error message when the interpreter flushes an unwritable stdout at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    _open_closed_streams()
    options = _parse_arguments(arguments)
    options.start_time = time.monotonic()
    logging.basicConfig(format="randori: %(message)s")
    exit_status: int | str  # `sys.exit` prints a string to stderr, and exits with status 1.
    try:
        if options.trust_code:
            user_code.trust_everything()
        exit_status = load_handler(options.handler)(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        exit_status = 128 + signal.SIGINT
    except BrokenPipeError:  # As under `| head`.
        exit_status = 128 + signal.SIGPIPE
    except (RandoriError, OSError) as error:
        exit_status = user_code.restore_source_paths(f"randori: {error}")
    except user_code.UserCodeError:
        exit_status = user_code.restore_source_paths(traceback.format_exc()).rstrip()
    _flush_or_discard_stdout()
    sys.exit(exit_status)
