"""Converts between Gymnasium's spaces and the indices and vectors that algorithms use.

Each constructor raises `ValueError`, naming the space, if the space is unsupported.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from randori.core.arrays import Array
from randori.envs.observation_parts import LEAF_SPACE_TYPES, iterate_leaves, split_space

MAX_FINITE_BOUND = 1e30  # Some environments declare an unbounded action by the largest float32.
MAX_DESCRIPTION_LENGTH = 60
MASK_KEY = "action_mask"  # In `info`, or in a Dict observation.

# Returns one allowed index [n] for each row of scores [n, values] and masks [n, values].
type IndexSelector = Callable[[Array, Array], Array]


class Encoding(ABC):
    """A conversion of observations to the elements of a NumPy array."""

    size: int  # The number of distinct indices, or the length of a vector.
    dtype: np.dtype  # Of one encoded observation.

    @abstractmethod
    def encode(self, observation: Any) -> Any: ...

    def is_finite(self, observations: Array) -> bool:
        return observations.dtype.kind != "f" or bool(np.isfinite(observations).all())


class Indices(Encoding):
    """An encoding of Discrete, MultiDiscrete or Tuple of Discrete observations as one integer.

    The components of an observation are the digits of a mixed-radix number.
    """

    def __init__(self, space: Space[Any]) -> None:
        subspaces = space.spaces if isinstance(space, spaces.Tuple) else [space]
        discrete_subspaces = [
            subspace for subspace in subspaces if isinstance(subspace, spaces.Discrete)
        ]
        if isinstance(space, spaces.MultiDiscrete) and space.nvec.ndim == 1:
            self._digit_ranges = list(zip(space.start.tolist(), space.nvec.tolist(), strict=True))
        elif len(discrete_subspaces) == len(subspaces):
            self._digit_ranges = [
                (int(subspace.start), int(subspace.n)) for subspace in discrete_subspaces
            ]
        else:
            raise ValueError(f"a table needs discrete observations, not {_describe_space(space)}")
        self._space = space
        self._is_scalar = isinstance(space, spaces.Discrete)
        self.size = math.prod(radix for _, radix in self._digit_ranges)
        self.dtype = np.dtype(np.int64)

    def encode(self, observation: Any) -> int:
        components = (observation,) if self._is_scalar else observation
        index = 0
        for component, (start, radix) in zip(components, self._digit_ranges, strict=True):
            digit = int(component) - start
            if not 0 <= digit < radix:
                raise ValueError(f"the observation {observation} is outside {self._space}")
            index = index * radix + digit
        return index


class Vectors(Encoding):
    """An encoding of observations as flat vectors, with discrete components one-hot.

    A network's input is `gymnasium.spaces.flatten` of the observation, in `input_dtype`. The
    encoded form is the same, except that byte images remain bytes. If it has both such images and
    other parts, it is a row of raw bytes, which `unpack` converts.
    """

    def __init__(self, space: Space[Any]) -> None:
        leaves = [leaf for _, leaf in iterate_leaves(space)]
        if not (leaves and all(isinstance(leaf, LEAF_SPACE_TYPES) for leaf in leaves)):
            raise ValueError(f"a network cannot take observations from {_describe_space(space)}")
        self.parts = split_space(space)
        self.size = self.parts[-1].columns.stop
        # It is float64 if float32 would round a Box, which has not been standardised yet.
        box_dtypes = [part.space.dtype for part in self.parts if part.is_box]
        self.input_dtype = np.result_type(np.float32, *box_dtypes)
        self._part_dtypes = [
            np.dtype(np.uint8) if part.is_stored_as_bytes else self.input_dtype
            for part in self.parts
        ]
        fields = [
            ("", dtype, (part.size,))
            for part, dtype in zip(self.parts, self._part_dtypes, strict=True)
        ]
        self._struct_dtype = np.dtype(fields)  # Its fields are named f0, f1, …
        self._has_mixed_dtypes = len(set(self._part_dtypes)) > 1
        if self._has_mixed_dtypes:
            self.dtype = np.dtype((np.uint8, (self._struct_dtype.itemsize,)))
        else:
            self.dtype = np.dtype((self._part_dtypes[0], (self.size,)))

    def encode(self, observation: Any) -> Array:
        if len(self.parts) == 1:
            return self.parts[0].flatten(observation)
        return self._join_parts([part.flatten(observation) for part in self.parts])

    def _join_parts(self, arrays: list[Array]) -> Array:
        """Concatenates one array [..., part size] for each part, in the encoded form."""
        buffers = [
            np.ascontiguousarray(array, dtype).view(self.dtype.base)
            for array, dtype in zip(arrays, self._part_dtypes, strict=True)
        ]
        return np.concatenate(buffers, axis=-1)

    def pack(self, vectors: Array) -> Array:
        """Converts flattened observations [n, size] to the encoded form."""
        return self._join_parts([vectors[:, part.columns] for part in self.parts])

    def unpack(self, observations: Array) -> Array:
        """Converts encoded observations to flattened ones [n, size], which may still be bytes."""
        if not self._has_mixed_dtypes:
            return observations
        structs = np.ascontiguousarray(observations).view(self._struct_dtype)[:, 0]
        return np.concatenate([structs[name] for name in self._struct_dtype.names or ()], axis=1)

    def is_finite(self, observations: Array) -> bool:
        return super().is_finite(self.unpack(observations))

    def extract_masks(self, observations: Array) -> Array | None:
        """Returns the `action_mask` entry of encoded Dict observations, if they have one."""
        mask_parts = [part for part in self.parts if part.path[:1] == (MASK_KEY,)]
        if not mask_parts:
            return None
        columns = slice(mask_parts[0].columns.start, mask_parts[-1].columns.stop)
        return self.unpack(observations)[:, columns].astype(np.bool_)


class ActionEncoding:
    """A normalised action space: column indices, or vectors whose bounds are -1 and 1.

    A network has one output column for each value of each discrete component, and so has a mask.
    A Discrete action is one column index. A MultiDiscrete or MultiBinary action is a vector with
    one column index for each component.
    """

    size: int  # The number of columns, or the length of a continuous action.

    def __init__(self, space: Space[Any]) -> None:
        self._space: Any = space
        self.component_sizes: tuple[int, ...] = ()  # The number of values of each component.
        if isinstance(space, spaces.Discrete):
            self._init_components(space.n, space.start)
        elif isinstance(space, spaces.MultiDiscrete):
            self._init_components(space.nvec, space.start)
        elif isinstance(space, spaces.MultiBinary):
            self._init_components(np.full(space.shape, 2), 0)
        elif isinstance(space, spaces.Box) and space.dtype and space.dtype.kind == "f":
            self._init_bounds(space)
        else:
            raise ValueError(
                "actions must be Discrete, MultiDiscrete, MultiBinary or a Box of floats, "
                f"not {_describe_space(space)}"
            )
        self.is_discrete = bool(self.component_sizes)
        self.mask_size = self.size if self.is_discrete else 0
        # The shape of one normalised action.
        is_scalar = isinstance(space, spaces.Discrete)
        self.shape: tuple[int, ...] = () if is_scalar else (math.prod(space.shape or ()),)

    def _init_components(self, value_counts: ArrayLike, starts: ArrayLike) -> None:
        sizes = np.ravel(value_counts).astype(np.int64)
        self.component_sizes = tuple(sizes.tolist())
        self.size = int(sizes.sum())
        self._first_columns = sizes.cumsum() - sizes  # [components]
        self._value_offsets = np.ravel(starts).astype(np.int64) - self._first_columns
        # [components, largest size]: each component's columns, padded by repeating the last one.
        value_indices = np.arange(sizes.max())
        self._is_value = value_indices < sizes[:, None]
        last_indices = sizes[:, None] - 1
        self._columns = self._first_columns[:, None] + np.minimum(value_indices, last_indices)

    def _init_bounds(self, space: spaces.Box) -> None:
        """An element that lacks a bound is not scaled, and is centred on its value nearest to 0."""
        self.size = space.low.size
        is_bounded = np.maximum(np.abs(space.low), np.abs(space.high)) < MAX_FINITE_BOUND
        low = np.where(is_bounded, space.low, -1)
        high = np.where(is_bounded, space.high, 1)
        self._midpoint = np.clip((high + low) / 2, space.low, space.high)
        self._half_range = (high - low) / 2

    def require_discrete(self) -> None:
        """Raises `ValueError` unless the space is a single Discrete."""
        if not isinstance(self._space, spaces.Discrete):
            raise ValueError(f"it needs Discrete actions, not {_describe_space(self._space)}")

    def require_finite(self) -> None:
        """Raises `ValueError` for continuous actions."""
        if not self.is_discrete:
            raise ValueError(
                "it needs Discrete actions, or MultiDiscrete or MultiBinary ones, "
                f"not {_describe_space(self._space)}"
            )

    def convert_mask(self, mask: Any) -> Array:
        """Returns an environment's mask as a vector [size], or raises `ValueError`.

        The mask of several components is either that vector, or a tuple with one for each.
        """
        if isinstance(mask, tuple):
            mask = np.concatenate(mask, axis=None)
        vector = np.asarray(mask).ravel()
        if len(vector) != self.size:
            raise ValueError(f"the action mask has {len(vector)} entries, expected {self.size}")
        return vector

    def allows_actions(self, masks: Array) -> bool:
        """Whether each row of `masks` [n, mask_size] allows a value of every component."""
        if not self.is_discrete:
            return True
        return bool(np.logical_or.reduceat(masks, self._first_columns, axis=1).all())

    def select_actions(self, select_indices: IndexSelector, scores: Array, masks: Array) -> Array:
        """Applies `select_indices` to each component of `scores` and `masks`, both [n, size]."""
        if not self.shape:
            return select_indices(scores, masks)
        padded_size = self._columns.shape[1]
        padded_scores = scores[:, self._columns].reshape(-1, padded_size)
        padded_masks = (masks[:, self._columns] & self._is_value).reshape(-1, padded_size)
        indices = select_indices(padded_scores, padded_masks)
        actions: Array = indices.reshape(len(scores), -1) + self._first_columns
        return actions

    def decode_batch(self, actions: Array) -> Array:
        """Converts normalised actions to a batch of elements of the space."""
        space = self._space
        if self.is_discrete:
            values = actions + self._value_offsets
        else:
            scaled = self._midpoint + self._half_range * actions.reshape(-1, *space.shape)
            values = scaled.clip(space.low, space.high)
        return np.asarray(values, space.dtype).reshape(-1, *space.shape)

    def decode(self, actions: Array) -> list[Any]:
        """Converts a batch of normalised actions to arguments for `env.step`."""
        values = self.decode_batch(actions)
        return list(values) if self.shape else list(values.tolist())


def _describe_space(space: Space[Any]) -> str:
    text = " ".join(str(space).split())
    return text if len(text) <= MAX_DESCRIPTION_LENGTH else f"{type(space).__name__}(…)"
