"""Evaluates, diagnoses and ranks the runs of each task."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from randori.arena import assessment
from randori.arena.game_selection import build_game, describe_game
from randori.core.errors import RandoriError
from randori.report import ratings, returns, samples
from randori.report.groups import group_runs
from randori.report.ranking import Ranking, rank_groups
from randori.report.runs import FoundRuns, RunData, record_error
from randori.report.scores import Measure, Score, Scores, format_score
from randori.runs.checkpoint import Checkpoint
from randori.runs.diagnosis import Diagnosis, build_diagnosis
from randori.runs.scores import EXPLOITABILITY, MEAN_SCORE, select_main_metric
from randori.runs.verdict import INITIAL_SCORES, Comparison, get_series, is_long_enough

MAX_CHECKPOINT_COUNT = 5  # In the rating curve of a board game run.
EXPLOITABILITY_MEASURE = Measure("Exploitability", sign=-1)


@dataclass
class RunResult:
    """What the report states about one run or stage."""

    run: RunData
    diagnosis: Diagnosis
    player: Checkpoint
    player_description: str  # Which checkpoint `player` is.
    scores: Scores
    rating_history: dict[int, Score] = field(default_factory=dict)  # By a checkpoint's steps.

    def format_scores(self) -> list[tuple[str, str]]:
        return [
            (measure.name, format_score(measure, score)) for measure, score in self.scores.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "run": self.run.name,
            "state": self.run.state.name,
            "error": self.run.state.error,
            "steps": self.run.counters.steps,
            "verdict": self.diagnosis.verdict.name,
            "evidence": self.diagnosis.verdict.evidence,
            "checkpoint_steps": self.player.counters.steps,
            "scores": {measure.name: score._asdict() for measure, score in self.scores.items()},
        }


@dataclass
class TaskResults:
    """The results of all runs of one game or environment."""

    title: str
    results: list[RunResult]
    groups: dict[str, list[RunResult]]  # By label.
    # By group label. Both show only the first run of each group.
    policy_grids: dict[str, list[list[samples.GridCell]]] = field(default_factory=dict)
    sample_games: dict[str, list[dict[str, Any]]] = field(default_factory=dict)

    @property
    def rankings(self) -> list[Ranking]:
        return rank_groups(
            {label: [result.scores for result in results] for label, results in self.groups.items()}
        )


def _load_start(run: RunData) -> Checkpoint | None:
    """Load the initial checkpoint, unless it is gone or the saved player is far behind the run."""
    if run.saved_counters.steps < run.counters.steps and not is_long_enough(run.saved_counters):
        return None
    directory = run.directory
    if not directory.list_checkpoint_paths():  # An assembled player starts with its first stage.
        directory = directory.get_stage_directory(next(iter(run.config.stages)))
    path = directory.list_checkpoint_paths().get(0)
    return assessment.try_load_checkpoint(path) if path else None


def _get_logged_scores(run: RunData) -> Scores:
    """Return the evaluator's last score, under a measure that names what it is relative to."""
    config = run.config
    metric = select_main_metric(config)
    series = get_series(run.metrics_rows, metric.name)
    if not len(series):
        return {}
    if config.algorithm.score:
        measure = Measure(f"Validation of {config.stage or 'the run'}", config.algorithm.score[1])
    elif metric.name == EXPLOITABILITY:
        measure = EXPLOITABILITY_MEASURE
    else:
        settings = config.evaluation
        name = metric.name.replace("_", " ").capitalize()
        if config.game.player_count > 1:
            name += f" against {settings.opponent_label}"
        if not config.algorithm.samples_moves:
            name += f", at {settings.simulations} simulations"
        measure = Measure(name, None if metric.name == MEAN_SCORE else "{:.0%}")
    return {measure: Score(float(series[-1]), None, "the last rating in training")}


def _evaluate_run(run: RunData, game_count: int) -> RunResult:
    """Play the run's player against its own start. Ratings against other runs are added later."""
    rng = np.random.default_rng(0)
    config = run.config
    player = run.directory.load_player_checkpoint()
    comparison: Comparison | None = None
    if not config.env.has_opponents:
        scores, comparison = returns.evaluate_player(config, player, _load_start(run), rng)
    else:
        scores = _get_logged_scores(run) if config.algorithm.score or not game_count else {}
        exploitability = assessment.measure_checkpoint_exploitability(config, player)
        if exploitability is not None:  # The verdict then needs no match.
            scores = {EXPLOITABILITY_MEASURE: Score(exploitability, None, "exact")}
        has_logged_start = config.score_name in INITIAL_SCORES or exploitability is not None
        needs_match = game_count and not has_logged_start
        if needs_match and (start := _load_start(run)):
            comparison = ratings.compare_with_start(
                run.name, config.game, player, start, game_count
            )
    diagnosis = build_diagnosis(config, run.counters, run.metrics_rows, run.state, comparison)
    description = assessment.describe_player_checkpoint(run.directory, config, player)
    return RunResult(run, diagnosis, player, description, scores)


def _add_ratings(task: TaskResults, game_count: int, has_histories: bool) -> None:
    """Rate all players on one scale, with the earlier checkpoints of each group's first run."""
    first_runs = [results[0].run for results in task.groups.values()] if has_histories else []
    entrants = []
    for result in task.results:
        history = []
        if result.run in first_runs and not result.run.config.stage:
            checkpoints = assessment.load_spaced_checkpoints(
                result.run.directory, MAX_CHECKPOINT_COUNT
            )
            history = list(checkpoints.values())
        entrants.append(ratings.Entrant(result.run.name, result.player, history))
    run_ratings = ratings.rate_entrants(task.results[0].run.config.game, entrants, game_count)
    for result, (scores, history_scores) in zip(task.results, run_ratings, strict=True):
        is_exact = EXPLOITABILITY_MEASURE in result.scores  # The first measure leads the page.
        result.scores = result.scores | scores if is_exact else scores | result.scores
        result.rating_history = history_scores


def _add_samples(task: TaskResults, game_count: int) -> None:
    for label, (result, *_) in task.groups.items():
        config = result.run.config
        weights = result.player.weights
        if not config.env.has_opponents:
            if grid := samples.describe_grid_policy(config, weights):
                task.policy_grids[label] = grid
        elif game_count:
            rng = np.random.default_rng(0)
            task.sample_games[label] = samples.play_sample_games(config, weights, rng)


def _group_by_task(results: list[RunResult]) -> dict[str, list[RunResult]]:
    """Group by task. A title includes the rules only where games of one name differ in them."""
    results_by_task = defaultdict[tuple[str, str], list[RunResult]](list)
    for result in results:
        task = result.run.config.env
        has_rules = task.has_opponents
        rules_text = describe_game(build_game(result.player.config["env"])) if has_rules else ""
        results_by_task[task.name, rules_text].append(result)
    name_counts = Counter(name for name, _ in results_by_task)
    return {
        rules_text if name_counts[name] > 1 else name: task_results
        for (name, rules_text), task_results in results_by_task.items()
    }


def evaluate_runs(found: FoundRuns, game_count: int, has_details: bool = True) -> list[TaskResults]:
    """Return the results by task. An error that affects some runs is added to `found.errors`.

    `game_count` is the number of games in each pairing; 0 plays none. `has_details` adds what only
    the page shows: the ratings of earlier checkpoints, sample games and value maps.
    """
    result_by_run = {}
    for run in found.runs:
        try:
            result_by_run[run] = _evaluate_run(run, game_count)
        except Exception as error:  # Damaged weights and user code can raise anything.
            if len(found.runs) == 1:
                raise
            record_error(found.errors, run.name, error)

    tasks = []
    for title, results in _group_by_task(list(result_by_run.values())).items():
        groups = {
            label: [result_by_run[run] for run in runs]
            for label, runs in group_runs([result.run for result in results]).items()
        }
        task = TaskResults(title, results, groups)
        tasks.append(task)
        try:
            if game_count and results[0].run.config.env.has_opponents:
                _add_ratings(task, game_count, has_details)
            if has_details:
                _add_samples(task, game_count)
        except Exception as error:  # The verdicts and the curves are still valid.
            record_error(found.errors, f"the games of {title}", error)
    if not tasks:
        raise RandoriError("no run can be evaluated")
    return tasks
