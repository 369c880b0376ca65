"""The run directory, which only the driver writes. docs/runs.md describes its format."""

import contextlib
import hashlib
import itertools
import logging
import re
import secrets
import socket
import time
from functools import cached_property
from pathlib import Path

from randori.algorithms.base import Assembly
from randori.core.arrays import Arrays, add_key_prefix
from randori.core.errors import RandoriError, suggest_name
from randori.core.user_code import STORED_NAME_PATTERN
from randori.runs import metrics
from randori.runs.checkpoint import Checkpoint, DamagedCheckpointError
from randori.runs.config import CheckpointSettings, Config, ConfigDict
from randori.runs.config_file import CONFIG_FILE_NAME, read_run_config, write_run_config
from randori.runs.control import STATUS_FILE_NAME, RunControl
from randori.runs.counters import Counters
from randori.runs.files import remove_file, resolve_persistent_path, write_atomically
from randori.runs.ownership import Ownership
from randori.runs.replay_archive import ReplayArchive

log = logging.getLogger(__name__)

_RECORDS_FILE_NAME = "records.safetensors"
ID_FILE_NAME = "id"
# The top-level files and directories that belong to the run.
RESERVED_NAMES = (
    CONFIG_FILE_NAME,
    "checkpoints",
    "replay",
    "tensorboard",
    "stages",
    "code",
    _RECORDS_FILE_NAME,
    ID_FILE_NAME,
    STATUS_FILE_NAME,
    metrics.METRICS_FILE_NAME,
)
# The names that a run writes. It never copies, replaces or deletes a file of any other name.
RUN_FILE_PATTERN = re.compile(
    rf"""(stages/[^/]+/)?(
        config\.yaml | id | status\.json | metrics\.jsonl | records\.safetensors
        | code/{STORED_NAME_PATTERN}
        | checkpoints/(best|step-\d{{12}})\.safetensors
        | replay/\d{{12}}\.records
        | tensorboard/events\.out\.tfevents\.[\d.]+
    )""",
    re.VERBOSE,
)


def make_timestamped_name(name: str) -> str:
    """Return `name`, with unsafe characters replaced, followed by the local date and time."""
    safe_name = re.sub(r"[^A-Za-z0-9_.]", "-", name)
    return f"{safe_name}-{time.strftime('%Y%m%d-%H%M%S')}"


def select_retained_checkpoints(steps: list[int], recent: int, history: int) -> list[int]:
    """Return the last `recent` of the ascending `steps`, and `history` evenly spaced others."""
    retained_steps = list(steps)
    while len(retained_steps) > recent + history:
        # Remove the checkpoint whose removal leaves the smallest gap between its neighbours.
        padded_steps = [0, *retained_steps]
        candidate_count = len(retained_steps) - recent
        gaps = [padded_steps[index + 2] - padded_steps[index] for index in range(candidate_count)]
        del retained_steps[gaps.index(min(gaps))]
    return retained_steps


class RunDirectory:
    """The files of one run or one stage: its config, id, checkpoints and replay archive."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.best_path = self.path / "checkpoints" / "best.safetensors"
        self.replay_archive = ReplayArchive(self.path / "replay")
        self._config_path = self.path / CONFIG_FILE_NAME
        self.id_path = self.path / ID_FILE_NAME
        self.records_path = self.path / _RECORDS_FILE_NAME

    def get_stage_directory(self, name: str) -> RunDirectory:
        return RunDirectory(self.path / "stages" / name)

    @property
    def parent_run(self) -> RunDirectory:
        """The directory of the run that contains this stage."""
        return RunDirectory(self.path.parent.parent)

    @classmethod
    def create_timestamped(cls, name: str) -> RunDirectory:
        """Create a directory under runs/, with a suffix if another run has the same timestamp."""
        stem = f"{resolve_persistent_path('runs')}/{make_timestamped_name(name)}"
        for attempt in itertools.count(1):
            run_directory = cls(stem if attempt == 1 else f"{stem}-{attempt}")
            with contextlib.suppress(FileExistsError):
                run_directory.path.mkdir(parents=True)
                break
        return run_directory

    def _create_id_if_missing(self) -> None:
        if not self.id_path.exists():
            write_atomically(self.id_path, [secrets.token_hex(16).encode()])

    @cached_property
    def id(self) -> str:
        """The run's random id, created on first access. A copy of the directory has the same id."""
        self._create_id_if_missing()
        return self.id_path.read_text()

    def pin_id(self, ownership: Ownership) -> None:
        """Add the id file to the directory's identity, since `rm -r RUN/*` skips the lock file."""
        self._create_id_if_missing()
        ownership.pin_file(self.id_path)

    @property
    def key_prefix(self) -> str:
        """The Redis key prefix. It is stable, so `resume` can delete the keys of a killed run."""
        identity = f"{self.id}:{socket.gethostname()}:{self.path.resolve()}"
        digest = hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()
        return f"randori:{{{digest[:16]}}}"  # The braces are a hash tag, for Redis Cluster.

    def acquire_lock(self) -> contextlib.AbstractContextManager[Ownership]:
        return RunControl(self.path).acquire_lock()

    def has_config(self) -> bool:
        return self._config_path.is_file()

    def has_checkpoints(self) -> bool:
        return bool(self.list_checkpoint_paths()) or any(
            self.path.glob("stages/*/checkpoints/step-*")
        )

    def list_files(self) -> dict[str, Path]:
        """Return the files that the run and its stages wrote, by their relative names."""
        files = {}
        for top_level_name in RESERVED_NAMES:
            top_level_path = self.path / top_level_name
            for path in (top_level_path, *top_level_path.rglob("*")):
                name = path.relative_to(self.path).as_posix()
                if path.is_file() and RUN_FILE_PATTERN.fullmatch(name):
                    files[name] = path
        return files

    def require_unused(self, hint: str = "use `randori resume` or another run_dir") -> None:
        for name in RESERVED_NAMES:
            if (self.path / name).exists():
                raise RandoriError(
                    f"{self.path} already holds a run, or an entry named {name}; {hint}"
                )

    def discard_if_untrained(self) -> None:
        """Delete the run's files after a failed start, so that the same command can be retried."""
        if self.has_checkpoints():
            return
        for path in self.list_files().values():
            if path != self.id_path:
                remove_file(path)
        remove_file(self.id_path)  # Last, since it is part of the directory's identity.
        for name in RESERVED_NAMES:
            for directory, _, _ in (self.path / name).walk(top_down=False):
                with contextlib.suppress(OSError):  # It contains a user's file.
                    directory.rmdir()

    def write_config(self, config_dict: ConfigDict) -> None:
        write_run_config(self.path, config_dict)

    def read_config(self) -> ConfigDict:
        return read_run_config(self.path)

    def list_checkpoint_paths(self) -> dict[int, Path]:
        """Return the path of each step checkpoint by its step count, in ascending order."""
        paths = sorted(self.path.glob(f"checkpoints/step-{'[0-9]' * 12}.safetensors"))
        return {int(path.stem.removeprefix("step-")): path for path in paths}

    def save_checkpoint(self, checkpoint: Checkpoint, settings: CheckpointSettings) -> None:
        """Save `checkpoint`, and delete the earlier checkpoints that `settings` do not retain."""
        steps = checkpoint.counters.steps
        checkpoint.save(self.best_path.with_stem(f"step-{steps:012d}"))
        paths = self.list_checkpoint_paths()
        earlier_steps = [saved_steps for saved_steps in paths if saved_steps <= steps]
        retained_steps = select_retained_checkpoints(
            earlier_steps, settings.recent, settings.history
        )
        for dropped_steps in set(earlier_steps) - set(retained_steps):
            remove_file(paths[dropped_steps])

    def load_latest_checkpoint(self) -> Checkpoint | None:
        """Load the newest intact checkpoint. Return None if the run has no checkpoint."""
        paths = self.list_checkpoint_paths()
        for path in reversed(paths.values()):
            try:
                return Checkpoint.load(path)
            except DamagedCheckpointError:
                log.warning("%s is damaged; falling back to the checkpoint before it", path)
        if paths:
            raise RandoriError(f"every checkpoint in {self.path} is damaged")
        return None

    def load_best_checkpoint(self) -> Checkpoint | None:
        try:
            return Checkpoint.load(self.best_path) if self.best_path.exists() else None
        except DamagedCheckpointError:
            log.warning("%s is damaged; ignoring it", self.best_path)
            return None

    def load_player_checkpoint(self) -> Checkpoint:
        """Load the checkpoint that every command uses when it is given this directory."""
        config_dict = self.read_config()
        config = Config.from_dict(config_dict)
        if isinstance(config.algorithm, Assembly):
            return self._assemble_stage_checkpoints(config_dict)
        checkpoint = (
            config.uses_best_checkpoint and self.load_best_checkpoint()
        ) or self.load_latest_checkpoint()
        if checkpoint is None:
            raise RandoriError(f"{self.path} has no checkpoint yet")
        return checkpoint

    def _assemble_stage_checkpoints(self, config_dict: ConfigDict) -> Checkpoint:
        """Combine the players of all stages, with each stage's name as the prefix of its keys."""
        weights = Arrays()
        counters = Counters()
        for name in config_dict["stages"]:
            if not self.get_stage_directory(name).list_checkpoint_paths():
                first_name = next(iter(config_dict["stages"]))
                raise RandoriError(
                    f"{self.path} has not reached its stage {name}; resume it, "
                    f"or play an earlier stage, as in {self.path}:{first_name}"
                )
            stage_checkpoint = self.get_stage_directory(name).load_player_checkpoint()
            weights |= add_key_prefix(name, stage_checkpoint.weights)
            counters.steps += stage_checkpoint.counters.steps
            counters.seconds += stage_checkpoint.counters.seconds
        return Checkpoint(config_dict, counters, weights, {})


def locate_player(name: str | Path) -> Path:
    """Return the path of `name`, which is a run directory, a checkpoint or RUN:STAGE."""
    path = Path(name).expanduser()
    if not path.exists() and resolve_persistent_path(name).exists():
        return resolve_persistent_path(name)
    run_name, _, stage_name = str(name).rpartition(":")
    if not path.exists() and run_name and (parent_run := RunDirectory(run_name)).path.is_dir():
        stages = parent_run.read_config().get("stages", {})
        if stage_name not in stages:
            hint = suggest_name(stage_name, stages) if stages else "it has no stages"
            raise RandoriError(f"{run_name} has no stage '{stage_name}'; {hint}")
        path = parent_run.get_stage_directory(stage_name).path
        if not path.exists():
            raise RandoriError(f"{run_name} has not reached its stage {stage_name}; resume it")
    if not path.exists():
        raise RandoriError(f"{name} is neither a run directory nor a checkpoint")
    return path


def load_player_checkpoint(name: str | Path) -> Checkpoint:
    path = locate_player(name)
    return RunDirectory(path).load_player_checkpoint() if path.is_dir() else Checkpoint.load(path)
