"""The messages that pass through Redis, encoded as MessagePack. Nothing is pickled.

The structs are encoded as arrays, and replay files store them, so their field order is fixed.
"""

from typing import Any

import msgspec
import numpy as np

from randori.algorithms.base import Experience
from randori.algorithms.scaling import Workload
from randori.core.arrays import Arrays
from randori.core.errors import MalformedMessageError


class WeightsVersion(msgspec.Struct, frozen=True, array_like=True):
    """The identifier of a set of weights.

    `updates` alone is not unique, because it decreases when a checkpoint is restored.
    """

    stage: int  # Always 0, but stored records have this field.
    incarnation: int  # Of the learner.
    updates: int
    steps: int


class ExperienceMessage(msgspec.Struct, array_like=True):
    """A worker's message to the learner. Its encoded form is a record of the replay stream."""

    # The version of the oldest weights that the worker has used since its previous message.
    weights_version: WeightsVersion
    experience: Experience
    # The worker's busy time for this record, divided by its simulations per move. 0 if unmeasured.
    seconds_per_simulation: float = 0.0


class Weights(msgspec.Struct, array_like=True):
    """The learner's message to the workers and the evaluator."""

    version: WeightsVersion
    arrays: Arrays


def _encode_array(array: Any) -> Any:
    return array.dtype.str, array.shape, array.tobytes()


def _decode_array(array_type: Any, encoded_array: Any) -> Any:
    dtype, shape, data = encoded_array
    return np.frombuffer(data, dtype).reshape(shape).copy()


_encoder = msgspec.msgpack.Encoder(enc_hook=_encode_array)


def encode_message(message: ExperienceMessage | Weights | Workload) -> bytes:
    return _encoder.encode(message)


def decode_message[T](data: bytes, message_type: type[T]) -> T:
    """Decodes `data`, and raises `MalformedRecordError` unless it is a valid `message_type`."""
    try:
        return msgspec.msgpack.decode(data, type=message_type, dec_hook=_decode_array)
    except msgspec.DecodeError as error:
        raise MalformedMessageError(str(error)) from error
