"""Selects the fastest inference backend for a board network on the available hardware."""

from functools import lru_cache
from typing import Literal

import numpy as np

from randori.core.arrays import Array, Arrays
from randori.core.hardware import Hardware, cpu_has_fast_int8
from randori.games.game import Game
from randori.inference.batches import InferenceFunction, ThreadedInference
from randori.networks.shapes import BoardNetwork

Precision = Literal["auto", "int8", "float32"]
CALIBRATION_POSITION_COUNT = 256


def create_inference_function(
    network: BoardNetwork, game: Game, weights: Arrays, hardware: Hardware, precision: Precision
) -> InferenceFunction:
    """`precision` applies to the CPU; a GPU computes in half precision."""
    # Both backends are slow to import, and a process needs at most one of them.
    if hardware.has_gpu:
        import torch

        from randori.inference.torch_inference import TorchInference

        device = torch.device("cuda", hardware.gpu_index)
        return TorchInference(
            network.build_for_search(game), weights, device, _sample_calibration_planes(game)
        )

    from randori.inference.onnx_inference import OnnxInference

    is_int8 = precision == "int8" or (precision == "auto" and cpu_has_fast_int8())
    inference = OnnxInference(weights, _sample_calibration_planes(game) if is_int8 else None)
    return ThreadedInference(inference, hardware.threads) if hardware.threads > 1 else inference


@lru_cache(maxsize=1)  # Python rules take long to play the games, and weights change often.
def _sample_calibration_planes(game: Game) -> Array:
    states = game.sample_positions(CALIBRATION_POSITION_COUNT, np.random.default_rng(0))
    return game.observe(states)
