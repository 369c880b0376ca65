"""`randori train` and `randori resume`."""

import contextlib
import json
import logging
import shlex
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from randori.cli.program_name import get_program_name
from randori.cli.run_summary import build_json_summary, format_text_summary
from randori.cluster import training
from randori.cluster.progress_display import open_progress_display
from randori.cluster.status import RunStatus
from randori.conf import compose
from randori.conf.explain import explain_run
from randori.conf.interpolation import escape_references
from randori.conf.memory import check_memory_settings
from randori.conf.overrides import expand_experiment, parse_overrides
from randori.conf.sweep import expand_sweep
from randori.core.errors import RandoriError
from randori.core.user_code import UserCodeError
from randori.runs.config import ConfigDict
from randori.runs.directory import RunDirectory
from randori.runs.files import resolve_persistent_path

log = logging.getLogger(__name__)

SWEEP_GAME_COUNT = 20  # In each pairing of the tournament that ranks a sweep of a board game.


def train_player(options: Namespace) -> int:
    if options.multirun:
        return _run_sweep(options)
    values = parse_overrides(options.overrides)
    if options.cfg:
        print(_format_config(values, options))
        return 0
    return _run_training(partial(training.start_run, values), options, options.start_time)


def resume_training(options: Namespace) -> int:
    values = expand_experiment(parse_overrides(options.overrides))
    return _run_training(
        partial(training.resume_run, options.run, values), options, options.start_time
    )


def _run_training(
    launch_run: Callable[[training.ElapsedSecondsFunction, training.StatusCallback], RunStatus],
    options: Namespace,
    start_time: float,
) -> int:
    """Train with a progress display, print the summary, and return the exit status."""
    try:
        # Output from an environment or an actor goes to stderr, so stdout has only the summary.
        with contextlib.redirect_stdout(sys.stderr), open_progress_display() as show_progress:
            status = launch_run(lambda: time.monotonic() - start_time, show_progress)
    except MemoryError as error:
        hint = "lower workers, or the algorithm's cache or replay window"
        raise RandoriError(f"out of memory: {error}; {hint}") from error
    stop_signal = getattr(signal.Signals, status.stopped_by or "", None)
    try:
        if options.json:
            print(json.dumps(build_json_summary(status)), flush=True)
        else:
            print(format_text_summary(status), flush=True)
    except OSError:
        if not stop_signal:  # After SIGHUP the terminal is closed; the exit status reports that.
            raise
    return 128 + stop_signal if stop_signal else 0


def _format_config(values: dict[str, Any], options: Namespace) -> str:
    config_dict, text = explain_run(values)
    return json.dumps(config_dict) if options.json else text


def _log_run_failure(name: str, error: Exception) -> None:
    log.error("%s failed: %s", name, error, exc_info=not isinstance(error, RandoriError | OSError))


def _assign_paths(
    config_dicts: dict[str, ConfigDict], key: str, default: str | None
) -> dict[str, str]:
    """Return a separate path for each run: its value of `key`, or else a subdirectory of that."""
    paths = {name: config_dict[key] or default for name, config_dict in config_dicts.items()}
    if len(set(paths.values())) == len(paths) > 1:  # As with `run_dir=runs/${seed}`.
        return {name: path for name, path in paths.items() if path}
    return {name: f"{path}/{name}" for name, path in paths.items() if path}


def _compose_sweep(values_by_run: dict[str, dict[str, Any]]) -> dict[str, ConfigDict]:
    """Return each run's config. A run whose user-defined code raises is logged and omitted."""
    config_dicts = {}
    for name, values in values_by_run.items():
        check_memory_settings(values)
        run_values = {key: value for key, value in values.items() if key != "stage"}
        try:
            config_dicts[name] = compose.compose_new_config(run_values)
        except UserCodeError as error:
            _log_run_failure(name, error)
    return config_dicts


def _print_sweep_summary(run_paths: list[str], failure_count: int, options: Namespace) -> None:
    """Rank the groups of runs. Under `--json` this goes to stderr, so stdout has one line a run."""
    # These modules import SciPy, which is slow and which a single run does not need.
    from randori.report.results import evaluate_runs
    from randori.report.runs import find_runs
    from randori.report.text import format_problems, format_rankings

    directories = [RunDirectory(resolve_persistent_path(path)) for path in run_paths]
    trained_paths = [
        str(directory.path) for directory in directories if directory.has_checkpoints()
    ]
    lines = [f"Failed runs: {failure_count}."] if failure_count else []
    if len(trained_paths) > 1:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                tasks = evaluate_runs(find_runs(trained_paths), SWEEP_GAME_COUNT, has_details=False)
        except RandoriError as error:
            log.warning("cannot rank the runs: %s", error)
        else:
            lines += format_problems(tasks) + format_rankings(tasks)
    if lines:
        print("", *lines, sep="\n", file=sys.stderr if options.json else sys.stdout, flush=True)


def _run_sweep(options: Namespace) -> int:
    """Train the runs sequentially. All settings are validated before the first run starts."""
    values_by_run = expand_sweep(options.overrides)
    if options.cfg:
        separator = "\n" if options.json else "\n---\n"
        print(separator.join(_format_config(values, options) for values in values_by_run.values()))
        return 0
    values_by_run = {name: expand_experiment(values) for name, values in values_by_run.items()}
    config_dicts = _compose_sweep(values_by_run)
    if not config_dicts:
        return 1

    has_run_paths = all(config_dict["run_dir"] for config_dict in config_dicts.values())
    default_root = None if has_run_paths else str(RunDirectory.create_timestamped("sweep").path)
    run_paths = _assign_paths(config_dicts, "run_dir", default_root)
    mirror_paths = _assign_paths(config_dicts, "mirror", None)
    for path in run_paths.values():
        RunDirectory(resolve_persistent_path(path)).require_unused()

    failure_count = len(values_by_run) - len(config_dicts)
    for name in config_dicts:
        values = values_by_run[name] | {"run_dir": escape_references(run_paths[name])}
        if name in mirror_paths:
            values["mirror"] = escape_references(mirror_paths[name])
        try:
            exit_status = _run_training(
                partial(training.start_run, values), options, time.monotonic()
            )
        except BrokenPipeError:  # Nothing reads the results of the remaining runs.
            raise
        except Exception as error:
            _log_run_failure(name, error)
            failure_count += 1
        else:
            if exit_status:  # A signal stopped the run.
                return exit_status
    _print_sweep_summary(list(run_paths.values()), failure_count, options)
    parent_paths = sorted({str(Path(path).parent) for path in run_paths.values()})
    print(f"Compare them: {get_program_name()} report {shlex.join(parent_paths)}", file=sys.stderr)
    return int(failure_count > 0)
