"""The parts of the GPU benchmark. Each takes the command's options, and returns its metrics."""

import dataclasses
import os
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import measure_interleaved, run_randori
from benchmarks.connect4_errors import measure_run_error_rate
from benchmarks.gpu.simulated_device import SimulatedDevice
from benchmarks.self_play import PEER_EQUIVALENT_OVERRIDES, SIMULATION_COUNT
from randori.algorithms.base import Experience
from randori.algorithms.zero.self_play import SelfPlayActor
from randori.arena.player_factory import create_trained_player
from randori.cluster.placement import MAX_LEARNER_THREADS, count_gpu_worker_threads
from randori.conf import compose
from randori.conf.overrides import parse_overrides
from randori.core.hardware import Hardware, count_allowed_cores, count_gpus
from randori.inference.fusion import fuse_convolutions
from randori.inference.torch_inference import HALF_PRECISION, TOLERANCE, TorchInference
from randori.networks import cuda_graphs
from randori.networks.torch_tools import configure_device
from randori.runs.config import Config
from randori.runs.metrics import read_metrics

type Metrics = dict[str, float | str]

ROUND_COUNT = 9
ANALYSIS_SIMULATIONS = 1000
SIMULATED_GAMES_PER_THREAD = 256
SIMULATED_LOAD = 0.8  # Of the rate at which one thread feeds a device that costs nothing.
PEER_GPU_GAME_COUNT = 8192  # Faster than 1,024 on an H200.
PEER_OVERRIDES = "env.planes=history", *PEER_EQUIVALENT_OVERRIDES


def _create_config(options: Namespace, *overrides: str) -> Config:
    network = "network.blocks=6", f"network.channels={128 if count_gpus() else 16}"
    values = parse_overrides(["env=go9", *network, *options.overrides, *overrides])
    return Config.from_dict(compose.compose_new_config(values))


def _get_device() -> torch.device:
    return configure_device(Hardware("auto", count_allowed_cores()))


def _create_trainer(config: Config, device: str = "auto"):
    hardware = Hardware(device, min(MAX_LEARNER_THREADS, count_allowed_cores()))
    return config.algorithm.trainer(config.make_setup("learner", hardware=hardware))


def _create_actor(config: Config, weights) -> SelfPlayActor:
    hardware = Hardware("auto", count_gpu_worker_threads(count_allowed_cores(), 1))
    actor = config.algorithm.actor(config.make_setup("worker", hardware=hardware))
    actor.load(weights)
    return actor


def _play_until_record(actor: SelfPlayActor) -> Experience:
    while not (experience := actor.step()):
        pass
    return experience


def _measure_rate(seconds: float, do_work: Callable[[], float]) -> float:
    """`do_work` returns the amount that it did. The time includes all that a GPU has queued."""
    amount = 0.0
    started = time.perf_counter()
    while time.perf_counter() - started < seconds:
        amount += do_work()
    if count_gpus():
        torch.cuda.synchronize()
    return amount / (time.perf_counter() - started)


def _compare_rates(options: Namespace, *workloads: Callable[[], float]) -> list[float]:
    return measure_interleaved(
        ROUND_COUNT, *(partial(_measure_rate, options.seconds, w) for w in workloads)
    )


def _count_in_step(
    actor: SelfPlayActor, get_total: Callable[[SelfPlayActor], float]
) -> Callable[[], float]:
    def step_actor() -> float:
        previous_total = get_total(actor)
        actor.step()
        return get_total(actor) - previous_total

    return step_actor


def _count_evaluations(actor: SelfPlayActor) -> Callable[[], float]:
    return _count_in_step(actor, lambda actor: actor.evaluation_count)


def _train_update(config: Config, trainer, experience: Experience) -> dict[str, float]:
    while not trainer.has_work():
        trainer.add(experience)
    return trainer.update(0.0)


def check_outputs(options: Namespace) -> Metrics:
    """Trains on the same batches on the device and on the CPU, then compares their inference."""
    sizes = "algorithm.play.games=16", "algorithm.play.record_steps=256"
    config = _create_config(options, *sizes, "algorithm.learn.batch_size=32")
    trainers = [_create_trainer(config, device) for device in ("cpu", "auto")]
    initial_weights = trainers[0].weights()
    experience = _play_until_record(_create_actor(config, initial_weights))
    losses = []
    for trainer in trainers:
        updates = [_train_update(config, trainer, experience) for _ in range(12)]
        losses.append(np.mean([metrics["policy_loss"] for metrics in updates[-4:]]))

    game = config.env
    planes = game.observe(game.sample_positions(256, np.random.default_rng(1)))
    inference = TorchInference(config.network.build(game), initial_weights, _get_device(), planes)
    weights = trainers[1].weights()
    is_accurate = inference.set_weights(weights)
    expected_outputs = config.algorithm.evaluator(config.make_setup("player"), weights, exact=True)(
        planes
    )
    logit_error, value_error = (
        float(np.abs(actual - expected).max())
        for actual, expected in zip(inference(planes), expected_outputs, strict=True)
    )
    metrics: Metrics = {
        "device": torch.cuda.get_device_name() if count_gpus() else "CPU",
        "torch": str(torch.__version__),
        "core_count": count_allowed_cores(),
        "is_inference_fused": inference.is_captured,
        "is_training_captured": trainers[1].training_step.is_captured,
        "max_logit_error": logit_error,
        "max_value_error": value_error,
        "cpu_policy_loss": float(losses[0]),
        "device_policy_loss": float(losses[1]),
    }
    if not (is_accurate and max(logit_error, value_error) < TOLERANCE):
        metrics["error"] = "inference on the device differs from ONNX Runtime's in float32"
    elif not abs(losses[1] / losses[0] - 1) < 0.1:
        metrics["error"] = "training on the device differs from training on the CPU"
    return metrics


def _create_bare_forward(config: Config, batch_size: int) -> Callable[[], float]:
    """The fused network as a graph, on one batch that is already on the device."""
    device = _get_device()
    dtype = HALF_PRECISION if count_gpus() else torch.float32
    game = config.env
    module = fuse_convolutions(config.network.build(game).to(device).eval(), dtype)
    planes = game.observe(game.sample_positions(batch_size, np.random.default_rng(0)))
    inputs = torch.from_numpy(planes).to(device, dtype, memory_format=torch.channels_last)
    stream = cuda_graphs.Stream(device)

    def run_module() -> None:
        with torch.no_grad(), torch.autocast(device.type, HALF_PRECISION, count_gpus() > 0, False):
            module(inputs)

    with stream.activate():
        run_module()
    replay_graph = stream.capture(run_module)

    def run_batches() -> float:
        with stream.activate():
            for _ in range(8):
                replay_graph()
        stream.synchronize()
        return 8 * batch_size

    return run_batches


def measure_self_play(options: Namespace) -> Metrics:
    """One worker beside the bare forward pass, at that pass's best batch size."""
    config = _create_config(options)
    batch_sizes = (512, 1024, 2048, 8192) if count_gpus() else (64,)
    forwards = [_create_bare_forward(config, batch_size) for batch_size in batch_sizes]
    forward = max(forwards, key=partial(_measure_rate, 0.3))
    if not count_gpus():
        (forward_rate,) = _compare_rates(options, forward)
        return {"bare_forward_per_second": forward_rate} | _feed_simulated_device(options)
    actor = _create_actor(config, _create_trainer(config).weights())
    _play_until_record(actor)
    forward_rate, self_play_rate = _compare_rates(options, forward, _count_evaluations(actor))
    return {
        "bare_forward_per_second": forward_rate,
        "evaluations_per_second": self_play_rate,
        "fraction_of_bare_forward": self_play_rate / forward_rate,
        "search_thread_count": len(actor.pools),
    }


def _create_simulated_actor(
    config: Config, device: SimulatedDevice, thread_count: int
) -> SelfPlayActor:
    algorithm = config.algorithm
    play = dataclasses.replace(algorithm.play, games=thread_count * SIMULATED_GAMES_PER_THREAD)
    rng = np.random.default_rng(0)
    actor = SelfPlayActor(
        config.env, algorithm.search, play, lambda _: device, rng, False, thread_count
    )
    actor.load({})
    for _ in range(4):  # Until the games are at all stages.
        _play_until_record(actor)
    return actor


def _feed_simulated_device(options: Namespace) -> Metrics:
    metrics: Metrics = {}
    for planes in ("history", "tactical"):
        config = _create_config(options, f"env.planes={planes}")
        free_device = SimulatedDevice(config.env, position_seconds=0, launch_seconds=0)
        actors = [_create_simulated_actor(config, free_device, count) for count in (1, 2)]
        one_rate, two_rate = _compare_rates(options, *map(_count_evaluations, actors))
        device = SimulatedDevice(config.env, position_seconds=1 / (SIMULATED_LOAD * one_rate))
        actor = _create_simulated_actor(config, device, 1)
        count_busy_seconds = _count_in_step(actor, lambda _, device=device: device.busy_seconds)
        metrics |= {
            f"{planes}_leaves_per_second": one_rate,
            f"{planes}_two_thread_speedup": two_rate / one_rate,
            f"{planes}_device_busy_fraction": _compare_rates(options, count_busy_seconds)[0],
        }
    return metrics


def measure_analysis(options: Namespace) -> Metrics:
    """The search of `randori analyze` on one 19x19 position, on one CPU core and on two."""
    config = _create_config(options, "env=go19", "device=cpu", "network.channels=32")
    weights = _create_trainer(config, "cpu").weights()
    rng = np.random.default_rng(0)

    def create_workload(thread_count: int, ply_count: int) -> Callable[[], float]:
        hardware = Hardware("cpu", thread_count)
        player = create_trained_player(config, weights, ANALYSIS_SIMULATIONS, rng, hardware)

        def analyze_position() -> float:
            states = config.env.start(1)
            config.env.play_openings(states, np.array([ply_count]), rng)
            player.select_actions(states)
            return ANALYSIS_SIMULATIONS

        return analyze_position

    metrics: Metrics = {}
    for ply_count in (40, 300):  # Reading the ladders of a crowded board takes the search longer.
        workloads = (create_workload(thread_count, ply_count) for thread_count in (1, 2))
        one_rate, two_rate = _compare_rates(options, *workloads)
        metrics[f"move_{ply_count}_simulations_per_second"] = one_rate
        metrics[f"move_{ply_count}_two_core_speedup"] = two_rate / one_rate
    return metrics


def measure_learner(options: Namespace) -> Metrics:
    """The learner, with reading records and building batches, beside its step on one batch."""
    config = _create_config(options)
    trainer = _create_trainer(config)
    experience = _play_until_record(_create_actor(config, trainer.weights()))
    batch_size = config.algorithm.learn.batch_size

    def train_on_records() -> float:
        previous_count = trainer.updates
        _train_update(config, trainer, experience)
        return (trainer.updates - previous_count) * batch_size

    def train_on_one_batch() -> float:
        for _ in range(16):
            losses = trainer.training_step(batch)
        losses.tolist()  # Waits for the device.
        return 16 * batch_size

    for _ in range(4):
        train_on_records()
    batch = trainer.loader.get_batch(experience.steps)
    bare_rate, learner_rate = _compare_rates(options, train_on_one_batch, train_on_records)
    return {
        "batch_size": batch_size,
        "bare_samples_per_second": bare_rate,
        "samples_per_second": learner_rate,
        "fraction_of_bare_step": learner_rate / bare_rate,
    }


def measure_peer(options: Namespace) -> Metrics:
    """Self-play beside Pgx + mctx, with the peer's planes, heads and search on both sides."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    from benchmarks.pgx_peer import PgxSelfPlay

    config = _create_config(options, *PEER_OVERRIDES)
    dtype = "float16" if count_gpus() else "float32"
    game_count = PEER_GPU_GAME_COUNT if count_gpus() else 16
    peer = PgxSelfPlay("go_9x9", "network", config.network, SIMULATION_COUNT, game_count, dtype)
    actor = _create_actor(config, _create_trainer(config).weights())
    _play_until_record(actor)
    our_rate, peer_rate = measure_interleaved(
        ROUND_COUNT,
        partial(_measure_rate, options.seconds, _count_evaluations(actor)),
        partial(peer.measure_rate, options.seconds),
    )
    return {
        "evaluations_per_second": our_rate,
        "pgx_evaluations_per_second": peer_rate,
        "pgx_batch_size": game_count,
        "ratio": our_rate / peer_rate,
    }


def _train_inline(run_directory: str, *overrides: str) -> Metrics:
    result = run_randori("train", "runtime=inline", f"run_dir={run_directory}", *overrides)
    rows = [row for row in read_metrics(Path(run_directory)) if "learner_busy" in row]
    return {
        "wall_seconds": result["wall_seconds"],
        "first_record_seconds": rows[0]["seconds"],
        **{name: rows[-1][name] for name in ("steps", "updates", "learner_busy", "workers_busy")},
    }


def measure_go_strength(options: Namespace) -> Metrics:
    """A default run of 9x9 Go, whose player at 32 simulations then meets plain MCTS."""
    minutes, opponent = (2, "mcts:5000") if count_gpus() else (0.3, "mcts:20")
    with tempfile.TemporaryDirectory() as run_directory:
        metrics = _train_inline(run_directory, "env=go9", f"stop.minutes={minutes}")
        match = run_randori("match", run_directory, opponent, "--games", 64, "--simulations", 32)
    tally = "{wins}-{draws}-{losses}".format(**match)
    return metrics | {"minutes": minutes, "opponent": opponent, "wins_draws_losses": tally}


def measure_connect4_strength(options: Namespace) -> Metrics:
    minutes = 1 if count_gpus() else 0.3
    with tempfile.TemporaryDirectory() as run_directory:
        metrics = _train_inline(run_directory, "env=connect4", f"stop.minutes={minutes}")
        error_rate = measure_run_error_rate(options.positions, run_directory)
    return metrics | {"minutes": minutes, "error_percent": 100 * float(error_rate)}
