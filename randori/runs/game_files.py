"""Output files of recorded games, which may replace only a file of the same format."""

import os
import zipfile
from pathlib import Path

from randori.core.errors import RandoriError
from randori.games import json_lines
from randori.games.capabilities import RecordFormat
from randori.runs.output_files import FileFormat, OutputFile

MAX_CHECKED_BYTES = 1 << 20  # Of an existing file of records, which must contain its first game.


def _is_npz_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return all(name.endswith(".npy") for name in archive.namelist())
    except zipfile.BadZipFile:
        return False


NPZ_FORMAT = FileFormat("a .npz archive", _is_npz_archive)


def _is_games_file(path: Path) -> bool:
    try:
        return any(json_lines.decode_record(line) for _, line in json_lines.read_lines(path))
    except RandoriError:
        return False


def create_json_lines_output(path: str | os.PathLike[str]) -> OutputFile:
    path = Path(path).expanduser()
    if path.suffix.lower() != ".jsonl":  # `records=` selects its reader by the suffix.
        raise RandoriError(f"cannot write {path}: the name of a file of games must end in .jsonl")
    return OutputFile(path, FileFormat("a JSON Lines file of games", _is_games_file))


def create_record_output(path: Path, record_format: RecordFormat) -> OutputFile:
    def starts_with_game(existing_path: Path) -> bool:
        with existing_path.open("rb") as file:
            try:
                record_format.decode_game(file.read(MAX_CHECKED_BYTES))
            except RandoriError:
                return False
        return True

    return OutputFile(
        path, FileFormat(f"a {record_format.suffix} file of this game", starts_with_game)
    )
