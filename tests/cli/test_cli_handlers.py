"""The parser names each subcommand's handler as a string, which no type checker verifies."""

import inspect

import pytest

from randori.cli.main import load_handler
from randori.cli.parser import build_parser

COMMAND_LINES = [
    "train",
    "resume RUN",
    "eval RUN",
    "match A B",
    "analyze PLAYER",
    "gtp PLAYER",
    "play PLAYER",
    "submit",
    "status RUN",
    "scale RUN 2",
    "stop RUN",
    "fetch RUN",
    "doctor",
    "report RUN",
    "export RUN --onnx FILE",
    "check-game FILE.py",
    "records PATH",
]


@pytest.mark.parametrize("command_line", COMMAND_LINES)
def test_subcommand_has_handler_that_takes_options(command_line):
    options = build_parser().parse_args(command_line.split())
    handler = load_handler(options.handler)
    assert list(inspect.signature(handler).parameters) == ["options"]
