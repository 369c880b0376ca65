"""The transport, the worker and the learner, stepped directly against a real Redis."""

import dataclasses
import pickle
import threading

import msgspec
import numpy as np
import pytest
import redis

from randori.actors.worker import Worker
from randori.core.errors import RandoriError
from randori.core.hardware import Hardware
from randori.learner.learner import Learner
from randori.replay.messages import ExperienceMessage, Weights, decode_message, encode_message
from randori.replay.transport import PollResult, RedisTransport
from randori.runs.checkpoint import Checkpoint
from randori.runs.counters import Counters
from tests.helpers import compose_config_dict

SMALL_RUN_OVERRIDES = (
    "env=tictactoe",
    "runtime=inline",
    "algorithm.play.games=8",
    "algorithm.play.record_steps=50",
    "algorithm.play.precision=float32",
    "algorithm.learn.batch_size=32",
    "algorithm.learn.window.min_steps=500",
    "algorithm.learn.window.growth=0",
    "flow.broadcast_steps=200",
)


def read_all_records(address):
    return RedisTransport(address).read_records(0, 10_000)


def create_learner(config_dict, address):
    return Learner(config_dict, address, Checkpoint(config_dict, Counters(), {}, {}), Hardware())


def restart_learner(checkpoint, address):
    return Learner(checkpoint.config, address, checkpoint, Hardware())


def create_learner_and_worker(address, *overrides):
    config_dict = compose_config_dict(*SMALL_RUN_OVERRIDES, *overrides)
    return create_learner(config_dict, address), Worker(config_dict, address, (1, 0), Hardware())


def count_window_steps(learner):
    return learner.collect_report().replay_usage.step_count


def train_until(learner, worker, step_count):
    while learner.counters.steps < step_count:
        worker.step()
        while learner.step(0, 1):
            pass


def test_server_requires_password(address):
    with pytest.raises(redis.AuthenticationError):
        RedisTransport(dataclasses.replace(address, password=None)).read_records(0, 1)
    assert address.password not in repr(address)


def test_resent_record_is_stored_once(address):
    transport = RedisTransport(address)
    pushes = [("a", 1, b"x"), ("b", 1, b"y"), ("a", 1, b"x"), ("a", 2, b"z")]
    assert [transport.push_record(*arguments) for arguments in pushes] == [1, 2, 1, 3]
    assert read_all_records(address) == [(1, b"x"), (2, b"y"), (3, b"z")]


def test_record_from_previous_epoch_is_dropped(address):
    transport = RedisTransport(address)
    transport.restore_records([(7, b"x")], cursor=7, epoch=2)
    assert transport.push_record("a", 1, b"x", epoch=1) == 0
    assert transport.push_record("a", 2, b"y", epoch=2) == 8


def test_integrity_check_detects_redis_rollback(address):
    transport = RedisTransport(address)
    client = redis.Redis.from_url(address.url, password=address.password)
    transport.restore_records([], cursor=0, epoch=1)
    meta_key = f"{address.key_prefix}:meta"
    earlier_meta = client.dump(meta_key)
    assert transport.check_integrity(0, []) and not transport.check_integrity(0, ["latest"])
    client.restore(meta_key, 0, earlier_meta, replace=True)
    assert not transport.check_integrity(0, [])


def test_replaced_learner_cannot_publish(address):
    transport = RedisTransport(address)
    transport.publish_update(2, 0, 1, b"new")
    with pytest.raises(RandoriError, match="newer learner"):
        transport.publish_update(1, 0, 1, b"old")
    assert transport.poll_updates(0).weights_data == b"new"
    assert transport.poll_updates(0).weights_data is None


def test_blocking_poll_returns_cursor_and_weights_together(address):
    threading.Timer(0.2, RedisTransport(address).publish_update, (1, 7, 1, b"weights")).start()
    assert RedisTransport(address).poll_updates(timeout=30) == PollResult(7, b"weights")


def test_delete_keys_preserves_keys_of_other_runs(address):
    other_run = dataclasses.replace(address, key_prefix=address.key_prefix + "2")
    RedisTransport(address).push_record("a", 1, b"x")
    RedisTransport(other_run).push_record("a", 1, b"x")
    RedisTransport(address).delete_keys()
    assert (read_all_records(address), read_all_records(other_run)) == ([], [(1, b"x")])


def test_worker_blocks_while_learner_is_stalled(address):
    learner, worker = create_learner_and_worker(address)
    for _ in range(200):
        worker.step()
    assert len(read_all_records(address)) == 2
    train_until(learner, worker, 1000)


def test_redis_retains_only_replay_window(address):
    learner, worker = create_learner_and_worker(address)
    train_until(learner, worker, 3000)
    step_counts = [
        decode_message(data, ExperienceMessage).experience.steps
        for _, data in read_all_records(address)
    ]
    assert sum(step_counts[1:]) < 500 <= sum(step_counts)


def test_update_count_follows_samples_per_step(address):
    learner, worker = create_learner_and_worker(address, "algorithm.learn.samples_per_step=3")
    train_until(learner, worker, 1000)
    assert learner.counters.updates == learner.counters.steps * 3 // 32


def test_records_carry_version_of_broadcast_weights(address):
    learner, worker = create_learner_and_worker(address)
    train_until(learner, worker, 1000)
    broadcast_version = decode_message(RedisTransport(address).get_weights(), Weights).version
    record_version = decode_message(
        read_all_records(address)[-1][1], ExperienceMessage
    ).weights_version
    assert 0 < record_version.updates <= broadcast_version.updates <= learner.counters.updates


def test_restarted_learner_retains_counters_and_window(address):
    learner, worker = create_learner_and_worker(address)
    train_until(learner, worker, 1100)
    checkpoint = learner.create_checkpoint()
    successor = restart_learner(checkpoint, address)
    assert successor.counters.steps == checkpoint.counters.steps
    assert successor.counters.first_kept == checkpoint.counters.first_kept > 1
    train_until(successor, worker, checkpoint.counters.steps + 1)
    assert successor.counters.updates > checkpoint.counters.updates
    assert (
        decode_message(
            read_all_records(address)[-1][1], ExperienceMessage
        ).weights_version.incarnation
        == 2
    )


def test_malformed_records_are_counted_and_dropped(address):
    learner, worker = create_learner_and_worker(address)
    train_until(learner, worker, 1)
    valid_data = read_all_records(address)[0][1]
    empty_message = decode_message(valid_data, ExperienceMessage)
    empty_message.experience.arrays.clear()
    pickled_data = pickle.dumps(np.zeros(3))
    malformed_records = [
        b"",
        valid_data[:-9],
        valid_data.replace(b"<i2", b"|O8"),
        pickled_data,
        encode_message(empty_message),
    ]
    for sequence_number, data in enumerate(malformed_records):
        RedisTransport(address).push_record("other", sequence_number, data)
    train_until(learner, worker, 300)
    assert learner.counters.malformed_records == len(malformed_records)


def test_many_on_policy_workers_produce_no_stale_records(address):
    config_dict = compose_config_dict(
        "algorithm=actor_critic", "runtime=inline", "algorithm.envs=1"
    )
    learner = create_learner(config_dict, address)
    workers = [Worker(config_dict, address, (1, index), Hardware()) for index in range(12)]
    for worker in workers * 6:  # The learner is never the bottleneck.
        worker.step()
        learner.step(0, len(workers))
    assert (learner.counters.steps, learner.counters.stale_records) == (72 * 32, 0)


def test_stale_on_policy_records_are_dropped(address):
    config_dict = compose_config_dict(
        "algorithm=actor_critic", "runtime=inline", "algorithm.envs=1", "flow.max_lag=4"
    )
    learner = create_learner(config_dict, address)
    worker = Worker(config_dict, address, (1, 0), Hardware())
    worker.step()
    oldest_data = read_all_records(address)[0][1]
    train_until(learner, worker, 6 * 32)
    RedisTransport(address).push_record("straggler", 1, oldest_data)
    learner.step(0, 1)
    assert (learner.counters.steps, learner.counters.stale_records) == (6 * 32, 1)


def test_refill_skips_stale_and_malformed_records(address):
    learner, worker = create_learner_and_worker(address, "flow.max_lag=1000")
    train_until(learner, worker, 100)
    stale_message = decode_message(read_all_records(address)[0][1], ExperienceMessage)
    stale_message.weights_version = msgspec.structs.replace(
        stale_message.weights_version, incarnation=0
    )
    for sequence_number, data in enumerate([encode_message(stale_message), b"malformed"]):
        RedisTransport(address).push_record("other", sequence_number, data)
    train_until(learner, worker, 300)
    assert (learner.counters.stale_records, learner.counters.malformed_records) == (1, 1)
    first_successor = restart_learner(learner.create_checkpoint(), address)
    second_successor = restart_learner(first_successor.create_checkpoint(), address)
    assert count_window_steps(learner) == learner.counters.steps
    assert count_window_steps(second_successor) == learner.counters.steps


@pytest.mark.parametrize("lists_dropped_records", [True, False])
def test_refill_raises_if_accepted_record_no_longer_decodes(address, lists_dropped_records):
    learner, worker = create_learner_and_worker(address)
    train_until(learner, worker, 100)
    RedisTransport(address).push_record("other", 1, b"malformed")
    train_until(learner, worker, 300)
    checkpoint = learner.create_checkpoint()
    if not lists_dropped_records:
        del checkpoint.state["learner/dropped_records"]
    assert count_window_steps(restart_learner(checkpoint, address)) == checkpoint.counters.steps

    records = dict(read_all_records(address))
    records[1] = records[1].replace(b"actions", b"renamed")
    RedisTransport(address).restore_records(records.items(), checkpoint.counters.cursor, epoch=2)
    with pytest.raises(RandoriError, match="accepted before, but no longer decodes"):
        restart_learner(checkpoint, address)


def test_unknown_counter_field_raises():
    with pytest.raises(msgspec.ValidationError, match="old_name"):
        msgspec.json.decode(b'{"steps": 1, "old_name": 2}', type=Counters)
