"""Detects a broken checkout. setup.py runs this file, so it imports only the standard library."""

import sys
from pathlib import Path

LINKED_PACKAGES = ("actors", "cluster", "conf", "learner")


def check_package_links(package_directory: Path) -> None:
    """Exit if Git or an archive tool has written a package's symbolic link as a text file."""
    for name in LINKED_PACKAGES:
        if (path := package_directory / name).is_file():
            sys.exit(
                f"randori: {path} is a text file, but must be a symbolic link to ../{name}; "
                "clone the repository again with `git clone -c core.symlinks=true`"
            )
