"""Two real ranks over Gloo, without Ray, and the division of the replay window among ranks."""

import multiprocessing
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.distributed as dist

from randori.algorithms.replay_buffer import ReplayBuffer
from randori.algorithms.scaling import BatchSettings, Rank
from randori.cluster.redis.server import LOOPBACK_ADDRESS
from randori.core.errors import MalformedMessageError
from randori.core.hardware import Hardware
from randori.learner.data_parallel import LeaderTrainer, execute_next_command
from randori.learner.process_group import RedisStore, join_process_group
from randori.learner.trainer_factory import create_rank_trainer
from randori.runs.config import Config
from randori.runs.directory import RunDirectory

FINAL_BATCH_SIZE = 2  # It ends the follower's loop.


def join_as_rank(checkpoint, address, number):
    rank = Rank(number, size=2)
    join_process_group(RedisStore(address, "test"), rank, LOOPBACK_ADDRESS, has_gpu=False)
    config = Config.from_dict(checkpoint.config)
    return create_rank_trainer(config, checkpoint, Hardware(), None, rank)


def get_parameters(trainer):
    return torch.cat([weight.flatten() for weight in trainer.module.parameters()]).numpy(force=True)


def run_follower(checkpoint, address, result_path):
    trainer = join_as_rank(checkpoint, address, number=1)
    while trainer._batch_size != FINAL_BATCH_SIZE:
        execute_next_command(trainer)
    np.savez(result_path, parameters=get_parameters(trainer), updates=trainer.updates)


def test_ranks_resume_one_learner_and_keep_identical_parameters(tictactoe_run, address, tmp_path):
    checkpoint = RunDirectory(tictactoe_run).load_latest_checkpoint()
    result_path = tmp_path / "follower.npz"
    follower = multiprocessing.get_context("spawn").Process(
        target=run_follower, args=(checkpoint, address, result_path), daemon=True
    )
    follower.start()
    config = Config.from_dict(checkpoint.config)
    actor = config.algorithm.actor(config.make_setup("worker"))
    actor.load(checkpoint.weights)
    experiences = filter(None, iter(actor.step, 0))
    trainer = join_as_rank(checkpoint, address, number=0)
    try:
        initial_parameters = get_parameters(trainer)
        leader = LeaderTrainer(trainer)
        leader.refill(next(experiences))
        with pytest.raises(MalformedMessageError):
            leader.add(replace(next(experiences), steps=1))
        for batch_size in (256, 96):
            leader.set_batch_settings(BatchSettings(batch_size, 0.003, 0.001))
            leader.add(next(experiences))
            while leader.has_work():
                leader.update(progress=0.5)
        leader.set_batch_settings(BatchSettings(FINAL_BATCH_SIZE, 0, 0))
        follower.join(timeout=120)
    finally:
        follower.kill()
        dist.destroy_process_group()

    parameters = get_parameters(trainer)
    result = np.load(result_path)
    assert result["updates"] == leader.updates > checkpoint.counters.updates + 10
    assert np.array_equal(result["parameters"], parameters)
    assert not np.allclose(parameters, initial_parameters)


@pytest.mark.parametrize(
    ("shard_index", "newest_count", "expected"),
    [(0, 12, {9, 12, 15, 18}), (1, 12, {10, 13, 16, 19}), (2, 6, {14, 17})],
)
def test_each_rank_samples_its_own_shard(shard_index, newest_count, expected, rng):
    buffer = ReplayBuffer(np.dtype([("number", np.int64)]), max_rows=12, max_megabytes=1)
    buffer.select_shard(shard_index, shard_count=3)
    buffer.append_rows(number=np.arange(2))
    assert not buffer.can_sample  # The third shard is still empty.
    buffer.append_rows(number=np.arange(2, 19))
    buffer.append_rows(number=np.arange(19, 20))
    assert buffer.can_sample and len(buffer) == 12
    assert set(buffer.sample_rows(100, newest_count, rng)["number"]) == expected
