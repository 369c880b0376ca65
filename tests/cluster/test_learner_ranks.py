"""The placement of a data-parallel learner's ranks, and their failures on real Ray."""

import ipaddress
import signal

import pytest

from randori.cluster.placement import (
    GpuPlan,
    LearnerPlan,
    count_local_workers,
    plan_cpu_learner,
    plan_gpus,
)
from randori.runs.metrics import read_metrics
from tests.helpers import compose_config, resume_training, wait_until


@pytest.mark.parametrize(
    ("overrides", "core_counts", "expected"),
    [
        ((), [2], LearnerPlan([0], 1)),
        ((), [2, 2, 2], LearnerPlan([0], 1)),
        ((), [8], LearnerPlan([0] * 4, 1)),
        ((), [32], LearnerPlan([0] * 8, 1)),
        ((), [64, 64], LearnerPlan([0] * 8, 4)),
        ((), [2, 8, 4], LearnerPlan([1, 1, 1, 1, 2, 2], 1)),
        (
            (),
            [4] * 64,
            LearnerPlan([*range(8)], 2),
        ),  # No rank has more threads than its node offers.
        (("auto.batch_size=32",), [32], LearnerPlan([0, 0], 4)),
        (("learners=1",), [32, 32], LearnerPlan([0], 8)),
        (("learners=2",), [16], LearnerPlan([0, 0], 4)),
        (("learners=3",), [1, 1], LearnerPlan([0, 0, 1], 1)),
        (("learners=2",), [0], LearnerPlan([0, 0], 1)),
        (("algorithm=ppo",), [8, 8], LearnerPlan([0], 4)),
    ],
)
def test_ranks_fill_the_learner_share_of_few_nodes(overrides, core_counts, expected):
    assert plan_cpu_learner(compose_config("device=cpu", *overrides), core_counts) == expected


def test_auto_ranks_do_not_outnumber_the_workers():
    assert plan_cpu_learner(compose_config(), [32], worker_count=1) == LearnerPlan([0], 8)


@pytest.mark.parametrize(
    ("learners", "gpu_count", "expected"),
    [
        ("auto", 8, GpuPlan(0.875, 0.125, 0.75, 7, True, learner_count=1)),
        (2, 3, GpuPlan(0.875, 0.125, 0.75, 1, True, learner_count=2)),
        (4, 2, GpuPlan(0.875, 0.125, 0.75, 0, False, learner_count=2)),
        (4, 1, GpuPlan(0.125, 0.125, 0.75, 1, True, learner_count=1)),
    ],
)
def test_each_gpu_rank_has_a_gpu_to_itself(learners, gpu_count, expected):
    config = compose_config("algorithm.play.games=2048", f"learners={learners}")
    assert plan_gpus(config, gpu_count, has_learner_gpu=True) == expected


@pytest.mark.parametrize(
    ("core_count", "learner_core_count", "expected"), [(1, 1, 1), (2, 1, 2), (32, 8, 25), (2, 4, 1)]
)
def test_auto_worker_count_fills_one_machine(core_count, learner_core_count, expected):
    assert count_local_workers(core_count, learner_core_count) == expected


def list_endpoint_addresses(process):
    endpoints = [end for link in process.net_connections() for end in (link.laddr, link.raddr)]
    return {ipaddress.ip_address(end.ip.removeprefix("::ffff:")) for end in endpoints if end}


def test_run_survives_the_death_of_each_rank_and_resumes_with_one(launch):
    overrides = "env=tictactoe", "stop.minutes=10", "workers=1", "checkpoints.every_seconds=1"
    run = launch(*overrides, "learners=2", "ray.dashboard=false", "evaluation.every_steps=1e9")
    run.wait_for_progress()
    for restart_count, class_name in enumerate(["FollowerActor", "LearnerActor"], start=1):
        ranks = [run.find_process(name) for name in ("FollowerActor", "LearnerActor")]
        for rank in ranks:
            assert all(address.is_loopback for address in list_endpoint_addresses(rank))
        saved_counters = run.run_directory.load_latest_checkpoint().counters
        run.find_process(class_name).kill()
        wait_until(lambda ranks=ranks: not set(ranks) & set(run.list_live_descendants()))
        status = run.wait_for_status(
            lambda status, saved=saved_counters: status["incarnation"] > saved.incarnation
        )
        assert status["restarts_by_role"] == {"learner": restart_count}
        assert status["weights_version"] >= saved_counters.updates
        assert status["steps"] >= saved_counters.steps and status["replay"]["steps"] > 0
        run.wait_for_progress()
    run.driver.send_signal(signal.SIGTERM)
    _, stderr = run.wait_for_exit()
    assert stderr.count("was lost") == 2 and "Traceback" not in stderr, stderr
    run.assert_all_steps_saved()

    path = run.run_directory.path
    before = run.run_directory.load_latest_checkpoint().counters
    overrides = "runtime=inline", "learners=1", "evaluation.episodes=2"
    after = resume_training(path, *overrides, f"stop.steps={before.steps + 600}").counters
    assert after.updates > before.updates
    rows = [row for row in read_metrics(path) if "learners" in row]
    chosen_values = [(row["learners"], row["batch_size"]) for row in (rows[0], rows[-1])]
    assert chosen_values == [(2, 368), (1, 256)]
