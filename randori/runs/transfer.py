"""Converts a player's weights for a larger network or another board size."""

import logging

from randori.core.arrays import Arrays
from randori.core.errors import RandoriError
from randori.core.task import Task
from randori.networks.shapes import ResNet
from randori.runs.config import Config

log = logging.getLogger(__name__)

_SIZE_SETTINGS = ("blocks", "channels", "head_channels", "head_units")


def _is_same_game(source: Task, target: Task) -> bool:
    """Whether the two differ at most in their settings. Some names include the board's size."""
    is_resizable = type(source) is type(target) and hasattr(source, "size")
    return is_resizable or source.name == target.name


def needs_transfer(source: Config, target: Config) -> bool:
    if not (isinstance(source.network, ResNet) and isinstance(target.network, ResNet)):
        return False
    is_resized = source.game.observation_shape != target.game.observation_shape
    return is_resized or source.network != target.network


def check_transfer(source: Config, target: Config) -> None:
    """Raises `RandoriError` unless `target` can start from the weights of `source`."""
    if not _is_same_game(source.env, target.env):
        raise RandoriError(f"init: that player learned {source.env.name}, not {target.env.name}")
    if not needs_transfer(source, target):
        return
    if source.stages or target.stages:
        raise RandoriError("init: a run with stages needs that player's network and board size")
    source_plane_count = source.game.observation_shape[0]
    target_plane_count = target.game.observation_shape[0]
    if source_plane_count != target_plane_count:
        raise RandoriError(
            f"init: that player's first layer reads {source_plane_count} planes, but this game "
            f"has {target_plane_count}; use the same env.planes"
        )
    target_settings = vars(target.network)
    for name, source_value in vars(source.network).items():
        value = target_settings[name]
        if name in _SIZE_SETTINGS and value < source_value:
            raise RandoriError(
                f"init: network.{name} cannot shrink from that player's {source_value} to {value}"
            )
        if name not in _SIZE_SETTINGS and value != source_value:
            raise RandoriError(f"init: network.{name} differs from that player's; leave it out")


def transfer_weights(weights: Arrays, source: Config, target: Config) -> Arrays:
    """Returns the `weights` of `source` as weights for `target`, with their own ONNX graph."""
    if not needs_transfer(source, target):
        return weights
    # Deferred: these are slow to import, and most runs and players need no transfer.
    import torch

    from randori.inference.onnx_inference import GRAPH_KEY
    from randori.networks.onnx_export import export_search_graph
    from randori.networks.resnet_transfer import transfer_resnet_weights
    from randori.networks.torch_tools import get_module_weights

    assert isinstance(source.network, ResNet) and isinstance(target.network, ResNet)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(target.make_setup("learner").rng.integers(2**63))
        module, untrained_layer_names = transfer_resnet_weights(
            weights, source.network, source.game, target.network, target.game
        )
        graph = export_search_graph(target.network, target.game)
    if untrained_layer_names:
        log.warning(
            "init: the layers %s depend on the board size, so they start untrained",
            ", ".join(untrained_layer_names),
        )
    return get_module_weights(module) | {GRAPH_KEY: graph}
