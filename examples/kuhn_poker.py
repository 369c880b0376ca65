"""Kuhn poker, a card game with hidden information, in the object API.

    randori train env=examples/kuhn_poker.py stop.minutes=1
    randori train env=examples/kuhn_poker.py env.card_count=13

Each player antes one chip and is dealt one card. They check or bet one chip in turn, and a player
who faces a bet folds or calls. Unless one folds, the higher card takes the pot. With three cards,
the first player loses 1/18 of a chip per game at equilibrium (Kuhn, 1950).
"""

import numpy as np

from randori.games import CHANCE, GameState

RANKS = "23456789TJQKA"
MAX_BETTING_MOVES = 3


class KuhnPoker(GameState):
    name = "kuhn_poker"
    all_moves = ("check", "bet", "fold", "call")
    has_hidden_information = True
    max_moves = 2 + MAX_BETTING_MOVES

    def __init__(self, card_count: int = 3) -> None:
        if not 2 <= card_count <= len(RANKS):
            raise ValueError(f"card_count must be from 2 to {len(RANKS)}, got {card_count}")
        self.all_outcomes = tuple(RANKS[-card_count:])
        self.cards: list[str] = []  # By player.
        self.moves: list[str] = []

    def get_current_player(self) -> int:
        return CHANCE if len(self.cards) < 2 else len(self.moves) % 2

    def get_outcome_probabilities(self) -> dict[str, float]:
        deck = [card for card in self.all_outcomes if card not in self.cards]
        return dict.fromkeys(deck, 1 / len(deck))

    def play_outcome(self, outcome: str) -> None:
        self.cards.append(outcome)

    def list_legal_moves(self) -> tuple[str, ...]:
        return ("fold", "call") if "bet" in self.moves else ("check", "bet")

    def play_move(self, move: str) -> None:
        self.moves.append(move)

    def is_terminal(self) -> bool:
        return self.moves == ["check", "check"] or "fold" in self.moves or "call" in self.moves

    def get_scores(self) -> tuple[int, int]:
        if not self.is_terminal():
            return 0, 0
        if self.moves[-1] == "fold":
            winner = len(self.moves) % 2
        else:
            winner = int(RANKS.index(self.cards[1]) > RANKS.index(self.cards[0]))
        chips = 2 if self.moves[-1] == "call" else 1
        return (-chips, chips) if winner else (chips, -chips)

    def get_observation(self, player: int) -> np.ndarray:
        """The player's own card and the moves so far, one-hot. The moves also imply the seat."""
        card = [rank == self.cards[player] for rank in self.all_outcomes]
        moves = np.zeros((MAX_BETTING_MOVES, len(self.all_moves)))
        for index, move in enumerate(self.moves):
            moves[index, self.all_moves.index(move)] = 1
        return np.concatenate([card, moves.ravel()])

    def is_move_visible(self, player: int) -> bool:
        """Everyone sees the betting, but only its owner sees a card being dealt."""
        return self.get_current_player() != CHANCE or len(self.cards) == player

    def format_view(self, player: int) -> str:
        is_showdown = self.is_terminal() and self.moves[-1] != "fold"
        cards = [
            card if is_showdown or owner == player else "?" for owner, card in enumerate(self.cards)
        ]
        return self._format_table(cards)

    def __str__(self) -> str:
        return self._format_table(self.cards)

    def _format_table(self, cards: list[str]) -> str:
        return f"Cards: {' '.join(cards)}\nMoves: {' '.join(self.moves)}"
