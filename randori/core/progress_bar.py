"""A progress bar for slow commands, shown on stderr only if that is a terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn


@contextlib.contextmanager
def open_progress_bar(unit: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that sets the number of completed units, out of `total`."""
    description_column, bar_column, *_ = Progress.get_default_columns()
    with Progress(
        description_column,
        bar_column,
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        redirect_stdout=False,
    ) as progress:
        task_id = progress.add_task(unit, total=total)
        yield lambda completed_count: progress.update(task_id, completed=completed_count)
