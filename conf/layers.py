"""Composes the YAML files in conf/ with Hydra, and finds the file that set each value."""

import copy
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import cast

import gymnasium
import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode
from omegaconf import OmegaConf

from randori.conf import targets
from randori.conf.overrides import GROUPS
from randori.conf.unused_settings import ALLOW_UNUSED_KEY
from randori.core import user_code
from randori.core.errors import RandoriError, suggest_name
from randori.core.settings import TARGET
from randori.core.task import Task
from randori.runs.config import ConfigDict, flatten_config

CONF_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class Layers:
    """The defaults that the files in conf/ give for one choice of options."""

    config_dict: ConfigDict
    options: dict[str, str | None]  # The file name that Hydra chose in each group.
    hydra_overrides: tuple[str, ...]
    allowed_unused_keys: list[str]  # The value of `allow_unused`, which a run does not store.

    def find_sources(self) -> dict[str, str]:
        """Return the last file that sets each setting, by dotted key."""
        with hydra.initialize_config_dir(str(CONF_DIRECTORY), version_base="1.3"):
            loader = GlobalHydra.instance().config_loader()
            defaults = loader.compute_defaults_list("config", [*self.hydra_overrides], RunMode.RUN)
        sources = {}
        for default in defaults.defaults:
            path = CONF_DIRECTORY / f"{default.config_path}.yaml"
            if path.is_file():  # Hydra's own configs are in the list too.
                prefix = f"{default.package}." if default.package else ""
                for key, _ in flatten_config(yaml.safe_load(path.read_bytes()), prefix):
                    sources[key] = f"conf/{default.config_path}.yaml"
        return sources


def list_options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF_DIRECTORY / group).glob("*.yaml"))


def _is_environment_file(target: str) -> bool:
    """Whether `target` selects a `gymnasium.Env`. A game in the same file takes precedence."""
    is_game = user_code.defines_subclass(target, Task)
    return not is_game and user_code.defines_subclass(target, gymnasium.Env)


def parse_env_name(env: str) -> tuple[str, ConfigDict]:
    """Return the file in conf/env that `env=NAME` selects, and the settings that NAME implies."""
    if env in list_options("env"):
        return env, {}
    if size := re.fullmatch(r"go(\d+)", env):
        return "go", {"size": int(size[1])}
    library, _, env_id = env.partition(":")
    if library in ("openspiel", "pettingzoo"):
        return library, {"id": env_id}
    if user_code.is_file_target(env) and not _is_environment_file(env):
        return "file", {TARGET: env}
    return "gymnasium", {"id": env}


@cache
def _run_hydra(
    directory: Path, overrides: tuple[str, ...]
) -> tuple[ConfigDict, dict[str, str | None]]:
    with hydra.initialize_config_dir(str(directory), version_base="1.3"):
        composed = hydra.compose("config", list(overrides), return_hydra_config=True)
    sections = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    options = {group: composed.hydra.runtime.choices[group] for group in GROUPS}
    return cast(ConfigDict, OmegaConf.to_container(sections, resolve=True)), options


def compose_layers(choices: Mapping[str, str]) -> Layers:
    """Compose the defaults for `choices`, the option of each group.

    `choices` must come from the user, since the Python file that `env` can name is executed.
    """
    file_names = dict(choices)
    env_settings: ConfigDict = {}
    if "env" in choices:
        file_names["env"], env_settings = parse_env_name(choices["env"])
    for group, name in file_names.items():
        if name not in list_options(group):
            raise RandoriError(
                f"unknown {group} '{name}'; {suggest_name(name, list_options(group))}"
            )
    overrides = tuple(f"{group}={name}" for group, name in sorted(file_names.items()))
    config_dict, options = copy.deepcopy(_run_hydra(CONF_DIRECTORY, overrides))
    env = config_dict["env"]
    env |= env_settings
    targets.pin_environment_file(env)
    for key, section in targets.get_class_sections(config_dict).items():
        section[TARGET] = targets.pin_target(section[TARGET], key)
    if TARGET in env_settings:
        env_name = env[TARGET].partition(".py@")[0]
    else:
        env_name = choices["env"] if env_settings else env.get("id", options["env"])
    allowed_keys = config_dict.pop(ALLOW_UNUSED_KEY)
    recipe = options | {"env": env_name}
    return Layers({"recipe": recipe} | config_dict, options, overrides, allowed_keys)


def find_gpu_layer(layers: Layers) -> str | None:
    """Return the most specific file in conf/gpu: ALGORITHM-ENV, or else the algorithm's class."""
    candidates = [
        "{algorithm}-{env}".format(**layers.options),
        layers.config_dict["algorithm"][TARGET],
    ]
    return next((name for name in candidates if name in list_options("gpu")), None)
