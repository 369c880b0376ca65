"""Connects to Redis, which may be a single server or a cluster of shards."""

import contextlib
from collections.abc import Iterator
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException
from redis.retry import Retry

SOCKET_TIMEOUT_SECONDS = 10


@contextlib.contextmanager
def translate_cluster_errors() -> Iterator[None]:
    """Re-raises `RedisClusterException`, which callers miss because it is not a `RedisError`."""
    try:
        yield
    except RedisClusterException as error:
        raise redis.ConnectionError(str(error)) from error


class _ClusterClient(redis.RedisCluster):
    """A cluster client whose commands raise only `redis.RedisError`."""

    def execute_command(self, *arguments: Any, **options: Any) -> Any:
        with translate_cluster_errors():
            return super().execute_command(*arguments, **options)  # type: ignore[no-untyped-call]


def _is_cluster_node(client: redis.Redis) -> bool:
    """It sends CLUSTER SLOTS, as access control lists often deny INFO."""
    try:
        client.execute_command("CLUSTER SLOTS")
    except redis.ResponseError:
        return False
    return True


def connect_to_redis(url: str, password: str | None) -> Any:
    """Returns a `Redis` for `url`, or a `RedisCluster` if that server is in cluster mode."""
    options: dict[str, Any] = {
        "password": password,
        "protocol": 2,
        "socket_connect_timeout": SOCKET_TIMEOUT_SECONDS / 2,
        "socket_timeout": SOCKET_TIMEOUT_SECONDS,
        # One retry replaces a connection that was closed while it was idle.
        "retry": Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
    }
    client = redis.Redis.from_url(url, **options)
    if not _is_cluster_node(client):
        return client
    client.close()
    with translate_cluster_errors():
        # A managed cluster replaces its nodes, so the host in `url` must remain a start-up node.
        return _ClusterClient.from_url(url, dynamic_startup_nodes=False, **options)
