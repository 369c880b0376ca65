"""Runs a policy or a critic on encoded observations, without PyTorch."""

from randori.core.arrays import Array, Arrays
from randori.envs.spaces import Vectors
from randori.inference.onnx_inference import GRAPH_KEY, OnnxSubmoduleInference


class SubmoduleInference:
    """The ONNX graph of the submodule `name`. Call `set_weights` before the first inference."""

    def __init__(self, encoding: Vectors, name: str) -> None:
        self._encoding = encoding
        self._name = name
        self._session: OnnxSubmoduleInference | None = None

    def set_weights(self, weights: Arrays) -> None:
        if self._session is None:
            self._session = OnnxSubmoduleInference(weights, self._name)
            self._input_dtype = weights["standardise.mean"].dtype  # That of the graph's input.
        self._session.set_weights(weights)

    def __call__(self, observations: Array) -> Array:
        assert self._session is not None
        inputs = self._encoding.unpack(observations)
        return self._session(inputs.astype(self._input_dtype, order="C", copy=False))


def load_submodules(encoding: Vectors, weights: Arrays) -> dict[str, SubmoduleInference]:
    """Return the inference of each submodule whose graph is in `weights`, by name."""
    submodules = {}
    for name in ("policy", "value", "q"):
        if f"{GRAPH_KEY}.{name}" in weights:
            submodules[name] = SubmoduleInference(encoding, name)
            submodules[name].set_weights(weights)
    return submodules
