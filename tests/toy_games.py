"""Minimal games for tests, written as a user would write them."""

from numba import njit

from randori.games import (
    CHANCE,
    HEADER,
    MOVER,
    PLY,
    RESULT,
    SCORED,
    SCORES,
    WON_BY,
    Game,
    Rules,
    add_score,
)

TAKE, GIVE = 0, 1


@njit
def apply_action(state, action):
    if state[PLY] == 1:
        state[RESULT] = WON_BY + state[MOVER]
    elif action == GIVE:
        state[MOVER] ^= 1
    state[PLY] += 1


@njit
def list_legal_actions(state, actions):
    actions[0] = TAKE
    actions[1] = GIVE
    return 2


@njit
def encode_observation(state, planes):
    planes[0, 0, state[PLY]] = 1


class SecondMoveWins(Game):
    """A game that the player of the second move wins. TAKE keeps the turn; GIVE passes it on."""

    name = "second_move_wins"
    rules = Rules(apply_action, list_legal_actions, encode_observation)
    state_size = HEADER
    num_actions = 2
    max_moves = 2
    observation_shape = (1, 1, 2)

    def move_name(self, action):
        return ("take", "give")[action]


@njit
def list_two_moves(state, actions):
    actions[0] = 0
    actions[1] = 1
    return 2


STEP, ROLL = 0, 1
MISS, HIT = 0, 1
DISTANCES = HEADER  # One field for each player.
ROLLER = HEADER + 2
GOAL = 6


@njit
def play_dice_race(state, action):
    state[PLY] += 1
    player = state[MOVER]
    distance = 1
    if player == CHANCE:
        player = state[ROLLER]
        distance = 2 * (action == HIT)
    elif action == ROLL:
        state[ROLLER] = player
        state[MOVER] = CHANCE
        return
    state[DISTANCES + player] += distance
    state[MOVER] = 1 - player
    if state[DISTANCES + player] >= GOAL:
        state[RESULT] = WON_BY + player


@njit
def write_hit_probabilities(state, outcomes, probabilities):
    probabilities[MISS] = 0.25
    probabilities[HIT] = 0.75


@njit
def observe_dice_race(state, planes):
    planes[0, 0, state[DISTANCES + state[MOVER]]] = 1
    planes[1, 0, state[DISTANCES + 1 - state[MOVER]]] = 1


class DiceRace(Game):
    """A race to GOAL. STEP advances by 1. ROLL advances by 2 with probability 3/4, or else by 0."""

    name = "dice_race"
    rules = Rules(play_dice_race, list_two_moves, observe_dice_race, chance=write_hit_probabilities)
    state_size = HEADER + 3
    num_actions = 2
    num_outcomes = 2
    max_moves = 60
    observation_shape = (2, 1, GOAL)

    def move_name(self, action):
        return ("step", "roll")[action]

    def outcome_name(self, outcome):
        return ("miss", "hit")[outcome]


LEFT, RIGHT = 0, 1
PRIZE_SIDE = SCORES + 1
ROUND_COUNT = 4


@njit
def play_collector(state, action):
    state[PLY] += 1
    if state[MOVER] == CHANCE:
        state[PRIZE_SIDE] = action
        state[MOVER] = 0
        return
    add_score(state, 0, 1000.0 if action == state[PRIZE_SIDE] else 100.0)
    if state[PLY] == 2 * ROUND_COUNT:
        state[RESULT] = SCORED
    else:
        state[MOVER] = CHANCE


@njit
def observe_collector(state, planes):
    planes[0, 0, state[PLY] // 2] = 1
    planes[1, 0, state[PRIZE_SIDE]] = 1


class Collector(Game):
    """In each of four rounds, a coin shows the side that pays 1,000. The other side pays 100."""

    name = "collector"
    rules = Rules(play_collector, list_two_moves, observe_collector)
    player_count = 1
    has_scores = True
    state_size = HEADER + 2
    num_actions = 2
    num_outcomes = 2
    max_moves = 2 * ROUND_COUNT
    observation_shape = (2, 1, ROUND_COUNT)

    def start(self, count, variants=None):
        states = super().start(count)
        states[:, MOVER] = CHANCE
        return states

    def move_name(self, action):
        return ("left", "right")[action]

    def outcome_name(self, outcome):
        return ("heads", "tails")[outcome]


TAKEN_COUNT = SCORES + 3
STONE_COUNT = 7


@njit
def play_nim(state, action):
    state[PLY] += 1
    state[TAKEN_COUNT] += action + 1
    if state[TAKEN_COUNT] >= STONE_COUNT:
        add_score(state, state[MOVER], 1.0)
        state[RESULT] = SCORED
    state[MOVER] = (state[MOVER] + 1) % 3


@njit
def observe_nim(state, planes):
    planes[0, 0, state[TAKEN_COUNT]] = 1


class ThreePlayerNim(Game):
    """Three players take one or two of seven stones in turn. Whoever takes the last scores 1."""

    name = "three_player_nim"
    rules = Rules(play_nim, list_two_moves, observe_nim)
    player_count = 3
    has_scores = True
    state_size = HEADER + 4
    num_actions = 2
    max_moves = STONE_COUNT
    observation_shape = (1, 1, STONE_COUNT)

    def move_name(self, action):
        return str(action + 1)


# The source of a game file: players add 1 or 2 to a total, and whoever reaches `target` wins.
RACE_SOURCE = """
from randori.games import HEADER, MOVER, PLY, RESULT, WON_BY, Game, Rules

TOTAL = HEADER


class Race(Game):
    state_size = HEADER + 2
    num_actions = 2

    def __init__(self, target=9, max_moves=12, width=16):
        self.target = target
        self.max_moves = max_moves
        self.observation_shape = (1, 1, width)
        self.rules = Rules(self.add_to_total, self.list_actions, self.write_planes)

    def add_to_total(self, state, action):
        state[TOTAL] += action + 1
        if state[TOTAL] >= self.target:
            state[RESULT] = WON_BY + state[MOVER]
        state[MOVER] = 1 - state[MOVER]
        state[PLY] += 1

    def list_actions(self, state, actions):
        actions[:2] = 0, 1
        return 2

    def write_planes(self, state, planes):
        planes[0, 0, state[TOTAL]] = 1
"""
