"""Reads a YAML file of settings as plain data, with limits on nesting and on alias expansion."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import yaml

from randori.core.errors import RandoriError

MAX_DEPTH = 32
MAX_ALIAS_NODE_COUNT = 10_000  # The number of nodes that aliases may add to a file.
_PLAIN_TAG = "!plain"
_STRING_TAG = yaml.BaseLoader.DEFAULT_SCALAR_TAG

# From a scalar's dotted key and its unquoted text to its value.
ScalarParser = Callable[[str, str], Any]


class _UntypedLoader(yaml.BaseLoader):
    """A loader that tags every unquoted scalar as `_PLAIN_TAG`, and leaves its type open."""


_UntypedLoader.add_implicit_resolver(_PLAIN_TAG, re.compile(""), None)


class _NodeConverter:
    """A converter from the node graph of one YAML file to dicts, lists and scalars."""

    def __init__(self, path: Path, parse_scalar: ScalarParser) -> None:
        self._path = path
        self._parse_scalar = parse_scalar
        self._visited_nodes: set[yaml.Node] = set()
        self._node_count = 0

    def convert_node(self, node: yaml.Node, key: str = "", depth: int = 0) -> Any:
        self._visited_nodes.add(node)
        self._node_count += 1
        if self._node_count - len(self._visited_nodes) > MAX_ALIAS_NODE_COUNT:
            self._reject_node(node, f"aliases expand to more than {MAX_ALIAS_NODE_COUNT:,} values")
        if depth > MAX_DEPTH:
            self._reject_node(node, f"an alias contains itself, or nesting exceeds {MAX_DEPTH}")
        if isinstance(node, yaml.MappingNode) and node.tag == _UntypedLoader.DEFAULT_MAPPING_TAG:
            return self._convert_mapping(node, key, depth)
        if isinstance(node, yaml.SequenceNode) and node.tag == _UntypedLoader.DEFAULT_SEQUENCE_TAG:
            return [self.convert_node(item, key, depth + 1) for item in node.value]
        if not isinstance(node, yaml.ScalarNode) or node.tag not in (_PLAIN_TAG, _STRING_TAG):
            self._reject_node(node, f"the tag {node.tag} is not supported")
        try:
            return self._parse_scalar(key, node.value) if node.tag == _PLAIN_TAG else node.value
        except RandoriError as error:
            self._reject_node(node, str(error))

    def _convert_mapping(self, node: yaml.Node, key: str, depth: int) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        mapping: dict[str, Any] = {}
        for name_node, value_node in node.value:
            if not isinstance(name := name_node.value, str):
                self._reject_node(name_node, "expected a name as the key")
            if name in mapping:
                self._reject_node(name_node, f"duplicate key '{name}'; merge the two entries")
            if (name, name_node.tag) != ("<<", _PLAIN_TAG):
                child_key = f"{key}.{name}" if key else name
                mapping[name] = self.convert_node(value_node, child_key, depth + 1)
                continue
            bases = self.convert_node(value_node, key, depth + 1)
            for base in bases if isinstance(bases, list) else [bases]:
                if not isinstance(base, dict):
                    self._reject_node(value_node, "expected a mapping after <<")
                inherited = base | inherited
        return inherited | mapping

    def _reject_node(self, node: yaml.Node, reason: str) -> NoReturn:
        raise RandoriError(f"{self._path}, line {node.start_mark.line + 1}: {reason}")


def read_yaml_mapping(path: Path, parse_scalar: ScalarParser) -> dict[str, Any]:
    """Read the mapping in `path`. Keys and quoted scalars are strings; an empty file is `{}`."""
    try:
        root = yaml.compose(path.read_bytes(), _UntypedLoader)
    except yaml.YAMLError as error:
        raise RandoriError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    except RecursionError:
        raise RandoriError(f"{path}: nesting exceeds {MAX_DEPTH}") from None
    if root is None or root.value == "":
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise RandoriError(f"{path} must hold settings, as KEY: VALUE")
    mapping: dict[str, Any] = _NodeConverter(path, parse_scalar).convert_node(root)
    return mapping
