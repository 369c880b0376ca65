"""Checks a machine's disks, its ports and Ray's token."""

import os
import shutil
import socket
import stat
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from randori.cluster.doctor.results import CheckWarningError
from randori.core import user_directories
from randori.core.errors import RandoriError

GIGABYTE = 10**9
MINIMUM_FREE_BYTES = GIGABYTE
CONNECT_TIMEOUT_SECONDS = 3
MAX_CONCURRENT_CONNECTIONS = 64

SocketAddress = tuple[str, int]


def _measure_free_bytes(path: Path) -> int:
    """Raises `OSError` unless files can be created at `path`, which need not exist yet."""
    path = path.absolute()
    existing_path = next(filter(Path.exists, (path, *path.parents)))
    with tempfile.TemporaryFile(dir=existing_path):
        return shutil.disk_usage(existing_path).free


def check_disks(run_path: Path | None) -> str:
    """Checks the directories that a run writes. `run_path` is None on a node without the driver."""
    paths: dict[str, Path] = {"run_dir": run_path} if run_path else {}
    paths["NUMBA_CACHE_DIR"] = user_directories.get_kernel_cache_directory()
    paths["TMPDIR"] = Path(tempfile.gettempdir())
    free_byte_counts = []
    for setting_name, path in paths.items():
        hint = f"set {setting_name} to another directory"
        try:
            free_bytes = _measure_free_bytes(path)
        except OSError as error:
            raise RandoriError(f"cannot write to {path} ({error.strerror}); {hint}") from error
        if free_bytes < MINIMUM_FREE_BYTES:
            raise RandoriError(
                f"{path} has only {free_bytes / GIGABYTE:.2f} GB free; delete files, or {hint}"
            )
        free_byte_counts.append(free_bytes)
    return f"at least {min(free_byte_counts) / GIGABYTE:.0f} GB free"


def check_token_file() -> str:
    """Checks the token that a private Ray and `--address` use."""
    if os.environ.get("RAY_AUTH_TOKEN"):
        return "in RAY_AUTH_TOKEN"
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    try:
        if not path.exists():
            _measure_free_bytes(path.parent)
            return f"the first run creates {path}"
        token = path.read_bytes().strip()
    except OSError as error:
        hint = "correct its owner, or set RAY_AUTH_TOKEN_PATH"
        raise RandoriError(f"cannot use {path} ({error.strerror}); {hint}") from error
    if not token:
        raise RandoriError(f"{path} is empty; delete it, or put the cluster's token in it")
    if path.stat().st_mode & stat.S_IROTH:
        raise CheckWarningError(f"every user can read {path}; run `chmod 600 {path}`")
    return f"in {path}"


def check_can_listen(host: str, port: int | None) -> str:
    """Checks that a run's Redis can listen on `host`. A `port` of None means any free port."""
    try:
        socket.create_server((host, port or 0)).close()
    except OSError as error:
        hint = "set another redis.port" if port else "bring up that network interface"
        reason = os.strerror(error.errno or 0)
        raise RandoriError(f"cannot listen on {host}:{port or '*'} ({reason}); {hint}") from error
    return f"{host}:{port} is free" if port else f"can listen on {host}"


def _can_connect(address: SocketAddress) -> bool:
    try:
        socket.create_connection(address, CONNECT_TIMEOUT_SECONDS).close()
    except OSError:
        return False
    return True


def check_peer_ports(ports_by_host: Mapping[str, Sequence[int]]) -> str:
    """Checks that this node can connect to Ray's ports on each node of the cluster."""
    addresses = [(host, port) for host, ports in ports_by_host.items() for port in ports]
    with ThreadPoolExecutor(MAX_CONCURRENT_CONNECTIONS) as executor:
        outcomes = zip(addresses, executor.map(_can_connect, addresses), strict=True)
        blocked = [address for address, is_open in outcomes if not is_open]
    if blocked:
        host, port = blocked[0]
        raise RandoriError(
            f"cannot connect to {len(blocked)} of Ray's {len(addresses)} ports, such as "
            f"{host}:{port}; allow all TCP ports between the nodes"
        )
    return f"reaches Ray's {len(addresses)} ports"
