"""Generates the tables of docs/settings.md from conf/: `python -m randori.conf.reference`."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import yaml

from randori.conf.layers import CONF_DIRECTORY
from randori.core.settings import TARGET

PAGE_PATH = Path("docs/settings.md")  # Relative to the root of a checkout.
MARKER = "<!-- The rest of this page is generated. -->\n"
_HEADINGS = {
    "config.yaml": "Every run",
    "env/*.yaml": "Games and environments",
    "network/*.yaml": "Networks",
    "family/*.yaml": "Algorithm families",
    "algorithm/*.yaml": "Algorithms",
    "stage/*.yaml": "Stages",
    "tuned/*.yaml": "Defaults for an algorithm on a game",
    "profile/*.yaml": "Defaults for a kind of environment or game",
    "gpu/*.yaml": "Defaults on a GPU",
    "experiment/*.yaml": "Experiments",
}


class Setting(NamedTuple):
    """One entry of a YAML file in conf/."""

    key: str
    value_text: str
    description: str  # The comment directly above the entry.


def _join_comment(lines: list[str]) -> str:
    return " ".join(line.strip().removeprefix("# ") for line in lines)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _walk_mapping(node: yaml.Node, lines: list[str], prefix: str) -> Iterator[Setting]:
    for key_node, value_node in node.value:
        key = prefix + key_node.value
        if key_node.value in ("defaults", TARGET):
            continue
        if isinstance(value_node, yaml.MappingNode) and not value_node.flow_style:
            yield from _walk_mapping(value_node, lines, f"{key}.")
            continue
        line_index = key_node.start_mark.line
        comment_lines = list(itertools.takewhile(_is_comment, reversed(lines[:line_index])))
        comment_lines.reverse()
        value_text = lines[line_index][value_node.start_mark.column : value_node.end_mark.column]
        yield Setting(key, value_text, _join_comment(comment_lines))


def read_settings(path: Path) -> tuple[str, list[Setting]]:
    """Return the opening comment of a file in conf/, and its settings under their full keys."""
    lines = path.read_text(encoding="utf-8").splitlines()
    package = "" if path.parent == CONF_DIRECTORY else path.parent.name
    if lines[0].startswith("# @package "):
        package = lines.pop(0).split()[-1].removeprefix("_global_")
    summary = _join_comment([*itertools.takewhile(_is_comment, lines)])
    root = yaml.compose("\n".join(lines), yaml.SafeLoader)
    if root is None:
        return summary, []
    return summary, list(_walk_mapping(root, lines, f"{package}." if package else ""))


def _format_file(path: Path) -> Iterator[str]:
    name = f"conf/{path.relative_to(CONF_DIRECTORY).as_posix()}"
    summary, settings = read_settings(path)
    yield f"### [{name}](../{name})\n"
    if summary:
        yield f"{summary}\n"
    entries = yaml.safe_load(path.read_bytes()).get("defaults", [])
    if bases := [entry for entry in entries if isinstance(entry, str) and entry != "_self_"]:
        base_names = ", ".join(f"`{base.removeprefix('/')}.yaml`" for base in bases)
        yield f"It extends {base_names}.\n"
    if settings:
        yield "| Setting | Value | Notes |\n|---|---|---|"
        yield from (f"| `{key}` | `{value}` | {text} |" for key, value, text in settings)
        yield ""


def update_reference(page: str) -> str:
    """Return `page` with everything after `MARKER` generated from the YAML files."""
    lines = [page.partition(MARKER)[0] + MARKER]
    for pattern, heading in _HEADINGS.items():
        lines.append(f"## {heading}\n")
        for path in sorted(CONF_DIRECTORY.glob(pattern)):
            lines += _format_file(path)
    return "\n".join(lines).rstrip() + "\n"


if __name__ == "__main__":
    PAGE_PATH.write_text(update_reference(PAGE_PATH.read_text(encoding="utf-8")), encoding="utf-8")
