"""Scores a finished game of Go whose dead stones may still be on the board."""

from collections.abc import Sequence

import numpy as np

from randori.core.arrays import Array
from randori.core.errors import RandoriError
from randori.core.jit import create_rng_state
from randori.games.capabilities import FinalScore, PointCount, Referee
from randori.games.go import scoring
from randori.games.go.rules import SIZE
from randori.games.history import MoveHistory


class GoReferee(Referee):
    """A scorer by Chinese rules, which estimates dead stones with playouts."""

    def __init__(self, default_komi: float) -> None:
        self._default_komi = default_komi

    def score_position(self, state: Array) -> FinalScore:
        dead_mask = np.zeros(state[SIZE] ** 2, np.bool_)
        return FinalScore(scoring.compute_lead(state, dead_mask), dead_mask)

    def adjudicate_position(
        self, state: Array, claims: Sequence[Array], rng: np.random.Generator
    ) -> FinalScore:
        """The players and the playouts vote on each stone. A tie goes to the player's claim."""
        votes = [*claims, scoring.estimate_dead_stones(state, create_rng_state(rng))]
        dead_mask = votes[0] if len(votes) < 3 else np.sum(votes, axis=0) >= 2
        lead_signs = {np.sign(scoring.compute_lead(state, vote)) for vote in votes}
        return FinalScore(scoring.compute_lead(state, dead_mask), dead_mask, len(lead_signs) > 1)

    def list_bonuses(self, history: MoveHistory) -> dict[str, float]:
        """White receives the komi, and a point for each handicap stone."""
        komi = self._default_komi if history.score_offset is None else history.score_offset
        return {"komi": komi, "handicap": history.handicap} if history.handicap else {"komi": komi}

    def count_points(self, history: MoveHistory, state: Array, removed_cells: Array) -> PointCount:
        return PointCount(scoring.compute_owners(state, removed_cells), self.list_bonuses(history))

    def select_group(self, state: Array, cell: int) -> Array:
        chain_labels = scoring.label_chains(state)
        if not (0 <= cell < len(chain_labels) and chain_labels[cell]):
            raise RandoriError(f"cell {cell} holds no stone")
        is_in_chain: Array = chain_labels == chain_labels[cell]
        return is_in_chain
