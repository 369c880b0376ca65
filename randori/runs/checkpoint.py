"""Saves and loads checkpoints. One safetensors file is sufficient to play or resume a run."""

import zlib
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from randori.core import user_code
from randori.core.arrays import Arrays, add_key_prefix, select_key_prefix
from randori.core.errors import RandoriError
from randori.runs.config import ConfigDict
from randori.runs.counters import Counters
from randori.runs.files import write_atomically
from randori.runs.formats import FORMAT_VERSION, check_format, migrate_config


class DamagedCheckpointError(RandoriError):
    """A checkpoint file is truncated, fails its checksum, or has another format."""


class _Header(msgspec.Struct):
    """The fields of a checkpoint that are stored as JSON in the safetensors metadata."""

    config: ConfigDict
    counters: Counters
    score: float | None


def _compute_checksum(header: str, arrays: Arrays) -> str:
    checksum = zlib.crc32(header.encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(name.encode(), checksum)
        checksum = zlib.crc32(arrays[name].tobytes(), checksum)
    return f"{checksum:08x}"


@dataclass(frozen=True)
class Checkpoint:
    """The state of a run at one step: its config, counters, weights and trainer state."""

    config: ConfigDict
    counters: Counters
    weights: Arrays
    state: Arrays  # The trainer's state, such as optimiser moments. Empty in the best checkpoint.
    score: float | None = None  # The evaluator's score for `weights`, if they were evaluated.

    def save(self, path: Path) -> None:
        arrays = add_key_prefix("weights", self.weights) | add_key_prefix("state", self.state)
        arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        header = msgspec.json.encode(_Header(self.config, self.counters, self.score)).decode()
        metadata = {
            "format": str(FORMAT_VERSION),
            "header": header,
            "crc32": _compute_checksum(header, arrays),
        }
        write_atomically(path, [safetensors.numpy.save(arrays, metadata)])

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                version = int(metadata["format"])
                check_format(version, path)
                arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if metadata["crc32"] != _compute_checksum(metadata["header"], arrays):
                raise ValueError("wrong checksum")
            header = msgspec.json.decode(metadata["header"], type=_Header)
        except (safetensors.SafetensorError, KeyError, ValueError, TypeError) as error:
            raise DamagedCheckpointError(
                f"{path} is damaged or not a Randori checkpoint"
            ) from error
        config_dict = migrate_config(header.config, version)
        user_code.register_sources(config_dict.get("code", {}))
        weights = select_key_prefix("weights", arrays)
        state = select_key_prefix("state", arrays)
        return cls(config_dict, header.counters, weights, state, header.score)
