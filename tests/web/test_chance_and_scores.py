"""`randori play` in games with chance, scores and other than two players."""

import io
import json
import re

import pytest
from playwright.sync_api import expect

from randori import RandoriError
from randori.arena.interactive import describe_ending, format_score
from randori.arena.live_game import LiveGame
from randori.arena.player import RandomPlayer
from randori.games import RESULT, SCORED, set_score
from randori.games.go.game import Go
from randori.games.history import MoveHistory
from randori.web.requests import decode_request
from tests.cli_runner import run_cli_in_process
from tests.helpers import REPOSITORY
from tests.toy_games import ROLL, Collector, DiceRace, ThreePlayerNim
from tests.web.board_page import click_button, load_file, open_board, save_game

TOY_GAMES_PATH = REPOSITORY / "tests/toy_games.py"


@pytest.fixture
def play_in_terminal(monkeypatch, capsys):
    """A function that returns the JSON result of `randori play`, and its messages."""

    def run_command(player, class_name, *options, stdin=""):
        monkeypatch.setattr("sys.stdin", io.StringIO(stdin))
        env = f"{TOY_GAMES_PATH}:{class_name}"
        assert run_cli_in_process("play", player, "--env", env, "--json", *options) == 0
        output, messages = capsys.readouterr()
        return json.loads(output), messages

    return run_command


def test_terminal_shows_outcomes_scores_and_expected_score(play_in_terminal):
    stdin = "left\nleft\nleft\nhint\nleft\n"
    summary, messages = play_in_terminal("mcts:50", "Collector", stdin=stdin)
    outcomes = summary["moves"][::2]
    assert re.findall(r"Chance: (\w+)", messages) == outcomes
    rewards = [1000 if outcome == "heads" else 100 for outcome in outcomes]
    assert summary["scores"] == [sum(rewards)]
    assert summary["result"] == f"The final score is {sum(rewards):,}"
    assert f"Score: {sum(rewards[:3]):,}\n" in messages
    assert f"Hint: {'left' if outcomes[3] == 'heads' else 'right'}." in messages
    expected_score = re.search(r"expected final score is ([\d,.]+)\.", messages)[1]
    assert 550 < float(expected_score.replace(",", "")) - sum(rewards[:3]) <= 1000


def test_watched_player_finishes_the_game_and_seed_fixes_the_outcomes(play_in_terminal):
    summary, _ = play_in_terminal("mcts:400", "Collector", "--watch", "--seed", 3)
    assert summary["scores"] == [4000]
    assert play_in_terminal("mcts:400", "Collector", "--watch", "--seed", 3)[0] == summary


def test_person_takes_the_third_seat(play_in_terminal):
    summary, messages = play_in_terminal("random", "ThreePlayerNim", "--side", 3, stdin="1\n1\n")
    assert messages.startswith("You are Third player.")
    assert "First player plays" in messages and "Second player plays" in messages
    assert summary["moves"][2] == "1" and sorted(summary["scores"]) == [0, 0, 1]
    message = run_cli_in_process("play", "random", "--env", "tictactoe", "--side", 3)
    assert message == "randori: --side must be at most 2 in tictactoe, got 3"


def test_undo_does_not_roll_the_dice_again(rng):
    game = DiceRace()
    outcomes_by_game = []
    for _ in range(30):
        live_game = LiveGame(game, RandomPlayer(game, rng), 0, rng)
        outcomes_by_game.append(set())
        for _ in range(5):
            live_game.play_move(ROLL)
            live_game.play_move(live_game.select_automatic_move())
            outcomes_by_game[-1].add(live_game.history.moves[-1][1])
            assert live_game.undo_move() and not live_game.history.moves
    assert set(map(frozenset, outcomes_by_game)) == {frozenset({0}), frozenset({1})}


@pytest.mark.parametrize(
    ("scores", "expected_text"),
    [
        ([1, 2, 3], "Third player wins"),
        ([2, 2, 2], "A draw"),
        ([5, -5, 5], "First player and Third player have the highest score"),
    ],
)
def test_ending_names_the_players_with_the_highest_score(scores, expected_text):
    game = ThreePlayerNim()
    state = game.start(1)[0]
    state[RESULT] = SCORED
    for player, score in enumerate(scores):
        set_score(state, player, score)
    assert describe_ending(game, MoveHistory(), state).text == expected_text


def test_scores_have_at_most_two_decimals():
    scores = [0, -0.001, 100, 1.5, -2.346, 20_000]
    assert list(map(format_score, scores)) == ["0", "0", "100", "1.5", "-2.35", "20,000"]


@pytest.mark.parametrize(
    "body", [b'{"moves": [[2, 0]]}', b'{"setup": [[-1, 0]]}', b'{"next_player": 7}', b'{"seat": 2}']
)
def test_request_with_invalid_player_is_rejected(body):
    with pytest.raises(RandoriError, match="is from 0 to 1"):
        decode_request(Go(5), body)


def test_page_rolls_dice_and_reviews_undoes_saves_and_opens_them(page):
    with open_board(page, DiceRace(), "mcts:16"):
        click_button(page, "roll")
        expect(page.locator("#recent li").nth(2)).to_be_visible()
        expect(page.locator("#message")).to_contain_text("Your move, after")
        expect(page.locator("#recent .outcome").first).to_have_text(re.compile("hit|miss"))
        names = page.locator("#played li").all_inner_texts()
        click_button(page, "Undo")
        expect(page.locator("#ply")).to_have_text(f"0 / {len(names)}")
        click_button(page, "Forward")
        expect(page.locator("#message")).to_have_text("Chance to move")
        expect(page.locator("#other-moves button")).to_have_text(["miss25%", "hit75%"])
        click_button(page, "Back")
        expect(page.locator("#message")).to_have_text("Your move")
        click_button(page, "roll")  # The same move gets the same outcome.
        expect(page.locator("#ply")).to_have_text(f"{len(names)} / {len(names)}")
        assert json.loads(save_game(page))["moves"] == names

        load_file(page, "a.jsonl", '{"moves": "step roll"}')
        expect(page.locator("#message")).to_have_text("Choose the chance outcome")
        page.get_by_role("button", name="miss").click()
        expect(page.locator("#played li")).to_have_text(["step", "roll", "miss"])
        page.wait_for_function("() => document.querySelector('.curve')?.points.length === 3")


def test_one_player_game_is_played_with_arrow_keys_and_then_watched(page):
    with open_board(page, Collector(), "mcts:400"):
        expect(page.locator("#score")).to_have_text("Score 0")
        expect(page.locator("#rate-title")).to_have_text("Expected final score")
        expect(page.locator("#rate")).to_have_text(re.compile(r"[1-4],\d{3}"))
        is_heads = page.locator("#recent .outcome").inner_text() == "heads"
        page.keyboard.press("ArrowRight" if is_heads else "ArrowLeft")
        expect(page.locator("#score")).to_have_text("Score 100")
        page.get_by_label("You play").select_option(label="No side (watch)")
        expect(page.locator("#message")).to_have_text("The final score is 3,100")
        assert json.loads(save_game(page))["returns"] == [3100]


def test_page_seats_the_person_third_and_draws_a_curve_for_each_player(page):
    with open_board(page, ThreePlayerNim(), "mcts:16", seat=2):
        expect(page.locator("#recent li")).to_have_count(2)
        expect(page.locator("#score")).to_have_text(
            "First player 0 · Second player 0 · Third player 0"
        )
        expect(page.locator("#chart .curve")).to_have_count(3)
        record = json.loads(save_game(page))
        assert record["players"] == ["Randori", "Randori", "Human"]
        load_file(page, "a.jsonl", json.dumps(record | {"moves": "1 2 1 1 2"}))
        expect(page.locator("#message")).to_have_text("Second player wins")
        expect(page.locator("#about")).to_contain_text("Human (Third player)")
