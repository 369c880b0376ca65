"""The stage and the game that the `records` setting implies."""

import re

from randori.conf.layers import list_options
from randori.core.errors import RandoriError
from randori.games import json_lines
from randori.runs.stages import DISTILL_STAGE, parse_record_paths

# These files in conf/env need further settings.
_NON_GAME_OPTIONS = ("file", "gymnasium", "openspiel", "pettingzoo")


def select_records_stage(records: str) -> str:
    """Return the file in conf/stage that learns from `records`."""
    formats = set(map(json_lines.is_json_lines_path, parse_record_paths(records)))
    if len(formats) > 1:
        raise RandoriError("records= takes either .jsonl files or SGF, not both")
    return DISTILL_STAGE if formats == {True} else "sl"


def read_first_record(path: str) -> json_lines.RecordedGame:
    """Return the first line that is a recorded game. If none is, report the first line's error."""
    first_error = None
    for line_number, line in json_lines.read_lines(path):
        try:
            return json_lines.decode_record(line)
        except RandoriError as error:
            first_error = first_error or f"line {line_number} of {path}: {error}"
    raise RandoriError(f"no usable game: {first_error or f'{path} is empty'}")


def find_recorded_env(path: str) -> str:
    """Return the built-in game that the first record of a JSON Lines file names.

    The file is untrusted, and any other value of `env` could name code.
    """
    name = read_first_record(path).game or ""
    is_option = name in list_options("env") and name not in _NON_GAME_OPTIONS
    if not (is_option or re.fullmatch(r"go\d{1,2}", name)):
        raise RandoriError(f"{path} does not name a built-in game; give env=GAME, or --env GAME")
    return name


def select_records_env(records: str) -> str:
    """Return the default of `env` for `records`."""
    if select_records_stage(records) == DISTILL_STAGE:
        return find_recorded_env(parse_record_paths(records)[0])
    return "go"
