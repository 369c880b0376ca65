"""Signals and the time budget: an interrupted or empty run is never reported as finished."""

import importlib
import signal
import time

import numba
import numpy as np
import pytest

import randori
from randori.actors.evaluator import EloAnchor, Evaluator
from randori.actors.worker import Worker
from randori.cluster import run_context
from randori.cluster.signals import RunTimer, SignalHandler
from randori.core.errors import RandoriError
from randori.core.hardware import Hardware
from randori.games import python_rules
from randori.replay.messages import Weights, WeightsVersion
from randori.runs.control import RunControl
from randori.runs.directory import RunDirectory
from randori.runs.metrics import read_metrics
from tests.helpers import resume_training, run_training
from tests.run_files import TABULAR_OVERRIDES, train_tabular


def block_for_a_minute(*arguments):
    time.sleep(60)


@pytest.fixture
def short_overrun(monkeypatch, tmp_path):
    train_tabular(tmp_path / "warm-up")  # Compiles the kernels.
    monkeypatch.setattr(run_context, "OVERRUN_SECONDS", 0.5)


@pytest.mark.parametrize("every_steps", [1, 10**9], ids=["during_training", "final"])
def test_deadline_aborts_slow_evaluation(every_steps, short_overrun, tmp_path, monkeypatch):
    monkeypatch.setattr(Evaluator, "evaluate_weights", block_for_a_minute)
    start_time = time.monotonic()
    overrides = *TABULAR_OVERRIDES, "stop.minutes=0.05", f"evaluation.every_steps={every_steps}"
    status = run_training(tmp_path / "run", *overrides)
    assert time.monotonic() - start_time < 15
    assert (status.state, status.score) == ("finished", None)
    assert status.run_directory.load_latest_checkpoint().counters.steps == status.counters.steps > 0


def test_run_without_training_fails_within_budget_and_resumes(short_overrun, tmp_path):
    start_time = time.monotonic()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Worker, "step", block_for_a_minute)
        with pytest.raises(RandoriError, match=r"ran out before any training.*resume with"):
            run_training(tmp_path / "run", *TABULAR_OVERRIDES, "stop.minutes=0.03")
    assert time.monotonic() - start_time < 15
    assert RunControl(tmp_path / "run").read_status()["state"] == "failed"
    assert resume_training(tmp_path / "run", "stop.steps=1000").state == "finished"


def test_deadline_aborts_ray_start_up(tmp_path, monkeypatch):
    monkeypatch.setattr(run_context, "OVERRUN_SECONDS", 0.5)
    monkeypatch.setattr(run_context, "start_local_ray", block_for_a_minute)
    with pytest.raises(RandoriError, match=r"ran out before any training.*train again"):
        run_training(tmp_path, *TABULAR_OVERRIDES, "runtime=ray", "stop.minutes=0.01")


def test_interrupt_waits_for_import_to_finish(tmp_path, monkeypatch):
    (tmp_path / "slow_module.py").write_text("import time\ntime.sleep(0.5)\n")
    monkeypatch.syspath_prepend(tmp_path)
    completed = []
    with SignalHandler(RunTimer(0)).handle_signals() as signals, signals.allow_interrupt():
        signals.deadline = 0
        completed.append(importlib.import_module("slow_module").__name__)
        completed.append(block_for_a_minute())
    assert completed == ["slow_module"]


def test_replacement_evaluator_continues_from_elo_anchor(tictactoe_run, address):
    checkpoint = RunDirectory(tictactoe_run).load_latest_checkpoint()
    config_dict = checkpoint.config
    config_dict["evaluation"] |= {"opponent_simulations": 100, "episodes": 16}
    weights = Weights(WeightsVersion(0, 1, 1, 1), checkpoint.weights)
    initial_anchor = EloAnchor(checkpoint.weights, 1000)
    original_evaluator = Evaluator(
        config_dict, address, checkpoint, Hardware(), elo_anchor=initial_anchor
    )
    anchor = original_evaluator.evaluate_weights(weights).new_elo_anchor
    assert anchor.elo < 900  # The fixed opponent's draws show that 1000 is too high.
    replacement_evaluator = Evaluator(
        config_dict, address, checkpoint, Hardware(), elo_anchor=anchor
    )
    expected_elo = original_evaluator.evaluate_weights(weights).metrics["elo"]
    assert replacement_evaluator.evaluate_weights(weights).metrics["elo"] == expected_elo


def test_ray_passes_elo_anchor_to_replacement_evaluator(launch):
    settings = "opponent_simulations=1", "every_steps=1000", "episodes=32", "time_share=1"
    overrides = [f"evaluation.{setting}" for setting in settings]
    run = launch("env=tictactoe", "stop.minutes=9", "ray.dashboard=false", "workers=1", *overrides)

    def read_evaluation_rows():
        return [row for row in read_metrics(run.run_directory.path) if "elo" in row]

    def is_rated_against_fixed_opponent(row):
        score = (32 * row["score"] + 0.5) / 33
        return row["elo"] == pytest.approx(400 * np.log10(score / (1 - score)))

    run.wait_for_status(lambda status: any(row["score"] >= 0.8 for row in read_evaluation_rows()))
    run.find_process("ray::EvaluatorActor").kill()
    run.wait_for_status(lambda status: status["restarts_by_role"] == {"evaluator": 1})
    row_count = len(read_evaluation_rows())
    run.wait_for_status(lambda status: len(read_evaluation_rows()) > row_count)
    *earlier_rows, latest_row = read_evaluation_rows()[: row_count + 1]
    assert is_rated_against_fixed_opponent(earlier_rows[0])
    has_tied_anchor = latest_row["elo"] in [row["elo"] for row in earlier_rows]
    assert has_tied_anchor or not is_rated_against_fixed_opponent(latest_row)
    run.driver.terminate()
    run.wait_for_exit()


def test_signal_during_python_rules_raises_keyboard_interrupt(capfd):
    """The timer fires in compiled code or in the callback, depending on the iteration."""
    call_rules = python_rules._compile_callback(lambda argument: argument + 1)

    @numba.njit
    def simulate(step_count):
        total = 0.0
        for step in range(step_count):
            total += call_rules(step) + np.random.random(50).sum()  # noqa: NPY002
        return total

    simulate(1)
    previous_handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for _ in range(20):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
            with pytest.raises(KeyboardInterrupt):
                simulate(10**7)
    finally:
        signal.signal(signal.SIGVTALRM, previous_handler)
    assert call_rules(1) == 2 and not capfd.readouterr().err


@pytest.mark.parametrize(
    ("signal_number", "expected_error"),
    [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)],
)
@pytest.mark.parametrize("every_steps", [1, 10**9], ids=["during_training", "final_evaluation"])
def test_signal_in_python_api_saves_and_raises(
    signal_number, expected_error, every_steps, tmp_path, monkeypatch
):
    def send_signal_and_block(*arguments):
        signal.raise_signal(signal_number)
        block_for_a_minute()

    monkeypatch.setattr(Evaluator, "evaluate_weights", send_signal_and_block)
    overrides = *TABULAR_OVERRIDES, "stop.steps=50000", f"evaluation.every_steps={every_steps}"
    with pytest.raises(expected_error):
        randori.train(*overrides, runtime="inline", run_dir=tmp_path)
    summary = RunControl(tmp_path).read_status()
    assert (summary["state"], summary["stopped_by"]) == ("stopped", signal_number.name)
    assert RunDirectory(tmp_path).load_latest_checkpoint().counters.steps == summary["steps"] > 0


def test_run_without_update_is_not_finished(tmp_path):
    run = randori.train("algorithm=dqn", "stop.steps=1", runtime="inline", run_dir=tmp_path)
    assert (run.summary["state"], run.summary["weights_version"]) == ("stopped", 0)
    assert [finding.name for finding in run.findings] == ["no training"]
