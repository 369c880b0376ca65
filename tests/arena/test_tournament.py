"""Tournaments, saved match games, and the sequential test."""

import json
import math

import numpy as np
import pytest
from scipy.optimize import minimize

import randori
from randori.arena.sprt import PAIR_SCORES, SequentialTest, count_pair_scores
from randori.games import json_lines
from randori.games.tictactoe import TicTacToe
from tests.cli_runner import run_cli_in_process
from tests.helpers import REPOSITORY

DOTS_AND_BOXES = str(REPOSITORY / "examples/dots_and_boxes.py")


def test_tournament_prints_cross_table_that_agrees_with_its_json(capsys):
    arguments = "match", "random", "mcts:200", "--env", "gomoku", "mcts:20", "--games", 30
    arguments += "env.size=5", "env.line=4"
    assert run_cli_in_process(*arguments, "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert result["settings"] == {"size": 5, "line": 4}
    anchor, strong, weak = result["ratings"]
    assert (anchor["elo"], anchor["games"]) == (0, 60)
    assert 0 < weak["interval"][0] < weak["elo"] < strong["elo"] < strong["interval"][1]
    assert sum(rating["points"] for rating in result["ratings"]) == 90

    assert run_cli_in_process(*arguments) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:4]]
    assert [row[1] for row in rows] == ["mcts:200", "mcts:20", "random"]
    expected_cells = ["{wins}-{draws}-{losses}".format(**pair) for pair in result["pairs"]]
    assert [*rows[2][-2:], rows[0][-2]] == expected_cells


def test_processes_play_the_same_games_as_one_process(tmp_path):
    """A test fixes the batch size. The game and a player are files that each process must load."""
    player_path = tmp_path / "first_action.py"
    player_path.write_text(
        "import os, pathlib, randori\n"
        "class FirstAction(randori.Player):\n"
        "    def select_action(self, position):\n"
        f"        pathlib.Path({str(tmp_path)!r}, f'{{os.getpid()}}.pid').touch()\n"
        "        return position.legal_actions[0]\n"
    )
    options = {"env": DOTS_AND_BOXES, "games": 64, "sprt": (0, 1)}
    for count in (2, 1):
        path = tmp_path / f"{count}.jsonl"
        randori.match(player_path, "random", processes=count, save=path, **options)
    assert (tmp_path / "1.jsonl").read_bytes() == (tmp_path / "2.jsonl").read_bytes()
    assert len(list(tmp_path.glob("*.pid"))) > 1


def test_saved_games_replay_to_the_results_of_the_match(tmp_path):
    path = tmp_path / "games.jsonl"
    result = randori.match("mcts:30", "random", env="tictactoe", games=20, save=path)
    records = [json_lines.decode_record(line) for _, line in json_lines.read_lines(path)]
    returns = [record.returns[record.players.index("mcts:30")] for record in records]
    assert [returns.count(value) for value in (1, 0, -1)] == [
        result[key] for key in ("wins", "draws", "losses")
    ]
    for record in records:
        final_state = json_lines.replay_record(TicTacToe(), record).states[-1]
        assert randori.Position(TicTacToe(), final_state).returns == record.returns
        assert record.random_plies == [0, 1] and record.policies[:2] == [None, None]
        assert all(
            move in policy
            for move, policy in zip(record.moves[2:], record.policies[2:], strict=True)
        )


def test_save_replaces_only_a_file_of_games(tmp_path):
    path = tmp_path / "metrics.jsonl"
    path.write_text('{"steps": 1}\n')
    with pytest.raises(randori.RandoriError, match="is not a JSON Lines file of games"):
        randori.match("random", "random", env="tictactoe", save=path)


@pytest.mark.parametrize(
    ("players", "expected_hypothesis"),
    [(("mcts:50", "random"), "H1"), (("random", "mcts:50"), "H0")],
)
def test_sequential_test_stops_a_decided_pair(players, expected_hypothesis):
    result = randori.match(*players, env="connect4", games=2000, sprt=(0, 100), processes=1)
    assert result["sprt"]["accepted"] == expected_hypothesis
    assert abs(result["sprt"]["llr"]) >= result["sprt"]["bound"] == round(math.log(19), 3)
    assert result["wins"] + result["draws"] + result["losses"] == 32


def test_pairs_of_games_are_counted_by_mean_score():
    scores = np.array([1, 0, 0.5, 0.5, 1, 0.5, 0, 0, np.nan, 1, 1])
    assert count_pair_scores(scores).tolist() == [1, 0, 2, 1, 0]


def test_log_likelihood_ratio_of_decisive_pairs_is_binomial():
    """At +190.8 Elo the mean score is 3/4. The constrained fits put no weight between 0 and 1."""
    test = SequentialTest(0, 400 * math.log10(3))
    expected_ratio = 30 * math.log(0.75 / 0.5) + 10 * math.log(0.25 / 0.5)
    ratio = test.compute_log_likelihood_ratio(np.array([10, 0, 0, 0, 30]))
    assert ratio == pytest.approx(expected_ratio, abs=0.01)


def test_log_likelihood_ratio_matches_a_general_optimiser():
    counts = np.array([5, 20, 40, 30, 9])

    def maximize_log_likelihood(elo):
        mean = 1 / (1 + 10 ** (-elo / 400))
        constraint = {"type": "eq", "fun": lambda p: [p.sum() - 1, p @ PAIR_SCORES - mean]}
        options = {"bounds": [(1e-6, 1)] * 5, "constraints": constraint, "tol": 1e-10}
        return -minimize(lambda p: -counts @ np.log(p), np.full(5, 0.2), **options).fun

    expected_ratio = maximize_log_likelihood(20) - maximize_log_likelihood(-5)
    ratio = SequentialTest(-5, 20).compute_log_likelihood_ratio(counts)
    assert ratio == pytest.approx(expected_ratio, abs=1e-4)


@pytest.mark.parametrize(("elo", "wrong_hypothesis"), [(0, "H1"), (50, "H0")])
def test_simulated_error_rate_is_at_most_5_percent(elo, wrong_hypothesis, rng):
    test = SequentialTest(0, 50)
    decisions = []
    for _ in range(300):
        counts = np.zeros(5)
        while not (decision := test.select_hypothesis(counts)):
            counts += count_pair_scores(rng.random(32) < 1 / (1 + 10 ** (-elo / 400)))
        decisions.append(decision)
    assert 0 < decisions.count(wrong_hypothesis) <= 0.07 * 300


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [({"sprt": (5, 0)}, "ELO0 < ELO1"), ({"games": 0}, "games must be"), ({"env": 3}, "env takes")],
)
def test_invalid_options_are_rejected(options, expected_text):
    with pytest.raises(randori.RandoriError, match=expected_text):
        randori.match("random", "random", **({"env": "tictactoe"} | options))
