"""The schedule on which a run's network grows to the size in its config."""

import math
from dataclasses import replace

from randori.algorithms.scaling import ScalableAlgorithm
from randori.networks.shapes import CHANNEL_MULTIPLE, ResNet
from randori.runs.checkpoint import Checkpoint
from randori.runs.config import Config, ConfigDict, merge_configs
from randori.runs.transfer import transfer_weights

GROWTH_KEYS = "blocks", "channels"  # Under `network`.
# The fractions of the budget at which the network's cost, blocks · channels², doubles. The cost
# thus follows the square root of the budget so far, as the final size follows that of the whole.
GROWTH_POINTS = 0.075, 0.3
MIN_GROWTH_SECONDS = 120  # Growth restarts the actors, which a shorter phase would not repay.
_WEIGHT_STATE_PREFIXES = "module/", "optimiser/"  # A trainer's state that has the weights' shapes.

type NetworkSize = dict[str, int]  # By the names in GROWTH_KEYS.


def can_grow(config: Config) -> bool:
    is_self_play = isinstance(config.algorithm, ScalableAlgorithm)
    return is_self_play and isinstance(config.network, ResNet)


def _list_remaining_points(config: Config, progress: float) -> list[float]:
    """A repeatable run has none, since the driver pauses it at a time and not at a step."""
    if config.is_repeatable:
        return []
    budget_seconds = 60 * (config.stop.minutes or math.inf)
    return [
        point
        for point in GROWTH_POINTS
        if point > progress and point * budget_seconds >= MIN_GROWTH_SECONDS
    ]


def _get_scheduled_size(config: Config, progress: float) -> NetworkSize:
    """Return the size for `progress`, where `config.network` has the final size."""
    assert isinstance(config.network, ResNet)
    scale = 2 ** (-len(_list_remaining_points(config, progress)) / 3)
    channels = CHANNEL_MULTIPLE * round(config.network.channels * scale / CHANNEL_MULTIPLE)
    return {
        "blocks": round(config.network.blocks * scale),
        "channels": config.network.channels
        if scale == 1
        else min(channels, config.network.channels),
    }


def select_initial_size(config: Config, min_size: NetworkSize) -> NetworkSize:
    """Return the first value of each setting in `min_size`."""
    if config.stages or not can_grow(config):
        return {}
    size = _get_scheduled_size(config, progress=0)
    return {key: max(minimum, size[key]) for key, minimum in min_size.items()}


def _read_size(config: Config) -> NetworkSize:
    return {key: getattr(config.network, key) for key in GROWTH_KEYS}


def grow_checkpoint(
    checkpoint: Checkpoint, config_dict: ConfigDict, best: Checkpoint | None = None
) -> tuple[Checkpoint, float]:
    """Return `checkpoint` under `config_dict`, and the progress at which its network next grows.

    The network has the same outputs, and the size that is due or that of the run's `best`
    checkpoint, which may be the more recent one. The progress may be infinite.
    """
    config = Config.from_dict(config_dict)
    if not can_grow(config):
        return replace(checkpoint, config=config_dict), math.inf
    source = Config.from_dict(checkpoint.config)
    current_size = _read_size(source)
    best_size = _read_size(Config.from_dict(best.config) if best else source)

    def get_size(progress: float) -> NetworkSize:
        size = _get_scheduled_size(config, progress)
        return {key: max(size[key], current_size[key], best_size[key]) for key in GROWTH_KEYS}

    counters = checkpoint.counters
    progress = config.stop.compute_progress(counters.steps, counters.seconds)
    size = get_size(progress)
    points = _list_remaining_points(config, progress)
    next_point = next((point for point in points if get_size(point) != size), math.inf)
    checkpoint = replace(checkpoint, config=merge_configs(config_dict, {"network": size}))
    if size == current_size or not checkpoint.weights:
        return checkpoint, next_point
    weights = transfer_weights(checkpoint.weights, source, Config.from_dict(checkpoint.config))
    state = {
        key: array
        for key, array in checkpoint.state.items()
        if not key.startswith(_WEIGHT_STATE_PREFIXES)
    }
    return replace(checkpoint, weights=weights, state=state), next_point
