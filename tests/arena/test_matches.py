"""Matches, Elo ratings and external GTP engines."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from sgfmill import sgf, sgf_moves

from randori.arena.elo import estimate_elo_difference, fit_ratings
from randori.arena.match import Match, play_match, score_games
from randori.arena.player import RandomPlayer, create_uct_player
from randori.arena.player_factory import PlayerOptions, open_players
from randori.games.connect4 import ConnectFour
from randori.games.go.game import Go
from randori.games.othello import Othello
from tests.helpers import CLI_COMMAND, assert_one_line_error, run_cli_subprocess

GNUGO = shutil.which("gnugo") or shutil.which("gnugo", path="/usr/games")
GRHINO = shutil.which("gtp-rhino", path="/usr/games")


def make_scripted_player(behaviour):
    return "gtp:" + shlex.join(
        [sys.executable, str(Path(__file__).parent.parent / "scripted_engine.py"), behaviour]
    )


def run_match(*arguments):
    result = run_cli_subprocess("match", *arguments, "--json")
    assert result.stdout, result.stderr
    return json.loads(result.stdout) | {"status": result.returncode}


def test_elo_difference_matches_hand_computed_values_and_is_finite_at_100_to_0():
    assert estimate_elo_difference(73, 3, 23)[0] == pytest.approx(400 * np.log10(75 / 25))
    assert estimate_elo_difference(49, 1, 49) == pytest.approx((0, -67.7, 67.7), abs=0.1)
    elo, low, high = estimate_elo_difference(100, 0, 0)
    assert 500 < low < elo < high < 1500


def test_fit_ratings_recovers_known_ratings(rng):
    ratings = np.array([0, 100, 300, 250])
    points = 1000 / (1 + 10 ** ((ratings[None] - ratings[:, None]) / 400)) * (1 - np.eye(4))
    points[0, 2] = points[2, 0] = 0
    elo, low, high = fit_ratings(points, rng).T
    assert elo == pytest.approx(ratings, abs=1)
    assert (
        (low[1:] < ratings[1:]).all() and (ratings[1:] < high[1:]).all() and (high - low).max() < 60
    )


@pytest.mark.parametrize("game", [ConnectFour(), Othello(), Go(5)], ids=lambda game: game.name)
def test_openings_vary_sides_swap_and_search_beats_random_player(game, rng):
    match = play_match(game, (create_uct_player(game, 200, rng), RandomPlayer(game, rng)), 40, rng)
    assert sum(match.result_counts) == 40 and match.score > 0.85
    assert np.array_equal(match.moves[::2, :2], match.moves[1::2, :2])
    assert len(np.unique(match.moves[:, :3], axis=0)) >= 20
    assert len(np.unique(match.moves, axis=0)) == 40


def test_self_play_match_counts_repeated_games_once(connect4_run):
    with open_players([str(connect4_run)], PlayerOptions(0), np.random.default_rng(0)) as (
        game,
        (player,),
    ):
        match = play_match(game, (player, player), 200, np.random.default_rng(0))
    assert match.score == 0.5 and len(np.unique(match.moves, axis=0)) == 100


def test_saved_games_replay_in_sgfmill_to_the_same_results(tmp_path):
    for _ in range(2):
        result = run_match(
            "mcts:20", "random", "--env", "go5", "env.komi=3.5", "--games", 4, "--sgf", tmp_path
        )
    winners = []
    for path in sorted(tmp_path.iterdir()):
        game = sgf.Sgf_game.from_bytes(path.read_bytes())
        board, moves = sgf_moves.get_setup_and_moves(game)
        for colour, point in (move for move in moves if move[1]):
            board.play(*point, colour)
        margin = board.area_score() - game.get_komi()
        assert game.get_root().get("RE") == f"{'BW'[margin < 0]}+{abs(margin):g}"
        winners.append(game.get_player_name(game.get_winner()))
    assert len(winners) == 8 and winners[4:].count("mcts:20") == result["wins"]


@pytest.mark.parametrize(("behaviour", "expected_text"), [("hang", "hangs"), ("exit", "died")])
def test_engine_timeout_or_exit_is_reported(behaviour, expected_text):
    result = run_cli_subprocess(
        "match", "random", make_scripted_player(behaviour), "--env", "go5", "--timeout", 2
    )
    assert_one_line_error(result, expected_text, "genmove")
    assert not result.stdout


@pytest.mark.parametrize("behaviour", ["illegal", "unparsable"])
def test_illegal_move_is_reported_and_not_counted_as_win(behaviour):
    result = run_match("random", make_scripted_player(behaviour), "--env", "go9", "--games", 4)
    assert (result["status"], result["wins"], len(result["failures"])) == (1, 0, 4)
    assert "B played an illegal move" in result["failures"][0]


def test_resignation_counts_as_loss():
    result = run_match(make_scripted_player("resign"), "random", "--env", "go5", "--games", 4)
    assert (result["status"], result["losses"], result["resigned"]) == (0, 4, 4)


def test_dead_stones_are_removed_only_against_external_engine(rng):
    game = Go(7, komi=0.5)
    line = "D1 E1 D2 E2 D3 E3 D4 E4 D5 E5 D6 E6 D7 E7 B2 G2 B6 G6 A4 G4 C4 F4 B4 A7 pass pass"
    opponent = RandomPlayer(game, rng)
    for is_external, expected_lead in ((False, 20 - 22 - 0.5), (True, 28 - 21 - 0.5)):
        opponent.is_external = is_external
        state, moves = game.parse_line(line)
        match = Match(game, state[None], moves[None], np.array([[0, 1]]))
        score_games(game.referee, match, (RandomPlayer(game, rng), opponent), rng)
        assert match.leads == {0: expected_lead}
        assert match.result_counts[0] == (expected_lead > 0)


@pytest.mark.skipif(not GNUGO, reason="needs GNU Go")
def test_gnu_go_beats_a_random_player_without_capturing_its_dead_stones():
    engine = f"gtp:{GNUGO} --mode gtp --level 1 --chinese-rules --positional-superko"
    assert run_match(engine, "random", "--env", "go7", "--games", 4)["wins"] == 4


@pytest.mark.skipif(not GRHINO, reason="needs GRhino")
def test_grhino_plays_othello_with_implicit_passes():
    result = run_match(f"gtp:{GRHINO} -l 1", "random", "--env", "othello", "--games", 20)
    assert result["failures"] == [] and result["wins"] >= 16


def test_randori_gtp_engine_plays_match():
    engine = "gtp:" + shlex.join([*CLI_COMMAND, "gtp", "mcts:200"])
    assert run_match(engine, "random", "--env", "go5", "--games", 2)["wins"] == 2


def test_eval_rates_checkpoints_on_one_scale(tictactoe_run):
    options = "--json", "--simulations", 0, "--anchor", "random", "--games", 200
    first, *_, last = json.loads(run_cli_subprocess("eval", tictactoe_run, *options).stdout)[
        "ratings"
    ]
    assert first["steps"] == 0 and first["interval"][1] < last["interval"][0] < last["elo"]


@pytest.mark.parametrize(
    ("arguments", "expected_text"),
    [
        (["random", "--env", "othello"], "plays connect4, not othello"),
        (["gtp:true"], "plays Go"),
        (["mcts:0"], "mcts:N"),
        (["random", "--sgf", "games"], "connect4 has no record format"),
        (["random", "env.komi=3"], "unknown setting 'env.komi'"),
    ],
)
def test_invalid_match_arguments_are_rejected(connect4_run, arguments, expected_text, tmp_path):
    assert_one_line_error(
        run_cli_subprocess("match", connect4_run, *arguments, cwd=tmp_path), expected_text
    )
