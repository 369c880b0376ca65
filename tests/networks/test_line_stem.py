import math

import numpy as np
import pytest
import torch

from randori.games.connect4 import ConnectFour
from randori.inference.fusion import fuse_convolutions
from randori.inference.onnx_inference import GRAPH_KEY, OnnxInference
from randori.networks.line_stem import (
    MAX_PATTERN_LOGIT,
    PATTERN_GAIN,
    LinePatterns,
    PlaneBalance,
    list_line_cells,
)
from randori.networks.onnx_export import export_search_graph
from randori.networks.shapes import ResNet
from randori.networks.torch_tools import get_module_weights

GAME = ConnectFour("stones")
NETWORK = ResNet(1, 16, 8, 8, "pooled", global_pooling=False, line_radius=3)


def test_line_cells_of_a_corner():
    """On a board of 2 rows and 3 columns, index 6 is beyond the edge."""
    lines = list_line_cells(2, 3, radius=1)[:, :, 0].T.tolist()
    assert lines == [[6, 0, 1], [6, 0, 3], [6, 0, 4], [6, 0, 6]]


def create_pair_detector(log_factor):
    """Its first pattern has one factor for a stone on the cell, and one for the next cell."""
    patterns = LinePatterns((1, 3, 3), radius=1)
    with torch.no_grad():
        patterns.weight[0, 0] = torch.tensor([0, log_factor, log_factor]) / PATTERN_GAIN
    return patterns


def test_pattern_is_a_product_summed_over_eight_directions():
    planes = torch.tensor([[[[1.0, 1, 0], [0, 1, 0], [0, 0, 0]]]])
    matches = create_pair_detector(math.log(3))(planes)[0, 0]
    # The centre has a stone and two neighbours: 3 * (2 * 3 + 6). A lower corner has one neighbour.
    assert matches[1, 1].item() == pytest.approx(36)
    assert matches[2, 0].item() == pytest.approx(3 + 7)


def test_patterns_fit_into_half_precision():
    matches = create_pair_detector(100.0)(torch.ones(1, 1, 3, 3))
    assert matches.max().item() == pytest.approx(8 * math.exp(MAX_PATTERN_LOGIT))
    assert matches.half().isfinite().all()


def test_patterns_commute_with_rotation_and_reflection():
    torch.manual_seed(0)
    patterns = LinePatterns((2, 4, 4), radius=2)
    planes = torch.rand(3, 2, 4, 4)
    torch.testing.assert_close(patterns(planes.mT), patterns(planes).mT)
    torch.testing.assert_close(patterns(planes.flip(3)), patterns(planes).flip(3))


def test_balance_can_read_the_side_to_move_from_stones_alone():
    positions = "", "4", "44", "444"
    planes = GAME.observe(np.array([GAME.parse_position(moves) for moves in positions]))
    balance = PlaneBalance(3)
    with torch.no_grad():
        balance.linear.weight.zero_()[0, 1] = 1  # The mover's stones minus the opponent's.
    expected = 0.5 / math.sqrt(0.25 + 0.1) * torch.tensor([1.0, -1, 1, -1])
    torch.testing.assert_close(balance(torch.from_numpy(planes))[:, 0], expected)


@pytest.mark.parametrize("batch_size", [1, 5])
def test_every_backend_gives_the_outputs_of_pytorch(batch_size, rng):
    torch.manual_seed(0)
    module = NETWORK.build(GAME).eval().requires_grad_(False)
    planes = GAME.observe(GAME.sample_positions(batch_size, rng))
    expected_outputs = module(torch.from_numpy(planes))
    weights = get_module_weights(module) | {GRAPH_KEY: export_search_graph(NETWORK, GAME)}
    onnx_outputs = tuple(map(torch.from_numpy, OnnxInference(weights)(planes)))
    torch.testing.assert_close(onnx_outputs, expected_outputs)
    fused_outputs = fuse_convolutions(module, torch.float32)(torch.from_numpy(planes))
    torch.testing.assert_close(fused_outputs, expected_outputs)
