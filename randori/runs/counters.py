"""The progress counters of a run, as stored in each checkpoint."""

import msgspec


class Counters(msgspec.Struct, forbid_unknown_fields=True):
    """A run's totals and its position in the replay stream.

    Checkpoints store the field names. Decoding raises on an unknown name, so a renamed field
    cannot load as its default value.
    """

    steps: int = 0
    episodes: int = 0
    updates: int = 0
    seconds: float = 0.0  # Active time.
    incarnation: int = 0  # The number of times that the learner has been started.
    cursor: int = 0  # The sequence number of the last message that the learner has read.
    first_kept: int = 1  # The sequence number of the oldest message in the replay window.
    stale_records: int = 0
    malformed_records: int = 0
    restarts: dict[str, int] = {}  # Restart counts by actor role, and under "redis".
