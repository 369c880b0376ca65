"""The assignment of GPUs to actors. The test hosts declare GPUs to Ray that they do not have."""

import contextlib

import pytest

from randori.cluster.placement import GpuPlan, count_gpu_worker_threads, plan_gpus
from randori.cluster.ray.nodes import ClusterNode
from randori.runs.control import RunControl
from tests.helpers import compose_config, wait_until
from tests.hosts import HEAD_ADDRESS, HostNetwork, can_create_hosts

MANY_GAMES = "algorithm.play.games=2048"
PYTHON_RULES = "env=openspiel:tic_tac_toe"


@pytest.mark.parametrize(
    ("overrides", "gpu_count", "has_learner_gpu", "expected"),
    [
        ((MANY_GAMES,), 0, False, GpuPlan(0, 0, 0.75, 0, False)),
        ((MANY_GAMES,), 1, True, GpuPlan(0.125, 0.125, 0.75, 1, True)),
        ((MANY_GAMES,), 2, True, GpuPlan(0.125, 0.125, 0.75, 2, True)),
        ((MANY_GAMES,), 8, True, GpuPlan(0.875, 0.125, 0.75, 7, True)),
        ((MANY_GAMES,), 2, False, GpuPlan(0, 0, 0.75, 2, True)),  # All are on spot nodes.
        ((MANY_GAMES,), 0, True, GpuPlan(0.125, 0.125, 0.75, 0, False)),  # Two runs share one.
        ((MANY_GAMES, "ray.worker_gpus=0.5"), 2, True, GpuPlan(0.125, 0.125, 0.5, 3, True)),
        ((MANY_GAMES, PYTHON_RULES), 2, True, GpuPlan(0.125, 0.125, 0.25, 7, False)),
        (("algorithm.play.games=128",), 1, True, GpuPlan(0.125, 0.125, 0.25, 3, False)),
        (("algorithm=ppo", "device=auto"), 2, True, GpuPlan(learner_fraction=1)),
        (("algorithm=q_learning", "device=auto"), 2, True, GpuPlan()),
        (("device=cpu",), 2, True, GpuPlan()),
    ],
)
def test_plan_divides_gpus_among_actors(overrides, gpu_count, has_learner_gpu, expected):
    assert plan_gpus(compose_config(*overrides), gpu_count, has_learner_gpu) == expected


def test_gpu_workers_divide_most_cores():
    cases = (16, 1), (64, 8), (2, 4)
    assert [count_gpu_worker_threads(*case) for case in cases] == [14, 7, 1]


@pytest.mark.parametrize(("accelerator", "gpu_count"), [("H100", 1), ("M3-Max", 0)])
def test_only_cuda_gpus_are_counted(accelerator, gpu_count):
    node_info = {
        "NodeID": "a",
        "NodeManagerAddress": HEAD_ADDRESS,
        "Resources": {"CPU": 8, "GPU": 1},
        "Labels": {"ray.io/accelerator-type": accelerator},
    }
    assert ClusterNode.from_node_info(node_info).gpu_count == gpu_count


@pytest.mark.skipif(not can_create_hosts(), reason="hosts need root and iproute2")
def test_cpu_workers_never_displace_gpu_workers():
    with contextlib.closing(HostNetwork()) as network:
        network.head.start_ray("--num-cpus=1")
        gpu_host = network.add_host()
        gpu_host.start_ray("--num-cpus=1", "--num-gpus=2")
        overrides = "env=tictactoe", MANY_GAMES, "workers=6", "run_dir=run", "stop.minutes=10"
        network.run_remote_command("submit", "--no-wait", "evaluation.every_steps=1e9", *overrides)
        control = RunControl(network.head.disk / "randori/run")

        def list_worker_nodes():
            workers = control.read_status().get("workers", [])
            return sorted(worker["node"] or "pending" for worker in workers)

        # Each GPU has a worker, as has each of the two CPUs.
        expected_nodes = sorted([HEAD_ADDRESS, *[gpu_host.address] * 3, "pending", "pending"])
        wait_until(lambda: list_worker_nodes() == expected_nodes, 240)
        network.run_remote_command("scale", "run", "auto")
        # The GPU node's cores now belong to its two GPU workers' threads.
        expected_nodes = sorted([HEAD_ADDRESS, *[gpu_host.address] * 2])
        wait_until(lambda: list_worker_nodes() == expected_nodes, 120)
