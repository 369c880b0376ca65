"""Rock-paper-scissors in which rock's win over scissors pays double."""

import numpy as np

from randori.games import GameState

# The row player's payoff, against the column player's move.
PAYOFFS = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])
EQUILIBRIUM = np.array([0.25, 0.5, 0.25])


class BiasedRockPaperScissors(GameState):
    all_moves = ("rock", "paper", "scissors")
    has_hidden_information = True
    max_moves = 2

    def __init__(self) -> None:
        self.actions: list[int] = []

    def get_current_player(self) -> int:
        return len(self.actions)

    def list_legal_moves(self) -> tuple[str, ...]:
        return self.all_moves

    def play_move(self, move: str) -> None:
        self.actions.append(self.all_moves.index(move))

    def is_terminal(self) -> bool:
        return len(self.actions) == 2

    def get_scores(self) -> tuple[int, int]:
        payoff = int(PAYOFFS[*self.actions]) if self.is_terminal() else 0
        return payoff, -payoff

    def get_observation(self, player: int) -> list[bool]:
        return [player == 0, player == 1]
