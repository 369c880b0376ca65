"""User-defined players, and OpenSpiel's bots."""

import json
import runpy

import numpy as np
import pytest

import randori
from randori.games.tictactoe import TicTacToe
from tests.cli_runner import run_cli_in_process
from tests.helpers import REPOSITORY, solve_game

ALPHA_BETA_PATH = REPOSITORY / "examples/alpha_beta_player.py"
AlphaBeta = runpy.run_path(ALPHA_BETA_PATH)["AlphaBeta"]
SPIEL_GAME = "openspiel:tic_tac_toe"


def write_player(directory, statement):
    path = directory / "mine.py"
    path.write_text(
        "import randori\n"
        "class Mine(randori.Player):\n"
        "    def select_action(self, position):\n"
        "        if position.ply != 3: return position.legal_actions[0]\n"
        f"        {statement}\n"
    )
    return path


def test_alpha_beta_at_full_depth_plays_optimally(rng):
    states, action_values = solve_game(TicTacToe())
    indices = rng.choice(len(states), 200, replace=False)
    analyses = randori.load(AlphaBeta(depth=9), env="tictactoe").analyze(states[indices])
    actions = [int(analysis["move"]) - 1 for analysis in analyses]
    assert np.array_equal(action_values[indices, actions], action_values[indices].max(axis=1))


def test_alpha_beta_wins_a_game_with_extra_turns():
    env = REPOSITORY / "examples/dots_and_boxes.py"
    result = randori.match(AlphaBeta(depth=4), "random", env=env, games=10)
    assert result["wins"] > result["losses"]


def test_alpha_beta_averages_over_chance_outcomes():
    """The first player is at 4 of 6, and the second at 5: only a roll can win."""
    agent = randori.load(AlphaBeta(depth=3), env=f"{REPOSITORY / 'tests/toy_games.py'}:DiceRace")
    assert agent.act("step step step step step step step roll hit") == "roll"


def test_file_is_a_player_in_match_and_eval(tictactoe_run, capsys):
    options = "--games", 4, "--simulations", 0, "--json"
    assert run_cli_in_process("match", f"{ALPHA_BETA_PATH}:AlphaBeta", tictactoe_run, *options) == 0
    assert json.loads(capsys.readouterr().out)["game"] == "tictactoe"
    assert run_cli_in_process("eval", tictactoe_run, "--anchor", ALPHA_BETA_PATH, *options) == 0
    assert json.loads(capsys.readouterr().out)["anchor"] == str(ALPHA_BETA_PATH)


@pytest.mark.parametrize(
    ("statement", "expected_text"),
    [
        ("return position.history[0]", "returned the illegal move"),
        ("return '0'", "returned the illegal move '0' (legal: "),
        ("pass", "returned the illegal move None"),
        ("return 1 / 0", "raised ZeroDivisionError('division by zero') (mine.py, line 5)"),
        ("position.play(99)", "failed: 99 is not a legal move at ply 3 (mine.py, line 5)"),
    ],
)
def test_failure_names_the_player_the_game_and_the_ply(statement, expected_text, tmp_path):
    path = write_player(tmp_path, statement)
    message = run_cli_in_process("match", path, "random", "--env", "tictactoe", "--games", 2)
    assert message.startswith(f"randori: game 2: {path} {expected_text}")
    assert 'at ply 3 of tictactoe, after "' in message and "\n" not in message


def test_player_cannot_change_the_state_of_the_match():
    class Mutating(randori.Player):
        def select_action(self, position):
            name = position.format_action(position.legal_actions[0])
            position.state[:] = 0
            return name

    class ReadOnly(randori.Player):
        def select_action(self, position):
            return position.legal_actions[0]

    results = [
        randori.match(player, "random", env="tictactoe") for player in (Mutating, ReadOnly())
    ]
    assert results[0] == results[1]


def test_incomplete_class_is_rejected(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text("import randori\nclass Mine(randori.Player): pass")
    with pytest.raises(randori.RandoriError, match=r"mine\.py must define select_action"):
        randori.load(path, env="tictactoe")


def test_openspiel_bots_play_by_name_class_and_instance():
    pyspiel = pytest.importorskip("pyspiel")
    from open_spiel.python.algorithms import mcts
    from open_spiel.python.bots.uniform_random import UniformRandomBot

    random_state = np.random.RandomState(0)
    evaluator = mcts.RandomRolloutEvaluator(1, random_state)
    bot = mcts.MCTSBot(
        pyspiel.load_game("tic_tac_toe"), 2, 50, evaluator, random_state=random_state
    )
    for players in ((bot, UniformRandomBot), ("openspiel:mcts:200", "openspiel:uniform_random")):
        result = randori.match(*players, env=SPIEL_GAME, games=20, processes=1)
        assert result["wins"] >= 13 and result["losses"] <= 2


def test_openspiel_bot_plays_a_game_with_chance():
    pytest.importorskip("pyspiel")
    agent = randori.load("openspiel:mcts:200", env="openspiel:pig(winscore=6)")
    assert agent.act("roll 5") == "stop"  # Outcome 5 is a six, so stopping wins.


def test_bot_in_a_file_is_informed_of_the_moves_of_its_game(tmp_path):
    pytest.importorskip("pyspiel")
    path = tmp_path / "bot.py"
    path.write_text(
        "import pyspiel\n"
        "class Tracker(pyspiel.Bot):\n"
        "    def __init__(self, player_id):\n"
        "        pyspiel.Bot.__init__(self)\n"
        "        self.player_id = player_id\n"
        "    def restart(self): self.actions = []\n"
        "    def inform_action(self, state, player_id, action): self.actions.append(action)\n"
        "    def step(self, state):\n"
        "        assert self.actions == state.history()\n"
        "        return state.legal_actions(self.player_id)[0]\n"
    )
    assert randori.match(path, "random", env=SPIEL_GAME, games=6)["distinct_games"] == 6


@pytest.mark.parametrize(
    ("name", "env", "expected_text"),
    [
        ("openspiel:mcts:9", "tictactoe", "needs --env openspiel:NAME"),
        ("openspiel:mcts:9", "openspiel:kuhn_poker", "would receive the hidden information"),
        ("openspiel:random", SPIEL_GAME, "no bot 'random'; did you mean 'uniform_random'"),
    ],
)
def test_invalid_bot_is_rejected(name, env, expected_text):
    pytest.importorskip("pyspiel")
    with pytest.raises(randori.RandoriError, match=expected_text):
        randori.load(name, env=env)
