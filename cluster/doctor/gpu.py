"""Checks that the machine's NVIDIA GPUs, their driver and the installed PyTorch work together."""

import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from randori.cluster.doctor.results import CheckWarningError
from randori.core.errors import RandoriError

QUERY_TIMEOUT_SECONDS = 10
PCI_DEVICES_DIRECTORY = Path("/sys/bus/pci/devices")
# The oldest driver for each major version of CUDA.
MINIMUM_DRIVER_VERSIONS = {12: 525, 13: 580}
_NVIDIA_VENDOR_ID = "0x10de"
_DISPLAY_CLASS_PREFIX = "0x03"
_DRIVER_HINT = "install NVIDIA's driver, and start a container with NVIDIA's runtime"


class Gpu(NamedTuple):
    name: str
    driver_version: str


def _has_nvidia_pci_device() -> bool:
    return any(
        vendor_path.read_text().strip() == _NVIDIA_VENDOR_ID
        and vendor_path.with_name("class").read_text().startswith(_DISPLAY_CLASS_PREFIX)
        for vendor_path in PCI_DEVICES_DIRECTORY.glob("*/vendor")
    )


def _query_gpus() -> list[Gpu]:
    """Returns the GPUs that the driver reports, or none if the driver is not installed."""
    if not shutil.which("nvidia-smi"):
        return []
    result = subprocess.run(
        ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"],
        capture_output=True,
        text=True,
        timeout=QUERY_TIMEOUT_SECONDS,
    )
    if result.returncode:
        first_line = (result.stdout + result.stderr).strip().partition("\n")[0]
        raise RandoriError(f"nvidia-smi failed ({first_line}); reboot, or reinstall the driver")
    return [Gpu(*line.rsplit(", ", 1)) for line in result.stdout.strip().splitlines()]


def _check_torch_build(gpu: Gpu) -> None:
    import torch  # Deferred: slow to import.

    if not torch.version.cuda:
        raise RandoriError(f"PyTorch {torch.__version__} has no CUDA; install its default build")
    minimum_version = MINIMUM_DRIVER_VERSIONS.get(int(torch.version.cuda.partition(".")[0]), 0)
    if int(gpu.driver_version.partition(".")[0]) < minimum_version:
        raise RandoriError(
            f"the driver is {gpu.driver_version}, but PyTorch's CUDA {torch.version.cuda} needs "
            f"{minimum_version}; upgrade the driver, or install PyTorch for an older CUDA"
        )


def check_gpu(ray_gpu_count: float = 0) -> str:
    """`ray_gpu_count` is the number of GPUs that this node offers to its Ray cluster."""
    gpus = _query_gpus()
    if not gpus and ray_gpu_count:
        raise RandoriError(
            f"Ray lists {ray_gpu_count:g} GPU, but no driver reports one; {_DRIVER_HINT}"
        )
    if not gpus and _has_nvidia_pci_device():
        raise CheckWarningError(f"an NVIDIA card is present, but not usable; {_DRIVER_HINT}")
    if not gpus:
        return "none; runs use the CPU"
    _check_torch_build(gpus[0])
    from randori.core.hardware import count_gpus  # Deferred: it imports LLVM.

    description = f"{len(gpus)} x {gpus[0].name}, driver {gpus[0].driver_version}"
    if not count_gpus():
        raise RandoriError(
            f"PyTorch cannot run a kernel on {description}; unset CUDA_VISIBLE_DEVICES, or "
            "install the build of PyTorch for the card, such as cu126 for a V100"
        )
    return description
