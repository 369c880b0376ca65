"""Selects the classes of a config by `_target_`, including user-defined ones."""

import inspect
from abc import ABC

import gymnasium

from randori.algorithms.base import Actor, AlgorithmConfig, Policy, Trainer
from randori.conf.overrides import SettingValues
from randori.core import user_code
from randori.core.builtin_classes import BUILTIN_CLASS_PATHS
from randori.core.errors import RandoriError
from randori.core.settings import TARGET, import_subclass
from randori.core.task import Task
from randori.networks.shapes import Network
from randori.runs.config import ConfigDict
from randori.runs.formats import FORMAT_1_CLASS_NAMES

_BASE_CLASSES: dict[str, type] = {"env": Task, "network": Network, "algorithm": AlgorithmConfig}


def is_user_defined(section: ConfigDict) -> bool:
    """Whether the section's `_target_` is a user-defined class."""
    return TARGET in section and section[TARGET] not in BUILTIN_CLASS_PATHS


def get_class_sections(config_dict: ConfigDict) -> dict[str, ConfigDict]:
    """Return the sections that have a `_target_`, by dotted key. They are not copies."""
    sections = {group: config_dict[group] for group in _BASE_CLASSES}
    for name, stage in config_dict["stages"].items():
        sections[f"stages.{name}.algorithm"] = stage["algorithm"]
    return sections


def pin_target(target: str, section_key: str) -> str:
    """Trust the class that the user has named, and return the `_target_` to store for it."""
    import_path = target.replace(":", ".")
    stable_names = {path.replace(":", "."): name for name, path in BUILTIN_CLASS_PATHS.items()}
    if name := (FORMAT_1_CLASS_NAMES | stable_names).get(import_path):
        return name
    return user_code.pin_target(target, _get_base_class(section_key))


def pin_environment_file(env_section: ConfigDict) -> None:
    """If `env.id` is a file that the user has named, trust it and replace it by its pinned form."""
    env_id = env_section.get("id")
    if env_section[TARGET] == "gymnasium" and user_code.is_file_target(str(env_id)):
        env_section["id"] = user_code.pin_target(str(env_id), gymnasium.Env)
        user_code.mark_trusted(env_section["id"])


def _get_base_class(section_key: str) -> type:
    return _BASE_CLASSES[section_key.rpartition(".")[2]]


def _check_complete(cls: type, section_key: str) -> None:
    """Raise `RandoriError` if `cls`, or an actor, trainer or policy beside it, lacks a method."""
    components = [
        component
        for _, component in inspect.getmembers(inspect.getmodule(cls), inspect.isclass)
        if issubclass(component, Actor | Trainer | Policy)
        and component.__module__ == cls.__module__
        and not _is_base_class(component)
    ]
    for checked_class in (cls, *components):
        if names := ", ".join(sorted(getattr(checked_class, "__abstractmethods__", ()))):
            raise RandoriError(
                f"{section_key}.{TARGET}: {checked_class.__name__} must define {names}"
            )


def _is_base_class(cls: type[ABC]) -> bool:
    """Whether `cls` is abstract on purpose: it has subclasses, or declares an abstract method."""
    return bool(cls.__subclasses__() or cls.__abstractmethods__ & vars(cls).keys())


def apply_targets(config_dict: ConfigDict, values: SettingValues) -> SettingValues:
    """Set each `_target_` of `values` in `config_dict`, and return the other values.

    A section retains the defaults for which its new class has constructor parameters.
    """
    values = dict(values)
    sections = get_class_sections(config_dict)
    for key, section in sections.items():
        if target := values.pop(f"{key}.{TARGET}", None):
            pinned = pin_target(target, key)
            cls: type = import_subclass(pinned, _get_base_class(key), key)
            _check_complete(cls, key)
            parameters = inspect.signature(cls).parameters
            for name in section.keys() - {TARGET, *parameters}:
                del section[name]
            section[TARGET] = pinned
    env_section = config_dict["env"]
    if "id" in env_section and user_code.is_file_target(str(values.get("env.id"))):
        env_section["id"] = values.pop("env.id")
        pin_environment_file(env_section)
    config_dict["code"] = user_code.get_pinned_sources(
        [str(env_section.get("id")), *(section[TARGET] for section in sections.values())]
    )
    return values
