"""The per-user cache and data directories, which all runs share."""

import os
from pathlib import Path

import platformdirs


def get_kernel_cache_directory() -> Path:
    configured_path = os.environ.get("NUMBA_CACHE_DIR")
    return (
        Path(configured_path)
        if configured_path
        else platformdirs.user_cache_path("randori") / "numba"
    )


def get_code_cache_directory() -> Path:
    return platformdirs.user_cache_path("randori") / "code"


def get_trust_directory() -> Path:
    return platformdirs.user_data_path("randori") / "trusted"


def get_graph_cache_directory() -> Path:
    return platformdirs.user_cache_path("randori") / "onnx"
