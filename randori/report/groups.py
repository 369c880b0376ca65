"""Groups the runs that differ only in their seed, and labels the groups."""

from collections import defaultdict
from typing import Any

from randori.report.runs import RunData

MISSING_VALUE_TEXT = "–"
_RECIPE_PREFIX = "recipe."

Groups = dict[str, list[RunData]]  # By label.


def find_differing_settings(runs: list[RunData]) -> dict[str, list[Any]]:
    """Return each setting that differs among `runs`, with its value in each run."""
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    table = {key: [run.settings.get(key, MISSING_VALUE_TEXT) for run in runs] for key in keys}
    return {key: values for key, values in table.items() if len(set(map(repr, values))) > 1}


def _list_label_keys(runs: list[RunData]) -> list[str]:
    """Return the recipe keys that differ, and all settings that differ within one recipe.

    A setting that differs only between recipes is taken to be a default, which a recipe implies.
    """
    differing_keys = [key for key in find_differing_settings(runs) if key != "seed"]
    recipe_keys = [key for key in differing_keys if key.startswith(_RECIPE_PREFIX)]
    runs_by_recipe = defaultdict[tuple[Any, ...], list[RunData]](list)
    for run in runs:
        runs_by_recipe[tuple(map(run.settings.get, recipe_keys))].append(run)
    varied_keys = {
        key for siblings in runs_by_recipe.values() for key in find_differing_settings(siblings)
    }
    return recipe_keys + [key for key in differing_keys if key in varied_keys]


def _format_label(run: RunData, keys: list[str]) -> str:
    parts = [
        str(value) if key.startswith(_RECIPE_PREFIX) else f"{key}={value}"
        for key, value in ((key, run.settings[key]) for key in keys if key in run.settings)
    ]
    label = ", ".join(parts) or str(run.config.recipe["algorithm"])
    return f"{label}, stage {run.config.stage}" if run.config.stage else label


def group_runs(runs: list[RunData]) -> Groups:
    """Group runs that differ only in `seed`, labelled by the settings that distinguish groups."""
    keys = _list_label_keys(runs)
    groups: Groups = {}
    for run in runs:
        groups.setdefault(_format_label(run, keys), []).append(run)
    return groups
