"""Stops an installation that cannot work before pip downloads or compiles any dependency.

The package's metadata is in pyproject.toml.
"""

import runpy
import sys
import sysconfig
from pathlib import Path

from setuptools import setup

if sys.platform == "win32":
    sys.exit("Randori needs Linux or macOS, for POSIX signals and Redis. On Windows, use WSL 2.")
if sys.version_info[:2] != (3, 14) or sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit(
        "Randori needs Python 3.14: Ray and ONNX Runtime have no builds for later or free-threaded "
        "versions. Install it with python3.14 -m pip, or run `make train` in a clone."
    )
runpy.run_path("randori/core/checkout.py")["check_package_links"](Path("randori").absolute())

setup()
