"""`randori analyze`."""

import json
import subprocess

import pytest

from tests.helpers import CLI_COMMAND, REPOSITORY, assert_one_line_error, run_cli_subprocess


def run_analyze(*arguments, stdin):
    result = run_cli_subprocess("analyze", *arguments, "--json", stdin=stdin)
    return result, [json.loads(line) for line in result.stdout.splitlines()]


def test_responses_follow_input_order(connect4_run):
    result, responses = run_analyze(
        connect4_run, "--simulations", 50, stdin="121212\n\n12121\n444444"
    )
    assert result.returncode == 0 and len(responses) == 4
    assert (responses[0]["move"], responses[0]["value"]) == ("1", 1)
    assert sum(responses[1]["policy"].values()) == pytest.approx(1, abs=1e-4)
    assert responses[2]["move"] == "1"
    assert list(responses[3]["policy"]) == list("123567")


def test_byte_order_mark_and_crlf_do_not_change_responses(connect4_run):
    expected = run_analyze(connect4_run, stdin="4453\n12\n")[1]
    assert run_analyze(connect4_run, stdin="\ufeff4453 \r\n1, 2\r\n")[1] == expected


def test_invalid_lines_are_reported_by_number_and_others_are_analyzed():
    result, responses = run_analyze(
        "mcts:20", "--env", "connect4", stdin="48\n4\n1111111\n1212121\n"
    )
    assert result.returncode == 1
    assert ["move" in response for response in responses] == [False, True, False, False]
    assert result.stderr.splitlines() == [
        "randori: line 1: '8' is not a move of connect4",
        "randori: line 3: move 7 (1) is illegal",
        "randori: line 4: the game is over",
    ]


def test_line_includes_outcomes_and_value_is_the_expected_final_score():
    """After three rewards of 100, the last move earns 100 or 1,000."""
    env = f"{REPOSITORY / 'tests/toy_games.py'}:Collector"
    line = "heads right " * 3
    result, (analysis, error, _) = run_analyze(
        "mcts:400", "--env", env, stdin=f"{line}tails\n{line}\nleft\n"
    )
    assert analysis["move"] == "right" and 1200 < analysis["value"] <= 1300
    assert error["outcomes"] == {"heads": 0.5, "tails": 0.5}
    assert result.stderr.splitlines() == [
        "randori: line 2: a chance outcome comes next; append one of: heads tails",
        "randori: line 3: 'left' is not a chance outcome of collector",
    ]


def test_response_is_written_before_end_of_input(tictactoe_run):
    command = [*CLI_COMMAND, "analyze", next(tictactoe_run.glob("checkpoints/best*"))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"1425\n")
        process.stdin.flush()
        assert process.stdout.readline().startswith(b"move 3  value +1.00")


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["nowhere"], "neither a run directory nor a checkpoint"),
        ([REPOSITORY / "README.md"], "not a Randori checkpoint"),
        ([__file__], "must define one class, a Player"),
        (["random"], "--env"),
        (["mcts:x", "--env", "connect4"], "mcts:N"),
        (["random", "--simulations", "-1"], "whole number"),
    ],
)
def test_invalid_arguments_give_one_line_error(arguments, expected_text):
    assert_one_line_error(run_cli_subprocess("analyze", *arguments), expected_text)
