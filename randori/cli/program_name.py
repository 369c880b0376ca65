"""The command that invokes Randori, for messages that suggest what to run next."""

import shlex
import shutil
import sys


def get_program_name() -> str:
    """Fall back to `python -m`, because `make train` installs into a .venv outside the PATH."""
    return "randori" if shutil.which("randori") else f"{shlex.quote(sys.executable)} -m randori"
