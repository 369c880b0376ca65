"""An alpha-beta player for two-player games of perfect information that are won or lost.

    randori match examples/alpha_beta_player.py mcts:100 --env connect4

It knows only the rules. Give `evaluate_position` a heuristic for your game to make it stronger.
"""

import math
import random

import randori


class AlphaBeta(randori.Player):
    def __init__(self, depth=4):
        self.depth = depth  # In plies.

    def evaluate_position(self, position, player):
        """Estimate the return of `player`, between -1 and 1, where the search stops."""
        return 0.0

    def search_position(self, position, player, depth, alpha, beta):
        """Return the minimax value for `player`. Outside (alpha, beta) it is only a bound."""
        if position.is_terminal:
            return position.returns[player] * (1 + depth)  # An earlier win is worth more.
        if depth == 0:
            return self.evaluate_position(position, player)
        if position.is_chance:  # An expectation needs exact values, so the window is reset.
            expected_value = 0.0
            for outcome, probability in position.outcomes.items():
                successor = position.play(outcome)
                value = self.search_position(successor, player, depth - 1, -math.inf, math.inf)
                expected_value += probability * value
            return expected_value
        # In some games a player moves twice in a row, so the depth does not tell who moves.
        is_maximizing = position.current_player == player
        for action in position.legal_actions:
            value = self.search_position(position.play(action), player, depth - 1, alpha, beta)
            if is_maximizing:
                alpha = max(alpha, value)
            else:
                beta = min(beta, value)
            if alpha >= beta:
                break
        return alpha if is_maximizing else beta

    def select_action(self, position):
        actions = position.legal_actions
        random.Random(str(position.history)).shuffle(actions)  # Ties are broken repeatably.
        best_action = actions[0]
        best_value = -math.inf
        for action in actions:
            value = self.search_position(
                position.play(action), position.current_player, self.depth - 1, best_value, math.inf
            )
            if value > best_value:
                best_action = action
                best_value = value
        return best_action
