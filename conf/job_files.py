"""Copies the local files that a run's settings name into a Ray job's working directory."""

import importlib.util
import shutil
from importlib.machinery import PathFinder
from pathlib import Path

from randori.conf.overrides import SettingValues
from randori.core import user_code
from randori.core.builtin_classes import BUILTIN_CLASS_PATHS
from randori.core.errors import RandoriError
from randori.core.local_imports import collect_sources, read_source
from randori.core.settings import TARGET
from randori.runs.config import Config
from randori.runs.directory import load_player_checkpoint
from randori.runs.stages import parse_record_paths

MAX_JOB_BYTES = 100 << 20  # Ray's limit on a job's working directory.
_INIT_FILE_NAME = "init.safetensors"


def is_local_player(name: str) -> bool:
    """Whether `name`, a path or RUN:STAGE, exists on this machine."""
    run_name = name.rpartition(":")[0] or name
    return Path(name).expanduser().exists() or Path(run_name).expanduser().exists()


def _copy_path(source: Path, target: Path) -> None:
    """Copy a file or a directory, unless it exceeds `MAX_JOB_BYTES`."""
    paths = [source] if source.is_file() else source.rglob("*")
    if sum(path.stat().st_size for path in paths if path.is_file()) > MAX_JOB_BYTES:
        raise RandoriError(
            f"{source} is over {MAX_JOB_BYTES >> 20} MB, too large for a job; "
            f"copy it to the head, and name a path that exists only there"
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_file():
        shutil.copy(source, target)
    else:
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, target, ignore=ignore, dirs_exist_ok=True)


def _copy_python_file(path: Path, job_directory: Path) -> None:
    """Copy a Python file, and the local modules that it imports."""
    for name, source in collect_sources(path.name, read_source(path), path.parent).sources.items():
        if not (target := job_directory / name).exists():
            _copy_path(path.parent / name, target)
        elif read_source(target) != source:
            raise RandoriError(f"two different files are both called {name}; rename one")


def _copy_user_module(module_name: str, job_directory: Path) -> None:
    """Copy the top-level module, unless it is in site-packages, which the cluster must provide."""
    top_name = module_name.partition(".")[0]
    spec = importlib.util.find_spec(top_name) or PathFinder.find_spec(top_name, [str(Path.cwd())])
    if not (spec and spec.origin):
        return
    origin = Path(spec.origin)
    source = origin.parent if origin.name == "__init__.py" else origin
    if "site-packages" in origin.parts or source.name == "randori":
        return
    if source.suffix == ".py":
        _copy_python_file(source, job_directory)
    else:
        _copy_path(source, job_directory / source.name)


def _copy_init_checkpoint(player_name: str, job_directory: Path) -> str:
    checkpoint = load_player_checkpoint(player_name)
    Config.from_dict(
        checkpoint.config
    )  # Raises if the checkpoint names code that is not trusted here.
    checkpoint.save(job_directory / _INIT_FILE_NAME)
    return _INIT_FILE_NAME


def _copy_records(records: str, job_directory: Path) -> str:
    """Copy the paths in `records` that exist locally, and return the setting's new value."""
    names = parse_record_paths(records)
    for index, name in enumerate(names):
        if (source := Path(name).expanduser()).exists():
            # A comma would split the name when the setting is parsed again.
            names[index] = f"records/{index}/{source.resolve().name.replace(',', '_')}"
            _copy_path(source, job_directory / names[index])
    return ",".join(names)


def _copy_user_code(key: str, value: str, job_directory: Path) -> str:
    """Copy the Python file or module that `value` names, and return the setting's new value."""
    stem, separator, class_name = value.partition(".py:")
    source = Path(f"{stem}.py" if separator else value).expanduser()
    if source.suffix == ".py":
        _copy_python_file(source, job_directory)
        return f"{source.name}:{class_name}" if separator else source.name
    is_module_env_id = ":" in value and not value.startswith("openspiel:")
    if is_module_env_id or key.endswith(f".{TARGET}"):
        _copy_user_module(value.removeprefix("pettingzoo:").partition(":")[0], job_directory)
    return value


def copy_job_files(values: SettingValues, job_directory: Path) -> SettingValues:
    """Copy the local files that `values` name, and return settings that name the copies."""
    values = dict(values)
    if values.get("init") and is_local_player(values["init"]):
        values["init"] = _copy_init_checkpoint(values["init"], job_directory)
    if values.get("records"):
        values["records"] = _copy_records(values["records"], job_directory)
    for _, name in user_code.find_external_references(values.get("env.wrappers"), "env.wrappers"):
        if name.replace(":", "_", 1).replace(".", "_").isidentifier():  # It is `module:Class`.
            _copy_user_module(name.partition(":")[0], job_directory)
    for key, value in values.items():
        can_name_code = key in ("env", "env.id") or key.endswith(f".{TARGET}")
        can_name_code |= key == "evaluation.opponent" and user_code.is_file_target(str(value))
        if can_name_code and value is not None and str(value) not in BUILTIN_CLASS_PATHS:
            values[key] = _copy_user_code(key, value, job_directory)
    return values
