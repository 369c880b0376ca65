"""The simulated cluster, and the search for the time to an error rate."""

import math
import time

import pytest

from benchmarks.cluster_simulation import SimulatedClock, simulate_run
from benchmarks.strength_scaling import find_seconds_to_target
from tests.helpers import compose_config_dict


@pytest.mark.parametrize("first_seconds", [20, 90, 500])
def test_time_to_target_is_exact_for_a_power_law(first_seconds):
    seconds = find_seconds_to_target(lambda time: 20 / math.sqrt(time), first_seconds, 2)
    assert seconds == pytest.approx(100)


def test_unreached_target_gives_no_time():
    assert math.isnan(find_seconds_to_target(lambda seconds: 5, first_seconds=10, target_error=2))


def test_clock_charges_cpu_time_and_makes_up_preempted_time(monkeypatch):
    cpu_readings = iter([10, 12, 20, 21, 22])
    monkeypatch.setattr(time, "process_time", cpu_readings.__next__)
    clock = SimulatedClock()
    with clock.charge_cpu_time():
        pass
    assert clock() == 2
    clock.preempted_seconds = 1
    with clock.charge_cpu_time():
        assert clock() == 3.5
    assert (clock(), clock.cpu_seconds, clock.preempted_seconds) == (5, 4, 0)


def test_simulated_run_trains_with_the_actors_of_its_cores(redis_server):
    config_dict = compose_config_dict("env=tictactoe", "device=cpu", "stop.steps=4000")
    result = simulate_run(config_dict, core_count=3, server=redis_server)
    counters = result.checkpoint.counters
    assert (result.worker_count, result.rank_count) == (3, 1)
    assert counters.steps >= 4000 and counters.updates == 2 * counters.steps // 256


def test_simulation_rejects_a_learner_with_several_threads(redis_server):
    with pytest.raises(ValueError, match="would have 2 threads on 64 cores"):
        simulate_run(compose_config_dict("device=cpu"), core_count=64, server=redis_server)
