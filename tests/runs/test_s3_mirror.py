"""Mirrors on a real S3 server, in a network namespace that has only loopback."""

import importlib.util
import shutil
import sys

import pytest

from randori.core.errors import RandoriError
from randori.runs.directory import RunDirectory
from randori.runs.mirror import MirrorStore
from tests.helpers import resume_training, run_training, wait_until
from tests.hosts import can_create_hosts, isolate_network
from tests.run_files import TABULAR_OVERRIDES, read_files, train_tabular
from tests.s3_server import ACCESS_KEY, BUCKET_NAME, ENDPOINT_URL, SECRET_KEY, S3Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    if not (shutil.which("weed") and importlib.util.find_spec("s3fs") and can_create_hosts()):
        pytest.skip("needs SeaweedFS, s3fs, root and iproute2")
    directory = tmp_path_factory.mktemp("s3")
    with isolate_network(), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(directory / "missing"))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(directory / "missing"))
        monkeypatch.delenv("AWS_PROFILE", raising=False)
        monkeypatch.setenv("AWS_ENDPOINT_URL", ENDPOINT_URL)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
        s3_server = S3Server(directory)
        try:
            s3_server.create_bucket()
            yield s3_server
        finally:
            s3_server.kill()


def test_missing_extra_raises_error_with_hint(monkeypatch):
    monkeypatch.delitem(sys.modules, "randori.runs.s3", raising=False)
    monkeypatch.setitem(sys.modules, "s3fs", None)
    with pytest.raises(RandoriError, match=r"pip install '\.\[s3\]'"):
        MirrorStore("s3://runs/a")


def test_run_is_mirrored_and_restored(server, tmp_path):
    mirror = f"mirror=s3://{BUCKET_NAME}/lake"
    retention = "checkpoints.recent=2", "checkpoints.history=0"
    run_directory = train_tabular(tmp_path / "run", mirror, *retention).run_directory
    with pytest.raises(RandoriError, match="holds another run"):
        train_tabular(tmp_path / "other", mirror)
    shutil.rmtree(run_directory.path)
    counters = resume_training(run_directory.path, mirror, "stop.steps=9000").counters
    assert counters.incarnation == 2 and counters.steps >= 9000
    server.client.get(f"{BUCKET_NAME}/lake/", str(tmp_path / "copy"), recursive=True)
    mirrored_files = read_files(tmp_path / "copy")
    assert mirrored_files.keys() == {".owner", *run_directory.list_files()}
    local_files = read_files(run_directory.path)
    assert all(mirrored_files[name] == local_files[name] for name in run_directory.list_files())


@pytest.mark.parametrize(
    ("variables", "expected_message"),
    [
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "credentials; set AWS_ACCESS"),
        ({"AWS_ACCESS_KEY_ID": "wrong"}, "access key.*; check AWS_ACCESS_KEY_ID"),
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "signature.*; check AWS_ACCESS_KEY_ID"),
        ({"AWS_PROFILE": "unknown"}, r"profile \(unknown\) could not be found"),
        ({"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}, "check the network and AWS_ENDPOINT_URL"),
    ],
)
def test_invalid_environment_raises_error_with_hint(
    server, variables, expected_message, tmp_path, monkeypatch
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    mirror = f"mirror=s3://{BUCKET_NAME}/rejected"
    with pytest.raises(RandoriError, match=expected_message):
        train_tabular(tmp_path / "run", mirror)
    with pytest.raises(RandoriError, match=expected_message):
        resume_training(tmp_path / "restored", mirror)


def test_mistyped_bucket_is_not_created(server, tmp_path):
    with pytest.raises(RandoriError, match="correct the bucket's name"):
        train_tabular(tmp_path / "run", "mirror=s3://rnus/lake")
    assert server.client.ls("") == [BUCKET_NAME]


def test_run_saves_and_warns_when_server_is_killed(server, tmp_path, caplog):
    """It must be the last test of this module, because the server stays down."""
    steps_at_kill = []

    def on_status(status):
        if not steps_at_kill and status.run_directory.has_checkpoints():
            wait_until(lambda: server.client.exists(f"{BUCKET_NAME}/outage/config.yaml"))
            server.kill()
            steps_at_kill.append(status.counters.steps)

    overrides = "stop.steps=15000", "checkpoints.every_seconds=0.01"
    mirror = f"mirror=s3://{BUCKET_NAME}/outage"
    status = run_training(tmp_path, *TABULAR_OVERRIDES, *overrides, mirror, show=on_status)
    assert status.state == "finished"
    saved_steps = RunDirectory(tmp_path).load_latest_checkpoint().counters.steps
    assert steps_at_kill[0] < 15_000 <= saved_steps
    assert "cannot update the mirror" in caplog.text and "is behind" in caplog.text
