"""Resolves `${key}` references between settings, once, before a config is stored.

OmegaConf's resolvers, such as `${oc.env:NAME}`, are rejected: they would copy the environment into
the run directory. Only values that the user gives are scanned, never those of a stored config.
"""

import re
from typing import Any

from randori.conf.overrides import SettingValues, is_text_key
from randori.core.errors import InterpolationError, suggest_name

MAX_EXPANDED_LENGTH = 10_000  # In characters, for one reference.
MAX_REFERENCE_DEPTH = 16
_REFERENCE = re.compile(r"\\\$\{|\$\{\s*([^}]*?)\s*\}")  # The first alternative is the escape.


def escape_references(text: str) -> str:
    return text.replace("${", r"\${")


class _Resolver:
    """A resolver of the references in `values`. Other keys are looked up in `defaults`."""

    def __init__(self, values: SettingValues, defaults: SettingValues) -> None:
        self._values = values
        self._resolved = {key: value for key, value in defaults.items() if key not in values}
        self._pending_keys: list[str] = []

    def resolve_key(self, key: str) -> Any:
        if key not in self._resolved:
            if key in self._pending_keys or len(self._pending_keys) > MAX_REFERENCE_DEPTH:
                chain = " -> ".join([*self._pending_keys, key])
                raise InterpolationError(f"references are circular or too deep: {chain}")
            self._pending_keys.append(key)
            value = self._resolve_value(self._values[key])
            self._resolved[key] = str(value) if is_text_key(key) and value is not None else value
            self._pending_keys.pop()
        return self._resolved[key]

    def _resolve_value(self, value: Any) -> Any:
        match value:
            case list():
                return [self._resolve_value(item) for item in value]
            case dict():
                return {name: self._resolve_value(item) for name, item in value.items()}
            case str():
                reference = _REFERENCE.match(value)
                if reference and reference[0] == value and reference[1] is not None:
                    return self._resolve_reference(reference[1])  # A lone reference keeps its type.
                return _REFERENCE.sub(self._format_reference, value)
        return value

    def _format_reference(self, reference: re.Match[str]) -> str:
        return "${" if reference[1] is None else str(self._resolve_reference(reference[1]))

    def _resolve_reference(self, key: str) -> Any:
        context = f"{self._pending_keys[-1]} refers to ${{{key}}}"
        if ":" in key:
            raise InterpolationError(
                f"{context}, a resolver; only other settings can be referenced"
            )
        if key not in self._values and key not in self._resolved:
            hint = suggest_name(
                key, [*self._values, *self._resolved], otherwise="see `train --cfg`"
            )
            raise InterpolationError(f"{context}, which is not a setting; {hint}")
        value = self.resolve_key(key)
        if len(str(value)) > MAX_EXPANDED_LENGTH:
            raise InterpolationError(f"{context}, of more than {MAX_EXPANDED_LENGTH:,} characters")
        return value


def resolve_references(
    values: SettingValues, defaults: SettingValues, prefix: str = ""
) -> SettingValues:
    """Return the `values` whose keys start with `prefix`, with their references resolved."""
    resolver = _Resolver(values, defaults)
    return {key: resolver.resolve_key(key) for key in values if key.startswith(prefix)}
