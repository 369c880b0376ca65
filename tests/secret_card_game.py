"""A game with hidden information whose deal is fixed, so that tests can change one seat's card."""

from numba import njit

import randori
from randori.games import CHANCE, HEADER, MOVER, PLY, RESULT, SCORED, SCORES, Game, Rules, add_score

CARD_NAMES = ("jack", "queen", "king")
JACK, QUEEN, KING = range(3)
CARDS = SCORES + 2  # One field for each player.
SECRET_MOVE_COUNT = CARDS + 2  # The hidden moves that player 1 still makes in this turn.
ROUND = SECRET_MOVE_COUNT + 1


@njit
def play_move(state, action):
    state[PLY] += 1
    if state[MOVER] == CHANCE:
        add_score(state, state[PLY] - 1, float(action))
        state[MOVER] = CHANCE if state[PLY] == 1 else 0
    elif state[MOVER] == 0:
        state[MOVER] = 1
        state[SECRET_MOVE_COUNT] = state[CARDS + 1]
    elif state[SECRET_MOVE_COUNT]:
        state[SECRET_MOVE_COUNT] -= 1
    else:
        state[MOVER] = 0
        state[ROUND] += 1
        if state[ROUND] == 2:
            state[RESULT] = SCORED


@njit
def list_moves(state, actions):
    if state[MOVER] == CHANCE:
        actions[0] = state[CARDS + state[PLY]]
        return 1
    for action in range(3):
        actions[action] = action
    return 3 if state[CARDS + state[MOVER]] == KING else 2


@njit
def observe_own_card(state, planes):
    planes[0, 0, state[CARDS + state[MOVER]]] = 1


class SecretCard(Game):
    """Each player scores the rank of its card, and then moves in each of two rounds.

    The card of player 1 determines its score, its legal moves and its number of hidden moves.
    """

    name = "secret_card"
    rules = Rules(play_move, list_moves, observe_own_card)
    has_scores = True
    has_hidden_information = True
    state_size = HEADER + 6
    num_actions = 3
    num_outcomes = 3
    max_moves = 12
    observation_shape = (1, 1, 3)

    def __init__(self, first_card: int = JACK, second_card: int = QUEEN):
        self.cards = first_card, second_card

    def start(self, count, variants=None):
        states = super().start(count)
        states[:, MOVER] = CHANCE
        states[:, CARDS : CARDS + 2] = self.cards
        return states

    def move_name(self, action):
        return ("check", "bet", "boast")[action]

    def outcome_name(self, outcome):
        return CARD_NAMES[outcome]

    def show(self, state):
        return " against ".join(CARD_NAMES[card] for card in state[CARDS : CARDS + 2])

    def show_to(self, state, player):
        return f"You hold the {CARD_NAMES[state[CARDS + player]]}"

    def is_move_visible(self, state, player):
        if state[MOVER] == CHANCE:
            return state[PLY] == player
        return state[MOVER] == player or not state[SECRET_MOVE_COUNT]


class FirstAction(randori.Player):
    def select_action(self, position):
        return position.legal_actions[0]
