"""The settings of a search."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

from randori.core.settings import (
    Fraction,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

MAX_SIMULATIONS = 1_000_000


@dataclass(frozen=True)
class SearchSettings:
    """The settings of one search.

    The field defaults are a player's settings: noiseless PUCT with proofs. Self-play uses none of
    them, since conf/family/zero.yaml states every field.
    """

    simulations: Annotated[int, Meta(ge=0, le=MAX_SIMULATIONS)]
    rule: Literal["puct", "gumbel", "uct"] = "puct"
    exploration: NonNegativeFloat = 1.5
    first_play_penalty: NonNegativeFloat | None = 0.1
    root_temperature: Annotated[float, Meta(ge=0.5)] = 1.0
    dirichlet_alpha: PositiveFloat | None = None
    dirichlet_weight: Fraction = 0.0
    considered_moves: PositiveInt = 16
    value_scale: PositiveFloat = 0.1
    proofs: bool = True
    reuse_subtree: bool = False
    skip_forced: bool = False
    playout_weight: Fraction = 0.0
    cache_megabytes: NonNegativeInt = 16
    scales_exploration: bool = True
    confidence_scale: NonNegativeFloat = 1.5
    lead_utility: Fraction = 0.0
