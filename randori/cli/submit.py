"""`randori submit`: trains on a cluster, as a Ray job."""

import json
import re
import secrets
import shlex
import sys
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

from randori.cli.program_name import get_program_name
from randori.cluster.ray.jobs import JobClient, get_failure_message
from randori.conf import compose
from randori.conf.explain import format_overrides
from randori.conf.job_files import copy_job_files, is_local_player
from randori.conf.overrides import expand_experiment, parse_overrides
from randori.core.errors import RandoriError
from randori.core.settings import instantiate_config
from randori.runs.config import RedisSettings, check_mirror_url
from randori.runs.directory import make_timestamped_name


def _validate_job(options: Namespace) -> tuple[list[str], dict[str, Any]]:
    """Return the job's command and settings. Invalid settings raise before anything is sent."""
    values = expand_experiment(parse_overrides(options.overrides))
    instantiate_config(RedisSettings, {"url": values.get("redis.url")}, "redis")
    check_mirror_url(values.get("mirror"))
    if options.resume:
        return ["resume", options.resume], values
    run_name = "continued"
    # If `init` is not on this machine, only the head node can load it and validate the settings.
    if not values.get("init") or is_local_player(values["init"]):
        run_values = {key: value for key, value in values.items() if key != "stage"}
        config_dict = compose.compose_new_config(run_values)
        run_name = "{env}-{algorithm}".format(**config_dict["recipe"])
        values["run_dir"] = config_dict["run_dir"]  # With its references resolved.
    run = (
        values.pop("run_dir", None)
        or f"runs/{make_timestamped_name(run_name)}-{secrets.token_hex(2)}"
    )
    return ["train", f"run_dir={run}"], values


def _print_job_commands(job_id: str, run: str, address: str) -> None:
    program = get_program_name()
    arguments = shlex.join([run, "--address", address])
    print(f"Job {job_id} is at {address}/#/jobs/{job_id}", file=sys.stderr)
    for command in ("status", "stop", "fetch"):
        print(f"  {program} {command} {arguments}", file=sys.stderr)


def _follow_job(jobs: JobClient, job_id: str) -> str:
    """Copy the job's log to stderr until it ends, and return its final state."""
    try:
        jobs.stream_log(job_id, lambda text: print(text, end="", file=sys.stderr, flush=True))
    except KeyboardInterrupt:
        print("\nThe job is still running; `randori stop` ends it.", file=sys.stderr)
        raise
    job_info = jobs.wait_for_job(job_id)
    state: str = job_info.status.value.lower()
    if state == "failed":
        raise RandoriError(f"job {job_id} failed: {get_failure_message(job_info)}")
    return state


def submit_job(options: Namespace) -> int:
    if not options.address:
        raise RandoriError("name the cluster: --address http://HEAD:8265")
    command, values = _validate_job(options)
    run = command[1].removeprefix("run_dir=")
    jobs = JobClient(options.address)
    with tempfile.TemporaryDirectory() as directory_name:
        job_directory = Path(directory_name)
        job_settings = format_overrides(copy_job_files(values, job_directory))
        (job_directory / "job.yaml").write_text(job_settings, encoding="utf-8")
        command.append("experiment=job.yaml")
        # An uploaded `init` has already passed this machine's trust check.
        if options.trust_code or (job_directory / "init.safetensors").exists():
            command.append("--trust-code")
        job_name = re.sub(r"[^A-Za-z0-9_]", "-", Path(run).name)
        overrides_text = shlex.join(options.overrides)
        job_id = jobs.submit_job(job_name, command, job_directory, overrides=overrides_text)
    _print_job_commands(job_id, run, jobs.address)
    state = "submitted" if options.no_wait else _follow_job(jobs, job_id)
    result = {"job": job_id, "run": run, "address": jobs.address, "state": state}
    print(json.dumps(result) if options.json else f"Job {job_id} {state}; its run is {run}")
    return 0
