"""Checks that a machine can use the run's Redis, with the commands that a run sends."""

import contextlib
import secrets

import redis

from randori.cluster.doctor.results import CheckWarningError
from randori.core.errors import RandoriError
from randori.replay.transport import RedisConnectionInfo, RedisTransport


def _send_test_record(url: str, password: str | None) -> None:
    key_prefix = f"randori:{{doctor-{secrets.token_hex(8)}}}"
    transport = RedisTransport(RedisConnectionInfo(url, key_prefix, password))
    with contextlib.closing(transport):
        transport.restore_records([], cursor=0, epoch=0)
        try:
            transport.push_record("doctor", 1, b"record")
            transport.publish_update(0, 1, 1, b"weights")
            transport.poll_updates(0)
        finally:
            transport.delete_keys()


def _read_eviction_policy(url: str, password: str | None) -> str:
    """Returns the server's maxmemory-policy, or "" if it has no limit or denies INFO."""
    with (
        contextlib.suppress(redis.ResponseError),
        redis.Redis.from_url(url, password=password, protocol=2) as client,
    ):
        memory = client.info("memory")
        if memory.get("maxmemory"):
            return str(memory.get("maxmemory_policy", ""))
    return ""


def check_redis(url: str, password: str | None) -> str:
    try:
        _send_test_record(url, password)
    except redis.AuthenticationError as error:
        hint = "set RANDORI_REDIS_PASSWORD or redis.password_file"
        raise RandoriError(f"{url} rejected the password; {hint}") from error
    except (redis.ConnectionError, redis.TimeoutError) as error:
        hint = "check redis.url, or open the port in the firewall and pin it with redis.port"
        raise RandoriError(f"cannot connect to {url} ({error}); {hint}") from error
    except redis.RedisError as error:
        hint = "use a primary with free memory that allows scripts and streams on `randori:*`"
        raise RandoriError(f"{url} rejected a command ({error}); {hint}") from error
    policy = _read_eviction_policy(url, password)
    if policy.startswith("allkeys"):
        raise CheckWarningError(
            f"{url} evicts a run's keys under maxmemory-policy {policy}; set it to noeviction"
        )
    return f"{url} accepts records"
