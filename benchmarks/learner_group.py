"""Runs the followers of a data-parallel learner as child processes, without Ray."""

import contextlib
import multiprocessing
from collections.abc import Iterator

import torch.distributed as dist

from randori.algorithms.scaling import Rank
from randori.cluster.redis.server import LOOPBACK_ADDRESS
from randori.core.hardware import Hardware
from randori.learner.data_parallel import LEADER_RANK, follow_leader
from randori.learner.process_group import RedisStore, join_process_group
from randori.learner.trainer_factory import create_rank_trainer
from randori.replay.transport import RedisConnectionInfo
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config

GROUP_ID = "local"  # Each group has its own key prefix.
# The fork server imports these once, for all followers.
PRELOADED_MODULES = [__name__, "randori.algorithms.zero.trainer", "torch._dynamo"]


def _run_follower(checkpoint: Checkpoint, rank: Rank, connection_info: RedisConnectionInfo) -> None:
    store = RedisStore(connection_info, GROUP_ID)
    join_process_group(store, rank, LOOPBACK_ADDRESS, has_gpu=False)
    config = Config.from_dict(checkpoint.config)
    follow_leader(create_rank_trainer(config, checkpoint, Hardware(), None, rank))


@contextlib.contextmanager
def lead_process_group(
    checkpoint: Checkpoint, rank_count: int, connection_info: RedisConnectionInfo
) -> Iterator[None]:
    """Make this process the leader of `rank_count` ranks that start from `checkpoint`."""
    if rank_count == 1:
        yield
        return
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED_MODULES)
    store = RedisStore(connection_info, GROUP_ID)
    with contextlib.ExitStack() as exit_stack:
        for number in range(1, rank_count):
            arguments = checkpoint, Rank(number, rank_count), connection_info
            follower = context.Process(target=_run_follower, args=arguments, daemon=True)
            follower.start()
            exit_stack.callback(follower.join)
            exit_stack.callback(follower.kill)
        join_process_group(store, Rank(LEADER_RANK, rank_count), LOOPBACK_ADDRESS, has_gpu=False)
        try:
            yield
        finally:
            exit_stack.close()  # First, so that no follower reports the closed connection.
            dist.destroy_process_group()
