"""Diagnoses a run: whether it has learned, and the common reasons why it has not."""

import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from randori.core.arrays import Metrics
from randori.envs.transition_model import compute_expected_return
from randori.runs import verdict as verdicts
from randori.runs.config import Config
from randori.runs.counters import Counters
from randori.runs.run_state import RunState
from randori.runs.scores import format_number, select_main_metric
from randori.runs.verdict import MIN_UPDATE_COUNT, Comparison, Verdict, get_series

MIN_GAME_COUNT = 200  # With fewer games, their statistics are too noisy to diagnose.
MAX_KL = 0.5  # In nats. PPO's clipping normally keeps an update below 0.05.
MAX_CRITIC_LOSS = 50.0  # The loss is in units of the returns' variance, so it is normally below 1.
MAX_MYOPIC_GAMMA = 0.5
FAILED = "failed"
NO_LEARNING = "no learning"
NO_TRAINING = "no training"


class Finding(NamedTuple):
    """A training problem, with the metrics that indicate it and a suggested change."""

    name: str
    evidence: str
    advice: str

    def __str__(self) -> str:
        return f"{self.name.capitalize()}: {self.evidence}. {self.advice}."


class Diagnosis(NamedTuple):
    """Whether a run has learned, and its problems, the most fundamental first."""

    verdict: Verdict
    findings: list[Finding]

    def format_lines(self) -> list[str]:
        """Return the verdict and the findings. A finding that states the verdict replaces it."""
        has_verdict = any(finding.name in (NO_LEARNING, NO_TRAINING) for finding in self.findings)
        lines = list(map(str, self.findings))
        if not has_verdict:
            lines.insert(
                sum(finding.name == FAILED for finding in self.findings), str(self.verdict)
            )
        return lines


def _average_metrics(rows: list[Metrics]) -> Metrics:
    names = {name for row in rows for name in row}
    return {name: statistics.fmean(row[name] for row in rows if name in row) for name in names}


def _diagnose_learning(
    config: Config, early_means: Metrics, late_means: Metrics
) -> Iterator[Finding]:
    entropy = late_means.get("entropy", math.inf)
    if not config.env.has_opponents:
        # Low entropy is normal in a policy that has solved its task, so the return is checked too.
        early_return = early_means.get("exploring_return", math.nan)
        late_return = late_means.get("exploring_return", math.nan)
        actions = config.environment.actions
        min_entropy = 0.02 if actions.is_discrete else -3.0 * actions.size
        has_stalled = late_return <= early_return + 0.1 * abs(early_return)
        has_collapsed = entropy < min_entropy and has_stalled
        advice = "Lower algorithm.learning_rate, or raise algorithm.entropy_weight"
    elif config.algorithm.samples_moves:
        # With perfect information, an optimal policy can be deterministic.
        has_collapsed = config.game.has_hidden_information and entropy < 0.02
        advice = "Lower algorithm.learning_rate, or raise algorithm.entropy_weight"
    else:
        has_collapsed = entropy < 0.05
        advice = "Lower the learning rate, or raise algorithm.search.root_temperature"
    if has_collapsed:
        yield Finding("collapsed policy entropy", f"it is down to {entropy:.3f}", advice)

    value_error = late_means.get("value_loss", late_means.get("held_out_error", 0.0))
    constant_error = late_means.get("return_variance", late_means.get("constant_error", 0.0))
    if constant_error > 0.01 and value_error > 0.95 * constant_error:
        yield Finding(
            "value head no better than a constant",
            f"its error is {value_error:.3f}, and a constant's {constant_error:.3f}",
            "Check that the planes show who is ahead, and the value weight and learning rate",
        )


def _diagnose_step_size(rows: list[Metrics]) -> Iterator[Finding]:
    """Every quarter is examined, since the learning rate usually decays to 0 in the last one."""
    for name, limit, finding_name, description in (
        ("kl", MAX_KL, "policy updates too large", "the KL divergence of an update"),
        ("critic_loss", MAX_CRITIC_LOSS, "diverging critic", "its normalised loss"),
    ):
        series = get_series(rows, name)
        if len(series) < 4:
            continue
        largest_median = max(float(np.median(quarter)) for quarter in np.array_split(series, 4))
        if largest_median > limit:
            evidence = f"{description} was {format_number(largest_median)} for a quarter of the run"
            yield Finding(finding_name, evidence, "Lower the learning rate")


def _diagnose_regression(config: Config, rows: list[Metrics]) -> Iterator[Finding]:
    if config.algorithm.score:
        return
    name, _, sign = select_main_metric(config)
    if not config.env.has_opponents:
        name = "exploring_return"
    series = sign * get_series(rows, name)
    if len(series) < 8:
        return
    peak = max(float(eighth.mean()) for eighth in np.array_split(series, 8))
    end = float(verdicts.get_last_quarter(series).mean())
    if name == "score":
        has_regressed = peak - end > 0.4
    else:
        start_values = series[:1] if config.env.has_opponents else verdicts.get_start_returns(rows)
        gain = peak - float(start_values.mean())
        is_significant = gain > verdicts.MIN_Z_SCORE * verdicts.estimate_noise(series)
        has_regressed = is_significant and peak - end > 0.8 * gain
    if has_regressed:
        yield Finding(
            "lost progress",
            f"the {name.replace('_', ' ')} {'fell' if sign > 0 else 'rose'} "
            f"from {format_number(sign * peak)} to {format_number(sign * end)}",
            "Lower the learning rate; checkpoints/best.safetensors has the best weights",
        )


def _diagnose_optimality(config: Config, rows: list[Metrics]) -> Iterator[Finding]:
    greedy_returns = get_series(rows, "greedy_return")
    start_returns = verdicts.get_start_returns(rows)
    if not (len(greedy_returns) and len(start_returns) and config.environment.model):
        return
    end = float(greedy_returns.max() if config.uses_best_checkpoint else greedy_returns[-1])
    optimum = compute_expected_return(config.environment.model, None)
    if end < (float(start_returns.mean()) + optimum) / 2:
        yield Finding(
            "far from the optimum",
            f"the greedy return is {format_number(end)}, and the optimum {format_number(optimum)}",
            "Train for longer, or check algorithm.gamma and the exploration",
        )


def _diagnose_gate(rows: list[Metrics]) -> Iterator[Finding]:
    passes = get_series(rows, "gate_passed")
    if len(passes) and not passes.any():
        best_score = get_series(rows, "gate_score").max()
        yield Finding(
            "gate never passed",
            f"the best score against the initial weights was {best_score:.0%}",
            "Train for longer; if search alone solves the game, lower evaluation.gate.simulations",
        )


def _diagnose_discount(config: Config, late_means: Metrics) -> Iterator[Finding]:
    gamma = getattr(config.algorithm, "gamma", 1.0)
    episode_length = late_means.get("episode_length", 0.0)
    if gamma <= MAX_MYOPIC_GAMMA and episode_length * (1 - gamma) > 5:
        yield Finding(
            "short horizon",
            f"algorithm.gamma={gamma:g} looks {1 / (1 - gamma):.2g} steps ahead, "
            f"in episodes of {episode_length:.0f}",
            "Unless every reward is immediate, raise it towards 1",
        )


def _diagnose_games(late_means: Metrics) -> Iterator[Finding]:
    if (repeated_fraction := late_means.get("repeated_games", 0.0)) > 0.9:
        yield Finding(
            "repeated games",
            f"{repeated_fraction:.0%} of recent games copy another",
            "Raise algorithm.play.random_opening_share, or the noise of the search",
        )
    if "first_player_wins" in late_means:
        first_win_rate = late_means["first_player_wins"]
        second_win_rate = 1 - first_win_rate - late_means["draws"]
        for side, win_rate in (("first", first_win_rate), ("second", second_win_rate)):
            if win_rate > 0.97:
                yield Finding(
                    "one side always wins",
                    f"the {side} player takes {win_rate:.0%} of games",
                    "Unless the game is solved, check its result and komi, or use random openings",
                )


def _diagnose_data_flow(
    config: Config, counters: Counters, late_means: Metrics
) -> Iterator[Finding]:
    stale_fraction = counters.stale_records / max(1, counters.cursor)
    if (malformed_fraction := counters.malformed_records / max(1, counters.cursor)) > 0.25:
        evidence = f"{malformed_fraction:.0%} of the records were dropped"
        advice = "Check that the observations and rewards are finite"
        yield Finding("malformed records", evidence, advice)
    lag = late_means.get("lag", 0.0)
    max_lag = max(0.5 * late_means.get("updates", math.inf), 2 * MIN_UPDATE_COUNT)
    # A gate holds back weights by design, and `_diagnose_gate` reports one that never opens.
    is_lag_harmful = config.training_algorithm.acts_on_weights and not config.evaluation.gate.games
    if stale_fraction > 0.25:
        evidence = f"{stale_fraction:.0%} of the records were too old to use"
        yield Finding("stale data", evidence, "Use fewer workers, or raise flow.max_lag")
    elif is_lag_harmful and lag > max_lag:
        yield Finding(
            "stale data",
            f"workers play weights that are {lag:,.0f} updates old, of {counters.updates:,} in all",
            "Lower flow.broadcast_steps and flow.broadcast_seconds",
        )
    if late_means.get("learner_busy", 1.0) < 0.05 and late_means.get("workers_busy", 0.0) > 0.8:
        yield Finding(
            "starved learner",
            f"it works only {late_means['learner_busy']:.1%} of the time",
            "Add workers, make acting cheaper, or learn more often from each step",
        )


def _diagnose_metrics(config: Config, counters: Counters, rows: list[Metrics]) -> Iterator[Finding]:
    early_rows = rows[: max(1, len(rows) // 50)]
    late_rows = [row for row in rows if row["steps"] >= 0.75 * counters.steps] or rows[-1:]
    late_means = _average_metrics(late_rows)
    yield from _diagnose_step_size(rows)
    yield from _diagnose_discount(config, late_means)
    if len(rows) >= 5:
        yield from _diagnose_data_flow(config, counters, late_means)
    if counters.updates >= MIN_UPDATE_COUNT:
        yield from _diagnose_learning(config, _average_metrics(early_rows), late_means)
    if counters.episodes >= MIN_GAME_COUNT:
        yield from _diagnose_games(late_means)
    if verdicts.is_long_enough(counters):
        yield from _diagnose_regression(config, rows)


def _describe_missing_training(counters: Counters) -> Finding:
    if dropped_count := counters.malformed_records + counters.stale_records:
        evidence = f"{dropped_count:,} records were dropped, and there was no update"
        return Finding(NO_TRAINING, evidence, "Check flow.max_lag, and that the rewards are finite")
    evidence = f"{counters.steps:,} steps led to no update"
    return Finding(NO_TRAINING, evidence, "Raise stop.steps or stop.minutes")


def _describe_missing_learning(verdict: Verdict, rows: list[Metrics]) -> Finding:
    returns = get_series(rows, "exploring_return")
    if len(returns) > 1 and np.ptp(returns) == 0:
        advice = "The return never varied, so explore more, or make the reward less sparse"
    else:
        advice = "Check the learning rate and the other changed settings, or train for longer"
    return Finding(NO_LEARNING, verdict.evidence, advice)


def _diagnose_state(state: RunState) -> list[Finding]:
    if state.name != "failed":
        return []
    error = " ".join((state.error or "no error was recorded").split()).rstrip(".")
    return [Finding(FAILED, error, "The results are those of the last checkpoint")]


def build_diagnosis(
    config: Config,
    counters: Counters,
    rows: list[Metrics],
    state: RunState | None = None,
    comparison: Comparison | None = None,
) -> Diagnosis:
    """`comparison` comes from playing the run's player and its start. `rows` must confirm it."""
    state = state or RunState("finished")
    findings = _diagnose_state(state)
    logged_comparison = verdicts.compare_metrics(config, rows)
    combined_comparison = verdicts.combine_comparisons(comparison, logged_comparison)
    verdict = verdicts.judge_learning(counters, combined_comparison)
    if not counters.updates and not state.is_live:
        if findings:
            evidence = "it failed before any update was recorded"
            return Diagnosis(Verdict(verdicts.NOT_LEARNED, evidence), findings)
        finding = _describe_missing_training(counters)
        return Diagnosis(Verdict(verdicts.NOT_LEARNED, finding.evidence), [finding])
    if verdict.name == verdicts.NOT_LEARNED:
        findings.append(_describe_missing_learning(verdict, rows))
    findings += _diagnose_metrics(config, counters, rows)
    if not state.is_live and verdicts.is_long_enough(counters):
        findings += _diagnose_gate(rows)
        if verdict.name == verdicts.LEARNED and not config.env.has_opponents:
            findings += _diagnose_optimality(config, rows)
    return Diagnosis(verdict, findings)


def diagnose_run(config: Config, counters: Counters, rows: list[Metrics]) -> list[Finding]:
    """Return the problems that the metrics of a run indicate, after it has ended."""
    return build_diagnosis(config, counters, rows).findings
