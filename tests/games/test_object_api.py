"""Games that are written as a `GameState` class."""

import re

import numpy as np
import pytest

from randori.arena.game_selection import build_game
from randori.conf import compose
from randori.conf.overrides import parse_overrides
from randori.core.errors import RandoriError
from randori.games import CHANCE, DRAWN, MOVER, RESULT, SCORED, WON_BY, GameState
from randori.games.contract import BrokenGameError, check_game
from randori.games.object_game import create_game
from randori.games.position import Position

RACE_SOURCE = """\
import random

from randori.games import CHANCE, GameState


class Race(GameState):
    all_moves = ("walk", "gamble")
    all_outcomes = (0, 3)

    def __init__(self, length: int = 6, players: int = 2):
        self.length = length
        self.player_count = players
        self.distances = [0] * players
        self.rules = "a field can have the name of a member of Game"
        self.player = 0
        self.is_rolling = False

    def get_current_player(self):
        return CHANCE if self.is_rolling else self.player

    def list_legal_moves(self):
        return ["gamble", "walk"]

    def play_move(self, move):
        if move == "gamble":
            self.is_rolling = True
        else:
            self.play_outcome(1)

    def get_outcome_probabilities(self):
        return {3: 0.25, 0: 0.75}

    def play_outcome(self, distance):
        self.distances[self.player] += distance
        self.player = (self.player + 1) % self.player_count
        self.is_rolling = False

    def is_terminal(self):
        return max(self.distances) >= self.length

    def get_winner(self):
        return self.distances.index(max(self.distances))

    def get_observation(self, player):
        return [self.distances[player], max(self.distances)]
"""


def load_race(directory, *overrides, source=RACE_SOURCE):
    path = directory / "race.py"
    path.write_text(source)
    return build_game(compose.compose_env_section(str(path), parse_overrides(overrides)))


class Columns(GameState):
    """Drop three stones into three columns. Each stone in the middle column scores 2."""

    all_moves = ((0, 0), (0, 1), (0, 2))
    player_count = 1

    def __init__(self, shape=(2, 3)):
        self.shape = shape
        self.heights = np.zeros(3)

    def get_current_player(self):
        return 0

    def list_legal_moves(self):
        return self.all_moves

    def play_move(self, move):
        self.heights[move[1]] += 1

    def is_terminal(self):
        return self.heights.sum() == 3

    def get_scores(self):
        return [2 * self.heights[1]]

    def get_observation(self, player):
        return np.resize(self.heights, self.shape)

    def list_symmetries(self):
        return [(np.fliplr, lambda move: (0, 2 - move[1]))]


class SecretCoin(GameState):
    """Player 1 sees a coin. Player 0 does not, and wins by guessing it."""

    all_moves = all_outcomes = ("heads", "tails")
    has_hidden_information = True
    coin = guess = None

    def get_current_player(self):
        return 0 if self.coin else CHANCE

    def list_legal_moves(self):
        return self.all_moves

    def play_outcome(self, outcome):
        self.coin = outcome

    def play_move(self, move):
        self.guess = move

    def is_terminal(self):
        return self.guess is not None

    def get_winner(self):
        return int(self.guess != self.coin)

    def get_observation(self, player):
        return [1]

    def format_view(self, player):
        return f"Coin: {self.coin if player else '?'}"


def test_file_gives_game_with_settings_chance_and_winner(tmp_path, rng):
    game = load_race(tmp_path, "env.length=4")
    assert (game.name, game.has_scores, game.observation_shape) == ("Race", False, (2, 1, 1))
    assert game.rule_settings == {"length": 4, "players": 2}
    outcomes, probabilities = game.get_outcomes(game.parse_position("gamble"))
    assert (outcomes.tolist(), probabilities.tolist()) == ([0, 1], [0.75, 0.25])
    state = game.parse_position("walk gamble 3 gamble 0")
    assert state[MOVER] == 1
    assert game.get_object(state).distances == [1, 3]
    assert game.observe(state[None]).ravel().tolist() == [3, 3]
    assert game.play(state[None], [0])[0, RESULT] == WON_BY + 1
    assert check_game(game, 20, 1, rng).capped_count == 0


def test_setting_is_validated_against_constructor_annotation(tmp_path):
    with pytest.raises(RandoriError, match=r"env\.length=long is not allowed"):
        load_race(tmp_path, "env.length=long")


def test_winner_of_three_players_scores_one(tmp_path):
    state = (game := load_race(tmp_path, "env.length=3", "env.players=3")).start(1)[0]
    for action in (0, 0, 1, 1):
        game.rules.play(state, action)
    assert state[RESULT] == SCORED
    assert state[3:6].view(np.float64).tolist() == [0, 0, 1]


def test_playouts_follow_outcome_probabilities_and_move_cap(tmp_path):
    source = RACE_SOURCE.replace("self.length = length", "self.length, self.max_moves = 3, 2")
    game = load_race(tmp_path, source=source)
    states = game.start(2000)
    game.rules.play(states[0], 1)
    states[:] = states[0]
    rng_state = np.zeros(1, np.uint64)
    for state in states:
        game.rules.playout(state, rng_state)
    assert set(states[:, RESULT]) == {WON_BY, DRAWN}
    assert np.mean(states[:, RESULT] == WON_BY) == pytest.approx(0.25, abs=0.03)


def test_objects_are_rebuilt_after_cache_is_cleared(tmp_path):
    game = load_race(tmp_path, "env.length=30")
    states = [game.start(1)[0]]
    for _ in range(40):  # Past two keyframes.
        states.append(states[-1].copy())
        game.rules.play(states[-1], 0)
    game.clear_caches()
    for ply in (40, 33, 32, 31, 16, 5, 0):
        assert game.get_object(states[ply]).distances == [(ply + 1) // 2, ply // 2]


def test_rewards_symmetries_and_move_names(rng):
    game = create_game(Columns)
    assert game.cell_maps.tolist() == [[0, 1, 2, 3, 4, 5], [2, 1, 0, 5, 4, 3]]
    assert game.action_maps.tolist() == [[0, 1, 2], [2, 1, 0]]
    assert game.get_returns(game.parse_position("(0_1) (0_2)")[None]).tolist() == [[2]]
    assert check_game(game, 10, 1, rng).lengths == [3] * 10


@pytest.mark.parametrize(
    ("shape", "expected_shape"),
    [((), (1, 1, 1)), ((6,), (6, 1, 1)), ((2, 3), (1, 2, 3)), ((2, 4, 5, 3), (8, 5, 3))],
)
def test_observation_of_any_shape_becomes_planes(shape, expected_shape):
    assert create_game(Columns, shape=shape).observation_shape == expected_shape


def test_hidden_information_is_shown_only_to_its_player(rng):
    game = create_game(SecretCoin)
    start = Position(game)
    states = [start.play(outcome).state for outcome in ("heads", "tails")]
    assert [game.show_to(state, 0) for state in states] == ["Coin: ?"] * 2
    assert [game.show_to(state, 1) for state in states] == ["Coin: heads", "Coin: tails"]
    assert not game.is_move_visible(start.state, 0)
    assert [game.is_move_visible(states[0], player) for player in (0, 1)] == [True, False]
    assert check_game(game, 10, 1, rng).lengths == [2] * 10


@pytest.mark.parametrize(
    ("old", "new", "line_text", "message"),
    [
        ("+= distance", "+= distanse", "distanse", "in play_outcome: NameError"),
        ('["gamble", "walk"]', '["run"]', "def list_legal", "'run' is not in all_moves"),
        ('["gamble", "walk"]', "[]", "def list_legal", "there is no legal move"),
        ("0: 0.75", "0: 0.7", "def get_outcome_", "probabilities that sum to 1"),
        ("0: 0.75", "1: 0.75", "def get_outcome_", "1 is not in all_outcomes"),
        ("else self.player", "else self.player + 1", "def get_current", "expected 0 to 1"),
        ("return self.distances.index(", "return (", "def get_winner", "index or None, got"),
        ("def get_winner", "def find_winner", "class Race", "must define get_winner or get_sc"),
        ("def is_terminal", "def is_over", "def __init__", "abstract method 'is_terminal'"),
        ("    all_moves =", "    moves =", "def __init__", "no attribute 'all_moves'"),
        ("[self.distances[player], ", "[0] * player + [", "def get_obs", "expected the shape"),
    ],
)
def test_mistake_is_reported_with_file_and_line(old, new, line_text, message, tmp_path, rng):
    assert old in RACE_SOURCE
    source = RACE_SOURCE.replace(old, new)
    line_number = source[: source.index(line_text)].count("\n") + 1
    with pytest.raises(RandoriError, match=re.escape(message)) as error:
        check_game(load_race(tmp_path, source=source), 20, 1, rng)
    assert f"race.py:{line_number}: " in str(error.value)
    assert "\n" not in str(error.value)


def test_mistake_inside_kernel_is_reported_with_file_and_line(tmp_path):
    game = load_race(tmp_path, source=RACE_SOURCE.replace("+= distance", "+= 1 // 0"))
    with pytest.raises(RandoriError, match=r"race\.py:34: in play_outcome: ZeroDivisionError"):
        game.play(game.start(1), [0])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("self.play_outcome(1)", "self.play_outcome(random.randrange(99) / 99)", "the same moves"),
        ("    def get_winner", "    def copy(self):\n        return __import__('copy').copy(self)\n"
         "    def get_winner", "copy must not share mutable fields"),
    ],
)  # fmt: skip
def test_check_game_detects_randomness_and_shared_fields(old, new, message, tmp_path, rng):
    game = load_race(tmp_path, source=RACE_SOURCE.replace(old, new))
    with pytest.raises(BrokenGameError, match=message):
        check_game(game, 20, 1, rng)
