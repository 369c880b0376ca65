"""Converts the `env` and `algorithm` settings of a command or a call to `PlayerOptions`."""

from collections.abc import Mapping
from typing import Any

from randori.arena.player_factory import PlayerOptions
from randori.conf.python_values import convert_python_values
from randori.core.errors import RandoriError


def _select_section(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    """Return the values whose keys start with `prefix`, with that prefix removed."""
    return {
        key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)
    }


def compose_player_options(
    values: dict[str, Any], simulations: int | None, timeout: float
) -> PlayerOptions:
    """`values` has settings by dotted key, and may name the game under `env`."""
    values = dict(values)
    env_name = values.pop("env", None)
    if not (env_name or values):
        return PlayerOptions(simulations, timeout=timeout)
    from randori.conf import compose  # Hydra is slow to import, and only settings need it.
    from randori.conf.trust import trust_values

    for key in values:
        if not key.startswith(("env.", "algorithm.")):
            raise RandoriError(f"{key} cannot be set here; only env.* can, such as env.komi")
    trust_values(values)
    env_section = compose.compose_env_section(env_name, {}) if env_name else None
    env_overrides = _select_section(values, "env.")
    algorithm_overrides = _select_section(values, "algorithm.")
    return PlayerOptions(simulations, env_section, env_overrides, timeout, algorithm_overrides)


def compose_call_options(
    env: object, env_settings: Mapping[str, Any] | None, simulations: int | None, timeout: float
) -> PlayerOptions:
    """Convert the arguments of `randori.load` or `randori.match`."""
    settings = {f"env.{key}": value for key, value in (env_settings or {}).items()}
    values = convert_python_values({"env": env} | settings)
    if not isinstance(values.get("env", {}), str | None):
        raise RandoriError(f"env takes a game's name, file or class, not {env!r:.60}")
    return compose_player_options(values, simulations, timeout)
