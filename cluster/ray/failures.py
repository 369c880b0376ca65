"""Distinguishes an actor that fails repeatedly with one cause from transient failures."""

import re
from dataclasses import dataclass

from randori.core.errors import RandoriError

MAX_CONSECUTIVE_EXCEPTIONS = 3
MAX_CONSECUTIVE_DEATHS = 5  # This limit is higher, since another process may have killed the actor.
# Reset an actor's consecutive failures after it survives this many checkpoints.
FAILURE_RESET_CHECKPOINT_COUNT = 2


@dataclass(frozen=True)
class ActorFailure:
    """An exception in an actor, or the death of its process."""

    message: str
    death_node_id: str | None = None  # The actor's node, if its process died.

    @property
    def signature(self) -> str:
        """A key that is equal for failures with one cause: the message without its numbers."""
        return "death" if self.death_node_id else re.sub(r"0x\w+|\d+", "", self.message)


FailureHistory = tuple[ActorFailure, ...]  # Consecutive failures with the same signature.


def record_failure(
    role: str, history: FailureHistory, failure: ActorFailure, live_node_ids: set[str]
) -> FailureHistory:
    """Returns the failures that match `failure`, and raises if their count reaches the limit.

    A death counts only while its node is in `live_node_ids`. Earlier deaths are filtered again,
    because Ray often detects a lost node only after it reports the death of the node's actors.
    """
    matching_failures = tuple(
        candidate
        for candidate in (*history, failure)
        if candidate.signature == failure.signature
        and (not candidate.death_node_id or candidate.death_node_id in live_node_ids)
    )
    failure_count = len(matching_failures)
    limit = MAX_CONSECUTIVE_DEATHS if failure.death_node_id else MAX_CONSECUTIVE_EXCEPTIONS
    if failure_count >= limit:
        raise RandoriError(f"the {role} failed {failure_count} times in a row: {failure.message}")
    return matching_failures
