"""`randori.load` and `agent.analyze`."""

import io
import json
import shlex
import sys

import numpy as np
import psutil
import pytest

import randori
from tests.helpers import REPOSITORY, run_cli_subprocess

POSITIONS = ["", "5", "1425", "159"]


def test_analysis_equals_the_output_of_the_command(tictactoe_run):
    arguments = "analyze", tictactoe_run, "--simulations", 30, "--json"
    output = run_cli_subprocess(*arguments, stdin="\n".join(POSITIONS)).stdout
    analyses = randori.load(tictactoe_run, seed=0).analyze(POSITIONS, simulations=30)
    assert analyses == [json.loads(line) for line in io.StringIO(output)]
    assert sum(analyses[0]["visits"].values()) == 30


def test_principal_variation_follows_a_forced_win(tictactoe_run):
    """After 1, 2, 5 and 9, X makes two threats with 4 or 7, and wins on the move after."""
    agent = randori.load(tictactoe_run, simulations=200)
    analysis = agent.analyze("1259")
    variation = analysis["principal_variation"]
    assert (analysis["value"], variation[0]) == (1, analysis["move"]) and variation[0] in "47"
    analysis = agent.analyze("")
    assert len(analysis["principal_variation"]) > 2
    assert analysis["visits"][analysis["move"]] >= max(analysis["visits"].values()) / 5
    agent.parse_position(" ".join(analysis["principal_variation"]))


def test_every_form_of_a_position_gives_the_same_analysis(tictactoe_run):
    agent = randori.load(tictactoe_run, simulations=0)
    expected = agent.analyze("12")
    assert expected["principal_variation"] == [expected["move"]]
    assert not any(expected["visits"].values())
    state = agent.game.parse_position("12")
    position = agent.parse_position("1").play("2")
    assert agent.analyze(state) == agent.analyze(position) == expected
    assert agent.analyze(state[None]) == agent.analyze(iter([position])) == [expected]
    assert agent.act(state) == expected["move"]
    assert agent.value(position) == pytest.approx(expected["value"], abs=1e-4)
    assert agent.analyze([]) == []


def test_openspiel_state_is_a_position():
    pyspiel = pytest.importorskip("pyspiel")
    state = pyspiel.load_game("tic_tac_toe").new_initial_state()
    for action in (0, 3, 1, 4):
        state.apply_action(action)
    assert randori.load("mcts:100", env="openspiel:tic_tac_toe").act(state) == "x(0_2)"
    with pytest.raises(randori.RandoriError, match="of openspiel:tic_tac_toe, not tictactoe"):
        randori.load("random", env="tictactoe").analyze(state)


@pytest.mark.parametrize(
    ("positions", "expected_text"),
    [
        (["1", "11"], r"positions\[1\]: move 2 \(1\) is illegal"),
        ("14253", "the game is over"),
        (np.zeros(2, np.int64), "int64 array of shape"),
        ([4, 5], r"positions\[0\]: a position is a string of moves"),
    ],
)
def test_invalid_position_is_rejected(positions, expected_text):
    with pytest.raises(randori.RandoriError, match=expected_text):
        randori.load("random", env="tictactoe").analyze(positions)


def test_agents_bring_their_game_and_simulations_to_a_match(tictactoe_run):
    agent = randori.load(tictactoe_run, simulations=0)
    expected = randori.match(tictactoe_run, "mcts:9", simulations=0, games=40)
    assert randori.match(agent, "mcts:9", games=40) == expected
    go_agent = randori.load("random", env="go5", env_settings={"komi": 2.5})
    assert randori.match("random", go_agent, games=2)["settings"] == {"size": 5, "komi": 2.5}


def test_closing_an_agent_ends_its_engine():
    command = [sys.executable, str(REPOSITORY / "tests/scripted_engine.py"), "resign"]
    earlier_children = set(psutil.Process().children())
    with randori.load(f"gtp:{shlex.join(command)}", env="go5") as agent:
        (engine,) = set(psutil.Process().children()) - earlier_children
        with pytest.raises(randori.RandoriError, match="no legal move"):
            agent.analyze("C3")
    assert not engine.is_running()
