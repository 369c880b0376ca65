"""`randori.train`, and the run that it returns."""

import signal
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from randori.arena.agent import Agent, BoardAgent, load_agent
from randori.arena.player_factory import PlayerOptions
from randori.cluster import training
from randori.cluster.progress_display import open_progress_display
from randori.cluster.run_context import MetricsCallback
from randori.cluster.status import RunStatus
from randori.conf.overrides import SettingValues, parse_overrides
from randori.conf.python_values import convert_python_values
from randori.core.arrays import Metrics
from randori.runs.diagnosis import Finding, diagnose_run
from randori.runs.metrics import read_metrics

MetricsHook = Callable[[Metrics], object]  # The `on_metrics` argument of `randori.train`.


@dataclass(frozen=True)
class Run:
    """The result of a training run that has stopped. It can be used as a path."""

    path: Path
    summary: dict[str, Any]  # The output of `randori status --json`.
    metrics: list[Metrics]  # In a run with stages, the rows of the last stage.
    findings: list[Finding]  # The training problems that the metrics indicate.

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.summary['state']}, {self.summary['steps']:,} steps>"

    def __fspath__(self) -> str:
        return str(self.path)

    @cached_property
    def player(self) -> Agent | BoardAgent:
        return load_agent(self.path, PlayerOptions())

    def resume(
        self, *overrides: str, on_metrics: MetricsHook | None = None, **settings: Any
    ) -> Run:
        """Continue the run, as `randori resume` does."""
        values = _merge_settings(overrides, settings)
        return _run_training(partial(training.resume_run, self.path, values), on_metrics)


def _merge_settings(overrides: Sequence[str], settings: dict[str, Any]) -> SettingValues:
    """Combine `key=value` overrides with keyword `settings`, which take precedence."""
    return parse_overrides(overrides) | convert_python_values(settings)


class _HookCaller:
    """The caller of a `MetricsHook`. It holds the hook's exception until the run has saved."""

    def __init__(self, hook: MetricsHook | None) -> None:
        self._hook = hook
        self._has_requested_stop = False
        self.error: Exception | None = None

    def pass_row(self, row: Metrics) -> bool:
        """Return whether to stop. Once the hook has asked for that, it receives no more rows."""
        if self._hook and not self._has_requested_stop:
            try:
                response = self._hook(dict(row))
            except Exception as error:
                self.error = error
                response = True
            # A logger may return a count or a handle, so other true values do not stop the run.
            self._has_requested_stop = response is True or response is np.True_
        return self._has_requested_stop


def _run_training(
    launch: Callable[
        [training.ElapsedSecondsFunction, training.StatusCallback, MetricsCallback], RunStatus
    ],
    on_metrics: MetricsHook | None,
) -> Run:
    """Call `launch` with a progress display. A signal is re-raised after the run has saved."""
    start_time = time.monotonic()
    hook_caller = _HookCaller(on_metrics)
    with open_progress_display() as show_status:
        status = launch(lambda: time.monotonic() - start_time, show_status, hook_caller.pass_row)
    if status.stopped_by in signal.Signals.__members__:
        signal_number = signal.Signals[str(status.stopped_by)]
        if signal_number != signal.SIGINT:
            raise SystemExit(128 + signal_number)
        raise KeyboardInterrupt(f"the run in {status.run_directory.path} was interrupted")
    if hook_caller.error:
        raise hook_caller.error
    rows = read_metrics(status.current_directory.path)
    findings = diagnose_run(status.config, status.counters, rows)
    return Run(status.run_directory.path.absolute(), status.get_summary(), rows, findings)


def train(
    overrides: Sequence[str], settings: dict[str, Any], on_metrics: MetricsHook | None
) -> Run:
    values = _merge_settings(overrides, settings)
    return _run_training(partial(training.start_run, values), on_metrics)
