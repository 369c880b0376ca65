"""The settings that `randori doctor` takes, and the Redis server and the mirror that they name."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from randori.cluster.doctor.machine import check_can_listen
from randori.cluster.doctor.results import Check
from randori.cluster.redis.server import RedisServer, get_external_server, start_private_server
from randori.conf.overrides import flatten_values, parse_overrides
from randori.core import user_code
from randori.core.errors import RandoriError, suggest_name
from randori.core.settings import instantiate_config
from randori.runs.config import RedisSettings, check_mirror_url
from randori.runs.files import resolve_persistent_path
from randori.runs.mirror import MirrorStore

_REDIS_KEYS = ("url", "password_file", "port")
SETTING_KEYS = ("run_dir", "mirror", *(f"redis.{key}" for key in _REDIS_KEYS))


@dataclass(frozen=True)
class DoctorSettings:
    """The settings of a run that name a server, a port or a directory."""

    run_path: Path
    mirror: str | None
    redis: RedisSettings

    @classmethod
    def from_overrides(cls, overrides: Sequence[str]) -> DoctorSettings:
        values = flatten_values(parse_overrides(overrides))
        for key in values.keys() - SETTING_KEYS:
            raise RandoriError(f"doctor does not check {key}; {suggest_name(key, SETTING_KEYS)}")
        check_mirror_url(values.get("mirror"))
        redis_values = {key: values.get(f"redis.{key}") for key in _REDIS_KEYS}
        return cls(
            run_path=resolve_persistent_path(values.get("run_dir") or "runs"),
            mirror=values.get("mirror"),
            redis=instantiate_config(RedisSettings, redis_values, "redis"),
        )

    def open_redis(self, host: str, exit_stack: contextlib.ExitStack) -> RedisServer:
        """Returns the server at `redis.url`, or starts one on `host`, as a run does."""
        if self.redis.url:
            with user_code.open_trust_scope(True):  # The user has typed `redis.password_file`.
                return get_external_server(self.redis)
        check_can_listen(host, self.redis.port)
        return exit_stack.enter_context(start_private_server(host, self.redis.port))

    def list_mirror_checks(self) -> dict[str, Check]:
        return {"mirror": partial(_check_mirror, self.mirror)} if self.mirror else {}


def _check_mirror(url: str) -> str:
    store = MirrorStore(url)
    with store.report_errors():
        return f"{url} has {len(store.list_names())} files"
