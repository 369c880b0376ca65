"""Seeded, private state for the process-wide random generators that environments may use."""

import random

import numpy as np


class GlobalRngScope:
    """A reusable context in which `numpy.random` and `random` continue this object's sequences.

    The previous state is restored on exit, so scopes affect neither each other nor their caller.
    """

    def __init__(self, seed: int) -> None:
        self._bit_generator: np.random.BitGenerator = np.random.MT19937(seed)
        self._python_state = random.Random(seed).getstate()

    def _swap_states(self) -> None:
        active_generator = np.random.get_bit_generator()
        np.random.set_bit_generator(self._bit_generator)
        self._bit_generator = active_generator
        active_state = random.getstate()
        random.setstate(self._python_state)
        self._python_state = active_state

    def __enter__(self) -> None:
        self._swap_states()

    def __exit__(self, *exception_info: object) -> None:
        self._swap_states()
