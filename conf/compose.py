"""Turns the user's settings into a validated config, for a new run or a resumed one."""

import copy
from dataclasses import dataclass, replace

import gymnasium
import numpy as np

from randori.conf import targets
from randori.conf.assignment import assign_values
from randori.conf.game_defaults import (
    derive_game_defaults,
    derive_network_defaults,
    instantiate_probed_game,
    select_board_network,
)
from randori.conf.interpolation import resolve_references
from randori.conf.layers import Layers, compose_layers, find_gpu_layer, list_options, parse_env_name
from randori.conf.memory import check_memory_settings
from randori.conf.opponent import apply_opponent_file, check_opponent
from randori.conf.overrides import GROUPS, SettingValues, expand_experiment
from randori.conf.profiles import add_profile_choices
from randori.conf.records import select_records_env, select_records_stage
from randori.conf.trust import require_trusted_destinations, trust_values
from randori.conf.unused_settings import ALLOW_UNUSED_KEY, reject_unused_settings
from randori.core import hardware, user_code
from randori.core.errors import (
    IncompatibleAlgorithmError,
    InterpolationError,
    RandoriError,
    UnknownEnvironmentError,
    suggest_name,
)
from randori.core.settings import TARGET
from randori.games.contract import check_game
from randori.runs.config import Config, ConfigDict, flatten_config
from randori.runs.directory import load_player_checkpoint
from randori.runs.files import is_in_ray_job
from randori.runs.growth import GROWTH_KEYS, can_grow
from randori.runs.stages import DISTILL_STAGE, make_stage_config
from randori.runs.transfer import check_transfer, needs_transfer

# For `env=` alone, the algorithm is the first of these that can learn the environment.
_DEFAULT_ALGORITHMS = ("gumbel_zero", "q_learning", "ppo")
# A change to a setting with one of these suffixes makes a different algorithm.
_ALGORITHM_IDENTITY_KEYS = tuple(
    f"algorithm.{name}" for name in (TARGET, "rule", "search.rule", "weight")
)
_GROWTH_SETTINGS = [f"network.{key}" for key in GROWTH_KEYS]
_MISSING_RECORDS_HINT = (
    "learns from recorded games: give records=PATH, with SGF files, directories or archives. Go "
    "servers such as CGOS and KGS publish theirs, or two engines can make some: "
    'randori match "gtp:gnugo --mode gtp" mcts:5000 --env go9 --games 1000 --sgf games'
)


@dataclass(frozen=True)
class Composition:
    """The config of a new run, with the inputs that it was composed from."""

    config_dict: ConfigDict
    layers: Layers
    inherited_groups: tuple[str, ...]  # The sections that were copied from the `init` checkpoint.
    probed_keys: tuple[str, ...] = ()  # The settings whose defaults a probe of the game gave.


def _split_values(values: SettingValues) -> tuple[dict[str, str], SettingValues]:
    """Return the choice of each group, and the other settings."""
    choices = {key: value for key, value in values.items() if key in GROUPS and value}
    return choices, {key: value for key, value in values.items() if key not in GROUPS}


def _build_config(config_dict: ConfigDict) -> Config:
    """Validate the run and each of its stages."""
    try:
        config = Config.from_dict(config_dict)
        for name in config.stages:
            Config.from_dict(make_stage_config(config_dict, name))
        return config
    except UnknownEnvironmentError as error:
        env_id = config_dict["env"]["id"]
        names = [*list_options("env"), "go9", "go13", "go19", *gymnasium.registry]
        hint = suggest_name(env_id, names, otherwise="name your own as module:Id-v0")
        raise RandoriError(f"unknown env '{env_id}'; {hint}") from error


def _list_changed_keys(before: ConfigDict, after: ConfigDict) -> list[str]:
    old_settings = dict(flatten_config(before))
    new_settings = dict(flatten_config(after))
    keys = old_settings.keys() | new_settings.keys()
    return sorted(key for key in keys if old_settings.get(key) != new_settings.get(key))


def _load_init_config(settings: SettingValues) -> ConfigDict | None:
    """Return the config of the `init` checkpoint, if there is one."""
    if not settings.get("init"):
        return None
    defaults = dict(flatten_config(compose_layers({}).config_dict))
    path = resolve_references(settings, defaults, prefix="init")["init"]
    return load_player_checkpoint(path).config if path else None


def _compose_defaults(choices: dict[str, str], init_config: ConfigDict | None) -> Composition:
    """Compose the files for `choices`. Groups that are not chosen come from `init_config`.

    `init_config` is untrusted, so its `recipe.env` is a label only: it could name a Python file.
    """
    choices = dict(choices)
    inherited_groups = []
    if init_config:
        init_recipe = init_config["recipe"]
        choices.setdefault("algorithm", init_recipe["algorithm"])
        choices.setdefault("network", init_recipe["network"])
        if choices["network"] == init_recipe["network"]:
            inherited_groups.append("network")
        if choices.get("env") in (None, "file", init_recipe["env"]):
            init_env = init_config["env"]
            choices["env"] = "file" if targets.is_user_defined(init_env) else init_env[TARGET]
            inherited_groups.append("env")
    layers = compose_layers(choices)
    config_dict = copy.deepcopy(layers.config_dict)
    if init_config:
        for group in inherited_groups:
            config_dict[group] = copy.deepcopy(init_config[group])
            config_dict["recipe"][group] = init_config["recipe"][group]
    return Composition(config_dict, layers, tuple(inherited_groups))


def _can_learn(
    algorithm: str, env: str | None, settings: SettingValues, init_config: ConfigDict | None
) -> bool:
    choices = {"algorithm": algorithm} | ({"env": env} if env else {})
    config_dict = _compose_defaults(choices, init_config).config_dict
    env_settings = {key: value for key, value in settings.items() if key.startswith("env.")}
    other_settings = {key: value for key, value in settings.items() if key not in env_settings}
    other_settings |= targets.apply_targets(config_dict, env_settings)
    try:
        assign_values(config_dict, other_settings, prefix="env.")
        _build_config(config_dict)
    except (
        IncompatibleAlgorithmError,
        InterpolationError,
    ):  # It may refer to another algorithm's setting.
        return False
    return True


def _uses_local_gpu(defaults: ConfigDict, settings: SettingValues) -> bool:
    device = settings.get("device", defaults["device"])
    is_local = not (settings.get("ray.address", defaults["ray"]["address"]) or is_in_ray_job())
    return device == "auto" and is_local and hardware.count_gpus() > 0


def _complete_choices(
    choices: dict[str, str], settings: SettingValues, init_config: ConfigDict | None
) -> dict[str, str]:
    """Add the options that follow from the others: the env, the algorithm, stages and the GPU."""
    choices = dict(choices)
    if settings.get(f"env.{TARGET}"):
        choices.setdefault("env", "file")
    if not (init_config or "experiment" in choices):
        if settings.get("records") and "env" not in choices:
            choices["env"] = select_records_env(settings["records"])
        if "env" in choices and "algorithm" not in choices:
            compatible_algorithms = (
                name
                for name in _DEFAULT_ALGORITHMS
                if _can_learn(name, choices["env"], settings, None)
            )
            choices["algorithm"] = next(compatible_algorithms, _DEFAULT_ALGORITHMS[-1])
    choices = add_profile_choices(
        choices,
        settings,
        lambda choices: _compose_defaults(choices, init_config).config_dict,
        may_select_network=init_config is None,
    )
    layers = _compose_defaults(choices, init_config).layers
    if not init_config and (game := instantiate_probed_game(layers, layers.config_dict, settings)):
        choices.setdefault("network", select_board_network(game, settings))
    if settings.get("records") and not layers.config_dict["stages"]:
        choices["stage"] = select_records_stage(settings["records"])
    if (gpu_layer := find_gpu_layer(layers)) and _uses_local_gpu(layers.config_dict, settings):
        choices["gpu"] = gpu_layer
    return choices


def _add_game_defaults(composition: Composition, settings: SettingValues) -> Composition:
    game = instantiate_probed_game(composition.layers, composition.config_dict, settings)
    if game is None:
        return composition
    if targets.is_user_defined(composition.config_dict["env"]):  # The probe checks no bounds.
        check_game(game, games=1, seconds=0, rng=np.random.default_rng(0))
    values = derive_game_defaults(game, settings)
    has_init = "network" in composition.inherited_groups
    values |= derive_network_defaults(game, composition.config_dict, has_init)
    assign_values(composition.config_dict, values)
    return replace(composition, probed_keys=tuple(values))


def _trust_env_name(name: str | None) -> None:
    """`env=module:Id` names a module, as `env.id=module:Id` does, and so can `pettingzoo:ID`."""
    file_name, env_settings = parse_env_name(name) if name else ("", {})
    if env_id := env_settings.get("id"):
        trust_values({"env.id": env_id})
        if file_name == "pettingzoo":
            user_code.mark_trusted(env_id)


def _check_init(init_config: ConfigDict, config_dict: ConfigDict, config: Config) -> None:
    init = Config.from_dict(init_config)
    check_transfer(init, config)
    changed_keys = _list_changed_keys(init_config["network"], config_dict["network"])
    is_other_network = changed_keys and init.network != config.network  # `auto` may equal a number.
    if is_other_network and not needs_transfer(init, config):
        raise RandoriError(
            f"init: network.{changed_keys[0]} differs from that player's; leave it out"
        )


def compose_run(values: SettingValues) -> Composition:
    """Compose and validate the config of a new run from the user's `values`.

    With `init`, the game, algorithm and network default to those of that player.
    """
    choices, settings = _split_values(expand_experiment(values))
    allowed_keys = settings.pop(ALLOW_UNUSED_KEY, None)
    init_config = _load_init_config(settings)
    if not (init_config and choices.get("env") == init_config["recipe"]["env"]):
        _trust_env_name(choices.get("env"))
    composition = _compose_defaults(_complete_choices(choices, settings, init_config), init_config)
    composition = _add_game_defaults(composition, settings)
    config_dict = composition.config_dict
    recipe = config_dict["recipe"]
    defaults = copy.deepcopy(config_dict)
    other_settings = targets.apply_targets(config_dict, settings)
    assign_values(config_dict, apply_opponent_file(config_dict, other_settings))
    try:
        config = _build_config(config_dict)
    except IncompatibleAlgorithmError as error:
        reads_sgf = config_dict["records"] and DISTILL_STAGE not in config_dict["stages"]
        if reads_sgf and "size" not in config_dict["env"]:
            raise RandoriError(
                f"records= takes games of Go, not {recipe['env']}, unless they are in .jsonl files"
            ) from error
        env = choices.get("env", None if init_config else composition.layers.options["env"])
        compatible_algorithms = [
            name
            for name in list_options("algorithm")
            if _can_learn(name, env, settings, init_config)
        ]
        if recipe["algorithm"] in compatible_algorithms:  # The cause is in the other settings.
            raise
        names = ", ".join(compatible_algorithms) or "none"
        raise RandoriError(f"{error}. Algorithms that can: {names}") from error
    check_opponent(config)
    reject_unused_settings(
        defaults, config_dict, allowed_keys or composition.layers.allowed_unused_keys
    )
    if config.stages and not config.records:
        raise RandoriError(f"{recipe['algorithm']} {_MISSING_RECORDS_HINT}")
    if init_config:
        _check_init(init_config, config_dict, config)
    return composition


def compose_new_config(values: SettingValues) -> ConfigDict:
    return compose_run(values).config_dict


def compose_env_section(name: str, settings: SettingValues) -> ConfigDict:
    """Return the `env` section for `env=name`, with `settings` applied."""
    _trust_env_name(name)
    config_dict = compose_layers({"env": name}).config_dict
    assign_values(config_dict, targets.apply_targets(config_dict, expand_experiment(settings)))
    return dict(config_dict["env"])


def _is_growth(trained_config: ConfigDict, config_dict: ConfigDict) -> bool:
    """Whether the trained network can grow, and is nowhere larger than that of `config_dict`."""
    trained = Config.from_dict(trained_config)
    sizes = {key: config_dict["network"].get(key) for key in GROWTH_KEYS}
    return can_grow(trained) and all(
        isinstance(size, int) and size >= getattr(trained.network, key)
        for key, size in sizes.items()
    )


def compose_resumed_config(
    saved_config: ConfigDict, trained_config: ConfigDict, values: SettingValues
) -> ConfigDict:
    """Apply `values` to a run's config, rejecting changes that its checkpoint cannot follow.

    `saved_config` is read from config.yaml, and `trained_config` from the latest checkpoint.
    """
    choices, settings = _split_values(expand_experiment(values))
    allowed_keys = settings.pop(ALLOW_UNUSED_KEY, None)
    _trust_env_name(choices.get("env"))
    _build_config(saved_config)  # The file may have been edited.
    config_dict = copy.deepcopy(saved_config)
    assign_values(config_dict, apply_opponent_file(config_dict, settings))
    changed_keys = [
        group for group, name in choices.items() if name != trained_config["recipe"].get(group)
    ]
    changed_keys += [
        key
        for key in _list_changed_keys(trained_config, config_dict)
        if key.partition(".")[0] in ("env", "network", "init", "run_dir")
        or key.endswith(_ALGORITHM_IDENTITY_KEYS)
    ]
    if _is_growth(trained_config, config_dict):
        changed_keys = [key for key in changed_keys if key not in _GROWTH_SETTINGS]
    if changed_keys:
        raise RandoriError(
            f"resume cannot change {changed_keys[0]}; start a new run with `randori train`"
        )
    check_opponent(_build_config(config_dict))
    reject_unused_settings(saved_config, config_dict, allowed_keys or [])
    require_trusted_destinations(config_dict)
    check_memory_settings(settings | {"ray.address": config_dict["ray"]["address"]})
    return config_dict
