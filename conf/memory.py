"""Rejects settings that cannot fit into the memory of the machine that will train."""

import psutil

from randori.conf.overrides import SettingValues
from randori.core.errors import RandoriError
from randori.runs.files import is_in_ray_job

# Lower bounds for one process. On Connect Four, a worker takes 385 and a learner 630.
MIN_PROCESS_MEGABYTES = {"workers": 100, "learners": 250}


def check_memory_settings(values: SettingValues) -> None:
    """Check the user's `values` for a run on this machine. A cluster's memory is not known here."""
    if values.get("ray.address") or is_in_ray_job():
        return
    total_megabytes = psutil.virtual_memory().total >> 20
    for key, value in values.items():
        if not isinstance(value, int | float):
            continue
        if key in MIN_PROCESS_MEGABYTES:
            megabytes = value * MIN_PROCESS_MEGABYTES[key]
        elif key.startswith("algorithm.") and key.endswith("_megabytes"):
            megabytes = value
        else:
            continue
        if megabytes > total_megabytes:
            raise RandoriError(
                f"{key}={value:.0f} needs {megabytes:,.0f} MB of memory, "
                f"but this machine has {total_megabytes:,} MB; lower it"
            )
