"""Pig: roll a die as often as you dare. Holding banks the turn's total, and a 1 forfeits it.

The first player to reach the goal wins. With optimal play to 100, the player who starts wins 53.06%
of games (Neller and Presser, 2004).
"""

import functools

import numpy as np

from randori.games import CHANCE, GameState

STEP_COUNT = 20  # The number of features that encode one total.


@functools.cache
def build_thermometers(goal):
    """Return [goal, STEP_COUNT]: for each total, features that fill one by one as it grows."""
    levels = np.arange(goal)[:, None] * STEP_COUNT / goal
    return np.clip(levels - np.arange(STEP_COUNT), 0, 1).astype(np.float32)


class Pig(GameState):
    name = "pig"
    all_moves = ("roll", "hold")
    all_outcomes = (1, 2, 3, 4, 5, 6)

    def __init__(self, goal: int = 100):
        if goal < 1:
            raise ValueError(f"goal must be at least 1, got {goal}")
        self.goal = goal
        self.max_moves = 100 + 5 * goal
        self.totals = (0, 0)
        self.turn_total = 0
        self.player = 0
        self.is_rolling = False

    def get_current_player(self):
        return CHANCE if self.is_rolling else self.player

    def list_legal_moves(self):
        return ("roll", "hold") if self.turn_total else ("roll",)

    def play_move(self, move):
        if move == "roll":
            self.is_rolling = True
            return
        totals = list(self.totals)
        totals[self.player] += self.turn_total
        self.totals = tuple(totals)
        self.end_turn()

    def play_outcome(self, face):
        self.is_rolling = False
        if face == 1:
            self.end_turn()
        else:
            self.turn_total += face

    def end_turn(self):
        self.turn_total = 0
        self.player = 1 - self.player

    def is_terminal(self):
        return self.totals[self.player] + self.turn_total >= self.goal

    def get_winner(self):
        return self.player

    def get_observation(self, player):
        """The player's total, the opponent's, the turn's, and the player's after holding."""
        total = self.totals[player]
        totals = total, self.totals[1 - player], self.turn_total, total + self.turn_total
        return build_thermometers(self.goal).take(totals, axis=0).ravel()

    # The rest is optional.

    def copy(self):
        """Every field is immutable, so a shallow copy is enough, and faster than the default."""
        duplicate = object.__new__(type(self))
        duplicate.__dict__ = self.__dict__.copy()
        return duplicate

    def __str__(self):
        first_total, second_total = self.totals
        return f"Totals: {first_total} and {second_total}. This turn: {self.turn_total}."
