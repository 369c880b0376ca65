"""Splits a Gymnasium observation space into its leaves, and flattens a value of each."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from randori.core.arrays import Array

ROOT_NAME = "observation"  # The name of the only part of a space that is not a Dict or a Tuple.
MIN_IMAGE_SIDE = 5
MIN_FRAME_SIDE = 36  # The smallest image that the convolutions of Mnih et al. (2015) accept.
LEAF_SPACE_TYPES = spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete

type KeyPath = tuple[str | int, ...]


class ImageLayout(NamedTuple):
    """The shape of an image, with the axes before and after its rows and columns each merged.

    Both are channels: a stack of four RGB frames has 4 leading and 3 trailing channels.
    """

    leading_channels: int
    height: int
    width: int
    trailing_channels: int

    @property
    def channels_first_shape(self) -> tuple[int, int, int]:
        return self.leading_channels * self.trailing_channels, self.height, self.width


def _has_byte_elements(space: Space[Any]) -> bool:
    return space.dtype in (np.uint8, np.bool_)


def find_image_layout(space: Space[Any]) -> ImageLayout | None:
    """Returns None unless `space` is a Box with three or more axes, or a matrix of bytes.

    The rows and columns are the two adjacent axes with the largest area.
    """
    min_axis_count = 2 if _has_byte_elements(space) else 3
    if not isinstance(space, spaces.Box) or len(space.shape) < min_axis_count:
        return None
    shape = space.shape
    axis = max(range(len(shape) - 1), key=lambda axis: shape[axis] * shape[axis + 1])
    height, width = shape[axis : axis + 2]
    if min(height, width) < MIN_IMAGE_SIDE:
        return None
    return ImageLayout(math.prod(shape[:axis]), height, width, math.prod(shape[axis + 2 :]))


def iterate_leaves(space: Space[Any], path: KeyPath = ()) -> Iterator[tuple[KeyPath, Space[Any]]]:
    """Yields the spaces inside any Dict and Tuple, in the order of `gymnasium.spaces.flatten`."""
    if isinstance(space, spaces.Dict):
        for key, subspace in space.items():
            yield from iterate_leaves(subspace, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, subspace in enumerate(space):
            yield from iterate_leaves(subspace, (*path, index))
    else:
        yield path, space


class ObservationPart:
    """One leaf of an observation space, which fills `columns` of the flattened observation."""

    def __init__(self, path: KeyPath, space: Space[Any], first_column: int) -> None:
        self.path = path
        self.space = space
        self.name = "/".join(map(str, path)) or ROOT_NAME
        self.size = int(spaces.flatdim(space))
        self.columns = slice(first_column, first_column + self.size)
        self.is_box = isinstance(space, spaces.Box)
        self.image_layout = find_image_layout(space)
        self.is_stored_as_bytes = bool(self.image_layout) and _has_byte_elements(space)

    def flatten(self, observation: Any) -> Array:
        """Returns this part of a complete `observation` as a vector [size], one-hot if discrete.

        Raises `ValueError` for a wrong shape, a discrete value outside the space, or an image
        that does not fit in bytes. The bounds of a Box are not checked: few environments keep them.
        """
        for key in self.path:
            observation = observation[key]
        value = np.asarray(observation)
        if value.shape != self.space.shape:
            value = self._restore_unit_axes(value)
        if self.is_stored_as_bytes and value.dtype != np.uint8:
            return self._convert_to_bytes(value).ravel()
        if self.is_box:
            return value.ravel()
        integers = value.astype(self.space.dtype)
        if not (np.array_equal(integers, value) and self.space.contains(integers)):
            raise ValueError(f"{self.name} {value} is outside {self.space}")
        return np.asarray(spaces.flatten(self.space, integers))

    def _restore_unit_axes(self, value: Array) -> Array:
        """Accepts a value whose shape differs from the space's only in axes of length 1."""
        shape = self.space.shape or ()
        if value.squeeze().shape != tuple(length for length in shape if length != 1):
            raise ValueError(f"{self.name} has shape {value.shape}, expected {shape}")
        return value.reshape(shape)

    def _convert_to_bytes(self, value: Array) -> Array:
        pixels = value.astype(np.uint8)
        if value.dtype != np.bool_ and not np.array_equal(pixels, value):
            raise ValueError(f"{self.name} has values that are not {self.space.dtype}")
        return pixels


def split_space(space: Space[Any]) -> list[ObservationPart]:
    parts: list[ObservationPart] = []
    for path, leaf in iterate_leaves(space):
        first_column = parts[-1].columns.stop if parts else 0
        parts.append(ObservationPart(path, leaf, first_column))
    return parts
