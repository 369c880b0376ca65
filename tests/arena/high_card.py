"""A minimal card game with hidden information."""

from randori.games import CHANCE, MOVER, PLY, RESULT, SCORED, SCORES, Game, Rules, add_score

CHECK, BET = 0, 1
CARDS = SCORES + 2  # One field for each player.
CARD_COUNT = 3


def play_move(state, action):
    ply = state[PLY]
    state[PLY] += 1
    if ply < 2:
        state[CARDS + ply] = action
        state[MOVER] = CHANCE if ply == 0 else 0
        return
    if ply == 2 and action == BET:
        state[MOVER] = 1
        return
    sign = int(state[CARDS] > state[CARDS + 1]) - int(state[CARDS] < state[CARDS + 1])
    payoff = sign if ply == 2 else (2 * sign if action == BET else 1)
    add_score(state, 0, float(payoff))
    add_score(state, 1, float(-payoff))
    state[RESULT] = SCORED


def list_moves(state, actions):
    count = CARD_COUNT if state[MOVER] == CHANCE else 2
    actions[:count] = range(count)
    return count


def write_observation(state, planes):
    planes[0, state[MOVER], state[CARDS + state[MOVER]]] = 1


class HighCard(Game):
    """Each player draws a card. The first checks for a stake of 1, or bets for a stake of 2.

    After a bet, the second player checks, which forfeits 1, or bets too.
    """

    name = "high_card"
    rules = Rules(play_move, list_moves, write_observation)
    has_scores = True
    has_hidden_information = True
    state_size = CARDS + 2
    num_actions = 2
    num_outcomes = CARD_COUNT
    max_moves = 4
    observation_shape = (1, 2, CARD_COUNT)

    def start(self, count, variants=None):
        states = super().start(count)
        states[:, MOVER] = CHANCE
        return states

    def move_name(self, action):
        return ("check", "bet")[action]

    def outcome_name(self, outcome):
        return "JQK"[outcome]

    def show_to(self, state, player):
        return self.outcome_name(state[CARDS + player])

    def is_move_visible(self, state, player):
        return state[MOVER] != CHANCE or state[PLY] == player
