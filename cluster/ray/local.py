"""A private Ray instance on this machine that listens on loopback only and contacts no other host.

Ray runs under a supervisor process, which executes this module in a separate process session.
SIGINT from Ctrl-C and SIGHUP from a closed terminal therefore reach only the driver, which can
still save a checkpoint. When the driver exits, even by SIGKILL, the supervisor's stdin closes and
the supervisor kills Ray.
"""

import contextlib
import ctypes
import json
import os
import secrets
import shutil
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import psutil

from randori.core import user_directories
from randori.core.errors import RandoriError

_PR_SET_CHILD_SUBREAPER = 36

# Ray reads these variables when it is imported.
_ISOLATION_VARIABLES = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # This keeps Ray on 127.0.0.1, on Linux too.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AUTH_MODE": "token",
}


@dataclass(frozen=True)
class LocalRay:
    """The connection details of a running private Ray instance."""

    address: str
    dashboard_url: str | None
    token_path: str


def _ensure_token_file() -> str:
    """Returns the path of Ray's token file, and creates the file if it is missing.

    The token is reused between runs, so that a browser that has it keeps access to the dashboard.
    """
    path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or Path.home() / ".ray" / "auth_token")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as temporary_file:
            temporary_file.write(secrets.token_hex(32))
            temporary_file.flush()
            with contextlib.suppress(FileExistsError):  # A concurrent run created it first.
                path.hardlink_to(temporary_file.name)
    return str(path)


def _create_private_home() -> Path:
    """Creates the temporary directory that Ray's processes use as HOME and for their files."""
    # It is under /tmp, because the paths of Ray's sockets are limited to 103 bytes.
    home_directory = Path(tempfile.mkdtemp(prefix="randori-", dir="/tmp"))
    # Without this file, Ray probes cloud metadata addresses.
    (home_directory / "ray_bootstrap_config.yaml").write_text("{}")
    return home_directory


def _build_supervisor_environment(home_directory: Path) -> dict[str, str]:
    return os.environ | {
        "HOME": str(home_directory),
        "PYTHONUSERBASE": site.getuserbase(),
        # The default cache is under HOME, so every run would recompile the kernels.
        "NUMBA_CACHE_DIR": str(user_directories.get_kernel_cache_directory()),
        # At Ray's default niceness of 15, any other program would starve the run of CPU time.
        "RAY_worker_niceness": "0",
        # With the default of 100,000 task events, Ray's memory would grow for hours.
        "RAY_task_events_max_num_task_in_gcs": "1000",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }


@contextlib.contextmanager
def start_local_ray(core_count: int | None, dashboard: bool) -> Iterator[LocalRay]:
    """Starts a private Ray instance, and sets this process's environment for connecting to it.

    If `core_count` is None, Ray detects the number of cores.
    """
    token_path = _ensure_token_file()
    os.environ.update(_ISOLATION_VARIABLES, RAY_AUTH_TOKEN_PATH=token_path)
    home_directory = _create_private_home()
    options_json = json.dumps({"num_cpus": core_count, "include_dashboard": dashboard})
    with (
        (home_directory / "supervisor.log").open("w+") as log_file,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(home_directory), options_json],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log_file,
            env=_build_supervisor_environment(home_directory),
            start_new_session=True,
        ) as supervisor,
    ):
        # Ray is slow to import, so this process imports it while the supervisor starts.
        from ray._private import ray_constants

        # If the caller imported Ray first, Ray would replace 127.0.0.1 with another address.
        ray_constants.ENABLE_RAY_CLUSTER = False

        assert supervisor.stdout
        addresses_json = supervisor.stdout.readline()
        if not addresses_json:
            log_file.seek(0)
            last_line = log_file.read().strip().rpartition("\n")[2]
            raise RandoriError(f"Ray did not start ({last_line}); runtime=inline needs no Ray")
        address, dashboard_address = json.loads(addresses_json)
        dashboard_url = f"http://{dashboard_address}" if dashboard_address else None
        yield LocalRay(address, dashboard_url, token_path)


def _list_supervised_processes() -> list[psutil.Process]:
    """Returns this process's descendants, and the orphans that remain in its process session."""
    processes = set(psutil.Process().children(recursive=True))
    for process in psutil.process_iter():
        with contextlib.suppress(OSError):
            if process.pid != os.getpid() and os.getsid(process.pid) == os.getpid():
                processes.add(process)
    return list(processes)


def _kill_supervised_processes() -> None:
    """Sends SIGKILL, since an orderly shutdown takes seconds and Ray holds no state to save."""
    for _ in range(2):  # The second pass finds processes that were starting during the first.
        processes = _list_supervised_processes()
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(processes, timeout=2)


def _run_supervisor(home_directory: str, options_json: str) -> None:
    """Starts Ray, prints its addresses as one line of JSON, and kills Ray when stdin closes."""
    driver_pipe = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Ray's output goes to the log file.
    if sys.platform == "linux":  # Adopt orphans, so that none remains, even as a zombie.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        import ray  # The driver imports this module before it sets `_ISOLATION_VARIABLES`.

        options = json.loads(options_json)
        context = ray.init("local", _temp_dir=home_directory, log_to_driver=False, **options)
        gcs_address = context.address_info["gcs_address"]  # type: ignore[attr-defined]
        print(json.dumps([gcs_address, context.dashboard_url]), file=driver_pipe, flush=True)
        sys.stdin.read()
    except Exception as error:
        print(repr(error), file=sys.stderr, flush=True)
    finally:
        _kill_supervised_processes()
        shutil.rmtree(home_directory, ignore_errors=True)
        os._exit(0)


if __name__ == "__main__":
    _run_supervisor(*sys.argv[1:])
