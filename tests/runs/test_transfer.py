import numpy as np
import pytest
import torch

import randori
from randori.core.errors import RandoriError
from randori.games.go.game import Go
from randori.networks.resnet_transfer import transfer_resnet_weights
from randori.networks.shapes import ResNet
from randori.networks.torch_tools import get_module_weights
from randori.runs.config import Config
from randori.runs.directory import load_player_checkpoint
from randori.runs.transfer import check_transfer
from tests.helpers import FIXTURE_RUNS_DIRECTORY, compose_config_dict, run_training

HEADS = "dense", "spatial", "alphago_zero"
GO5 = Go(size=5, komi=None, planes="basic", komi_spread=0)
GO7 = Go(size=7, komi=None, planes="basic", komi_spread=0)


def create_random_module(config, game):
    """Its batch normalisation has random scales and statistics too, as after training."""
    torch.manual_seed(0)
    module = config.build(game).eval()
    for name, tensor in module.state_dict().items():
        if tensor.dim() == 1:
            tensor.uniform_(0.5 if name.endswith("running_var") else -0.5, 1.5)
    return module


def sample_planes(game):
    return torch.from_numpy(game.observe(game.sample_positions(16, np.random.default_rng(0))))


@pytest.mark.parametrize("heads", HEADS)
@pytest.mark.parametrize("is_training", [False, True])
def test_larger_network_has_the_same_outputs(heads, is_training):
    source = ResNet(2, 8, 4, 8, heads, global_pooling=True)
    target = ResNet(5, 16, 6, 12, heads, global_pooling=True)
    source_module = create_random_module(source, GO5)
    transfer = transfer_resnet_weights(get_module_weights(source_module), source, GO5, target, GO5)
    planes = sample_planes(GO5)
    expected_outputs = source_module.train(is_training)(planes)
    torch.testing.assert_close(transfer.module.train(is_training)(planes), expected_outputs)
    assert expected_outputs[0].std(dim=0).max() > 1e-3  # The logits depend on the position.
    assert transfer.untrained_layer_names == []


def test_every_added_weight_learns():
    source = ResNet(1, 8, 4, 8, "spatial", global_pooling=True)
    target = ResNet(2, 16, 4, 8, "spatial", global_pooling=True)
    weights = get_module_weights(create_random_module(source, GO5))
    module = transfer_resnet_weights(weights, source, GO5, target, GO5).module.train()
    optimiser = torch.optim.SGD(module.parameters(), lr=0.1)
    for _ in range(3):
        optimiser.zero_grad()
        module(sample_planes(GO5))[0].square().mean().backward()
        optimiser.step()
    for name, weight in module.get_submodule("tower").named_parameters():
        if weight.dim() == 4:
            assert weight.grad.flatten(1).any(dim=1).all(), name


@pytest.mark.parametrize(
    ("heads", "expected_names"),
    [
        ("spatial", []),
        ("dense", ["policy", "value.0", "value.2"]),
        ("alphago_zero", ["policy.3", "value.3.0", "value.3.2"]),
    ],
)
def test_other_board_size_takes_all_layers_that_do_not_depend_on_it(heads, expected_names):
    config = ResNet(1, 8, 4, 8, heads, global_pooling=False)
    weights = get_module_weights(create_random_module(config, GO5))
    transfer = transfer_resnet_weights(weights, config, GO5, config, GO7)
    assert transfer.untrained_layer_names == expected_names
    assert transfer.module.eval()(sample_planes(GO7))[0].shape == (16, 50)
    for name, array in get_module_weights(transfer.module).items():
        if name.rpartition(".")[0] not in expected_names:
            np.testing.assert_array_equal(array, weights[name])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["env=go7", "network.blocks=1"], "network.blocks cannot shrink from that player's 6 to 1"),
        (["env=go5", "network.global_pooling=false"], "network.global_pooling differs"),
        (["env=go7", "env.planes=history"], "reads 13 planes, but this game has 17"),
        (["env=othello"], "learned go5, not othello"),
    ],
)
def test_impossible_transfer_names_its_cause(overrides, message):
    source = Config.from_dict(compose_config_dict("env=go5"))
    with pytest.raises(RandoriError, match=message):
        check_transfer(source, Config.from_dict(compose_config_dict(*overrides)))


def test_run_continues_from_a_smaller_network_on_a_smaller_board(tmp_path):
    """The first checkpoint plays too, although its added blocks give int8 only zeros to scale."""
    source_directory = FIXTURE_RUNS_DIRECTORY / "format-1-gumbel_zero"
    sizes = "algorithm.play.games=4", "algorithm.play.record_steps=8", "evaluation.episodes=2"
    overrides = "env=go7", "network.blocks=7", "evaluation.opponent_simulations=2", "stop.steps=8"
    status = run_training(tmp_path / "run", f"init={source_directory}", *sizes, *overrides)
    source_weights = load_player_checkpoint(source_directory).weights
    first_path = status.run_directory.list_checkpoint_paths()[0]
    stem_weight = load_player_checkpoint(first_path).weights["tower.0.0.weight"]
    np.testing.assert_array_equal(stem_weight, source_weights["tower.0.0.weight"])
    assert status.config.network.blocks == 7
    assert -1 < randori.load(first_path, simulations=8).value("G7") < 1
