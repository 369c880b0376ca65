"""`randori gtp`, through its stdin and stdout."""

import json
import os
import re
import subprocess
import time

import pytest

from randori.arena.player import create_uct_player
from randori.games.go.game import Go
from randori.gtp.analysis import parse_analysis_request, start_analysis
from randori.gtp.time_control import TimeControl
from tests.cli_runner import run_cli_in_process
from tests.go_positions import DEAD_STONE_SGF, SEKI_SGF
from tests.helpers import (
    CLI_COMMAND,
    REPOSITORY,
    assert_one_line_error,
    run_cli_subprocess,
    run_training,
)


@pytest.fixture(scope="module")
def go_run(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("go") / "run"
    overrides = "stop.steps=300", "evaluation.episodes=2", "algorithm.search.simulations=4"
    run_training(
        run_directory, "env=go7", "algorithm=alphago_zero", "evaluation.gate.games=2", *overrides
    )
    return run_directory


def run_gtp_script(script, *arguments, **options):
    """Check each line's command against the response pattern after `->`, and return stderr."""
    pairs = [line.strip().split(" -> ") for line in script.strip().splitlines()]
    result = run_cli_subprocess(
        "gtp", *arguments, stdin="".join(f"{command}\r\n\n" for command, _ in pairs), **options
    )
    *responses, remainder = result.stdout.split("\n\n")
    assert (result.returncode, remainder) == (0, ""), result.stderr
    for (command, pattern), response in zip(pairs, responses, strict=True):
        assert re.fullmatch(pattern, response.rstrip(" "), re.DOTALL), (command, response)
    return result.stderr


def test_required_commands_return_responses_with_ids_and_errors():
    run_gtp_script(
        r"""
        protocol_version -> = 2
        7 name # a comment -> =7 Randori
        version -> = 0\.17 .*Randori \d.*
        known_command lz-analyze -> = true
        known_command _parse_vertex -> = false
        list_commands -> = protocol_version\n.*\ngenmove\n.*
        8 frobnicate -> \?8 unknown command
        boardsize 25 -> \? unacceptable size
        boardsize x -> \? syntax error
        boardsize 5 -> =
        komi nan -> \? syntax error
        play b -> \? syntax error
        play red A1 -> \? syntax error
        undo -> \? cannot undo
        play BLACK a2 -> =
        play b B1 -> =
        play w A2 -> \? illegal move
        play w A1 -> \? illegal move
        play w J9 -> \? illegal move
        showboard -> = \n.* 2 X \. \. \. \.\n 1 \. X \. \. \.\n   A B C D E
        undo -> =
        play w A1 -> =
        play b pass -> =
        play w pass -> =
        genmove w -> = ([A-E][1-5]|pass)
        clear_board -> =
        showboard -> =[^XO]*
        quit -> =
        """,
        "mcts:50",
    )


def test_handicap_and_scoring_commands():
    run_gtp_script(
        r"""
        fixed_handicap 10 -> \? invalid number of stones
        fixed_handicap 3 -> = D4 Q16 D16
        fixed_handicap 2 -> \? board not empty
        boardsize 9 -> =
        place_free_handicap 2 -> = C3 G7
        clear_board -> =
        set_free_handicap C3 C3 -> \? bad vertex list
        set_free_handicap C3 pass -> \? bad vertex list
        set_free_handicap C3 C5 C7 E3 E5 E7 G3 G5 G7 B2 A2 B3 A3 -> =
        play w A1 -> =
        komi 0.5 -> =
        final_status_list dead -> = A1
        final_score -> = B\+67.5
        """,
        "random",
    )


def test_scoring_and_analysis_commands_follow_the_referee(tmp_path):
    (tmp_path / "seki.sgf").write_text(SEKI_SGF)
    (tmp_path / "dead.sgf").write_text(DEAD_STONE_SGF)
    (tmp_path / "turn.sgf").write_text("(;SZ[5]AB[aa]AW[ee]PL[W])")
    (tmp_path / "illegal.sgf").write_text("(;SZ[5];B[aa];W[bb];B[aa])")
    black_wall = "\n".join(f"play b E{row} -> =" for row in range(4, 10))
    white_wall = "\n".join(f"play w F{row} -> =" for row in range(1, 10))
    run_gtp_script(
        rf"""
        boardsize 9 -> =
        komi 7.5 -> =
        set_free_handicap E1 E2 E3 -> =
        {black_wall}
        {white_wall}
        final_score -> = W\+1.5
        komi 5.25 -> =
        final_score -> = B\+0.75
        loadsgf {tmp_path}/seki.sgf -> = black
        final_score -> = W\+14
        final_status_list dead -> =
        final_status_list seki -> = A8 B8 C8 D8 E8 F8 B9 C9 D9 F9
        final_status_list alive -> = A4 B4 .* G8 G9
        loadsgf {tmp_path}/turn.sgf -> = white
        loadsgf {tmp_path}/illegal.sgf -> \? cannot load file: illegal move 3: A5
        lz-analyze 10 allow w A1 1 avoid w A1 1 -> \? every legal move is excluded
        lz-analyze 10 avoid w A1 -> \? syntax error
        loadsgf {tmp_path}/dead.sgf -> = black
        final_score -> = W\+7.5
        """,
        "mcts:50",
    )


@pytest.mark.parametrize(
    ("arguments", "expected_moves"),
    [
        ("5 allow b A1:B2,F1 1 avoid b A1,B2 2 avoid w F1 1", {"B1", "F1"}),
        ("w interval 5 minmoves 2 allow w A7 1 allow w pass,resign 1", {"A7", "pass"}),
        ("5 allow b A1,pass 1", {"A1"}),  # The pass would lose, though no search can tell.
    ],
)
def test_lz_analyze_searches_only_the_permitted_moves(arguments, expected_moves, rng):
    game = Go(7)
    state = game.replay_history(game.record_format.decode_game(DEAD_STONE_SGF.encode()))[-1]
    request = parse_analysis_request(game, arguments.split(), side=0)
    state = game.copy_with_current_player(state, request.side)
    lines = start_analysis(game, create_uct_player(game, 10, rng), state, request)
    assert set(re.findall(r"info move (\w+)", next(filter(None, lines)))) == expected_moves


def test_convolutional_network_plays_on_another_board_size(tmp_path):
    overrides = "stop.steps=100", "evaluation.episodes=2", "algorithm.search.simulations=2"
    run_training(tmp_path / "run", "env=go5", "network.blocks=1", "network.channels=8", *overrides)
    run_gtp_script(
        """
        boardsize 6 -> =
        play b F6 -> =
        genmove w -> = ([A-F][1-6]|pass)
        """,
        tmp_path / "run",
    )


def test_relative_player_path_is_found_in_the_directory_of_the_controller(go_run, tmp_path):
    """Sabaki changes the engine's working directory, but passes on its own `PWD`."""
    environment = os.environ | {"PWD": str(go_run.parent), "PYTHONPATH": str(REPOSITORY)}
    run_gtp_script("boardsize 7 -> =", go_run.name, cwd=tmp_path, env=environment)
    assert "give an absolute path" in run_cli_in_process("gtp", "missing/run")


def test_genmove_answers_pass_with_pass_in_lost_position():
    run_gtp_script(
        """
        boardsize 5 -> =
        komi 50 -> =
        play w pass -> =
        genmove b -> = pass
        """,
        "mcts:100",
    )


def test_loadsgf_reads_setup_stones_komi_and_a_move_number(tmp_path):
    (tmp_path / "a.sgf").write_text("\ufeff(;SZ[5]KM[2]AB[aa][ab];W[ee](;B[cc];W[])(;B[dd]))")
    (tmp_path / "bad.sgf").write_text("(;SZ[5];B[aa];W[aa])")
    run_gtp_script(
        rf"""
        loadsgf {tmp_path}/a.sgf 2 -> = black
        showboard -> =.* 5 X \. \. \. \.\n 4 X .* 3 \. \. \. \. \.\n.* 1 \. \. \. \. O.*
        loadsgf {tmp_path}/a.sgf -> = black
        loadsgf {tmp_path}/bad.sgf -> \? cannot load file.*
        loadsgf {tmp_path}/missing.sgf -> \? cannot load file.*
        showboard -> =.* 3 \. \. X \. \.\n.*
        """,
        "random",
    )


def test_trained_player_rejects_other_board_size_and_warns_of_other_komi(go_run):
    stderr = run_gtp_script(
        r"""
        boardsize 9 -> \? unacceptable size
        boardsize 7 -> =
        komi 7 -> =
        komi 0.5 -> =
        genmove w -> = ([A-G][1-7]|pass)
        """,
        go_run,
    )
    assert stderr.count("knows only komi 7") == 1


def test_analyze_accepts_gtp_vertices(go_run):
    result = run_cli_subprocess(
        "analyze", go_run, "--json", "env.komi=5.5", stdin="D4 c4 pass\nD4 D4\n"
    )
    first, second = map(json.loads, result.stdout.splitlines())
    assert len(first["policy"]) == 48 and first["move"] in first["policy"]
    assert second["line"] == 2 and "knows only komi" in result.stderr


def test_lz_analyze_streams_until_next_command_and_genmove_obeys_time_limit(go_run):
    command = [*CLI_COMMAND, "gtp", go_run, "--simulations", "200000"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as engine:

        def send_command(line):
            print(line, file=engine.stdin, flush=True)

        send_command("3 lz-analyze B 10")
        assert engine.stdout.readline() == "=3\n"
        entry_pattern = r"info move \w+ visits (\d+) winrate \d+ prior \d+ lcb \d+ order \d+ pv \w+"
        visit_totals = [
            sum(map(int, re.findall(entry_pattern, engine.stdout.readline()))) for _ in range(3)
        ]
        assert 0 < visit_totals[0] < visit_totals[2]
        send_command("time_settings 0 1 1")
        while (line := engine.stdout.readline()) != "\n":
            assert line.startswith("info")
        assert engine.stdout.read(4) == "= \n\n"
        start_time = time.monotonic()
        send_command("genmove b")
        assert engine.stdout.readline().startswith("= ")
        assert time.monotonic() - start_time < 3  # The complete search takes many times longer.


def test_time_control_matches_hand_computed_values():
    assert TimeControl().compute_move_seconds(30) == float("inf")
    time_control = TimeControl(main_seconds=60, period_seconds=20, period_stones=2)
    assert time_control.compute_move_seconds(30) == pytest.approx(0.8 * (2 + 10) - 0.1)
    time_control.record_move(65)
    assert (time_control.remaining_seconds, time_control.remaining_stones) == (15, 2)
    time_control.record_move(5)
    assert time_control.compute_move_seconds(30) == pytest.approx(0.8 * 10 - 0.1)
    time_control.record_move(5)
    assert (time_control.remaining_seconds, time_control.remaining_stones) == (20, 2)
    assert TimeControl(main_seconds=10, period_seconds=0, period_stones=0).compute_move_seconds(
        10
    ) == pytest.approx(0.7)


def test_game_other_than_go_is_rejected():
    result = run_cli_subprocess("gtp", "random", "--env", REPOSITORY / "examples/kuhn_poker.py")
    assert_one_line_error(result, "GTP is for Go, not kuhn_poker; use randori play")
    assert not result.stdout
