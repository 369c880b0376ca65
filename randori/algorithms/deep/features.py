"""The input of the networks for a batch of steps, in which observations may repeat."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor


class Features(NamedTuple):
    """The standardised observations of n steps: a row for each, or indices into fewer rows."""

    rows: Tensor  # [k, observation_size]
    indices: Tensor | None = None  # int64 [n]

    def select_steps(self, step_indices: Tensor) -> Features:
        if self.indices is not None:
            row_indices = self.indices.index_select(0, step_indices)
            if len(self.rows) < len(row_indices):
                return Features(self.rows, row_indices)
            return Features(self.rows.index_select(0, row_indices))
        return Features(self.rows.index_select(0, step_indices))

    def apply_network(self, network: Callable[[Tensor], Tensor]) -> Tensor:
        """Evaluate each row once, and return the output for each step, [n, ...]."""
        outputs = network(self.rows)
        return outputs if self.indices is None else outputs.index_select(0, self.indices)

    def gather_rows(self) -> Tensor:
        """Return each step's row, [n, observation_size]."""
        return self.apply_network(lambda rows: rows)
