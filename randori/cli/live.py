"""`randori status`, `scale`, `stop` and `fetch`: on this machine, or on a cluster's head node."""

import base64
import io
import json
import os
import tarfile
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from randori.cluster.ray.jobs import JobClient, send_response
from randori.core.errors import RandoriError
from randori.runs.control import RunControl
from randori.runs.files import resolve_persistent_path
from randori.runs.run_state import LIVE_STATES, read_run_state

Summary = dict[str, Any]  # The contents of status.json.
SCALE_TIMEOUT_SECONDS = 20
STOP_TIMEOUT_SECONDS = 280
POLL_INTERVAL_SECONDS = 0.1


def _resolve_run_path(options: Namespace) -> Path:
    path = resolve_persistent_path(options.run)
    if not ((path / "config.yaml").is_file() or RunControl(path).is_live()):
        raise RandoriError(f"{path} is not a run directory; for one on a cluster, give --address")
    return path


def _summarize_checkpoint(path: Path) -> Summary:
    """Build the summary from the latest checkpoint, when status.json is missing or out of date."""
    # These modules are slow to import, and the status of a live run does not need them.
    from randori.cluster.status import RunStatus
    from randori.runs.config import Config
    from randori.runs.counters import Counters
    from randori.runs.directory import RunDirectory

    run_directory = RunDirectory(path)
    config = Config.from_dict(run_directory.read_config())
    checkpoint = run_directory.load_latest_checkpoint()
    counters = checkpoint.counters if checkpoint else Counters()
    summary = RunStatus(config, run_directory, counters, has_ended=True).get_summary()
    if summary["progress"] >= 1 and summary["weights_version"] > 0:
        summary["state"] = "finished"
    return summary


def _read_summary(path: Path) -> Summary:
    """Read status.json, and correct it if it disagrees with the run directory's lock."""
    state = read_run_state(path)
    if state is None:
        return _summarize_checkpoint(path)
    summary = RunControl(path).read_status()
    if state.name == "starting" and summary.get("state") not in LIVE_STATES:  # Not yet written.
        defaults = {"steps": 0, "weights_version": 0, "workers": [], "restarts": 0, "problems": []}
        return defaults | summary | {"state": "starting", "workers": []}
    if state.name == "interrupted":  # The driver was killed, and unsaved progress is lost.
        if not summary["stage"]:
            summary = _summarize_checkpoint(path)
        return summary | {"state": "interrupted", "workers": [], "problems": []}
    return summary or _summarize_checkpoint(path)


def _format_worker(worker: dict[str, Any]) -> str:
    node = worker["node"] or "-"
    lag = "-" if worker["lag"] is None else worker["lag"]
    rate = f"{worker['rate']:>10,.0f} steps/s"
    return f"  {worker['name']:<12} {node:<16} {worker['state']:<9} {rate}  lag {lag}"


def _format_summary(summary: Summary) -> str:
    stage_text = f" in stage {summary['stage']}" if summary.get("stage") else ""
    lines = [
        f"{summary['state']}{stage_text}: {summary['steps']:,} steps, "
        f"weights version {summary['weights_version']:,}, {summary['restarts']} restarts"
    ]
    if summary.get("replay", {}).get("capacity"):
        lines.append("replay: {steps:,} steps, {fill:.0%} full".format(**summary["replay"]))
    if summary.get("bottleneck"):
        lines.append("bottleneck: the {side}; {advice}".format(**summary["bottleneck"]))
    lines += map(_format_worker, summary["workers"])
    lines += summary["problems"]
    if summary.get("error"):
        lines.append(summary["error"])
    return "\n".join(lines)


def _get_cluster_address(options: Namespace) -> str | None:
    """Return `--address`, or Ray's dashboard URL from the environment if the run is not local."""
    if options.address:
        return str(options.address)
    if options.for_caller or Path(options.run).expanduser().exists():
        return None
    address = os.environ.get("RAY_API_SERVER_ADDRESS") or os.environ.get("RAY_ADDRESS", "")
    return address if address.startswith("http") else None


def _run_command(
    options: Namespace, local_action: Callable[[Path], None], command: str, *arguments: str
) -> int:
    """Run `command` on the cluster, or `local_action` on a local run, and print the summary."""
    if address := _get_cluster_address(options):
        summary = json.loads(JobClient(address).run_command(command, options.run, *arguments))
    else:
        path = _resolve_run_path(options)
        local_action(path)
        summary = _read_summary(path)
    if options.for_caller:
        send_response(json.dumps(summary))
    else:
        print(json.dumps(summary) if options.json else _format_summary(summary))
    return 0


def _wait_until(condition: Callable[[], bool], timeout_seconds: float) -> bool:
    """Return whether `condition` became true before the timeout."""
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_INTERVAL_SECONDS)
    return True


def show_status(options: Namespace) -> int:
    return _run_command(options, lambda path: None, "status")


def _is_scaling_complete(summary: Summary, requested_workers: int | str) -> bool:
    """Whether the run has ended, has scheduled `requested_workers`, or reports why it cannot."""
    if summary["state"] not in LIVE_STATES:
        return True
    is_acknowledged = summary.get("workers_wanted") == requested_workers
    are_scheduled = all(worker["node"] for worker in summary["workers"])
    return is_acknowledged and (are_scheduled or bool(summary["problems"]))


def scale_workers(options: Namespace) -> int:
    workers = options.workers

    def scale_local_run(path: Path) -> None:
        control = RunControl(path)
        if not control.is_live():
            raise RandoriError(f"{path} is not running; give workers={workers} to resume")
        control.request_scale(workers)
        _wait_until(
            lambda: _is_scaling_complete(_read_summary(path), workers), SCALE_TIMEOUT_SECONDS
        )

    return _run_command(options, scale_local_run, "scale", str(workers))


def _stop_local_run(path: Path) -> None:
    control = RunControl(path)
    if not control.is_live():
        return
    control.request_stop()
    if not _wait_until(lambda: not control.is_live(), STOP_TIMEOUT_SECONDS):
        raise RandoriError(f"{path} is still running {STOP_TIMEOUT_SECONDS} s after a stop request")


def stop_run(options: Namespace) -> int:
    return _run_command(options, _stop_local_run, "stop")


def _archive_run(path: Path) -> bytes:
    """Return a .tar.gz for playing and reporting, without replay files or older checkpoints."""
    from randori.runs.directory import RunDirectory  # It is slow to import, as above.

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz", compresslevel=1) as archive:
        for directory in (path, *path.glob("stages/*")):
            run_directory = RunDirectory(directory)
            checkpoint_paths = list(run_directory.list_checkpoint_paths().values())
            member_paths = [
                *checkpoint_paths[-1:],
                run_directory.best_path,
                *(run_directory.path / name for name in ("config.yaml", "metrics.jsonl", "code")),
            ]
            for member_path in filter(Path.exists, member_paths):
                archive.add(member_path, str(member_path.relative_to(path)))
    return buffer.getvalue()


def fetch_run(options: Namespace) -> int:
    if options.for_caller:
        archive_bytes = _archive_run(_resolve_run_path(options))
        send_response(base64.b64encode(archive_bytes).decode())
        return 0
    if not (address := _get_cluster_address(options)):
        raise RandoriError("name the cluster: --address http://HEAD:8265")
    output_directory = Path(options.to or Path("runs", Path(options.run).name)).expanduser()
    if output_directory.exists() and any(output_directory.iterdir()):
        raise RandoriError(f"{output_directory} is not empty; name another directory with --to")
    archive_bytes = base64.b64decode(JobClient(address).run_command("fetch", options.run))
    with tarfile.open(fileobj=io.BytesIO(archive_bytes)) as archive:
        archive.extractall(output_directory, filter="data")
    if options.json:
        print(json.dumps({"run_dir": str(output_directory)}))
    else:
        print(f"Fetched into {output_directory}")
    return 0
