"""The settings of self-play and of learning from it. conf/family/zero.yaml has the defaults."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from randori.algorithms.schedule import Schedule
from randori.core.settings import (
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)
from randori.inference.factory import Precision
from randori.networks.shapes import OptimiserName


@dataclass(frozen=True)
class PlaySettings:
    """The settings of each worker's self-play games: `algorithm.play`."""

    games: Annotated[int, Meta(ge=1, le=65_536)]
    record_steps: PositiveInt
    precision: Precision
    random_opening_share: Fraction
    random_opening_plies: PositiveInt
    random_move_chance: Fraction
    random_move_decay: Fraction
    temperature: NonNegativeFloat
    temperature_plies: NonNegativeInt
    fast_share: Annotated[float, Meta(ge=0, le=0.95)]
    fast_beyond: Fraction
    fast_simulations: PositiveInt
    obvious_share: Annotated[float, Meta(gt=0, le=1)]
    resign: bool
    played_out_share: Annotated[float, Meta(gt=0, le=1)]
    max_wrong_resignations: Fraction
    game_seconds: PositiveFloat


@dataclass(frozen=True)
class WindowSettings:
    """The size of the replay window: `algorithm.learn.window`."""

    min_steps: PositiveInt
    growth: Fraction
    max_steps: PositiveInt
    max_megabytes: PositiveInt


@dataclass(frozen=True)
class LearnSettings:
    """The optimiser and the loss of the learner: `algorithm.learn`."""

    batch_size: Annotated[int, Meta(ge=2, le=65_536)]
    samples_per_step: PositiveFloat
    optimiser: OptimiserName
    learning_rate: Schedule
    weight_decay: NonNegativeFloat
    value_weight: NonNegativeFloat
    value_lambda: Fraction
    average_decay: Annotated[float, Meta(ge=0, lt=1)]
    window: WindowSettings
    ownership_weight: NonNegativeFloat
    lead_weight: NonNegativeFloat
