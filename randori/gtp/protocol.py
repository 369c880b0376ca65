"""GTP 2's framing: reads commands, with optional ids, and writes responses."""

import inspect
import re
from collections.abc import Iterator
from typing import TextIO

from randori.core.errors import RandoriError
from randori.core.stdin_reader import StdinReader
from randori.gtp.commands import HANDLER_NAMES, GtpEngine


def _split_command(line: str) -> list[str]:
    """Split a command, without its control characters and its comment."""
    return re.sub(r"[\x00-\x08\x0a-\x1f\x7f]", "", line).partition("#")[0].split()


def _run_command(engine: GtpEngine, words: list[str]) -> str | Iterator[str]:
    if not words or words[0] not in HANDLER_NAMES:
        raise RandoriError("unknown command")
    handler = getattr(engine, HANDLER_NAMES[words[0]])
    try:
        inspect.signature(handler).bind(*words[1:])
    except TypeError:
        raise RandoriError("syntax error") from None
    try:
        return handler(*words[1:]) or ""
    except ValueError:
        raise RandoriError("syntax error") from None


def serve_gtp(engine: GtpEngine, reader: StdinReader, output: TextIO) -> None:
    """Run commands until `quit` or the end of the input."""
    for line in reader:
        if not (words := _split_command(line)):
            continue
        command_id = words.pop(0) if words[0].isdecimal() else ""
        try:
            response = _run_command(engine, words)
        except RandoriError as error:
            print(f"?{command_id} {error}\n", file=output, flush=True)
            continue
        if isinstance(response, str):
            print(f"={command_id} {response}", file=output)
        else:  # A streamed response, which ends when the next command arrives.
            print(f"={command_id}", file=output, flush=True)
            for text in response:
                if text:
                    print(text, file=output, flush=True)
                if reader.is_ready(0):
                    break
            reader.is_ready(None)
        print(file=output, flush=True)
        if words[0] == "quit":
            return
