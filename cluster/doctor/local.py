"""Checks the caller's machine, for a run on it."""

import contextlib
from functools import partial

from randori.cluster.doctor import installation, machine
from randori.cluster.doctor.gpu import check_gpu
from randori.cluster.doctor.redis_check import check_redis
from randori.cluster.doctor.results import CheckResult, run_checks
from randori.cluster.doctor.settings import DoctorSettings
from randori.cluster.redis.server import LOOPBACK_ADDRESS


def _check_local_redis(settings: DoctorSettings) -> str:
    with contextlib.ExitStack() as exit_stack:
        server = settings.open_redis(LOOPBACK_ADDRESS, exit_stack)
        return check_redis(server.url, server.password)


def check_local_machine(settings: DoctorSettings) -> list[CheckResult]:
    return run_checks(
        {
            "python": installation.check_python,
            "libraries": installation.check_local_libraries,
            "gpu": check_gpu,
            "disk": partial(machine.check_disks, settings.run_path),
            "token": machine.check_token_file,
            "ports": partial(machine.check_can_listen, LOOPBACK_ADDRESS, settings.redis.port),
            "redis": partial(_check_local_redis, settings),
            **settings.list_mirror_checks(),
        }
    )
