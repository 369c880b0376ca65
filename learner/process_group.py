"""Joins the ranks of a data-parallel learner in PyTorch's default process group.

PyTorch's own store would listen on every interface without authentication, and would send DNS
queries, so the ranks exchange their addresses through the run's Redis instead.
"""

import os
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import psutil
import torch.distributed as dist

from randori.algorithms.scaling import Rank
from randori.core.errors import RandoriError
from randori.replay.transport import RedisConnectionInfo, RedisTransport

# The longest time that a rank waits for a slower one, which may be compiling kernels at start-up.
RANK_TIMEOUT = timedelta(minutes=5)
STORE_POLL_SECONDS = 0.02
_BOUND_GLOO_BACKEND = "bound_gloo"


class RedisStore(dist.Store):  # type: ignore[name-defined, misc]
    """The store of one process group. `group_id` must differ from those of its predecessors."""

    def __init__(self, connection_info: RedisConnectionInfo, group_id: str) -> None:
        super().__init__()
        self._transport = RedisTransport(connection_info)
        self._key_prefix = f"group:{group_id}:"

    def set(self, key: str, value: str | bytes) -> None:
        data = value.encode() if isinstance(value, str) else value
        self._transport.set_value(self._key_prefix + key, data)

    def get(self, key: str) -> bytes:
        self.wait([key])
        return self._transport.get_value(self._key_prefix + key) or b""

    def check(self, keys: Sequence[str]) -> bool:
        return all(self._transport.get_value(self._key_prefix + key) is not None for key in keys)

    def wait(self, keys: Sequence[str], timeout: timedelta = RANK_TIMEOUT) -> None:
        deadline = time.monotonic() + timeout.total_seconds()
        while not self.check(keys):
            if time.monotonic() > deadline:
                raise TimeoutError(f"a rank of the learner did not join within {timeout}")
            time.sleep(STORE_POLL_SECONDS)


# PyTorch holds only the C++ part of a store, which calls the methods of its Python part.
_live_stores: list[RedisStore] = []


def _find_interface_name(host: str) -> str:
    for name, addresses in psutil.net_if_addrs().items():
        if any(address.address == host for address in addresses):
            return name
    raise RandoriError(f"no network interface has the node's address {host}; set learners=1")


def join_process_group(store: RedisStore, rank: Rank, host: str, has_gpu: bool) -> None:
    """Listens on the address `host` only, and blocks until all ranks have joined.

    CPU tensors use Gloo, and CUDA tensors use NCCL.
    """

    def create_gloo_backend(store: Any, number: int, size: int, timeout: timedelta) -> Any:
        # GLOO_SOCKET_IFNAME would select the first address of an interface, which may have several.
        gloo: Any = dist.ProcessGroupGloo
        options = gloo._Options()
        options._devices = [gloo.create_device(hostname=host)]
        options._timeout = timeout
        return gloo(store, number, size, options)

    dist.Backend.register_backend(_BOUND_GLOO_BACKEND, create_gloo_backend, devices=["cpu"])
    backend = f"cpu:{_BOUND_GLOO_BACKEND}"
    if has_gpu:
        os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={_find_interface_name(host)}")
        os.environ.setdefault("NCCL_RAS_ENABLE", "0")  # It would listen on a fixed port.
        backend += ",cuda:nccl"
    _live_stores.append(store)
    dist.init_process_group(
        backend, store=store, rank=rank.number, world_size=rank.size, timeout=RANK_TIMEOUT
    )
