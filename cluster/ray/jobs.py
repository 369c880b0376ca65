"""Runs Randori's commands on a cluster's head node, through Ray's Jobs API."""

import asyncio
import contextlib
import importlib.resources
import logging
import math
import os
import secrets
import shlex
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import urlopen

from randori.core.errors import RandoriError

STOP_TIMEOUT_SECONDS = 120  # The time that `ray job stop` gives a run to save, before SIGKILL.
JOB_TIMEOUT_SECONDS = 300
REQUEST_TIMEOUT_SECONDS = 10
POLL_INTERVAL_SECONDS = 0.2
LOG_POLL_INTERVAL_SECONDS = 2  # Each poll downloads the complete log.
MAX_ERROR_LENGTH = 400
PYTHON_VARIABLE = "RANDORI_JOB_PYTHON"
# The prefix of the line in a job's log that holds the command's response.
RESPONSE_PREFIX = "randori-answer:"
_RAY_LOGGER_NAMES = (
    "ray",
    "ray.dashboard.modules.dashboard_sdk",
    "ray.dashboard.modules.job.sdk",
    "ray._private.runtime_env.packaging",
)


def export_python_path() -> None:
    """Names Ray's own interpreter for the job's shell, whose PATH may have another one or none.

    Ray calls it as a setup hook in the process that starts the job's entrypoint.
    """
    os.environ[PYTHON_VARIABLE] = sys.executable


def send_response(text: str) -> None:
    """Passes one line of `text` to `JobClient.run_command`, through this job's log.

    Ray keeps the log of a deleted job, and a response may be a large archive. The job therefore
    waits until the caller stops it, or until a timeout, and then truncates its log.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        print(RESPONSE_PREFIX + text, flush=True)
        time.sleep(JOB_TIMEOUT_SECONDS)
    finally:
        os.ftruncate(sys.stdout.fileno(), 0)


def _find_response(log_text: str) -> str | None:
    """Returns the response in a job's log, or None until its line is complete."""
    _, _, remainder = log_text.partition(f"\n{RESPONSE_PREFIX}")
    response, newline, _ = remainder.partition("\n")
    return response if newline else None


def get_failure_message(job_details: Any) -> str:
    """Returns the last line of a failed job's message, which Ray ends with the job's log."""
    lines: list[str] = (job_details.message or "").strip().splitlines()
    # Ray's own line may follow the output of a command that fails at once.
    lines = [line for line in lines if not line.startswith("Running entrypoint for job")]
    return lines[-1].removeprefix("randori: ") if lines else "no response"


class JobClient:
    """A client of the Jobs API of the Ray dashboard at `address`."""

    def __init__(self, address: str) -> None:
        url = urlsplit(address if "://" in address else f"http://{address}")
        if url.scheme not in ("http", "https") or "@" in url.netloc:
            raise RandoriError("--address takes the dashboard's URL, such as http://HEAD:8265")
        self.address = url.geturl().rstrip("/")
        # This variable takes precedence over the argument of `JobSubmissionClient`.
        os.environ["RAY_API_SERVER_ADDRESS"] = self.address
        os.environ.setdefault("RAY_AUTH_MODE", "token")
        # Ray is slow to import, and reads RAY_AUTH_MODE when it is imported.
        from ray.job_submission import JobSubmissionClient

        for logger_name in _RAY_LOGGER_NAMES:
            logging.getLogger(logger_name).setLevel(logging.ERROR)
        with self._translate_errors():
            self._client = JobSubmissionClient(self.address)

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Re-raises the Ray client's exceptions as one-line `RandoriError`s."""
        from ray.exceptions import AuthenticationError  # Deferred as in `__init__`.

        try:
            yield
        except AuthenticationError as error:
            hint = "put it in ~/.ray/auth_token, or set RAY_AUTH_TOKEN_PATH to its file"
            raise RandoriError(f"{self.address} requires the cluster's token; {hint}") from error
        except ConnectionError as error:
            hint = "check the address, and that the dashboard or its tunnel is running"
            raise RandoriError(f"cannot connect to Ray at {self.address}; {hint}") from error
        except (OSError, RuntimeError, ValueError) as error:
            message = " ".join(str(error).split())[:MAX_ERROR_LENGTH]
            raise RandoriError(f"{self.address}: {message}") from error

    def requires_token(self) -> bool:
        """Whether the Jobs API rejects a request that has no token."""
        try:
            with urlopen(f"{self.address}/api/jobs/", timeout=REQUEST_TIMEOUT_SECONDS):
                return False
        except HTTPError as error:
            with error:
                return error.code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)

    def submit_job(
        self,
        name: str,
        arguments: Sequence[str],
        working_directory: Path | None = None,
        **metadata: str,
    ) -> str:
        """Starts `randori ARGUMENTS` as a job, and returns the job's ID.

        The job runs this process's copy of the package, in a copy of `working_directory`.
        """
        # Deferred as in `__init__`.
        from ray._private.ray_constants import WORKER_PROCESS_SETUP_HOOK_ENV_VAR

        with tempfile.TemporaryDirectory() as staging_directory, self._translate_errors():
            package_path = Path(staging_directory, "randori")
            shutil.copytree(
                str(importlib.resources.files("randori")),
                package_path,
                ignore=shutil.ignore_patterns("__pycache__"),
            )
            variables = {
                "RAY_JOB_STOP_WAIT_TIME_S": str(STOP_TIMEOUT_SECONDS),
                # The `worker_process_setup_hook` field sets this only after the job has started.
                WORKER_PROCESS_SETUP_HOOK_ENV_VAR: f"{__name__}.{export_python_path.__name__}",
            }
            runtime_env: dict[str, Any] = {"py_modules": [str(package_path)], "env_vars": variables}
            if working_directory:
                runtime_env["working_dir"] = str(working_directory)
            python_arguments = shlex.join(["-P", "-m", "randori", *arguments])
            return self._client.submit_job(
                entrypoint=f'exec "${PYTHON_VARIABLE}" {python_arguments}',
                submission_id=f"{name}-{secrets.token_hex(3)}",
                runtime_env=runtime_env,
                metadata=metadata,
            )

    def stream_log(self, job_id: str, write_text: Callable[[str], object]) -> None:
        """Passes the job's log to `write_text` as it grows, until the job ends.

        If the WebSocket is refused or dropped, as some proxies do, it polls the log instead.
        """
        import aiohttp  # It is slow to import, and commands on a local run do not need it.

        written_length = 0

        async def tail_log() -> None:
            nonlocal written_length
            async for text in self._client.tail_job_logs(job_id):
                write_text(text)
                written_length += len(text)

        with contextlib.suppress(aiohttp.ClientError, RuntimeError, TimeoutError):
            asyncio.run(tail_log())
        for _, log_text in self._poll_job(job_id, LOG_POLL_INTERVAL_SECONDS, math.inf):
            write_text(log_text[written_length:])
            written_length = max(written_length, len(log_text))

    def _poll_job(
        self,
        job_id: str,
        interval: float = POLL_INTERVAL_SECONDS,
        timeout: float = JOB_TIMEOUT_SECONDS,
    ) -> Iterator[tuple[Any, str]]:
        """Yields Ray's `JobDetails` and the complete log, for the last time after the job ends."""
        deadline = time.monotonic() + timeout
        while True:
            with self._translate_errors():
                details = self._client.get_job_info(job_id)
                log_text = self._client.get_job_logs(job_id)
            yield details, log_text
            if details.status.is_terminal():
                return
            if time.monotonic() > deadline:
                raise RandoriError(
                    f"job {job_id} is still {details.status} after {timeout} s; see the dashboard"
                )
            time.sleep(interval)

    def wait_for_job(self, job_id: str) -> Any:
        """Waits until the job has ended, and returns Ray's `JobDetails` for it."""
        *_, (details, _) = self._poll_job(job_id)
        return details

    def _delete_job(self, job_id: str) -> None:
        with self._translate_errors():
            self._client.stop_job(job_id)
            self.wait_for_job(job_id)
            self._client.delete_job(job_id)

    def run_command(self, *arguments: str) -> str:
        """Runs a short command on the head node, deletes its job, and returns its response."""
        job_id = self.submit_job(arguments[0], [*arguments, "--for-caller"])
        for details, log_text in self._poll_job(job_id):
            response = _find_response(log_text)
            if response or details.status.is_terminal():
                break
        self._delete_job(job_id)
        if not response:
            raise RandoriError(f"on the cluster: {get_failure_message(details)}")
        return response
