"""Encodes input planes as bytes, a quarter of their size, for the transfer to a device."""

import numpy as np

from randori.core.arrays import Array
from randori.core.jit import managed_kernel

MAX_LEVEL = 127
_MAGNITUDE_MASK = np.int32(0x7FFFFFFF)


@managed_kernel
def encode_planes(planes: Array, levels: Array, scales: Array) -> None:
    """Writes `levels` int8 [n, C, H, W] and `scales` float32 [n, C] for float32 `planes`.

    A plane is its levels times its scale. That is exact, to rounding, where its non-zero cells
    have one magnitude, as in every built-in plane. Otherwise the error is at most 0.4% of the
    plane's largest magnitude. The outputs may have more rows than `planes`.
    """
    cell_count = planes.shape[2] * planes.shape[3]
    _encode_rows(planes.reshape(-1, cell_count), levels.reshape(-1, cell_count), scales.reshape(-1))


@managed_kernel
def _encode_rows(planes: Array, levels: Array, scales: Array) -> None:
    bits = planes.view(np.int32)  # Magnitudes order as their bits do, and integers vectorise.
    for plane in range(len(planes)):
        max_bits = np.int32(0)
        for cell in range(planes.shape[1]):
            max_bits = max(max_bits, np.int32(bits[plane, cell] & _MAGNITUDE_MASK))
        magnitude = np.int32(max_bits).view(np.float32)
        scales[plane] = magnitude / MAX_LEVEL
        factor = np.float32(MAX_LEVEL / magnitude if magnitude else 0)
        for cell in range(planes.shape[1]):
            levels[plane, cell] = np.int32(np.rint(planes[plane, cell] * factor))
