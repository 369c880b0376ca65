"""A pool of past weights to play against, as in AlphaGo (Silver et al., 2016)."""

import numpy as np

from randori.core.arrays import Arrays, add_key_prefix, select_key_prefix

OPPONENT_PREFIX = "opponent"  # In the broadcast weights: a snapshot sampled from the pool.


class OpponentPool:
    """At most `capacity` snapshots, among them always `initial_weights`, and a sample of one."""

    def __init__(self, initial_weights: Arrays, capacity: int, rng: np.random.Generator) -> None:
        self._snapshots = [initial_weights]
        self._opponent = initial_weights
        self._capacity = capacity
        self._rng = rng

    def __len__(self) -> int:
        return len(self._snapshots)

    def add_snapshot(self, weights: Arrays) -> None:
        """Evict a random snapshot, never the initial one, if the pool exceeds its capacity."""
        self._snapshots.append(weights)
        if len(self._snapshots) > self._capacity:
            del self._snapshots[self._rng.integers(1, len(self._snapshots))]

    def sample_opponent(self) -> None:
        """Must not be called from `Trainer.weights`, whose calls depend on checkpoints' timing."""
        self._opponent = self._snapshots[self._rng.integers(len(self._snapshots))]

    def get_opponent_weights(self) -> Arrays:
        """Return the sampled snapshot under `OPPONENT_PREFIX`, to be broadcast with the weights."""
        return add_key_prefix(OPPONENT_PREFIX, self._opponent)

    def get_state(self) -> Arrays:
        state = {"pool_size": np.array(len(self._snapshots))}
        for index, snapshot in enumerate(self._snapshots):
            state |= add_key_prefix(f"pool/{index}", snapshot)
        return state

    def set_state(self, state: Arrays) -> None:
        """Load the arrays of `get_state`. The pool is unchanged if `state` has none of them."""
        if "pool_size" in state:
            indices = range(state["pool_size"].item())
            self._snapshots = [select_key_prefix(f"pool/{index}", state) for index in indices]
            self.sample_opponent()
