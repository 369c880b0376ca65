"""Derives the self-play defaults for a user-defined or OpenSpiel game from a probe of it."""

import copy
import math

import numpy as np

from randori.conf.evaluation_defaults import derive_evaluation_defaults
from randori.conf.layers import Layers
from randori.conf.overrides import SettingValues
from randori.conf.profiles import instantiate_section
from randori.core.errors import RandoriError
from randori.core.settings import TARGET
from randori.core.task import Task
from randori.games.game import Game
from randori.games.probe import GameProbe, probe_game
from randori.runs.config import ConfigDict

PROBED_ENV_OPTIONS = "file", "openspiel"  # The other games have tuned files in conf/tuned.
SMALL_BOARD_CELLS = 16  # Up to here, dense layers learn more in the same time than convolutions.
LARGE_BOARD_CELLS = 49
_NETWORK_KEY_PREFIXES = "network.", "auto.blocks", "auto.channels"
_RESIDUAL_MLP_KEYS = {"network.blocks", "network.units", "network.bins"}
MIN_SHARING_CELLS = 36  # On 5x5 dots and boxes, dense heads and deeper searches made fewer errors.
LINE_RADIUS = 3
MAX_LINE_PLANE_COUNT = 8  # The cost of the line patterns grows with the planes.
BIN_COUNT = 10
BIN_SAMPLE_COUNT = 64
MAX_BINNED_SIZE = 256  # Of an observation.
MAX_BINARY_VALUE_COUNT = 3  # As in planes of -1, 0 and 1.
MIN_VALUE_LAMBDA = 0.8
BOARD_SIMULATIONS = 10
MIN_SIMULATIONS = 8
MAX_SIMULATIONS = 32
MAX_CHANCE_SIMULATIONS = 16  # Dice limit what a deeper search finds, so more games pay better.


def instantiate_probed_game(
    layers: Layers, config_dict: ConfigDict, settings: SettingValues
) -> Game | None:
    """Return the game if its self-play defaults come from a probe, and otherwise None.

    Invalid settings give None: their error is raised when the complete config is built.
    """
    if (
        config_dict["algorithm"][TARGET] != "zero"
        or layers.options["env"] not in PROBED_ENV_OPTIONS
    ):
        return None
    try:
        game = instantiate_section("env", Task, copy.deepcopy(config_dict), settings)
    except RandoriError, ValueError:
        return None
    return game if isinstance(game, Game) and not game.has_hidden_information else None


def _count_cells(game: Game) -> int:
    return game.observation_shape[1] * game.observation_shape[2]


def select_board_network(game: Game, user_settings: SettingValues) -> str:
    """Return the file in conf/network that suits the observation, and has the user's settings."""
    network_keys = {key for key in user_settings if key.startswith(_NETWORK_KEY_PREFIXES)}
    is_small = _count_cells(game) <= SMALL_BOARD_CELLS
    return "residual_mlp" if is_small and network_keys <= _RESIDUAL_MLP_KEYS else "resnet"


def _select_simulations(probe: GameProbe) -> int:
    """Twice the branching, or with few dice exactly enough to visit each outcome of each move."""
    outcome_total = math.ceil(probe.legal_move_count) * round(probe.outcome_count)
    if MIN_SIMULATIONS < outcome_total <= MAX_CHANCE_SIMULATIONS:
        return outcome_total
    max_count = MAX_CHANCE_SIMULATIONS if probe.outcome_count else MAX_SIMULATIONS
    return min(max_count, max(MIN_SIMULATIONS, 8 * round(probe.legal_move_count / 4)))


def _select_value_lambda(probe: GameProbe, game_fraction: float, max_lambda: float) -> float:
    """Return the λ whose horizon, 1 / (1 − λ), is `game_fraction` of a game's decisions."""
    value_lambda = 1 - 1 / (game_fraction * probe.decision_count)
    return round(min(max_lambda, max(MIN_VALUE_LAMBDA, value_lambda)), 2)


def _derive_chance_defaults(game: Game) -> SettingValues:
    """With dice, one move changes the value little, and the targets are free of most luck."""
    return {
        "auto.games": 32,
        "algorithm.search.value_scale": 1.0,
        "algorithm.learn.value_lambda": 0.95,
        "algorithm.learn.value_weight": 1.0 if game.has_scores else 10.0,  # Scores are normalised.
    }


def _derive_resnet_defaults(game: Game) -> SettingValues:
    """Return a ResNet that shares as many weights across the board as `game` allows."""
    plane_count, *sides = game.observation_shape
    has_lines = min(sides) > LINE_RADIUS and plane_count <= MAX_LINE_PLANE_COUNT
    return {
        "network.heads": "spatial" if probe_game(game).plays_on_cells else "pooled",
        "network.head_channels": 32,
        "network.global_pooling": True,
        "network.line_radius": LINE_RADIUS if has_lines else 0,
    }


def _derive_board_search_defaults(game: Game) -> SettingValues:
    """A ResNet's evaluations are slow, so many games with small searches teach it the most."""
    probe = probe_game(game)
    return {
        "auto.simulations": BOARD_SIMULATIONS,
        "auto.early_steps": 150_000,
        "auto.blocks": 2,
        "auto.core_minutes": 8,
        "auto.steps": 1_000_000,
        "auto.batch_size": 128,
        "auto.learning_rate": 0.01,
        "algorithm.search.considered_moves": 8,
        "algorithm.search.value_scale": 0.5,
        "algorithm.learn.value_lambda": _select_value_lambda(probe, 2 / 3, max_lambda=0.97),
        "algorithm.learn.samples_per_step": 1.5,
        "algorithm.learn.window.min_steps": 4000,
        "flow.broadcast_steps": 1000,
    }


def _derive_mlp_defaults(game: Game) -> SettingValues:
    planes = game.observe(game.sample_positions(BIN_SAMPLE_COUNT, np.random.default_rng(0)))
    has_counts = len(np.unique(planes)) > MAX_BINARY_VALUE_COUNT
    return {"network.bins": BIN_COUNT} if has_counts and planes[0].size <= MAX_BINNED_SIZE else {}


def derive_network_defaults(game: Game, config_dict: ConfigDict, has_init: bool) -> SettingValues:
    """Return the settings that suit the run's kind of network. With `has_init`, its shape is given.

    They are tuned for Gumbel search in games without chance, and apply only there.
    """
    if game.has_chance or config_dict["algorithm"]["search"]["rule"] != "gumbel":
        return {}
    match config_dict["network"][TARGET]:
        case "resnet" if _count_cells(game) >= MIN_SHARING_CELLS:
            shape = {} if has_init else _derive_resnet_defaults(game)
            return shape | _derive_board_search_defaults(game)
        case "residual_mlp" if not has_init:
            return _derive_mlp_defaults(game)
    return {}


def derive_game_defaults(game: Game, user_settings: SettingValues) -> SettingValues:
    """Return the settings that follow from the game's length, branching, shape and speed.

    The search itself fits its noise to the legal moves, and its values to the range of the scores.
    """
    probe = probe_game(game)
    defaults: SettingValues = {
        "auto.simulations": _select_simulations(probe),
        "auto.blocks": 3 if _count_cells(game) > LARGE_BOARD_CELLS else 2,
        "algorithm.play.random_opening_plies": int(min(24, max(1, probe.decision_count / 4))),
        "algorithm.learn.value_lambda": _select_value_lambda(probe, 1 / 3, max_lambda=0.96),
        # Positions from Python rules cost more, so each is trained on more often.
        "algorithm.learn.samples_per_step": 2.0 if game.has_compiled_rules else 4.0,
    }
    if game.has_chance:
        defaults |= _derive_chance_defaults(game)
    return defaults | derive_evaluation_defaults(game, probe, user_settings)
