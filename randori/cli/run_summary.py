"""The summary that `randori train` and `randori resume` print when a run ends."""

import shlex

import msgspec

from randori.cli.program_name import get_program_name
from randori.cluster.status import RunStatus
from randori.games.rules import CHANCE, MOVER
from randori.runs.diagnosis import Diagnosis, build_diagnosis
from randori.runs.metrics import read_metrics
from randori.runs.scores import describe_score
from randori.runs.stages import StagePipeline


def _diagnose_status(status: RunStatus) -> Diagnosis:
    rows = read_metrics(status.current_directory.path)
    return build_diagnosis(status.config, status.counters, rows)


def _format_resume_override(status: RunStatus) -> str:
    """Return the override that `resume` needs to train further, with a leading space, or ""."""
    counters = status.counters
    total_seconds = counters.seconds
    if status.config.stage:
        stages = StagePipeline(status.run_directory.read_config(), status.run_directory)
        if not stages.are_finished():
            return ""
        _, total_seconds = stages.get_used_budget()
    if status.config.stop.compute_progress(counters.steps, counters.seconds) >= 1:
        doubled_minutes = max(1, round(2 * total_seconds / 60))
        return f" stop.minutes={doubled_minutes}"
    return " stop.return=null" if status.stopped_by == "stop.return" else ""


def _list_next_commands(status: RunStatus) -> list[str]:
    program = get_program_name()
    run = shlex.quote(str(status.run_directory.path))
    common_commands = [
        f"{program} eval {run}",
        f"{program} report {run}",
        f"{program} resume {run}{_format_resume_override(status)}",
    ]
    if not status.config.env.has_opponents:
        return common_commands
    game = status.config.game
    game_commands = [f"{program} play {run} --web"]
    if game.player_count > 1:
        uses_random = game.has_hidden_information or status.config.evaluation.opponent == "random"
        game_commands.append(f"{program} match {run} {'random' if uses_random else 'mcts:1000'}")
    if game.start(1)[0, MOVER] != CHANCE:  # Otherwise the initial position has no move to select.
        game_commands.append(f"echo | {program} analyze {run}")
    return game_commands + common_commands


def build_json_summary(status: RunStatus) -> dict[str, object]:
    diagnosis = _diagnose_status(status)
    return {
        "run_dir": str(status.run_directory.path),
        "stopped_by": status.stopped_by,
        **msgspec.structs.asdict(status.counters),
        "score": status.score,
        "best_score": status.best_score,
        "verdict": diagnosis.verdict.name,
        "findings": [finding._asdict() for finding in diagnosis.findings],
    }


def format_text_summary(status: RunStatus) -> str:
    if not status.run_directory.has_checkpoints():
        return f"Stopped by {status.stopped_by} before training began; nothing was saved."
    config = status.config
    counters = status.counters
    stage_text = f"in stage {config.stage} " if config.stage else ""
    lines = [
        f"Stopped by {status.stopped_by} {stage_text}after {counters.seconds:.0f} s: "
        f"{counters.episodes:,} {config.env.episode_unit}, "
        f"{counters.steps:,} {config.env.step_unit}, {counters.updates:,} updates."
    ]
    if config.uses_best_checkpoint and status.best_score is not None:
        lines.append(f"Best checkpoint: {describe_score(config, status.best_score)}.")
    elif status.score is not None:
        lines.append(f"Last rating: {describe_score(config, status.score)}.")
    if counters.malformed_records:
        lines.append(f"{counters.malformed_records:,} malformed records were dropped.")
    lines += _diagnose_status(status).format_lines()
    lines.append(f"Saved in {status.run_directory.path}. Next:")
    lines += [f"  {command}" for command in _list_next_commands(status)]
    return "\n".join(lines)
