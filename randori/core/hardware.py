"""The CPU cores, CPU features and GPUs that are available to a process."""

import ctypes
import logging
import os
from dataclasses import dataclass
from functools import cache
from typing import Literal

import llvmlite.binding

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    """The device and the number of threads that one worker, learner or player may use."""

    # "cuda": a GPU was reserved, so failing to use it is reported. "auto": use one if present.
    device: Literal["cpu", "cuda", "auto"] = "cpu"
    threads: int = 1
    gpu_index: int = 0  # Among the GPUs that are visible to this process.

    @property
    def has_gpu(self) -> bool:
        return self.device != "cpu" and count_gpus() > 0


def count_allowed_cores() -> int:
    """The number of cores that this process may be scheduled on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def count_gpus() -> int:
    """The number of visible CUDA devices, or 0 if PyTorch cannot run a kernel on them.

    PyTorch is imported only on a machine that has the NVIDIA driver.
    """
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return 0
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    import torch  # Deferred: slow to import.

    if not torch.cuda.device_count():
        return 0
    try:  # `torch.cuda.is_available` is also true for a card that this build has no kernels for.
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, AssertionError) as error:
        log.warning(
            "PyTorch %s cannot run on this GPU (%s), so Randori uses the CPU; install the build "
            "of PyTorch for the card and its driver, such as cu126 for a V100 or an older card",
            torch.__version__,
            str(error).partition("\n")[0],
        )
        return 0
    return torch.cuda.device_count()


@cache
def _cpu_has_any_feature(*features: str) -> bool:
    try:
        host_features = llvmlite.binding.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on some systems, such as Apple silicon.
        return False
    return any(host_features.get(feature) for feature in features)


def cpu_has_int8_dot_product() -> bool:
    """Whether int8 products are accumulated in 32 bits. With AVX2 alone, they saturate at 16."""
    return _cpu_has_any_feature("avx512vnni", "avxvnni", "dotprod")


def cpu_has_fast_int8() -> bool:
    """Whether int8 convolutions are faster than float32 ones."""
    return cpu_has_int8_dot_product() or _cpu_has_any_feature("avx2")


def cpu_has_fast_bfloat16() -> bool:
    return _cpu_has_any_feature("avx512bf16")
