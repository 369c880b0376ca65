"""Turns overrides with several values, as in seed=0,1,2, into one set of settings for each run."""

import itertools
import math
import re
from collections.abc import Sequence

from randori.conf.overrides import (
    GROUPS,
    SettingValues,
    is_text_key,
    parse_hydra_value,
    parse_overrides,
)
from randori.core.errors import RandoriError

MAX_RUN_COUNT = 1000
MAX_NAME_LENGTH = 120
_COMMA_OUTSIDE_PARENTHESES = re.compile(r",(?![^(]*\))")  # Not those in `openspiel:hex(a=1,b=2)`.


def _list_alternatives(override: str) -> list[str]:
    """Return one `key=value` override for each value that `override` lists."""
    key, _, text = override.partition("=")
    if key.lstrip("+") in GROUPS:
        return [f"{key}={name}" for name in _COMMA_OUTSIDE_PARENTHESES.split(text)]
    if is_text_key(key.lstrip("+")):
        return [override]
    parsed = parse_hydra_value(text)
    if parsed is None or not parsed.is_sweep_override():
        return [override]
    if not (parsed.is_choice_sweep() or parsed.is_range_sweep()) or text.startswith("glob("):
        raise RandoriError(f"{override} has no list of values; write {key}=A,B or range(A,B,STEP)")
    values = itertools.islice(parsed.sweep_string_iterator(), MAX_RUN_COUNT + 1)
    return [f"{key}={value}" for value in values]


def expand_sweep(overrides: Sequence[str]) -> dict[str, SettingValues]:
    """Return the settings of each run in the Cartesian product, by the name of its directory."""
    axes = [list(dict.fromkeys(_list_alternatives(override))) for override in overrides]
    if math.prod(map(len, axes)) > MAX_RUN_COUNT:
        raise RandoriError(f"a sweep may have at most {MAX_RUN_COUNT:,} runs")
    if not all(axes):
        raise RandoriError(f"{overrides[axes.index([])]} has no values")
    runs = {}
    for run_index, run_overrides in enumerate(itertools.product(*axes)):
        swept_overrides = [
            override for override, axis in zip(run_overrides, axes, strict=True) if len(axis) > 1
        ]
        label = "-".join([str(run_index), *swept_overrides])
        directory_name = re.sub(r"[^\w.=-]", "_", label)[:MAX_NAME_LENGTH]
        runs[directory_name] = parse_overrides(run_overrides)
    return runs
