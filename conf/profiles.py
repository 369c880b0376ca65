"""Selects the defaults of DQN or a policy gradient from the properties of its task."""

from collections.abc import Callable, Iterator
from typing import Any

from gymnasium import spaces

from randori.algorithms.deep.task_spaces import create_observation_encoding
from randori.conf import targets
from randori.conf.assignment import assign_values
from randori.conf.layers import list_options
from randori.conf.overrides import SettingValues
from randori.core.errors import RandoriError
from randori.core.settings import TARGET, instantiate_config
from randori.core.task import Task
from randori.envs.environment import Environment
from randori.envs.observation_parts import MIN_FRAME_SIDE, ObservationPart
from randori.games.game import Game
from randori.games.game_tree import enumerate_game
from randori.networks.shapes import EnvironmentNetwork, Network
from randori.runs.config import ConfigDict

MAX_SHORT_TIME_LIMIT = 500  # In steps.
MAX_STEP_BYTES = 16_000  # A game whose steps are larger in a record gets `large_game`.
_SELF_PLAY_TARGETS = "policy_gradient", "ppo"
_DEEP_ALGORITHM_TARGETS = "dqn", *_SELF_PLAY_TARGETS

type Choices = dict[str, str]  # The option of each of Hydra's groups.


def _get_largest_image_side(parts: list[ObservationPart]) -> int:
    """Return the shorter side of the largest image, or 0 if there is none."""
    layouts = [part.image_layout for part in parts if part.image_layout]
    return max((min(layout.height, layout.width) for layout in layouts), default=0)


def iterate_traits(environment: Environment, parts: list[ObservationPart]) -> Iterator[str]:
    """Yield the suffixes of the files in conf/profile that could apply, most specific first."""
    if image_side := _get_largest_image_side(parts):
        yield "frames" if image_side >= MIN_FRAME_SIDE else "image"
    action_kind = "continuous" if isinstance(environment.action_space, spaces.Box) else "discrete"
    if (environment.time_limit or 0) > MAX_SHORT_TIME_LIMIT:
        yield f"long_{action_kind}"
    yield action_kind


def select_network(environment: Environment, parts: list[ObservationPart]) -> str:
    """Return the file in conf/network that suits the observations."""
    image_side = _get_largest_image_side(parts)
    if image_side >= MIN_FRAME_SIDE:
        return "nature_cnn"
    has_named_parts = isinstance(environment.observation_space, spaces.Dict) and len(parts) > 1
    return "encoders" if image_side or has_named_parts else "mlp"


def select_game_trait(game: Game, parts: list[ObservationPart]) -> str:
    """Return the file in conf/profile for `game`, unless one also has the algorithm's name."""
    step_bytes = 4 * parts[0].size + 6 * game.num_actions  # With the logits and two masks.
    if step_bytes > MAX_STEP_BYTES:
        return "large_game"
    return "small_game" if enumerate_game(game) else "game"


def instantiate_section(
    group: str, base: type, config_dict: ConfigDict, settings: SettingValues
) -> Any:
    """Construct the object that `group` describes, once the user's `settings` are applied."""
    other_settings = targets.apply_targets(config_dict, settings)
    assign_values(config_dict, other_settings, prefix=f"{group}.")
    return instantiate_config(base, config_dict[group], group)


def add_profile_choices(
    choices: Choices,
    settings: SettingValues,
    compose_defaults: Callable[[Choices], ConfigDict],
    may_select_network: bool,
) -> Choices:
    """Return `choices` with the `network`, `profile` and `gpu` that suit the environment.

    Invalid settings add nothing: their error is raised when the complete config is built.
    """
    choices = dict(choices)
    config_dict = compose_defaults(choices)
    algorithm_target = config_dict["algorithm"][TARGET]
    algorithm_name = config_dict["recipe"]["algorithm"]
    if algorithm_target not in _DEEP_ALGORITHM_TARGETS:
        return choices
    try:
        task = instantiate_section("env", Task, config_dict, settings)
        if isinstance(task, Environment):
            parts = create_observation_encoding(task).parts
            network_name = select_network(task, parts)
            names = [f"{algorithm_name}-{trait}" for trait in iterate_traits(task, parts)]
        elif isinstance(task, Game) and algorithm_target in _SELF_PLAY_TARGETS:
            parts = create_observation_encoding(task).parts
            network_name = "game_cnn" if parts[0].image_layout else "game_mlp"
            trait = select_game_trait(task, parts)
            names = [f"{algorithm_name}-{trait}", trait]
        else:
            return choices
        if may_select_network and network_name != "mlp":
            choices.setdefault("network", network_name)
        if profiles := [name for name in names if name in list_options("profile")]:
            choices["profile"] = profiles[0]
        network = instantiate_section("network", Network, compose_defaults(choices), settings)
    except RandoriError, ValueError:
        return choices
    if isinstance(network, EnvironmentNetwork) and network.is_faster_on_gpu(parts):
        choices["gpu"] = "large_network"
    return choices
