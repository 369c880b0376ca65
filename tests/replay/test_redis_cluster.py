"""The transport and a run, against a real Redis Cluster of two shards."""

import contextlib
import socket
import subprocess
import threading

import pytest
import redis
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from randori.cluster.redis.server import _find_server_program
from randori.core.errors import RandoriError
from randori.replay.transport import PollResult, RedisConnectionInfo, RedisTransport
from randori.runs.directory import RunDirectory
from tests.helpers import resume_training, wait_until
from tests.run_files import train_tabular

PASSWORD = "cluster-password"


def find_free_ports(count):
    with contextlib.ExitStack() as exit_stack:
        listeners = [
            exit_stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


class Shard:
    """A server in cluster mode."""

    def __init__(self, directory):
        self.port, self.bus_port = find_free_ports(2)
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url, password=PASSWORD, protocol=2)
        options = f"--bind 127.0.0.1 --port {self.port} --requirepass {PASSWORD}"
        options += f" --cluster-enabled yes --cluster-port {self.bus_port}"
        self.process = subprocess.Popen(
            [_find_server_program(), *options.split()], cwd=directory, stdout=subprocess.DEVNULL
        )
        self.id = wait_until(self._read_id, 20)

    def _read_id(self):
        with contextlib.suppress(redis.ConnectionError):
            return self.run_cluster_command("MYID")

    def run_cluster_command(self, *arguments):
        return self.client.execute_command("CLUSTER", *arguments)

    def is_ready(self):
        return b"cluster_state:ok" in self.run_cluster_command("INFO")

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Two shards, of which the first has the lower half of the hash slots."""
    with contextlib.ExitStack() as exit_stack:
        first, second = [Shard(tmp_path_factory.mktemp("shard")) for _ in range(2)]
        exit_stack.callback(first.kill)
        exit_stack.callback(second.kill)
        middle_slot = REDIS_CLUSTER_HASH_SLOTS // 2
        first.run_cluster_command("ADDSLOTS", *range(middle_slot))
        second.run_cluster_command("ADDSLOTS", *range(middle_slot, REDIS_CLUSTER_HASH_SLOTS))
        first.run_cluster_command("MEET", "127.0.0.1", second.port, second.bus_port)
        wait_until(lambda: first.is_ready() and second.is_ready(), 30)
        yield first, second


def create_transport(shard, hash_tag):
    return RedisTransport(RedisConnectionInfo(shard.url, f"test:{{{hash_tag}}}", PASSWORD))


def migrate_keys(source, target):
    """Moves the hash slot of the keys in `source` to `target`, as resharding does."""
    keys = source.client.keys()
    (slot,) = {key_slot(key) for key in keys}
    target.run_cluster_command("SETSLOT", slot, "IMPORTING", source.id)
    source.run_cluster_command("SETSLOT", slot, "MIGRATING", target.id)
    source.client.migrate("127.0.0.1", target.port, keys, 0, 5000, auth=PASSWORD)
    for shard in (target, source):
        shard.run_cluster_command("SETSLOT", slot, "NODE", target.id)


# The hash slot of "b" is 3300, and that of "a" is 15495.
@pytest.mark.parametrize(("hash_tag", "shard_index"), [("b", 0), ("a", 1)])
def test_transport_reaches_either_shard_through_first_shard(shards, hash_tag, shard_index):
    transport = create_transport(shards[0], hash_tag)
    assert transport.restore_records([(7, b"x")], cursor=7, epoch=2)
    assert transport.push_record("worker", 1, b"y", epoch=2) == 8
    learner_transport = create_transport(shards[0], hash_tag)
    threading.Timer(0.2, learner_transport.publish_update, (2, 8, 8, b"weights")).start()
    assert transport.poll_updates(timeout=30) == PollResult(8, b"weights", epoch=2)
    assert transport.read_records(0, 10) == [(8, b"y")]
    assert transport.check_integrity(8, ["latest"])
    assert shards[shard_index].client.dbsize() == 4
    transport.delete_keys()
    assert [shard.client.dbsize() for shard in shards] == [0, 0]


def test_run_continues_when_its_keys_move_to_another_shard(shards, tmp_path, monkeypatch):
    migration_steps = []

    def migrate_once(status):
        if status.counters.steps and not migration_steps:
            migrate_keys(*sorted(shards, key=lambda shard: -shard.client.dbsize()))
            migration_steps.append(status.counters.steps)

    monkeypatch.setenv("RANDORI_REDIS_PASSWORD", PASSWORD)
    overrides = f"redis.url={shards[0].url}", "stop.steps=60000"
    status = train_tabular(tmp_path, *overrides, show=migrate_once)
    assert migration_steps[0] < 60_000 <= status.counters.steps
    assert status.counters.incarnation == 1
    resume_training(tmp_path, "stop.steps=70000")
    assert RunDirectory(tmp_path).load_latest_checkpoint().counters.steps >= 70_000
    assert [shard.client.dbsize() for shard in shards] == [0, 0]


def test_missing_password_raises_error_with_hint(shards, tmp_path):
    with pytest.raises(RandoriError, match="RANDORI_REDIS_PASSWORD"):
        train_tabular(tmp_path, f"redis.url={shards[0].url}")


def test_unavailable_cluster_raises_redis_error(tmp_path):
    shard = Shard(tmp_path)
    transport = create_transport(shard, "a")
    try:
        with pytest.raises(redis.RedisError, match="slots are not covered"):
            transport.get_weights()
        shard.run_cluster_command("ADDSLOTS", *range(REDIS_CLUSTER_HASH_SLOTS))
        wait_until(shard.is_ready, 30)
        assert transport.push_record("worker", 1, b"x") == 1
    finally:
        shard.kill()
    for _ in range(2):  # The second call fails when the client refreshes its map of slots.
        with pytest.raises(redis.RedisError):
            transport.push_record("worker", 2, b"y")
