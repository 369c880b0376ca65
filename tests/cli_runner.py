"""Runs a command without the start-up cost of a subprocess."""

import pytest

from randori.cli.main import main


def run_cli_in_process(*arguments):
    """Return the argument of `sys.exit`: an exit status, or a one-line error message."""
    with pytest.raises(SystemExit) as exit_info:
        main([str(argument) for argument in arguments])
    return exit_info.value.code
