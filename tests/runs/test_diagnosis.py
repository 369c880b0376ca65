"""The findings about a run that does not learn, in the final summary and in the report."""

import pytest

from randori.report.results import evaluate_runs
from randori.report.runs import find_runs
from randori.runs.counters import Counters
from randori.runs.diagnosis import build_diagnosis, diagnose_run
from randori.runs.metrics import read_metrics
from randori.runs.run_state import RunState
from randori.runs.verdict import Comparison
from tests.helpers import compose_config, run_training

LONG_RUN_COUNTERS = Counters(steps=16_000, updates=100)
RISING_RETURNS = [20, 22, 21, 23, *range(100, 400, 25)]
FLAT_RETURNS = [20, 24, 19, 23] * 4

SHORT_RUN = "env=tictactoe", "stop.steps=20000", "evaluation.episodes=2"
OVERRIDES_BY_FINDING = {
    "collapsed policy entropy": (
        "algorithm=actor_critic",
        "algorithm.learning_rate=3",
        "stop.steps=40000",
    ),
    "repeated games": (
        *SHORT_RUN,
        "algorithm=alphazero",
        "algorithm.play.random_opening_share=0",
        "algorithm.play.temperature=0",
        "algorithm.search.dirichlet_weight=0",
    ),
    "one side always wins": (
        *SHORT_RUN,
        "env=gomoku",
        "env.size=4",
        "env.line=2",
        "network.blocks=0",
        "algorithm.play.random_opening_share=0",
    ),
    "value head no better than a constant": (*SHORT_RUN, "algorithm.learn.value_weight=0"),
    "stale data": (*SHORT_RUN, "flow.broadcast_steps=1e9"),
    "starved learner": (
        "stop.steps=3000",
        "algorithm.search.simulations=100",
        "algorithm.learn.samples_per_step=0.01",
        "algorithm.learn.batch_size=16",  # So that the 30 samples give an update.
        "algorithm.play.games=16",
        "algorithm.play.record_steps=64",
        "evaluation.episodes=2",
    ),
}


def train_and_diagnose(run_directory, *overrides):
    """Return the names of the findings, computed from the final status as the summary does."""
    status = run_training(run_directory, *overrides)
    findings = diagnose_run(status.config, status.counters, read_metrics(run_directory))
    return {finding.name for finding in findings}


def get_reported_findings(*run_directories):
    tasks = evaluate_runs(find_runs(run_directories), game_count=0, has_details=False)
    results = [result for task in tasks for result in task.results]
    return {finding.name for result in results for finding in result.diagnosis.findings}


def diagnose_series(overrides, counters=LONG_RUN_COUNTERS, state=None, played=None, **series):
    """Diagnose a run whose rows have the values of `series`, 100 episodes apart."""
    rows = [
        {"steps": 1000 * number, "episodes": 100 * number} | dict(zip(series, values, strict=True))
        for number, values in enumerate(zip(*series.values(), strict=True), 1)
    ]
    return build_diagnosis(compose_config(*overrides.split()), counters, rows, state, played)


@pytest.mark.parametrize("expected_finding", OVERRIDES_BY_FINDING)
def test_misconfigured_run_has_expected_finding(expected_finding, tmp_path):
    assert expected_finding in train_and_diagnose(tmp_path, *OVERRIDES_BY_FINDING[expected_finding])
    assert expected_finding in get_reported_findings(tmp_path)


def test_healthy_runs_have_no_findings(tictactoe_run, connect4_run, tmp_path):
    assert not train_and_diagnose(tmp_path, "env=CartPole-v1", "stop.steps=30000")
    assert not get_reported_findings(tictactoe_run, connect4_run)


@pytest.mark.parametrize(
    ("overrides", "series", "expected"),
    [
        ("algorithm=ppo", {"exploring_return": RISING_RETURNS, "kl": [0.02] * 16}, []),
        ("algorithm=ppo", {"exploring_return": FLAT_RETURNS}, ["no learning"]),
        ("algorithm=ppo", {"kl": [3911] * 4 + [0] * 12}, ["policy updates too large"]),
        ("algorithm=dqn", {"critic_loss": [2e5] * 16}, ["diverging critic"]),
        (
            "algorithm=dqn",
            {"exploring_return": [*RISING_RETURNS[:12], 9, 9, 9, 9]},
            ["lost progress"],
        ),
        ("algorithm=dqn algorithm.gamma=0", {"episode_length": [20] * 16}, ["short horizon"]),
        (
            "algorithm=alphago_zero",
            {"gate_passed": [0], "gate_score": [0.4]},
            ["gate never passed"],
        ),
        ("algorithm=alphago_zero", {"gate_passed": [0, 1], "gate_score": [0.4, 0.6]}, []),
        (
            "algorithm=q_learning",
            {"exploring_return": [0.01] * 4 + [0.1] * 12, "greedy_return": [0.2] * 16},
            ["far from the optimum"],
        ),
    ],
)
def test_metrics_give_expected_findings(overrides, series, expected):
    assert [finding.name for finding in diagnose_series(overrides, **series).findings] == expected


@pytest.mark.parametrize(("elo_gain", "expected"), [(0, "did not learn"), (200, "not judged")])
def test_rising_policy_loss_is_inconclusive_if_rating_has_risen(elo_gain, expected):
    series = {"policy_loss": [1.2, 1.25, 1.3, 1.35], "elo": [700, 700, 700, 700 + elo_gain]}
    assert diagnose_series("env=connect4", **series).verdict.name == expected


def test_flat_return_of_short_run_is_too_short_to_judge():
    counters = Counters(steps=16_000, updates=49)
    diagnosis = diagnose_series("algorithm=ppo", counters, exploring_return=FLAT_RETURNS)
    assert (diagnosis.verdict.name, diagnosis.findings) == ("too short to judge", [])
    assert "needs 50 updates" in diagnosis.verdict.evidence


@pytest.mark.parametrize(("state", "expected"), [("running", []), ("stopped", ["no training"])])
def test_run_without_metrics_has_no_training_once_it_has_ended(state, expected):
    findings = diagnose_series("algorithm=ppo", Counters(), RunState(state)).findings
    assert [finding.name for finding in findings] == expected


@pytest.mark.parametrize(
    ("returns", "expected"), [(RISING_RETURNS, "learned"), (FLAT_RETURNS, "did not learn")]
)
def test_gain_of_player_counts_only_if_metrics_confirm_it(returns, expected):
    played = Comparison(True, "the greedy return went from 9 to 60")
    diagnosis = diagnose_series("algorithm=dqn", played=played, exploring_return=returns)
    assert diagnosis.verdict.name == expected
