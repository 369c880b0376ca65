"""Finds the runs to report on, and reads their settings, metrics and states."""

import logging
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from randori.algorithms.base import Assembly
from randori.core.arrays import Metrics
from randori.core.directory_walk import walk_directories
from randori.core.errors import RandoriError
from randori.runs.config import Config, flatten_config
from randori.runs.counters import Counters
from randori.runs.directory import RunDirectory, locate_player
from randori.runs.metrics import read_metrics
from randori.runs.run_state import RunState, read_run_state

log = logging.getLogger(__name__)

# These settings do not affect a run's results, so they are not compared.
_IGNORED_KEY_PREFIXES = ("run_dir", "mirror", "code.", "redis.", "ray.address")
_PROGRESS_COUNTERS = ("steps", "episodes", "updates", "seconds")


@dataclass(frozen=True, eq=False)
class RunData:
    """A run or one of its stages, as it was when it was read."""

    name: str
    directory: RunDirectory
    config: Config
    settings: dict[str, Any]  # By dotted key. A stage has those of its parent run.
    saved_counters: Counters  # Of the latest checkpoint.
    metrics_rows: list[Metrics]
    state: RunState

    @property
    def counters(self) -> Counters:
        """The latest totals. The metrics of a live or killed run are ahead of its checkpoint."""
        row = next((row for row in reversed(self.metrics_rows) if "updates" in row), {})
        if row.get("steps", 0) <= self.saved_counters.steps:
            return self.saved_counters
        totals = {name: row[name] for name in _PROGRESS_COUNTERS if name in row}
        return msgspec.structs.replace(self.saved_counters, **totals)


class FoundRuns(NamedTuple):
    """The runs and stages that were read, and the error of each path that was not."""

    runs: list[RunData]
    errors: dict[str, str]


def record_error(errors: dict[str, str], name: str, error: Exception) -> None:
    """Log that `name` is omitted from the report, and add its error to `errors`."""
    is_expected = isinstance(error, RandoriError | OSError)
    errors[name] = str(error) if is_expected else f"{type(error).__name__}: {error}"
    log.warning("skipped %s: %s", name, errors[name])


def _read_trained_part(directory: RunDirectory, parent: RunDirectory) -> RunData | None:
    """Read a stage or a main phase, with a state that only its own checkpoint determines."""
    checkpoint = directory.load_latest_checkpoint()
    if checkpoint is None:
        return None
    config = Config.from_dict(directory.read_config())
    counters = checkpoint.counters
    progress = config.stop.compute_progress(counters.steps, counters.seconds)
    return RunData(
        name=parent.path.resolve().name + (f":{config.stage}" if config.stage else ""),
        directory=directory,
        config=config,
        settings=_read_settings(parent),
        saved_counters=counters,
        metrics_rows=read_metrics(directory.path),
        state=RunState("finished" if progress >= 1 and counters.updates else "stopped"),
    )


def _read_settings(run_directory: RunDirectory) -> dict[str, Any]:
    settings = flatten_config(run_directory.read_config())
    return {key: value for key, value in settings if not key.startswith(_IGNORED_KEY_PREFIXES)}


def _assemble_stages(run_directory: RunDirectory, config: Config, stages: list[RunData]) -> RunData:
    """Return the entry of the player that an `Assembly` builds from all of its stages."""
    totals: dict[str, Any] = {
        name: sum(getattr(stage.counters, name) for stage in stages) for name in _PROGRESS_COUNTERS
    }
    return replace(
        stages[-1],
        name=run_directory.path.resolve().name,
        directory=run_directory,
        config=config,
        saved_counters=Counters(**totals),
        metrics_rows=[],
    )


def _read_run(run_directory: RunDirectory) -> list[RunData]:
    """Return each stage that has a checkpoint, and then the run itself if it has a player."""
    config = Config.from_dict(run_directory.read_config())
    has_parent = config.stage and run_directory.parent_run.has_config()
    parent = run_directory.parent_run if has_parent else run_directory
    state = read_run_state(parent.path)
    directories = [*map(run_directory.get_stage_directory, config.stages), run_directory]
    parts = [part for directory in directories if (part := _read_trained_part(directory, parent))]
    if not parts:
        raise RandoriError(f"{run_directory.path} has no checkpoint yet")
    if isinstance(config.algorithm, Assembly) and len(parts) == len(config.stages):
        parts.append(_assemble_stages(run_directory, config, parts))
    if state is None:
        return parts
    # The last part also has the state, because a stage that failed to start is not among them.
    return [
        replace(part, state=state)
        if part.config.stage == state.stage or (part is parts[-1] and not has_parent)
        else part
        for part in parts
    ]


def _find_run_directories(root: Path) -> Iterator[RunDirectory]:
    for directory, subdirectory_names, _ in walk_directories(root):
        subdirectory_names.sort(key=_split_numbers)
        run_directory = RunDirectory(directory)
        if run_directory.has_config():
            subdirectory_names.clear()
            yield run_directory


def _split_numbers(text: str) -> list[int | str]:
    """Return a sort key that orders numbers by value, so that "2" precedes "10"."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", text)]


def _make_names_unique(runs_by_path: dict[Path, list[RunData]]) -> list[RunData]:
    """Prefix the names of runs with their parent directories, where two names are equal."""
    name_counts = Counter(run.name for runs in runs_by_path.values() for run in runs)
    root = os.path.commonpath([path.parent for path in runs_by_path])
    return [
        replace(run, name=str(path.parent.relative_to(root) / run.name))
        if name_counts[run.name] > 1
        else run
        for path, runs in runs_by_path.items()
        for run in runs
    ]


def find_runs(names: Sequence[str]) -> FoundRuns:
    """Each name is a run, RUN:STAGE, or a directory with runs at any depth, such as a sweep's.

    If there are several runs, one that cannot be read is skipped with a warning.
    """
    run_directories: list[RunDirectory] = []
    for root in map(locate_player, names):
        found_directories = list(_find_run_directories(root)) if root.is_dir() else []
        if not found_directories:
            RunDirectory(root).read_config()  # It raises, and states what `root` lacks.
        run_directories += found_directories

    runs_by_path: dict[Path, list[RunData]] = {}
    errors: dict[str, str] = {}
    for run_directory in run_directories:
        try:
            runs_by_path[run_directory.path.resolve()] = _read_run(run_directory)
        except Exception as error:  # Damaged files and user code can raise anything.
            if len(run_directories) == 1:
                raise
            record_error(errors, str(run_directory.path), error)
    if not runs_by_path:
        raise RandoriError(f"no run in {', '.join(map(str, names))} can be loaded")
    return FoundRuns(_make_names_unique(runs_by_path), errors)
