"""Moves PyTorch modules and tensors to a device, and to and from plain arrays."""

import logging

import numpy as np
import torch
from torch import Tensor, nn

from randori.core.arrays import Array, Arrays
from randori.core.errors import RandoriError
from randori.core.hardware import Hardware, cpu_has_fast_bfloat16

log = logging.getLogger(__name__)


def configure_device(hardware: Hardware) -> torch.device:
    """Sets PyTorch's thread count, and returns the device to compute on."""
    torch.set_num_threads(1 if hardware.has_gpu else hardware.threads)
    torch.set_flush_denormal(True)  # Weight decay creates denormals, which are slow on a CPU.
    if hardware.has_gpu:
        return torch.device("cuda", hardware.gpu_index)
    if hardware.device == "cuda":
        log.warning("Ray has a GPU, but PyTorch %s cannot use it; using the CPU", torch.__version__)
    return torch.device("cpu")


def enable_mixed_precision(device: torch.device) -> torch.autocast:
    """A context that computes in bfloat16 if `device` supports it natively."""
    if device.type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = cpu_has_fast_bfloat16()
    return torch.autocast(device.type, torch.bfloat16, enabled=is_native, cache_enabled=False)


def to_device(array: Array, device: torch.device) -> Tensor:
    """A copy from pinned memory does not block, so the next batch is built while a GPU trains."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        tensor = tensor.pin_memory().to(device, non_blocking=True)
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.dim() == 4 else tensor


def to_array(tensor: Tensor) -> Array:
    """A C-contiguous copy, which later updates of `tensor` do not change."""
    return np.array(tensor.numpy(force=True), order="C")


def get_module_weights(module: nn.Module) -> Arrays:
    return {name: to_array(tensor) for name, tensor in module.state_dict().items()}


def set_module_weights(module: nn.Module, arrays: Arrays) -> None:
    state_dict = module.state_dict()
    for name, tensor in state_dict.items():
        if name not in arrays or arrays[name].shape != tensor.shape:
            raise RandoriError(f"the saved weights are of another network: they differ at {name}")
    module.load_state_dict({name: torch.tensor(arrays[name]) for name in state_dict})
