"""Chooses the size of a new run's network, where it is `auto`, from the run's budget."""

import math

from randori.networks.shapes import CHANNEL_MULTIPLE, ResNet
from randori.runs.auto_settings import AutoSettings
from randori.runs.config import Config
from randori.runs.growth import NetworkSize

MAX_BLOCKS = 20
MAX_CHANNELS = 256
CORES_PER_GPU = 32  # A rough equivalent, for networks of the base size.


def _compute_budget_ratio(config: Config, core_count: float) -> float:
    """Returns the run's budget as a multiple of the one that the base network suits."""
    stop = config.stop
    base = config.auto
    ratios = []
    if stop.minutes:
        ratios.append(stop.minutes * core_count / (base.core_minutes or math.inf))
    if stop.steps:
        ratios.append(stop.steps / (base.steps or math.inf))
    return min(ratios) or 1  # A ratio is 0 if its base is null.


def get_min_size(base: AutoSettings) -> NetworkSize:
    """Returns the minimum of each `auto` setting under `network`.

    In a short time, a shallow network learns more than a deep one. A narrow one is hardly faster.
    """
    size = {}
    if base.blocks is not None:
        size["blocks"] = math.ceil(base.blocks / 2)
    if base.channels is not None:
        size["channels"] = base.channels
    return size


def choose_network_size(config: Config, core_count: float) -> NetworkSize:
    """Returns the final value of each `auto` setting under `network`.

    The cost of the network, blocks · channels², grows as the square root of the budget, so that a
    larger budget buys both a larger network and more positions.
    """
    scale = _compute_budget_ratio(config, core_count) ** (1 / 6)
    if not isinstance(config.network, ResNet):
        scale = 1  # The cost of a user-defined network is unknown.
    blocks = config.auto.blocks or 0
    channels = config.auto.channels or 0
    scaled_size = {
        "blocks": min(max(blocks, MAX_BLOCKS), round(blocks * scale)),
        "channels": min(MAX_CHANNELS, CHANNEL_MULTIPLE * int(channels * scale / CHANNEL_MULTIPLE)),
    }
    return {
        key: max(minimum, scaled_size[key]) for key, minimum in get_min_size(config.auto).items()
    }
