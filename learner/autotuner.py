"""Chooses the values of the `auto` settings that change during a run."""

import math
from dataclasses import dataclass

from randori.algorithms.scaling import BatchSettings, ScalableAlgorithm, Workload
from randori.core.arrays import Metrics
from randori.runs.config import Config
from randori.runs.counters import Counters

# Each game in flight, and each unsent step, was begun with older weights. So both are limited to a
# fraction of the run so far, or at first to the base values of a number of workers.
MAX_GAMES_IN_FLIGHT_FRACTION = 0.04
INITIAL_GAMES_WORKER_COUNT = 16
MIN_GAMES_SCALE = 1 / 16  # Inference on smaller batches is mostly overhead.
MAX_UNSENT_STEPS_FRACTION = 0.02
INITIAL_RECORD_WORKER_COUNT = 64
MIN_RECORD_SCALE = 1 / 4  # The learner's time for a smaller record is mostly overhead.
MAX_RECORD_SCALE = 16
WORKERS_PER_RECORD_SCALE = 16  # Up to this many workers, records never exceed their base size.

BROADCAST_INTERVAL_FRACTION = 0.01  # Of the run's time so far.
MIN_BROADCAST_SCALE = 1 / 4  # Each broadcast costs every worker the time to load the weights.
MAX_BROADCAST_SCALE = 16
WORKERS_PER_BROADCAST_SCALE = 4  # Up to this many workers, the interval is at least its base.

# The useful batch size is the base size times the square root of steps / (this · the base size).
# Over Connect Four's first 200,000 steps, 3 times the base size learned as much, and 6 times less.
BATCH_GROWTH_BATCH_COUNT = 50
RANK_BATCH_MULTIPLE = 8

TARGET_LEARNER_UTILIZATION = 0.9  # Below 1, so that a burst of records blocks no worker.
MIN_SIMULATIONS = 2  # Fewer do not improve on the network.
MAX_SIMULATION_GROWTH = 2  # In one measurement period.
MIN_SIMULATION_CHANGE = 0.15  # Any change restarts the searches in progress.
MIN_PERIOD_RECORD_COUNT = 8
MIN_PERIOD_UPDATE_COUNT = 16
MIN_PERIOD_SECONDS = 0.25
PERIOD_DECAY = 0.5  # The weight of earlier measurement periods.


def _clip(value: float, minimum: float, maximum: float) -> float:
    return max(minimum, min(value, maximum))


def _scale_by_power_of_two(base: int, scale: float) -> int:
    """Rounds `scale` down to a power of two, so that the result seldom changes."""
    return max(1, int(base * 2.0 ** math.floor(math.log2(scale))))


def choose_min_simulations(base: int, is_early: bool) -> int:
    return max(MIN_SIMULATIONS, base // 2) if is_early else base


def choose_game_count(base: int, worker_count: int, episode_count: int) -> int:
    """Returns each worker's concurrent games, after the run has played `episode_count` games."""
    total_scale = max(
        INITIAL_GAMES_WORKER_COUNT, MAX_GAMES_IN_FLIGHT_FRACTION * episode_count / base
    )
    return _scale_by_power_of_two(base, _clip(total_scale / worker_count, MIN_GAMES_SCALE, 1))


def choose_record_steps(base: int, worker_count: int, step_count: int) -> int:
    """Returns the size of a record. Many workers send large ones, once the run is long enough."""
    total_scale = max(INITIAL_RECORD_WORKER_COUNT, MAX_UNSENT_STEPS_FRACTION * step_count / base)
    max_scale = _clip(worker_count / WORKERS_PER_RECORD_SCALE, 1, MAX_RECORD_SCALE)
    return _scale_by_power_of_two(
        base, _clip(total_scale / worker_count, MIN_RECORD_SCALE, max_scale)
    )


def choose_broadcast_seconds(base: float, worker_count: int, run_seconds: float) -> float:
    """Returns the minimum time between broadcasts. Weights change fastest early in a run."""
    min_scale = _clip(WORKERS_PER_BROADCAST_SCALE / worker_count, MIN_BROADCAST_SCALE, 1)
    seconds = BROADCAST_INTERVAL_FRACTION * run_seconds
    return _clip(seconds, base * min_scale, base * MAX_BROADCAST_SCALE)


def choose_batch_size(base: int, rank_count: int, step_count: int) -> int:
    """Returns the batch size over all ranks: from `base` · √ranks, up to `base` for each rank."""
    if rank_count == 1:
        return base
    useful_scale = math.sqrt(step_count / (BATCH_GROWTH_BATCH_COUNT * base))
    scale = _clip(useful_scale, math.sqrt(rank_count), rank_count)
    multiple = RANK_BATCH_MULTIPLE * rank_count
    return multiple * math.ceil(base * scale / multiple)


@dataclass
class SimulationController:
    """A controller of the simulations per move, so that workers keep pace with the learner.

    For the same records, n workers take `simulations` · Σ `seconds_per_simulation` / n seconds, and
    the learner takes its busy time. The controller solves for the count at which the second is
    TARGET_LEARNER_UTILIZATION of the first. A search's time is not quite proportional to its
    simulations, so it takes a few measurement periods to converge.
    """

    min_simulations: int
    max_simulations: int
    simulations: int
    _learner_seconds: float = 0.0
    _seconds_per_simulation: float = 0.0
    _record_count: int = 0  # In the current period.
    _period_start_updates: int = 0
    _period_start_seconds: float = -math.inf

    def set_min_simulations(self, count: int) -> None:
        """`simulations` follows the minimum, unless spare time has raised it above both values."""
        if self.simulations == self.min_simulations or self.simulations < count:
            self.simulations = count
        self.min_simulations = count

    def add_record(self, seconds_per_simulation: float) -> None:
        if 0 < seconds_per_simulation < math.inf:
            self._seconds_per_simulation += seconds_per_simulation
            self._record_count += 1

    def add_learner_seconds(self, seconds: float) -> None:
        self._learner_seconds += seconds

    def update_simulations(self, counters: Counters, worker_count: int) -> None:
        """Ends the measurement period if it is long enough, and may then change `simulations`."""
        if (
            self._record_count < max(MIN_PERIOD_RECORD_COUNT, worker_count)
            or counters.updates - self._period_start_updates < MIN_PERIOD_UPDATE_COUNT
            or counters.seconds - self._period_start_seconds < MIN_PERIOD_SECONDS
        ):
            return
        available_seconds = worker_count * self._learner_seconds / TARGET_LEARNER_UTILIZATION
        limit = min(self.max_simulations, MAX_SIMULATION_GROWTH * self.simulations)
        target = round(
            _clip(available_seconds / self._seconds_per_simulation, self.min_simulations, limit)
        )
        is_at_bound = target in (self.min_simulations, self.max_simulations)
        if is_at_bound or abs(target / self.simulations - 1) >= MIN_SIMULATION_CHANGE:
            self.simulations = target
        self._learner_seconds *= PERIOD_DECAY
        self._seconds_per_simulation *= PERIOD_DECAY
        self._record_count = 0
        self._period_start_updates = counters.updates
        self._period_start_seconds = counters.seconds


class Autotuner:
    """The current values of a run's `auto` settings. A pinned setting keeps its configured value.

    `workload` and `batch_settings` are None unless the algorithm is a `ScalableAlgorithm`.
    """

    def __init__(self, config: Config, rank_count: int) -> None:
        self._config = config
        self._rank_count = rank_count
        self.broadcast_seconds = config.flow.broadcast_seconds
        self.workload: Workload | None = None
        self.batch_settings: BatchSettings | None = None
        self.controller: SimulationController | None = None
        algorithm = config.algorithm
        if isinstance(algorithm, ScalableAlgorithm):
            self.workload = algorithm.get_workload()
            self.batch_settings = algorithm.get_batch_settings()
            if base := config.auto.simulations:
                max_simulations = algorithm.get_max_simulations(config.env)
                self.controller = SimulationController(base, max_simulations, simulations=base)

    def update_settings(self, counters: Counters, worker_count: int) -> None:
        base_seconds = self._config.auto.broadcast_seconds
        if base_seconds is not None:
            self.broadcast_seconds = choose_broadcast_seconds(
                base_seconds, worker_count, counters.seconds
            )
        if self.workload:
            self.workload = self._choose_workload(self.workload, counters, worker_count)
        if self.batch_settings:
            self.batch_settings = self._choose_batch_settings(self.batch_settings, counters)

    def _choose_workload(
        self, current: Workload, counters: Counters, worker_count: int
    ) -> Workload:
        base = self._config.auto
        simulations, games, record_steps = current
        if self.controller and base.simulations:
            is_early = counters.steps < base.early_steps
            self.controller.set_min_simulations(choose_min_simulations(base.simulations, is_early))
            # `workers=auto` adds one worker that has no core of its own. Deeper searches for that
            # one would take the learner's time.
            has_extra_worker = self._config.workers == "auto" and worker_count > 1
            self.controller.update_simulations(counters, worker_count - has_extra_worker)
            simulations = self.controller.simulations
        if base.games:
            games = choose_game_count(base.games, worker_count, counters.episodes)
        if base.record_steps:
            record_steps = choose_record_steps(base.record_steps, worker_count, counters.steps)
        return Workload(simulations, games, record_steps)

    def _choose_batch_settings(self, current: BatchSettings, counters: Counters) -> BatchSettings:
        """Learning rates grow as the square root of the batch size, which suits Muon and AdamW."""
        base = self._config.auto
        if not base.batch_size:
            return current
        batch_size = choose_batch_size(base.batch_size, self._rank_count, counters.steps)
        rate_scale = math.sqrt(batch_size / base.batch_size)

        def scale_rate(base_rate: float | None, pinned_rate: float) -> float:
            return pinned_rate if base_rate is None else base_rate * rate_scale

        return BatchSettings(
            batch_size,
            scale_rate(base.learning_rate, current.learning_rate),
            scale_rate(base.final_learning_rate, current.final_learning_rate),
        )

    def get_metrics(self) -> Metrics:
        """Returns the current values, which the run records in metrics.jsonl."""
        if not (self.workload and self.batch_settings):
            return {}
        metrics = {
            "learners": self._rank_count,
            "simulations": self.workload.simulations,
            "games_per_worker": self.workload.games,
            "record_steps": self.workload.record_steps,
            "batch_size": self.batch_settings.batch_size,
            "peak_learning_rate": self.batch_settings.learning_rate,
        }
        if not self._config.is_repeatable:  # Such a run ignores the interval.
            metrics["broadcast_seconds"] = self.broadcast_seconds
        return metrics
