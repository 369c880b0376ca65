"""The interfaces of `randori.algorithms.base`, as a user-defined algorithm implements them."""

import numpy as np
import pytest

import randori
from randori.algorithms.base import (
    Algorithm,
    Experience,
    SupportsExport,
    SupportsPolicy,
    SupportsSearch,
)
from randori.algorithms.replay_buffer import ReplayBuffer
from randori.algorithms.replay_trainer import ReplayTrainer
from randori.core.errors import RandoriError
from tests.helpers import REPOSITORY, compose_config, resume_training, run_training

EXAMPLE_SOURCE = (REPOSITORY / "examples/monte_carlo.py").read_text()
EXAMPLE_EXPERIMENT = f"experiment={REPOSITORY}/examples/monte_carlo.yaml"
# The same algorithm as a direct subclass of `Algorithm`, which declares no capability.
DIRECT_SUBCLASS_SOURCE = EXAMPLE_SOURCE.replace("EnvironmentAlgorithm", "Algorithm").replace(
    "def check_environment", "def check"
)


def train_source(source, directory, *overrides):
    (directory / "mine.py").write_text(source)
    target = f"algorithm._target_={directory / 'mine.py'}"
    return run_training(directory / "run", EXAMPLE_EXPERIMENT, target, *overrides)


def test_example_algorithm_solves_frozen_lake_and_resumes(tmp_path, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    status = run_training(tmp_path, EXAMPLE_EXPERIMENT)
    assert status.score == pytest.approx(1)
    assert randori.load(tmp_path).act(14) == 2  # The goal is to the right of state 14.
    resumed_status = resume_training(tmp_path, "stop.steps=20100")
    assert resumed_status.counters.updates > status.counters.updates
    assert resumed_status.score == pytest.approx(1)


def test_direct_subclass_with_policy_method_trains_and_plays(tmp_path):
    status = train_source(DIRECT_SUBCLASS_SOURCE, tmp_path, "stop.steps=5000")
    assert SupportsPolicy not in type(status.config.algorithm).__mro__
    assert randori.load(tmp_path / "run").act(14) == 2


@pytest.mark.parametrize(
    ("source", "old", "new", "message"),
    [
        (EXAMPLE_SOURCE, "def policy", "def other", "MonteCarlo must define policy"),
        (EXAMPLE_SOURCE, "def trainer", "def other", "MonteCarlo must define trainer"),
        (EXAMPLE_SOURCE, "def load", "def other", "EpisodeActor must define load"),
        (EXAMPLE_SOURCE, "def has_work", "def other", "ReturnTrainer must define has_work"),
        (EXAMPLE_SOURCE, "def actions", "def other", "GreedyPolicy must define actions"),
        (DIRECT_SUBCLASS_SOURCE, "def policy", "def other", "MonteCarlo must define policy"),
        (EXAMPLE_SOURCE, "def actor", "score = 'x', '{}'\n    def actor", "must define examiner"),
    ],
    ids=["policy", "trainer", "load", "has_work", "actions", "direct_policy", "examiner"],
)
def test_incomplete_algorithm_is_rejected_before_training(source, old, new, message, tmp_path):
    assert old in source
    with pytest.raises(RandoriError, match=message):
        train_source(source.replace(old, new), tmp_path)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_board_game_algorithm_without_evaluator_is_rejected_before_training(tmp_path):
    source = DIRECT_SUBCLASS_SOURCE.replace("def check", "def check(*_): ...\n    def other")
    (tmp_path / "mine.py").write_text(source)
    settings = "algorithm.step_size=0.1", "algorithm.exploration=0.1"
    with pytest.raises(RandoriError, match="MonteCarlo must define evaluator"):
        run_training(
            tmp_path / "run", "env=tictactoe", f"algorithm._target_={tmp_path}/mine.py", *settings
        )


@pytest.mark.parametrize(
    ("overrides", "expected_interfaces"),
    [
        (["algorithm=gumbel_zero"], {Algorithm, SupportsSearch}),
        (["algorithm=q_learning"], {Algorithm, SupportsPolicy, SupportsSearch}),
        (["algorithm=ppo"], {Algorithm, SupportsPolicy, SupportsSearch, SupportsExport}),
        (["algorithm=alphago", "records=games"], {SupportsSearch, SupportsExport}),
    ],
)
def test_builtin_algorithms_have_only_their_capabilities(overrides, expected_interfaces):
    algorithm = compose_config(*overrides).algorithm
    interfaces = Algorithm, SupportsPolicy, SupportsSearch, SupportsExport
    actual_interfaces = {interface for interface in interfaces if isinstance(algorithm, interface)}
    assert actual_interfaces == expected_interfaces


class CountingTrainer(ReplayTrainer):
    """A replay trainer that has no weights."""

    def __init__(self):
        window = ReplayBuffer(np.dtype([("values", np.int64)]), max_rows=100, max_megabytes=1)
        super().__init__(window, batch_size=4, samples_per_step=1.5, warmup_steps=10)

    def refill(self, experience):
        self.replay_buffer.append_rows(values=np.zeros(experience.steps))

    update = weights = start_from = None


def test_replay_trainer_counts_samples_for_new_steps_after_warmup():
    trainer = CountingTrainer()
    trainer.add(Experience(9, 0, {}))
    trainer.refill(Experience(20, 0, {}))
    assert not trainer.has_work()
    trainer.add(Experience(10, 0, {}))  # 15 samples.
    assert trainer.claim_batches(2) == 2

    restored_trainer = CountingTrainer()
    restored_trainer.restore(trainer.state())
    assert not restored_trainer.has_work()  # Its window is empty.
    restored_trainer.refill(Experience(1, 0, {}))
    assert restored_trainer.claim_batches(2) == 1
    assert restored_trainer.state() == {"samples_owed": 3}
    assert not restored_trainer.has_work()
