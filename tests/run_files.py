"""Short tabular runs, and snapshots of directories, for the tests of run directories."""

from tests.helpers import run_training

TABULAR_OVERRIDES = ("algorithm=q_learning", "env=FrozenLake-v1")


def train_tabular(run_directory, *overrides, **options):
    return run_training(run_directory, *TABULAR_OVERRIDES, "stop.steps=5000", *overrides, **options)


def read_files(directory):
    """Return the contents of every file under `directory` except the lock, by relative name."""
    paths = (path for path in directory.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}
