"""Checks a cluster from the caller's machine, through the Jobs API."""

import json
from collections.abc import Sequence

from randori.cluster.doctor.installation import read_requirements
from randori.cluster.doctor.results import CheckResult, CheckWarningError, run_checks
from randori.cluster.ray.jobs import JobClient
from randori.core.errors import RandoriError


def _check_token(jobs: JobClient) -> str:
    if not jobs.requires_token():
        raise CheckWarningError(
            f"anyone who reaches {jobs.address} can run code on the cluster; "
            "start Ray with RAY_AUTH_MODE=token"
        )
    return f"{jobs.address} accepts it"


def check_remote_cluster(address: str, overrides: Sequence[str]) -> list[CheckResult]:
    """The job has no package metadata, so it receives this machine's list of requirements."""
    requirement_options = [f"--requirement={text}" for text in read_requirements()]
    try:
        jobs = JobClient(address)
        response = jobs.run_command("doctor", *overrides, *requirement_options)
    except RandoriError as error:
        return [CheckResult(None, "cluster", "failed", str(error))]
    results = run_checks({"token": lambda: _check_token(jobs)})
    return results + [CheckResult(*fields) for fields in json.loads(response)]
