import numpy as np
import pytest

from randori.algorithms.deep import grouped_rollout
from randori.algorithms.deep.grouped_rollout import get_env_fraction
from tests.helpers import compose_config

# Acrobot has no native vector environment, and its episodes are longer than these tests.
OVERRIDES = "algorithm=ppo", "env=Acrobot-v1", "algorithm.envs=3", "algorithm.rollout_steps=4"


def collect_records(record_count, *overrides):
    config = compose_config(*OVERRIDES, *overrides)
    trainer = config.algorithm.trainer(config.make_setup("learner"))
    actor = config.algorithm.actor(config.make_setup("worker"))
    actor.load(trainer.weights())
    records = []
    while len(records) < record_count:
        if experience := actor.step():
            records.append(experience)
    actor.close()
    return trainer, records


def test_slow_environments_take_turns_and_fill_one_update(monkeypatch):
    monkeypatch.setattr(grouped_rollout, "MAX_GROUP_STEP_SECONDS", 0)
    trainer, records = collect_records(4)
    times = [record.arrays["times"].tolist() for record in records]
    assert times == [[0, 1, 2, 3]] * 3 + [[4, 5, 6, 7]]
    # The first environment continues where it paused.
    np.testing.assert_array_equal(
        records[3].arrays["observations"][0], records[0].arrays["final_observations"][0]
    )
    update_counts = []
    for record in records:
        trainer.add(record)
        while trainer.has_work():
            trainer.update(progress=0)
        update_counts.append(trainer.updates)
    assert update_counts == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("overrides", "expected"), [((), [1 / 3, 1, 1]), (("runtime=inline",), [1, 1, 1])]
)
def test_fast_or_repeatable_environments_fill_each_record_together(
    overrides, expected, monkeypatch
):
    monkeypatch.setattr(grouped_rollout, "MAX_GROUP_STEP_SECONDS", 1000)
    _, records = collect_records(3, *overrides)
    assert list(map(get_env_fraction, records)) == expected
