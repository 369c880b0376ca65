"""Fixtures that all tests can use."""

import os
import uuid

import numpy as np
import pytest
from hypothesis import settings

from randori.cluster.redis.server import start_private_server
from randori.replay.transport import RedisConnectionInfo
from tests.helpers import run_training
from tests.training_process import TrainingProcess

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolate_trust_directory(tmp_path_factory):
    """Keep the tests' trust markers out of the user's data directory."""
    os.environ["XDG_DATA_HOME"] = str(tmp_path_factory.mktemp("data"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def redis_server():
    with start_private_server() as server:
        yield server


@pytest.fixture
def address(redis_server):
    """Connection details for a real Redis, with an unused key prefix."""
    return RedisConnectionInfo(redis_server.url, f"test:{uuid.uuid4().hex}", redis_server.password)


@pytest.fixture(scope="session")
def tictactoe_run(tmp_path_factory):
    """A short finished run. Copy it before changing it."""
    run_directory = tmp_path_factory.mktemp("trained") / "run"
    run_training(run_directory, "env=tictactoe", "stop.steps=30000", "evaluation.every_steps=10000")
    return run_directory


@pytest.fixture(scope="session")
def connect4_run(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("trained") / "run"
    run_training(run_directory, "stop.steps=8000", "evaluation.episodes=2")
    return run_directory


@pytest.fixture
def launch(tmp_path):
    """A function that starts `randori train` in a subprocess, which is killed after the test."""
    launches = []

    def start_launch(*overrides, **options):
        launches.append(TrainingProcess(tmp_path / "run", *overrides, **options))
        return launches[-1]

    yield start_launch
    for launched in launches:
        launched.driver.kill()
        launched.driver.wait()
