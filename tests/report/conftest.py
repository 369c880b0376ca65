"""The runs that the tests of the report share."""

import contextlib
import io
import json
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from randori.core.errors import DivergedError
from randori.runs.metrics import read_metrics
from tests.cli_runner import run_cli_in_process
from tests.helpers import run_training

LAKE_OVERRIDES = "env=FrozenLake-v1", "runtime=inline", "stop.steps=600000"


class Report(NamedTuple):
    """The page that `randori report --json` wrote, and what it printed."""

    path: Path
    summary: dict

    def get_result(self, name):
        return next(result for result in self.summary["results"] if result["run"] == name)


def capture_cli_output(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert run_cli_in_process(*arguments) == 0
    return output.getvalue()


def write_report(*arguments):
    summary = json.loads(capture_cli_output("report", *arguments, "--json"))
    return Report(Path(summary["file"]), summary)


@pytest.fixture(scope="package")
def lake_sweep(tmp_path_factory):
    """The directory and the output of a sweep in which `algorithm.gamma=0` cannot learn."""
    directory = tmp_path_factory.mktemp("sweep")
    overrides = "algorithm=q_learning", "algorithm.gamma=0,0.99", "seed=0,1,2", *LAKE_OVERRIDES
    return directory, capture_cli_output("train", "-m", *overrides, f"run_dir={directory}")


@pytest.fixture(scope="package")
def lake_report(lake_sweep):
    return write_report(lake_sweep[0])


@pytest.fixture(scope="package")
def states_report(tmp_path_factory):
    """A report, written while the run `live` trains, on runs in every state."""
    directory = tmp_path_factory.mktemp("states")
    run_training(directory / "short", "algorithm=sarsa", "experiment=cliff", "stop.steps=20")
    shutil.copytree(directory / "short", directory / "damaged")
    (directory / "damaged/config.yaml").write_text("[")
    with pytest.raises(DivergedError):
        overrides = "algorithm=ppo", "env=Pendulum-v1", "algorithm.learning_rate=1e6"
        run_training(directory / "failed", *overrides)
    reports = []

    def report_once(status):
        if not reports and len(read_metrics(directory / "live")) >= 10:
            shutil.copytree(directory / "live", directory / "killed")  # The copy has no driver.
            reports.append(write_report(directory))

    overrides = "algorithm=q_learning", "experiment=cliff", "stop.steps=3000"
    run_training(directory / "live", *overrides, show=report_once)
    return reports[0]
