"""The state of a run, as another process sees it."""

from pathlib import Path
from typing import NamedTuple

from randori.runs.control import RunControl

LIVE_STATES = ("starting", "running")


class RunState(NamedTuple):
    """Whether a run is live, and otherwise how it ended."""

    name: str  # One of LIVE_STATES, "finished", "stopped", "failed" or "interrupted".
    stopped_by: str | None = None
    error: str | None = None
    stage: str | None = None  # The stage that the run is in, or ended in.

    @property
    def is_live(self) -> bool:
        return self.name in LIVE_STATES

    def __str__(self) -> str:
        if self.name == "interrupted":
            return "interrupted: the process was killed before it could save"
        if self.name == "stopped" and self.stopped_by:
            return f"stopped by {self.stopped_by}"
        return self.name


def read_run_state(path: Path) -> RunState | None:
    """Return the state from status.json and the lock, or None if neither exists."""
    control = RunControl(path)
    status = control.read_status()
    is_live = control.is_live()
    if not is_live:  # The run may have ended since its status was read.
        status = control.read_status()
    name = status.get("state")
    if is_live and name not in LIVE_STATES:  # The driver has not written its status yet.
        return RunState("starting")
    if name in LIVE_STATES and not is_live:
        name = "interrupted"
    if name is None:
        return None
    return RunState(name, status.get("stopped_by"), status.get("error"), status.get("stage"))
