"""Rejects a change to a setting that the chosen algorithm would ignore."""

from collections.abc import Iterator

from randori.algorithms.policy_gradient.estimators import CRITIC_BY_WEIGHT, MONTE_CARLO_WEIGHTS
from randori.conf.overrides import SettingValues
from randori.core.errors import RandoriError
from randori.core.settings import TARGET
from randori.runs.auto_settings import list_unused_base_keys
from randori.runs.config import ConfigDict, flatten_config

ALLOW_UNUSED_KEY = "allow_unused"

# A setting, followed by the settings that have no effect at its present value.
_Dependency = tuple[str, ...]

# By section: a setting that disables a feature when it is 0 or false, then the feature's settings.
_ZERO_SWITCHES: dict[str, list[_Dependency]] = {
    "algorithm.search": [("dirichlet_weight", "dirichlet_alpha")],
    "algorithm.play": [
        ("random_opening_share", "random_opening_plies"),
        ("random_move_chance", "random_move_decay"),
        ("temperature", "temperature_plies"),
        ("temperature_plies", "temperature"),
        ("fast_share", "fast_beyond", "fast_simulations"),
        ("resign", "played_out_share", "max_wrong_resignations"),
    ],
}
_SELF_PLAY_SWITCHES: list[_Dependency] = [
    ("magnet_weight", "magnet_updates"),
    ("pool_fraction", "pool_size", "snapshot_updates"),
]


def _qualify_keys(section: str, *names: str) -> _Dependency:
    return tuple(f"{section}.{name}" for name in names)


def _find_zero_dependencies(settings: SettingValues) -> Iterator[_Dependency]:
    rule = settings["algorithm.search.rule"]
    if rule != "puct":
        yield _qualify_keys("algorithm.search", "rule", "dirichlet_weight", "dirichlet_alpha")
    if rule != "gumbel":
        yield _qualify_keys("algorithm.search", "rule", "considered_moves", "value_scale")
    if rule == "uct":
        yield _qualify_keys("algorithm.search", "rule", "first_play_penalty", "scales_exploration")
    for section, switches in _ZERO_SWITCHES.items():
        for names in switches:
            if not settings[f"{section}.{names[0]}"]:
                yield _qualify_keys(section, *names)


def _find_policy_gradient_dependencies(settings: SettingValues) -> Iterator[_Dependency]:
    weight = settings["algorithm.weight"]
    if weight not in CRITIC_BY_WEIGHT:
        yield _qualify_keys("algorithm", "weight", "critic_steps", "critic_learning_rate")
    if weight in MONTE_CARLO_WEIGHTS:
        yield _qualify_keys("algorithm", "weight", "rollout_steps")
        if not settings["algorithm.whole_episodes"]:
            yield _qualify_keys("algorithm", "weight", "whole_episodes")
    elif settings["algorithm.whole_episodes"]:
        yield _qualify_keys("algorithm", "whole_episodes", "rollout_steps")
    else:
        yield _qualify_keys("algorithm", "whole_episodes", "horizon")


def _find_self_play_dependencies(settings: SettingValues) -> Iterator[_Dependency]:
    for names in _SELF_PLAY_SWITCHES:
        if settings.get(f"algorithm.self_play.{names[0]}") == 0:
            yield _qualify_keys("algorithm.self_play", *names)


def _find_dependencies(settings: SettingValues) -> Iterator[_Dependency]:
    """A user-defined algorithm may read any of its settings, so only built-in ones are listed."""
    if settings[f"algorithm.{TARGET}"] == "zero":
        yield from _find_zero_dependencies(settings)
    if settings[f"algorithm.{TARGET}"] == "policy_gradient":
        yield from _find_policy_gradient_dependencies(settings)
    if settings[f"algorithm.{TARGET}"] in ("policy_gradient", "ppo"):
        yield from _find_self_play_dependencies(settings)
    if settings[f"network.{TARGET}"] == "resnet" and settings["network.heads"] == "alphago_zero":
        yield _qualify_keys("network", "heads", "head_channels")
    if not (
        settings["evaluation.gate.games"] or any(key.startswith("stages.") for key in settings)
    ):
        yield _qualify_keys("evaluation.gate", "games", "simulations", "win_share")


def reject_unused_settings(
    defaults: ConfigDict, config_dict: ConfigDict, allowed_keys: object
) -> None:
    """Raise `RandoriError` if `config_dict` differs from `defaults` in a setting with no effect."""
    if not isinstance(allowed_keys, list):
        raise RandoriError(f"{ALLOW_UNUSED_KEY} takes a list of settings, as in [KEY,KEY]")
    default_settings = dict(flatten_config(defaults))
    settings = dict(flatten_config(config_dict))
    changed_keys = [key for key, value in settings.items() if value != default_settings.get(key)]
    pinned = [item for item in list_unused_base_keys(config_dict).items() if item[0] in settings]
    for cause, *unused_keys in [*_find_dependencies(settings), *pinned]:
        for key in unused_keys:
            is_changed = any(f"{changed}.".startswith(f"{key}.") for changed in changed_keys)
            is_disabled_too = settings.get(key) == 0 and not settings[cause]
            if is_changed and not is_disabled_too and key not in allowed_keys:
                raise RandoriError(
                    f"{key} has no effect with {cause}={str(settings[cause]).lower()}; "
                    f"remove it, or give {ALLOW_UNUSED_KEY}=[{key}]"
                )
