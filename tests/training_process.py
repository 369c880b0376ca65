"""Runs `randori train` as a subprocess, for tests that send signals to it or to its children."""

import contextlib
import subprocess

import psutil

from randori.runs.control import RunControl
from randori.runs.directory import RunDirectory
from randori.runs.metrics import read_metrics
from tests.helpers import CLI_COMMAND, wait_until


class TrainingProcess:
    """A `randori train` process in a separate session, and every descendant seen so far."""

    def __init__(self, run_path, *overrides, **popen_options):
        self.run_directory = RunDirectory(run_path)
        self._descendants = set()
        popen_options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | popen_options
        command = [*CLI_COMMAND, "train", "--json", f"run_dir={run_path}", *overrides]
        self.driver = subprocess.Popen(command, text=True, start_new_session=True, **popen_options)

    def _assert_driver_alive(self):
        assert self.driver.poll() is None, self.driver.communicate()

    def _record_descendants(self):
        self._descendants.update(psutil.Process(self.driver.pid).children(recursive=True))

    def list_live_descendants(self):
        processes = []
        for process in self._descendants:
            with contextlib.suppress(psutil.Error):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    processes.append(process)
        return processes

    def find_process(self, text):
        """Returns a live descendant whose command line contains `text`."""
        self._record_descendants()
        processes = self.list_live_descendants()
        return next(process for process in processes if text in " ".join(process.cmdline()))

    def wait_until_training(self):
        def has_metrics():
            self._assert_driver_alive()
            self._record_descendants()
            return len(read_metrics(self.run_directory.path)) > 0

        wait_until(has_metrics)
        assert any("server" in process.name() for process in self.list_live_descendants())

    def wait_for_status(self, predicate):
        """Polls status.json until `predicate(status)` is true, and returns that status."""

        def poll_status():
            self._assert_driver_alive()
            status = RunControl(self.run_directory.path).read_status()
            return status if status and predicate(status) else None

        return wait_until(poll_status)

    def wait_for_progress(self):
        step_count = self.wait_for_status(lambda status: status["state"] == "running")["steps"]
        return self.wait_for_status(lambda status: status["steps"] > step_count + 2000)

    def wait_for_exit(self):
        """Waits for the driver and all its descendants to exit. Returns its stdout and stderr."""
        stdout, stderr = self.driver.communicate(timeout=120)
        wait_until(lambda: not self.list_live_descendants(), 10)
        return stdout, stderr

    def assert_all_steps_saved(self):
        logged_step_count = max(row["steps"] for row in read_metrics(self.run_directory.path))
        assert self.run_directory.load_latest_checkpoint().counters.steps >= logged_step_count > 0
