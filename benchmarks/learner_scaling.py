"""The training samples per second of a data-parallel learner, against those of one rank.

    python -m benchmarks.learner_scaling [--ranks 2] [KEY=VALUE...]

It defaults to 9x9 Go. Each rank has one thread, and needs a free core. The time includes replaying
each record, and sending it to the followers. The batch sizes are the single learner's, and the
smallest and largest that `auto` gives the ranks.
"""

import argparse
import sys
import time
from functools import partial

import torch

from benchmarks.common import measure_interleaved
from benchmarks.ingest import generate_experiences
from benchmarks.learner_group import lead_process_group
from randori.algorithms.base import Experience
from randori.algorithms.scaling import BatchSettings, Rank, ScalableTrainer
from randori.cluster.redis.server import start_private_server
from randori.conf import compose
from randori.conf.overrides import parse_overrides
from randori.core.hardware import Hardware
from randori.learner.autotuner import choose_batch_size
from randori.learner.data_parallel import LEADER_RANK, LeaderTrainer
from randori.learner.trainer_factory import create_rank_trainer, create_trainer
from randori.replay.transport import RedisConnectionInfo
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config
from randori.runs.counters import Counters

ROUND_COUNT = 5
ROUND_SECONDS = 1.2


def measure_sample_rate(
    trainer: ScalableTrainer, experience: Experience, settings: BatchSettings, thread_count: int
) -> float:
    torch.set_num_threads(thread_count)
    trainer.set_batch_settings(settings)
    initial_updates = trainer.updates
    start_time = time.perf_counter()
    while (seconds := time.perf_counter() - start_time) < ROUND_SECONDS:
        trainer.add(experience)
        while trainer.has_work():
            trainer.update(progress=0)
    return (trainer.updates - initial_updates) * settings.batch_size / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--ranks", type=int, default=2)
    options = parser.parse_intermixed_args()
    rank_count = options.ranks
    values = {"env": "go9", "device": "cpu"} | parse_overrides(options.overrides)
    checkpoint = Checkpoint(compose.compose_new_config(values), Counters(), {}, {})
    config = Config.from_dict(checkpoint.config)
    experience = generate_experiences(config)[0]
    base = config.algorithm.get_batch_settings()
    auto_sizes = [choose_batch_size(base.batch_size, rank_count, n) for n in (0, sys.maxsize)]
    # Each case is the number of ranks, their threads, and the batch size.
    cases = [(1, thread_count, base.batch_size) for thread_count in (1, rank_count)]
    cases += [(rank_count, 1, batch_size) for batch_size in (base.batch_size, *auto_sizes)]

    with start_private_server() as server:
        connection_info = RedisConnectionInfo(server.url, "learner", server.password)
        with lead_process_group(checkpoint, rank_count, connection_info):
            rank = Rank(LEADER_RANK, rank_count)
            leader = LeaderTrainer(create_rank_trainer(config, checkpoint, Hardware(), None, rank))
            single_trainer = create_trainer(config, checkpoint, Hardware(), None)
            measurements = [
                partial(
                    measure_sample_rate,
                    single_trainer if case_rank_count == 1 else leader,
                    experience,
                    base._replace(batch_size=batch_size),
                    thread_count,
                )
                for case_rank_count, thread_count, batch_size in cases
            ]
            rates = measure_interleaved(ROUND_COUNT, *measurements)
    print("| Ranks | Threads of each | Batch size | Samples/s | Gain |\n|---|---|---|---|---|")
    for case, rate in zip(cases, rates, strict=True):
        print(f"| {' | '.join(map(str, case))} | {rate:,.0f} | {rate / rates[0]:.2f}x |")


if __name__ == "__main__":
    main()
