"""Complete runs in one process: run directories, checkpoints, resuming and failures."""

import shutil

import numpy as np
import pytest
import redis
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from randori.core.errors import DivergedError, RandoriError
from randori.runs.checkpoint import Checkpoint
from randori.runs.directory import RunDirectory, load_player_checkpoint, select_retained_checkpoints
from randori.runs.formats import FORMAT_VERSION
from randori.runs.metrics import read_metrics
from tests.helpers import count_suboptimal_actions, resume_training, run_training

SHORT_RUN_OVERRIDES = ("env=tictactoe", "stop.steps=6000", "evaluation.episodes=2")


@pytest.fixture
def run(tictactoe_run, tmp_path):
    return RunDirectory(shutil.copytree(tictactoe_run, tmp_path / "run"))


def are_arrays_equal(first, second):
    if first.keys() != second.keys():
        return False
    return all(np.array_equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("algorithm", ["gumbel_zero", "alphazero"])
def test_tictactoe_trains_to_optimal_play(algorithm, tmp_path):
    run_training(tmp_path, "env=tictactoe", f"algorithm={algorithm}", "stop.steps=100000")
    assert count_suboptimal_actions(tmp_path, 50) == 0
    assert count_suboptimal_actions(tmp_path, 0) < 100  # Random play makes 1,800.


def test_inline_run_is_bitwise_reproducible(tmp_path):
    # Checkpoints are scheduled by wall-clock time, and must not affect the training.
    runs = {"a": (), "b": ("checkpoints.every_seconds=0.01",), "c": ("seed=1",)}
    for name, overrides in runs.items():
        run_training(
            tmp_path / name,
            *SHORT_RUN_OVERRIDES,
            "workers=2",
            "flow.broadcast_steps=1000",
            *overrides,
        )
    baseline, repeated, reseeded = (load_player_checkpoint(tmp_path / name) for name in runs)
    assert are_arrays_equal(baseline.weights, repeated.weights)
    assert are_arrays_equal(baseline.state, repeated.state)
    assert not are_arrays_equal(baseline.weights, reseeded.weights)


def test_metrics_are_written_to_jsonl_and_tensorboard(run):
    rows = read_metrics(run.path)
    assert {"policy_loss", "value_loss", "lag", "steps_per_second", "score"} <= set().union(*rows)
    assert rows[-1]["steps"] == run.load_latest_checkpoint().counters.steps
    events = EventAccumulator(str(run.path / "tensorboard")).Reload().Scalars("policy_loss")
    losses = {row["steps"]: row["policy_loss"] for row in rows if "policy_loss" in row}
    assert {event.step: event.value for event in events} == pytest.approx(losses)


def test_resume_extends_finished_run(run):
    before = run.load_latest_checkpoint()
    with pytest.raises(RandoriError, match="has used its budget"):
        resume_training(run.path)
    resume_training(run.path, f"stop.steps={before.counters.steps + 1}")
    after = run.load_latest_checkpoint().counters
    assert 0 < after.steps - before.counters.steps < 1000
    assert after.episodes > before.counters.episodes and after.seconds > before.counters.seconds
    assert after.updates == after.steps * 2 // 256 > before.counters.updates
    assert after.first_kept - before.counters.first_kept <= 2  # The window was restored.
    sequence_numbers = [number for number, _ in run.replay_archive.read_messages(after.first_kept)]
    assert sequence_numbers == list(range(after.first_kept, after.cursor + 1))


@pytest.mark.parametrize("change", ["env=connect4", "network.channels=8", "algorithm=alphazero"])
def test_resume_rejects_changed_env_network_or_algorithm(run, change):
    config = run.read_config()
    with pytest.raises(RandoriError, match=f"cannot change {change.partition('=')[0]}"):
        resume_training(run.path, change, "stop.minutes=9")
    assert run.read_config() == config


@pytest.mark.parametrize("damage", [lambda data: data[:1000], lambda data: data[:-1] + b"?"])
def test_damaged_checkpoint_falls_back_to_previous_one(run, damage, caplog):
    steps = run.load_latest_checkpoint().counters.steps
    resume_training(run.path, f"stop.steps={steps + 1}")
    newest_path = list(run.list_checkpoint_paths().values())[-1]
    newest_path.write_bytes(damage(newest_path.read_bytes()))
    assert run.load_latest_checkpoint().counters.steps == steps
    assert "damaged" in caplog.text
    resume_training(run.path, f"stop.steps={steps + 1000}")
    logged_steps = [row["steps"] for row in read_metrics(run.path) if "episodes" in row]
    assert logged_steps == sorted(set(logged_steps))


def test_resume_continues_with_damaged_replay_segment(run, caplog):
    segment = next(run.path.glob("replay/*"))
    segment.write_bytes(segment.read_bytes()[:-100])
    assert resume_training(run.path, "stop.steps=32000").counters.steps >= 32000
    assert "damaged" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("  player: latest\n", "", "'evaluation.player' needs a value"),
        ("  player:", "\tplayer:", "not valid YAML.*line"),
    ],
)
def test_invalid_config_file_raises_error(run, old, new, message):
    path = run.path / "config.yaml"
    path.write_text(path.read_text().replace(old, new))
    for open_run in (
        run.load_player_checkpoint,
        lambda: resume_training(run.path, "stop.minutes=9"),
    ):
        with pytest.raises(RandoriError, match=message):
            open_run()


def test_newer_format_is_rejected(run):
    path = run.path / "config.yaml"
    path.write_text(path.read_text().replace(f"format: {FORMAT_VERSION}", "format: 99"))
    with pytest.raises(RandoriError, match="newer Randori"):
        run.load_player_checkpoint()


def test_init_starts_new_run_from_saved_weights(run, tmp_path):
    status = run_training(tmp_path / "new", f"init={run.path}", "stop.steps=1")
    first = Checkpoint.load(status.run_directory.list_checkpoint_paths()[0])
    assert status.config.env.name == "tictactoe" and first.counters.updates == 0
    assert are_arrays_equal(first.weights, run.load_latest_checkpoint().weights)
    with pytest.raises(RandoriError, match="learned tictactoe, not connect4"):
        run_training(tmp_path / "other", f"init={run.path}", "env=connect4")


def test_train_never_overwrites_a_run(run):
    files = {path: path.read_bytes() for path in run.path.rglob("*.*")}
    with pytest.raises(RandoriError, match="already holds a run"):
        run_training(run.path, *SHORT_RUN_OVERRIDES)
    assert {path: path.read_bytes() for path in files} == files


def test_simultaneous_runs_get_distinct_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert len({RunDirectory.create_timestamped("a").path for _ in range(3)}) == 3


def test_second_driver_is_rejected(run):
    with run.acquire_lock(), pytest.raises(RandoriError, match="in use"):
        resume_training(run.path, "stop.minutes=9")


def test_nan_loss_stops_run_and_preserves_last_checkpoint(run):
    before = run.load_latest_checkpoint()
    with pytest.raises(DivergedError, match="learning rate"):
        resume_training(run.path, "stop.steps=100000", "algorithm.learn.learning_rate.start=1e30")
    assert are_arrays_equal(run.load_latest_checkpoint().weights, before.weights)


def test_external_redis_is_used_and_its_keys_are_deleted(redis_server, tmp_path, monkeypatch):
    client = redis.Redis.from_url(redis_server.url, password=redis_server.password)
    overrides = (*SHORT_RUN_OVERRIDES, f"redis.url={redis_server.url}")
    key_counts = []
    with pytest.raises(RandoriError, match="RANDORI_REDIS_PASSWORD"):
        run_training(tmp_path, *overrides)
    monkeypatch.setenv("RANDORI_REDIS_PASSWORD", redis_server.password)
    run_training(
        tmp_path, *overrides, show=lambda _: key_counts.append(len(client.keys("randori:*")))
    )
    assert max(key_counts) > 0 and not client.keys("randori:*")
    for path in tmp_path.rglob("*.*"):
        assert redis_server.password.encode() not in path.read_bytes()


def test_retention_keeps_recent_and_evenly_spaced_checkpoints():
    retained_steps = []
    for steps in range(1001):
        retained_steps = select_retained_checkpoints([*retained_steps, steps], recent=3, history=10)
    assert len(retained_steps) == 13 and retained_steps[-3:] == [998, 999, 1000]
    assert np.diff([0, *retained_steps]).max() <= 200
