"""The GPU's form of a network. Each test runs on the CPU, and on a GPU too where there is one."""

import ctypes
import logging
import threading

import numpy as np
import pytest
import torch
from torch import nn

from randori.core import hardware
from randori.games.go.game import Go
from randori.inference.fusion import FusedConvolution, fuse_convolutions
from randori.inference.plane_bytes import encode_planes
from randori.inference.torch_inference import TorchInference
from randori.networks.captured_step import CapturedStep
from randori.networks.score_scaling import find_score_scaling
from randori.networks.shapes import ResidualMlp, ResNet
from randori.networks.torch_tools import get_module_weights, set_module_weights
from tests.toy_games import Collector, ThreePlayerNim

GAME = Go(5, komi_spread=3.0)


@pytest.fixture(params=["cpu", "cuda"] if hardware.count_gpus() else ["cpu"])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def planes(rng):
    return GAME.observe(GAME.sample_positions(40, rng))


def build_resnet(heads="spatial", seed=0):
    """Its batch norms have statistics and scales that folding must take into account."""
    torch.manual_seed(seed)
    module = ResNet(2, 16, 8, 8, heads, global_pooling=True).build(GAME)
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in (layer.running_mean, layer.running_var, layer.weight, layer.bias):
                tensor.data.uniform_(0.5, 1.5)
    return module.eval()


def assert_outputs_match(inference, module, planes, tolerance=0.02):
    with torch.no_grad():
        expected_outputs = module(torch.from_numpy(planes))
    for actual, expected in zip(inference(planes), expected_outputs, strict=True):
        assert actual.dtype == np.float32
        assert actual == pytest.approx(expected.float().numpy(), abs=tolerance)


def decode_planes(planes):
    levels = np.empty(planes.shape, np.int8)
    scales = np.empty(planes.shape[:2], np.float32)
    encode_planes(planes, levels, scales)
    return levels, levels * scales[:, :, None, None]


def test_built_in_planes_survive_byte_encoding(planes):
    assert decode_planes(planes)[1] == pytest.approx(planes, abs=1e-6)


def test_byte_levels_match_case_worked_by_hand():
    # The largest magnitude, 2, becomes 127; so 0.5 becomes 31.75, and 1.2 becomes 76.2.
    levels, _ = decode_planes(np.float32([[[[-2, 0.5], [0, 1.2]], [[0, 0], [0, 0]]]]))
    assert levels.reshape(2, 4).tolist() == [[-127, 32, 0, 76], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("heads", "fused_count"), [("dense", 6), ("spatial", 6), ("alphago_zero", 7)]
)
def test_fusion_absorbs_every_batch_norm(heads, fused_count, planes):
    module = build_resnet(heads)
    fused = fuse_convolutions(module, torch.float32)
    layers = [fused.get_submodule(n.target) for n in fused.graph.nodes if n.op == "call_module"]
    assert sum(isinstance(layer, FusedConvolution) for layer in layers) == fused_count
    assert not any(isinstance(layer, nn.BatchNorm2d) for layer in layers)
    inputs = torch.from_numpy(planes)
    for actual, expected in zip(fused(inputs), module(inputs), strict=True):
        assert torch.allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("count", [1, 33, 40])
def test_existing_batches_use_new_weights(device, planes, count):
    inference = TorchInference(build_resnet(), get_module_weights(build_resnet()), device, planes)
    assert inference.is_captured
    assert_outputs_match(inference, build_resnet(), planes[:count])
    assert inference.set_weights(get_module_weights(build_resnet(seed=1)))
    assert_outputs_match(inference, build_resnet(seed=1), planes[:count])


@pytest.mark.parametrize(
    ("game_class", "network"),
    [
        (Collector, ResNet(1, 8, 8, 8, "dense", global_pooling=False)),
        (ThreePlayerNim, ResidualMlp(1, 16)),
    ],
)
def test_captured_network_uses_new_score_statistics(game_class, network, device, rng):
    game = game_class()
    planes = game.observe(game.sample_positions(8, rng))
    torch.manual_seed(0)
    module = network.build(game).eval()
    inference = TorchInference(network.build(game), get_module_weights(module), device, planes)
    assert inference.is_captured
    assert inference(planes)[1].tolist() == [[0] * game.player_count] * 8
    # The mean, 200,000, and the deviation, 100,000, both exceed the range of float16.
    find_score_scaling(module).update_statistics(torch.tensor([1e5, 3e5]))
    assert inference.set_weights(get_module_weights(module))
    with torch.no_grad():
        expected_values = module(torch.from_numpy(planes))[1].numpy()
    assert inference(planes)[1] == pytest.approx(expected_values, rel=0.01)


class LinearNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.linear = nn.Linear(np.prod(GAME.observation_shape), GAME.num_actions + 1)

    def forward(self, planes):
        outputs = self.transform(self.linear(planes.flatten(1)))
        return outputs[:, 1:], outputs[:, 0].tanh()

    def transform(self, outputs):
        return outputs


class BfloatNetwork(LinearNetwork):
    def transform(self, outputs):
        return outputs.bfloat16()


class BranchingNetwork(LinearNetwork):
    def transform(self, outputs):
        return -outputs if outputs.abs().sum() > 0 else outputs


class OverflowingNetwork(LinearNetwork):
    def transform(self, outputs):
        return outputs * 1000 * 1000 / 1e6


@pytest.mark.parametrize(
    ("network_class", "is_captured"),
    [(BfloatNetwork, True), (BranchingNetwork, False), (OverflowingNetwork, False)],
)
def test_user_network_is_captured_or_runs_eagerly(
    network_class, is_captured, device, planes, caplog
):
    inference = TorchInference(network_class(), get_module_weights(network_class()), device, planes)
    assert inference.is_captured == is_captured
    assert_outputs_match(inference, network_class(), planes)
    if device.type == "cpu":  # Each cause is reported once in a process.
        assert ("runs eagerly" in caplog.text) != is_captured


def test_weights_that_overflow_half_precision_are_rejected(device, planes):
    weights = get_module_weights(LinearNetwork())
    inference = TorchInference(LinearNetwork(), weights, device, planes)
    large_weights = {name: array * 1e6 for name, array in weights.items()}
    assert not inference.set_weights(large_weights)
    expected = LinearNetwork()
    set_module_weights(expected, large_weights)
    replacement = TorchInference(LinearNetwork(), large_weights, device, planes)
    assert_outputs_match(replacement, expected, planes, tolerance=2)


def test_tracing_does_not_affect_modules_on_other_threads():
    outputs = []

    class PausingNetwork(LinearNetwork):
        def transform(self, features):
            thread = threading.Thread(target=lambda: outputs.append(nn.Linear(2, 3)(torch.ones(2))))
            thread.start()
            thread.join()
            return features

    fuse_convolutions(PausingNetwork(), torch.float32)
    assert [output.shape for output in outputs] == [(3,)]


@pytest.mark.parametrize("reads_on_host", [False, True])
def test_captured_step_runs_once_for_each_call(device, reads_on_host):
    total = torch.zeros((), device=device)

    def add_to_total(increment):
        return total.add_(increment.item() if reads_on_host else increment).clone()

    step = CapturedStep(add_to_total, device)
    totals = [step([torch.tensor(float(value), device=device)]).item() for value in range(1, 6)]
    assert totals == [1, 3, 6, 10, 15]
    assert step.is_captured == (device.type == "cuda" and not reads_on_host)


def test_gpu_without_kernels_is_not_counted(monkeypatch, caplog):
    def fail_launch(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(ctypes, "CDLL", lambda name: None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail_launch)
    assert hardware.count_gpus.__wrapped__() == 0
    ((_, level, message),) = caplog.record_tuples
    assert level == logging.WARNING
    assert "no kernel image" in message and "cu126" in message and "\n" not in message
