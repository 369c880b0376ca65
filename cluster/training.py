"""Starts and resumes runs. The command line is a thin layer over this."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from randori.cluster.driver import GROWTH_PAUSE, Driver
from randori.cluster.run_context import MetricsCallback, RunContext, open_run_context
from randori.cluster.status import RunStatus
from randori.conf import compose, targets
from randori.conf.memory import check_memory_settings
from randori.conf.overrides import SettingValues, expand_experiment
from randori.core.arrays import Arrays, select_key_prefix
from randori.core.errors import RandoriError
from randori.games.contract import check_game
from randori.games.game import Game
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config, ConfigDict, merge_configs
from randori.runs.counters import Counters
from randori.runs.directory import ID_FILE_NAME, RunDirectory, load_player_checkpoint
from randori.runs.files import resolve_persistent_path
from randori.runs.growth import grow_checkpoint
from randori.runs.metrics import read_metrics
from randori.runs.mirror import Mirror, MirrorStore, restore_run
from randori.runs.ownership import Ownership
from randori.runs.recovery import find_damaged_files, quarantine_file, require_resumable
from randori.runs.replay_archive import SEGMENT_SUFFIX
from randori.runs.stages import StagePipeline, make_stage_config
from randori.runs.transfer import transfer_weights

StatusCallback = Callable[[RunStatus], None]
ElapsedSecondsFunction = Callable[
    [], float
]  # Seconds since the command began, since start-up is active time.


def _load_initial_weights(config_dict: ConfigDict) -> Arrays:
    """Load the weights that `init` provides for this run or stage. They may be empty."""
    if not config_dict["init"]:
        return {}
    checkpoint = load_player_checkpoint(config_dict["init"])
    weights = checkpoint.weights
    stage_name = config_dict.get("stage")
    if stage_name is None:
        return transfer_weights(
            weights, Config.from_dict(checkpoint.config), Config.from_dict(config_dict)
        )
    # The weights of a player without stages have no prefix, and initialise only a supervised stage.
    is_supervised = stage_name in ("sl", "distill")
    return select_key_prefix(stage_name, weights) or (weights if is_supervised else {})


def _load_resume_checkpoint(run_directory: RunDirectory) -> Checkpoint | None:
    """Load the latest checkpoint. Its `score` is set to the last Elo rating logged before it."""
    if not (checkpoint := run_directory.load_latest_checkpoint()):
        return None
    elo_ratings = [
        row["elo"]
        for row in read_metrics(run_directory.path)
        if row["steps"] <= checkpoint.counters.steps and "elo" in row
    ]
    return replace(checkpoint, score=elo_ratings[-1] if elo_ratings else None)


def _get_used_budget(run_directory: RunDirectory, stages: StagePipeline) -> tuple[int, float]:
    """Return the steps and seconds that count against `stop.steps` and `stop.minutes`."""
    if checkpoint := run_directory.load_latest_checkpoint():
        return checkpoint.counters.steps, checkpoint.counters.seconds
    return stages.get_used_budget()


def _make_initial_checkpoint(
    config_dict: ConfigDict, run_directory: RunDirectory, stages: StagePipeline
) -> Checkpoint:
    """Return the start of the main phase, with the weights of the last stage or else of `init`."""
    if stage_names := list(config_dict["stages"]):
        weights = (
            run_directory.get_stage_directory(stage_names[-1]).load_player_checkpoint().weights
        )
    else:
        weights = _load_initial_weights(config_dict)
    _, stage_seconds = stages.get_used_budget()
    return Checkpoint(config_dict, Counters(seconds=stage_seconds), weights, {})


def _run_drivers(
    run_context: RunContext,
    config_dict: ConfigDict,
    stages: StagePipeline,
    selected_stage: str | None,
    on_status: StatusCallback,
) -> RunStatus:
    """Train each pending stage, and then the main phase if the algorithm has one."""
    run_directory = run_context.run_directory
    used_seconds = 0.0 if selected_stage else _get_used_budget(run_directory, stages)[1]
    run_context.start_budget(used_seconds)
    initial_size = run_context.pin_network_size()
    for stage_config, stage_directory in stages.iterate_pending_stages(selected_stage):
        initial = Checkpoint(stage_config, Counters(), _load_initial_weights(stage_config), {})
        checkpoint = _load_resume_checkpoint(stage_directory) or initial
        checkpoint = replace(checkpoint, config=stage_config)
        stage_inputs = stages.load_stage_inputs(stage_config["stage"])
        status = Driver(run_context, stage_directory, checkpoint, stage_inputs, on_status).run()
        if request := run_context.poll_stop_request():
            status.stopped_by = request
            return status
    if selected_stage or not stages.has_main_phase:
        return status
    initial_config = merge_configs(config_dict, {"network": initial_size})
    while True:
        checkpoint = _load_resume_checkpoint(run_directory) or _make_initial_checkpoint(
            initial_config, run_directory, stages
        )
        best = run_directory.load_best_checkpoint()
        checkpoint, growth_progress = grow_checkpoint(checkpoint, config_dict, best)
        status = Driver(run_context, run_directory, checkpoint, {}, on_status).run(growth_progress)
        if status.stopped_by != GROWTH_PAUSE:
            return status


def _recover_damaged_files(run_directory: RunDirectory, mirror: Mirror | None) -> None:
    """Restore each damaged file from `mirror`, or else quarantine it."""
    for path in list(find_damaged_files(run_directory)):
        is_repaired = mirror and mirror.repair_file(path)
        # A damaged segment stays, since the messages before the damage are usable.
        if not is_repaired and path.suffix != SEGMENT_SUFFIX:
            quarantine_file(path)


def _train_locked_run(
    config_dict: ConfigDict,
    run_directory: RunDirectory,
    ownership: Ownership,
    selected_stage: str | None,
    get_elapsed_seconds: ElapsedSecondsFunction,
    on_status: StatusCallback,
    on_metrics: MetricsCallback | None,
) -> RunStatus:
    """Claim the mirror, which is the last validation, and only then change the run directory."""
    stages = StagePipeline(config_dict, run_directory)
    Config.from_dict(config_dict).check_evaluable()
    for stage_name in config_dict["stages"]:
        Config.from_dict(make_stage_config(config_dict, stage_name)).check_evaluable()
    if selected_stage:
        stages.require_trainable(selected_stage)
    run_directory.pin_id(ownership)
    with contextlib.ExitStack() as exit_stack:
        mirror = None
        if config_dict["mirror"]:
            mirror = Mirror(MirrorStore(config_dict["mirror"]), run_directory, ownership)
            exit_stack.enter_context(mirror.claim_store())
        if config_dict["stages"]:
            stages.load_records()  # Before signals are handled, so that Ctrl-C exits at once.
        _recover_damaged_files(run_directory, mirror)
        run_context = exit_stack.enter_context(
            open_run_context(config_dict, run_directory, mirror, get_elapsed_seconds())
        )
        run_context.on_metrics = on_metrics
        if selected_stage:
            exit_stack.enter_context(stages.back_up_stage(selected_stage))
        return _run_drivers(run_context, config_dict, stages, selected_stage, on_status)


def _make_mirror_absolute(config_dict: ConfigDict) -> ConfigDict:
    if not config_dict["mirror"]:
        return config_dict
    return config_dict | {"mirror": MirrorStore(config_dict["mirror"]).absolute_url}


def _require_same_mirror(url: str, run_directory: RunDirectory) -> None:
    """Reject a relative `mirror`, as format 1 may store, if it is not in the working directory."""
    store = MirrorStore(url)
    is_relative = not resolve_persistent_path(url.removeprefix("file://")).is_absolute()
    if store.local_path and is_relative and not (store.local_path / ID_FILE_NAME).is_file():
        raise RandoriError(
            f"{run_directory.path} has the relative mirror {url}, which is not in this working "
            f"directory; give its full path as mirror=PATH, or mirror=null"
        )


def _validate_resume(
    saved_config: ConfigDict,
    config_dict: ConfigDict,
    run_directory: RunDirectory,
    selected_stage: str | None,
) -> None:
    """Raise `RandoriError` if resuming would lose data or store a wrong config. No file changes."""
    stages = StagePipeline(config_dict, run_directory)
    require_resumable(run_directory)
    for name in config_dict["stages"].keys() - {selected_stage}:
        require_resumable(run_directory.get_stage_directory(name))
    reads_records = config_dict["stages"] and not stages.load_stored_records()
    if config_dict["records"] != saved_config.get("records") and not reads_records:
        raise RandoriError("resume cannot change records; start a new run with `randori train`")
    stop = Config.from_dict(config_dict).stop
    steps, seconds = _get_used_budget(run_directory, stages)
    # An unfinished stage has a minimum step budget, even if earlier stages exceeded stop.steps.
    counted_steps = steps if run_directory.list_checkpoint_paths() or stages.are_finished() else 0
    if not selected_stage and stop.compute_progress(counted_steps, seconds) >= 1:
        raise RandoriError(
            f"{run_directory.path} has used its budget ({seconds / 60:.1f} minutes, "
            f"{steps} steps); give a larger total as stop.minutes or stop.steps"
        )


def start_run(
    values: SettingValues,
    get_elapsed_seconds: ElapsedSecondsFunction,
    on_status: StatusCallback,
    on_metrics: MetricsCallback | None = None,
) -> RunStatus:
    """Compose a config from `values`, create its run directory, and train until the run stops."""
    values = expand_experiment(values)
    check_memory_settings(values)
    selected_stage = values.pop("stage", None)
    config_dict = _make_mirror_absolute(compose.compose_new_config(values))
    if targets.is_user_defined(config_dict["env"]) and isinstance(
        game := Config.from_dict(config_dict).env, Game
    ):
        check_game(game, games=50, seconds=1, rng=np.random.default_rng(0))
    if config_dict["run_dir"]:
        run_directory = RunDirectory(resolve_persistent_path(config_dict["run_dir"]))
    else:
        run_directory = RunDirectory.create_timestamped(
            "{env}-{algorithm}".format(**config_dict["recipe"])
        )
    with run_directory.acquire_lock() as ownership:
        run_directory.require_unused()
        try:
            # Written first, so that a run that is killed during start-up can be resumed.
            run_directory.write_config(config_dict)
            return _train_locked_run(
                config_dict,
                run_directory,
                ownership,
                selected_stage,
                get_elapsed_seconds,
                on_status,
                on_metrics,
            )
        finally:
            if ownership.is_held():
                run_directory.discard_if_untrained()


def resume_run(
    path: str | Path,
    values: SettingValues,
    get_elapsed_seconds: ElapsedSecondsFunction,
    on_status: StatusCallback,
    on_metrics: MetricsCallback | None = None,
) -> RunStatus:
    """Continue the run at `path` with the changes in `values`. It may be restored from a mirror."""
    run_directory = RunDirectory(resolve_persistent_path(path))
    values = expand_experiment(values)
    if values.get("mirror") and not run_directory.has_config():
        restore_run(MirrorStore(values["mirror"]), run_directory)
    selected_stage = values.pop("stage", None)
    saved_config = run_directory.read_config()
    if saved_config.get("stage"):
        raise RandoriError(
            f"{path} is one stage of a run; resume {run_directory.parent_run.path} instead"
        )
    with run_directory.acquire_lock() as ownership:
        checkpoint = run_directory.load_latest_checkpoint()
        trained_config = checkpoint.config if checkpoint else saved_config
        config_dict = compose.compose_resumed_config(saved_config, trained_config, values)
        _validate_resume(saved_config, config_dict, run_directory, selected_stage)
        if config_dict["mirror"] and "mirror" not in values:
            _require_same_mirror(config_dict["mirror"], run_directory)
        config_dict = _make_mirror_absolute(config_dict)
        return _train_locked_run(
            config_dict,
            run_directory,
            ownership,
            selected_stage,
            get_elapsed_seconds,
            on_status,
            on_metrics,
        )
