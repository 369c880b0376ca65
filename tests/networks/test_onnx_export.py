"""The exported graph's contract, and its cache."""

import numpy as np
import onnx
import pytest
import torch
from gymnasium.spaces import Box
from torch import nn

from randori import RandoriError
from randori.core import user_directories
from randori.envs.observation_parts import ObservationPart
from randori.inference.onnx_inference import GRAPH_KEY, embed_weights, open_session, quantize_model
from randori.networks import onnx_export
from randori.networks.normalisation import ObservationNormaliser
from randori.networks.onnx_export import export_graph
from randori.networks.resnet import ResidualBlock
from randori.networks.torch_tools import get_module_weights
from tests.helpers import REPOSITORY

GLOBAL_SCALE = 1.0


class ScaledLinear(nn.Module):
    def __init__(self, scale=1.0, offset=0.0, unit_count=3):
        super().__init__()
        self.linear = nn.Linear(3, unit_count)
        self.scale = scale
        self.register_buffer("offset", torch.tensor([offset]), persistent=False)

    def forward(self, inputs):
        return self.linear(inputs) * self.scale * GLOBAL_SCALE + self.offset


class FixedBatchSize(nn.Module):
    def forward(self, inputs):
        return torch.stack([row.sum() for row in inputs])


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(user_directories, "get_graph_cache_directory", lambda: tmp_path / "cache")
    return tmp_path / "cache"


def assert_graph_matches_module(graph, module, inputs):
    session = open_session(embed_weights(get_module_weights(module) | {GRAPH_KEY: graph}))
    expected = module.eval()(torch.from_numpy(inputs)).detach().numpy()
    assert session.run(["output"], {"input": inputs})[0] == pytest.approx(expected, abs=1e-4)


def test_graph_accepts_new_weights_and_any_batch_size_and_quantizes(rng):
    module = nn.Sequential(nn.Conv2d(2, 4, 1), ResidualBlock(4, global_pooling=True), nn.Flatten())
    module[1].first.eval()
    training_flags = [submodule.training for submodule in module.modules()]
    graph = export_graph(module, (2, 3, 3), ["output"])
    assert [submodule.training for submodule in module.modules()] == training_flags
    assert str(REPOSITORY).encode() not in graph.tobytes()

    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.1, 0.5)
    inputs = rng.standard_normal((5, 2, 3, 3), np.float32)
    for batch_size in (1, 5):
        assert_graph_matches_module(graph, module, inputs[:batch_size])

    quantized = quantize_model(
        embed_weights(get_module_weights(module) | {GRAPH_KEY: graph}), inputs
    )
    operators = [node.op_type for node in onnx.load_from_string(quantized).graph.node]
    assert operators.count("QLinearConv") == 4
    assert operators.count("DequantizeLinear") == 1  # Pooling does not return to float32.


def test_graph_keeps_epsilon_that_prevents_division_by_zero():
    part = ObservationPart((), Box(-1, 1, (2,)), first_column=0)
    module = ObservationNormaliser([part], np.float32, pools_images=False)
    graph = export_graph(module, [2], ["output"])
    module.variance.zero_()
    assert_graph_matches_module(graph, module, np.zeros((1, 2), np.float32))


def test_fixed_batch_size_raises_error():
    with pytest.raises(RandoriError, match="cannot export the network FixedBatchSize"):
        export_graph(FixedBatchSize(), [3], ["output"])


def test_cache_skips_exporter_unless_entry_is_corrupt(cache_directory, monkeypatch, rng):
    graph = export_graph(ScaledLinear(offset=2.0), [3], ["output"])
    (cache_path,) = cache_directory.iterdir()
    content = cache_path.read_bytes()
    cache_path.write_bytes(content[:-10])
    module = ScaledLinear(offset=2.0)
    rng_state = torch.get_rng_state()
    assert np.array_equal(export_graph(module, [3], ["output"]), graph)
    assert torch.equal(torch.get_rng_state(), rng_state)  # A cache miss does not change a run.
    assert cache_path.read_bytes() == content

    monkeypatch.delattr(torch.onnx, "export")
    graph = export_graph(module, [3], ["output"])
    assert_graph_matches_module(graph, module, rng.standard_normal((4, 3), np.float32))


def test_export_succeeds_without_writable_cache(cache_directory):
    cache_directory.write_text("a file, so that the directory cannot be created")
    module = nn.Linear(3, 1)
    graph = export_graph(module, [3], ["output"])
    assert_graph_matches_module(graph, module, np.ones((1, 3), np.float32))


def test_cache_key_depends_on_everything_except_weight_values(monkeypatch):
    def compute_key(module, input_shape=(3,), output_names=("output",)):
        return onnx_export._compute_cache_key(module, torch.zeros(2, *input_shape), output_names)

    assert compute_key(ScaledLinear()) == compute_key(ScaledLinear())
    keys = [
        compute_key(ScaledLinear()),
        compute_key(ScaledLinear(scale=2.0)),
        compute_key(ScaledLinear(offset=1e-9)),
        compute_key(ScaledLinear(unit_count=4)),
        compute_key(nn.Sequential(ScaledLinear())),
        compute_key(ScaledLinear(), input_shape=(2, 3)),
        compute_key(ScaledLinear(), output_names=("logits",)),
    ]
    monkeypatch.setitem(globals(), "GLOBAL_SCALE", 2.0)
    keys.append(compute_key(ScaledLinear()))
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0")
    keys.append(compute_key(ScaledLinear()))
    assert len(set(keys)) == len(keys)
