"""Checks the versions of Python and of the installed libraries, without importing the libraries."""

import contextlib
import importlib.metadata
import importlib.resources
import platform
import sys
import sysconfig
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from randori.cluster.doctor.results import CheckWarningError
from randori.core.errors import RandoriError

PYTHON_VERSION = (3, 14)
INSTALL_HINT = "run `pip install --constraint constraints.txt .` in Randori's clone"
MAX_LISTED_COUNT = 4  # The number of libraries that one message names.
_SUMMARY_LIBRARIES = ("ray", "torch", "numba", "onnxruntime")


def check_python() -> str:
    description = f"Python {platform.python_version()} at {sys.executable}"
    hint = "install Randori with a standard build of Python {}.{}".format(*PYTHON_VERSION)
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise RandoriError(f"{description} is free-threaded; {hint}")
    if sys.version_info[:2] != PYTHON_VERSION:
        raise RandoriError(f"{description} is not supported; {hint}")
    return description


def read_requirements() -> list[str]:
    """Returns Randori's requirements, from its clone or else from its installed metadata."""
    project_path = Path(str(importlib.resources.files("randori"))).with_name("pyproject.toml")
    with contextlib.suppress(FileNotFoundError, KeyError):
        project = tomllib.loads(project_path.read_text(encoding="utf-8"))["project"]
        if project["name"] == "randori":
            return list(project["dependencies"])
    return [
        str(requirement)
        for requirement in _select_requirements(importlib.metadata.requires("randori"), extra="")
    ]


def _select_requirements(texts: Sequence[str] | None, extra: str) -> list[Requirement]:
    """Returns the requirements whose markers hold on this machine with `extra`."""
    return [
        requirement
        for requirement in map(Requirement, texts or ())
        if not requirement.marker or requirement.marker.evaluate({"extra": extra})
    ]


def _find_version(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def _find_unmet_requirements(requirements: Sequence[str]) -> Iterator[str]:
    """Yields a description of each direct or transitive requirement that is not met."""
    pending = [("Randori", requirement) for requirement in _select_requirements(requirements, "")]
    visited = set()
    for dependent_name, requirement in pending:  # The loop appends to `pending`.
        name = canonicalize_name(requirement.name)
        version = _find_version(name)
        if version is None:
            yield f"{name} is missing"
            continue
        if not requirement.specifier.contains(version, prereleases=True):
            yield f"{name} is {version}, but {dependent_name} needs {requirement.specifier}"
        for extra in requirement.extras or {""}:
            if (name, extra) not in visited:
                visited.add((name, extra))
                children = _select_requirements(importlib.metadata.requires(name), extra)
                pending += [(name, child) for child in children]


def _join_first(descriptions: Sequence[str]) -> str:
    omitted_count = len(descriptions) - MAX_LISTED_COUNT
    suffix = f"; and {omitted_count} more" if omitted_count > 0 else ""
    return "; ".join(descriptions[:MAX_LISTED_COUNT]) + suffix


def get_library_versions(requirements: Sequence[str]) -> dict[str, str]:
    """Returns the version of each installed requirement, without a suffix such as `+cpu`."""
    names = [Requirement(text).name for text in requirements]
    return {name: Version(version).public for name in names if (version := _find_version(name))}


def check_libraries(requirements: Sequence[str], head_versions: Mapping[str, str]) -> str:
    """On a cluster, `head_versions` is the result of `get_library_versions` on the head."""
    if unmet := list(dict.fromkeys(_find_unmet_requirements(requirements))):
        raise RandoriError(f"{_join_first(unmet)}; {INSTALL_HINT}")
    versions = get_library_versions(requirements)
    differences = [
        f"{name} is {version}, but {head_versions[name]} on the head"
        for name, version in versions.items()
        if head_versions.get(name, version) != version
    ]
    if differences:
        raise CheckWarningError(f"{_join_first(differences)}; on every node, {INSTALL_HINT}")
    return ", ".join(f"{name} {versions[name]}" for name in _SUMMARY_LIBRARIES if name in versions)


def check_local_libraries() -> str:
    return check_libraries(read_requirements(), head_versions={})
