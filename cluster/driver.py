"""The driver, which steps a runtime, writes the run directory, and decides when a run ends."""

import contextlib
import copy
import logging
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import redis

from randori.actors.evaluator import EvaluationResult
from randori.cluster.best_checkpoint import BestCheckpointTracker
from randori.cluster.progress_text import format_progress_line
from randori.cluster.redis.replay_persistence import ReplayPersistence
from randori.cluster.run_context import RunContext, StartupInterruptedError
from randori.cluster.runtime import ActorInitArgs, LearnerRestartRequest, RuntimeEvent, StepRequest
from randori.cluster.status import RunStatus
from randori.core.arrays import Arrays, Metrics
from randori.core.errors import DivergedError, RandoriError
from randori.learner.learner import LearnerReport, get_checkpoint_weights
from randori.replay.transport import RedisConnectionInfo
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import PASSWORD_VARIABLE, Config
from randori.runs.directory import RunDirectory
from randori.runs.metrics import MetricsLog

log = logging.getLogger(__name__)

HEALTH_CHECK_INTERVAL_SECONDS = 1.0  # Each health check also writes status.json.
GROWTH_PAUSE = "growth"  # The stop reason after which the run continues with a larger network.


class Driver:
    """The control loop of one run or stage.

    It trains from `checkpoint`, with that checkpoint's config, until a `stop.*` setting or the
    user ends the run.
    """

    def __init__(
        self,
        context: RunContext,
        run_directory: RunDirectory,
        checkpoint: Checkpoint,
        stage_inputs: Arrays,
        show_status: Callable[[RunStatus], None],
    ) -> None:
        counters = checkpoint.counters
        self._context = context
        self._run_directory = run_directory
        self._stage_inputs = stage_inputs
        self._show_status = show_status
        self._config_dict = checkpoint.config
        self._config = Config.from_dict(checkpoint.config)
        self._status = RunStatus(self._config, context.run_directory, counters)
        context.status = self._status

        self._last_checkpoint = checkpoint
        self._has_saved_checkpoint = False
        self._timer_offset = counters.seconds - context.previous_stage_seconds
        self._next_health_check_seconds = 0.0
        self._next_evaluation_step = counters.steps + self._config.evaluation.every_steps
        self._next_evaluation_seconds = 0.0  # The delay that `evaluation.time_share` requires.
        self._incarnation = counters.incarnation  # The value that the latest learner started from.
        self._growth_progress = math.inf
        self._is_learner_done = False
        self._needs_learner_restart = False
        self._logged_error_topics: set[str] = set()

    def _read_run_seconds(self) -> float:
        """Returns the active time of this run or stage, including that of earlier commands."""
        return self._context.timer.read_seconds() + self._timer_offset

    def run(self, growth_progress: float = math.inf) -> RunStatus:
        """Trains until a stop condition holds, and returns the final status.

        It also stops, with GROWTH_PAUSE, once it has used `growth_progress` of the budget.
        """
        self._growth_progress = growth_progress
        with contextlib.ExitStack() as exit_stack:
            try:
                self._start_components(exit_stack)
            except StartupInterruptedError:
                self._status.stopped_by = self._context.poll_stop_request() or "stop.minutes"
            except redis.AuthenticationError as error:
                hint = f"set {PASSWORD_VARIABLE} or redis.password_file"
                raise RandoriError(f"Redis rejected the password; {hint}") from error
            except redis.RedisError as error:
                raise RandoriError(f"Redis failed: {error}") from error
            else:
                self._run_training()
        self._require_first_update()
        self._context.previous_stage_seconds = self._status.counters.seconds - self._timer_offset
        return self._status

    def _require_first_update(self) -> None:
        """Raises if `stop.minutes` ended the run before its first update."""
        status = self._status
        has_trained = self._has_saved_checkpoint and status.counters.updates > 0
        if has_trained or status.stopped_by != "stop.minutes":
            return
        stage = f" in stage {self._config.stage}" if self._config.stage else ""
        cause = "; ".join(status.registry.active_errors.values())
        command = "resume" if self._context.run_directory.has_checkpoints() else "train again"
        raise RandoriError(
            f"stop.minutes ran out before any training{stage}: "
            f"{cause or 'start-up and acting used all of it'}; {command} with a larger stop.minutes"
        )

    def _start_components(self, exit_stack: contextlib.ExitStack) -> None:
        """Restores the replay window, and starts the runtime, the metrics log and the learner."""
        context = self._context
        run_directory = self._run_directory
        checkpoint = self._last_checkpoint

        server = context.redis_server
        connection_info = RedisConnectionInfo(server.url, run_directory.key_prefix, server.password)
        self._replay = ReplayPersistence(
            connection_info, run_directory.replay_archive, server.ensure_running
        )
        exit_stack.callback(self._replay.close)
        self._replay.restore_window(checkpoint.counters)

        self._best_tracker = BestCheckpointTracker(
            self._config_dict, self._config, run_directory, self._replay.set_champion
        )
        init_args = ActorInitArgs(
            self._config_dict, connection_info, checkpoint, self._stage_inputs
        )
        self._runtime = context.create_runtime(init_args)
        exit_stack.callback(self._runtime.close)
        self._runtime.registry.restart_counts = Counter(checkpoint.counters.restarts)

        self._status.registry = self._runtime.registry
        self._status.dashboard_description = context.dashboard_description
        self._status.best_score = self._best_tracker.score
        self._metrics_log = MetricsLog(run_directory.path, checkpoint.counters.steps)
        exit_stack.callback(self._metrics_log.close)
        with context.signals.allow_interrupt():
            self._runtime.start_learner(checkpoint)

    def _run_training(self) -> None:
        status = self._status
        try:
            status.stopped_by = self._get_stop_reason()
            while not status.stopped_by:
                self._step_runtime()
                status.stopped_by = self._get_stop_reason()
            if not self._has_saved_checkpoint:
                return  # The run was interrupted before the learner had any state to save.
            self._handle_events(self._runtime.stop_training())
        except DivergedError:
            raise
        except Exception:
            # With `runtime=inline`, the exception may have left the learner in mid-update.
            if self._has_saved_checkpoint and self._config.runtime == "ray":
                with contextlib.suppress(Exception):  # The original exception is reported.
                    self._save_checkpoint()
            raise
        self._save_checkpoint()
        status.counters = self._last_checkpoint.counters
        if status.stopped_by in ("stop.minutes", "stop.steps") and status.counters.steps:
            self._evaluate_final_weights()

    def _evaluate_final_weights(self) -> None:
        events = []
        with self._context.signals.allow_interrupt():
            events = self._runtime.evaluate_weights(get_checkpoint_weights(self._last_checkpoint))
        self._handle_events(events)

    def _step_runtime(self) -> None:
        """Runs one time slice, and then the health check and the checkpoint if they are due."""
        status = self._status
        run_seconds = self._read_run_seconds()
        status.requested_workers = self._context.requested_workers or self._config.workers
        may_evaluate = run_seconds >= self._next_evaluation_seconds
        request = StepRequest(
            run_seconds=run_seconds,
            requested_workers=status.requested_workers,
            next_evaluation_step=self._next_evaluation_step if may_evaluate else math.inf,
            first_required_record=self._last_checkpoint.counters.first_kept,
            progress_line=format_progress_line(status),
        )
        self._handle_events(self._runtime.step(request))
        if self._read_run_seconds() >= self._next_health_check_seconds:
            self._check_health()
            self._next_health_check_seconds = (
                self._read_run_seconds() + HEALTH_CHECK_INTERVAL_SECONDS
            )
        self._show_status(status)
        checkpoint_age = self._read_run_seconds() - self._last_checkpoint.counters.seconds
        if self._has_saved_checkpoint and checkpoint_age >= self._config.checkpoints.every_seconds:
            self._save_checkpoint()

    def _check_health(self) -> None:
        """Checks Redis, restarts the learner if necessary, and publishes the status."""
        status = self._status
        replay = self._replay
        replay.check_health(status.counters.cursor, status.registry)
        if replay.are_keys_missing or (self._needs_learner_restart and not replay.error_message):
            self._restart_learner()
        self._log_new_errors()
        status.counters.restarts = dict(status.registry.restart_counts)
        self._context.publish_status(status)

    def _log_new_errors(self) -> None:
        """Adds the driver's Redis error to the active errors, and logs each of those once."""
        active_errors = self._status.registry.active_errors
        active_errors.pop("driver", None)
        if self._replay.error_message:
            active_errors["driver"] = self._replay.error_message
        for topic in active_errors.keys() - self._logged_error_topics:
            log.warning("%s", active_errors[topic])
        self._logged_error_topics = set(active_errors)

    def _restart_learner(self) -> None:
        """Restarts the learner from the latest checkpoint.

        If the current learner is alive, a checkpoint is saved first. Otherwise its updates since
        the last checkpoint are lost.
        """
        if self._has_saved_checkpoint and self._status.registry.learner:
            self._save_checkpoint()
        self._runtime.stop_learner()
        self._needs_learner_restart = True  # It stays set if Redis fails below.
        saved_counters = self._last_checkpoint.counters
        if self._status.counters.steps > saved_counters.steps:
            self._metrics_log.rewind(saved_counters.steps)
        self._status.counters = copy.copy(saved_counters)

        self._incarnation += 1
        counters = copy.copy(saved_counters)
        counters.incarnation = self._incarnation
        with self._replay.suppress_redis_errors():
            if self._replay.are_keys_missing or not self._replay.is_window_complete:
                self._replay.restore_window(counters)
            self._runtime.start_learner(replace(self._last_checkpoint, counters=counters))
            self._needs_learner_restart = False
            self._is_learner_done = False

    def _get_stop_reason(self) -> str | None:
        return self._context.poll_stop_request() or self._get_reached_limit()

    def _get_reached_limit(self) -> str | None:
        """Returns the name of the `stop.*` setting that ends the run now, if any."""
        context = self._context
        stop = self._config.stop
        best_score = self._status.best_score
        if context.timer.read_seconds() >= context.signals.deadline:
            return "stop.minutes"
        if not self._has_saved_checkpoint:
            return None
        if stop.return_ is not None and best_score is not None and best_score >= stop.return_:
            return "stop.return"
        if self._is_learner_done:
            return "stop.steps"
        is_time_used = (
            context.timer.read_seconds() >= context.budget_end_seconds
            or stop.compute_progress(0, self._read_run_seconds()) >= 1
        )
        # Until `signals.deadline`, a run or stage that has no update yet continues.
        counters = self._status.counters
        if not counters.updates:
            return None
        if is_time_used:
            return "stop.minutes"
        progress = stop.compute_progress(counters.steps, self._read_run_seconds())
        return GROWTH_PAUSE if progress >= self._growth_progress else None

    def _handle_events(self, events: list[RuntimeEvent]) -> None:
        for event in events:
            if isinstance(event, LearnerRestartRequest):
                self._needs_learner_restart = True
            elif isinstance(event, EvaluationResult):
                self._handle_evaluation(event)
            else:
                self._handle_learner_report(event)

    def _handle_learner_report(self, report: LearnerReport) -> None:
        status = self._status
        status.counters = report.counters
        status.counters.restarts = dict(status.registry.restart_counts)
        status.replay_usage = report.replay_usage
        self._is_learner_done = report.is_done
        for row in report.metric_rows:
            self._log_metrics(row | status.get_busy_fractions())
        if not self._has_saved_checkpoint:
            self._save_initial_state()

    def _save_initial_state(self) -> None:
        """Saves the config, now that a learner has accepted it, and the first checkpoint."""
        if self._config.stage:
            workers = self._status.requested_workers
            self._run_directory.write_config(self._config_dict | {"workers": workers})
        self._context.write_config()
        self._save_checkpoint()
        if self._has_saved_checkpoint:
            self._best_tracker.initialize_champion(self._last_checkpoint)

    def _handle_evaluation(self, result: EvaluationResult) -> None:
        run_seconds = round(self._read_run_seconds(), 3)
        settings = self._config.evaluation
        interval_count = self._status.counters.steps // settings.every_steps
        self._next_evaluation_step = (interval_count + 1) * settings.every_steps
        if not self._config.is_repeatable:
            idle_seconds = result.cpu_seconds * (1 / settings.time_share - 1)
            self._next_evaluation_seconds = run_seconds + idle_seconds
        row = {"steps": result.weights.version.steps, "seconds": run_seconds}
        self._log_metrics(row | result.metrics)
        self._reevaluate_best_weights()
        self._best_tracker.update_best(result)
        self._status.best_score = self._best_tracker.score

    def _reevaluate_best_weights(self) -> None:
        """Updates the saved best score if it was measured with other `evaluation` settings."""
        weights = self._best_tracker.get_weights_to_reevaluate()
        if weights is None:
            return
        with self._context.signals.allow_interrupt():
            for event in self._runtime.evaluate_weights(weights):
                if isinstance(event, EvaluationResult) and event.weights.version == weights.version:
                    self._best_tracker.update_saved_score(event)

    def _log_metrics(self, row: Metrics) -> None:
        self._metrics_log.write_row(row)
        self._status.latest_metrics.update(row)
        self._context.publish_metrics(row)

    def _save_checkpoint(self) -> None:
        """Saves the learner's state and the replay window.

        Without a learner, the last checkpoint is saved again with the current time and restarts.
        """
        previous = self._last_checkpoint
        checkpoint = self._runtime.create_checkpoint()
        if checkpoint is None:
            if not self._has_saved_checkpoint:
                return
            checkpoint = replace(previous, counters=copy.copy(previous.counters))
        counters = checkpoint.counters
        counters.seconds = self._read_run_seconds()
        counters.restarts = dict(self._status.registry.restart_counts)
        retains_all_records = self._config.checkpoints.retain_all_games and not self._config.stage
        first_record = 1 if retains_all_records else counters.first_kept
        try:
            with self._replay.suppress_redis_errors():
                self._replay.archive_records(first_record, counters.cursor)
        finally:  # The weights are saved even if their latest records cannot be.
            self._run_directory.save_checkpoint(checkpoint, self._config.checkpoints)
        has_advanced = self._has_saved_checkpoint and counters.steps > previous.counters.steps
        if has_advanced and not retains_all_records:
            # The previous checkpoint retains its window, in case the new one is corrupted.
            self._run_directory.replay_archive.drop_segments_before(previous.counters.first_kept)
        self._last_checkpoint = checkpoint
        self._has_saved_checkpoint = True
        if self._context.mirror:
            self._context.mirror.schedule_copy()
