"""The browser board in real Chromium: review, scoring, files, settings and external engines."""

import gzip
import json
import re
import shlex
import sys

import pytest
from playwright.sync_api import expect

from randori.games.connect4 import ConnectFour
from randori.games.go.game import Go
from randori.games.go.sgf.game_record import parse_first_game
from randori.games.othello import Othello
from tests.go_positions import DEAD_STONE_SGF
from tests.helpers import REPOSITORY
from tests.web.board_page import click_button, load_file, open_board, save_game, wait_for_human_turn

ENGINE_COMMAND = shlex.join([sys.executable, str(REPOSITORY / "tests/scripted_engine.py")])
HANDICAP_SGF = (
    r"(;SZ[7]KM[0.5]HA[2]PB[<b>Kuro\]</b>]PW[白]BR[3k]DT[2020-01-02]RE[W+Time]AB[bb][ff]"
    ";W[dd];B[bf];W[fb];B[cc];W[ee];B[cd])"
)


def wait_for_ply(page, ply, move_count):
    expect(page.locator("#ply")).to_have_text(f"{ply} / {move_count}")


def test_loaded_game_is_reviewed_in_both_directions_and_saved_with_its_information(page):
    with open_board(page, Go(7), "mcts:16"):
        load_file(page, "a.sgf", HANDICAP_SGF)
        wait_for_ply(page, 6, 6)
        expect(page.locator("#about")).to_have_text(
            "<b>Kuro]</b> (Black) against 白 (White) · W+Time"
        )
        expect(page.locator("#score")).to_have_text("komi 0.5 · handicap 2")
        page.wait_for_function("() => document.querySelector('.curve')?.points.length === 7")
        for name, ply in (("Undo", 5), ("Back", 4), ("Forward", 5), ("Start", 0), ("End", 6)):
            click_button(page, name)
            wait_for_ply(page, ply, 6)
            expect(page.locator(".placed")).to_have_count(2 + ply)
        chart_width = page.locator("#chart").bounding_box()["width"]
        page.locator("#chart").click(position={"x": 0.21 * chart_width, "y": 20})
        wait_for_ply(page, 2, 6)
        page.keyboard.press("ArrowRight")
        wait_for_ply(page, 3, 6)
        page.locator("#played li").first.click()
        wait_for_ply(page, 1, 6)
        saved, loaded = (
            parse_first_game(text.encode()) for text in (save_game(page), HANDICAP_SGF)
        )
        assert (saved.moves, saved.setup, saved.handicap) == (loaded.moves, loaded.setup, 2)
        assert saved.properties == loaded.properties | {"RU": "Chinese"}

        click_button(page, "A1, empty")  # A variation has no result, and replaces no game.
        wait_for_ply(page, 2, 2)
        assert "RE[" not in save_game(page)
        click_button(page, "Previous game")
        wait_for_ply(page, 1, 6)
        click_button(page, "Forward")
        wait_for_ply(page, 2, 6)
        click_button(page, "Play from here")
        wait_for_ply(page, 3, 3)


def test_new_game_is_reversible_and_settings_survive_reload_without_trapping_keyboard(page):
    with open_board(page, ConnectFour(), "mcts:16"):
        click_button(page, "4, empty")
        wait_for_human_turn(page, 2)
        page.get_by_label("You play").focus()
        page.keyboard.press("n")
        wait_for_human_turn(page, 0)
        page.get_by_label("Strength").select_option("100")
        page.get_by_label("Overlay").select_option("visits")
        expect(page.locator(".cell:focus")).to_have_count(1)
        page.reload()
        wait_for_human_turn(page, 0)
        expect(page.get_by_label("Strength")).to_have_value("100")
        expect(page.get_by_label("Overlay")).to_have_value("visits")
        page.keyboard.press("r")
        wait_for_human_turn(page, 2)
        page.keyboard.press("u")
        wait_for_ply(page, 0, 2)
        click_button(page, "4, empty")  # The same move again gets the same reply.
        wait_for_ply(page, 2, 2)

        load_file(page, "a.jsonl", '{"moves": "123"}')
        expect(page.locator("#message")).to_have_text("Yellow to move")
        expect(page.get_by_label("You play")).to_have_value("0")
        click_button(page, "New game")
        wait_for_human_turn(page, 0)


def test_expected_line_is_empty_during_search(page):
    with open_board(page, ConnectFour(), "mcts:16"):
        expect(page.locator("#expected li").first).to_be_visible()
        page.route("**/api/analyze", lambda route: None)  # No search ends from now on.
        click_button(page, "4, empty")
        expect(page.locator("#message")).to_have_text("Thinking…")
        assert page.locator("#expected li").count() == 0


def test_losing_pass_is_not_valued_as_win_and_click_toggles_dead_group(page):
    with open_board(page, Go(7), "mcts:400"):
        load_file(page, "a.sgf", DEAD_STONE_SGF.replace("KM[0.5]", "KM[6.25]"))
        wait_for_ply(page, 1, 1)
        expect(page.locator("#expected li").first).to_be_visible()
        assert page.locator("#expected li").first.inner_text() != "pass"
        assert int(page.locator("#rate").inner_text().rstrip("%")) < 30
        page.keyboard.type("bfh")  # The hint is requested before the position has loaded.
        expect(page.locator("#message")).to_have_text(re.compile(r"Black to move: try [A-G]\d"))
        click_button(page, "pass")
        expect(page.locator("#message")).to_have_text("White wins by 13.25")
        expect(page.locator("#score")).to_have_text("Black 21 · White 28 + 6.25 komi")
        expect(page.locator(".territory.side-0")).to_have_count(10)
        expect(page.locator(".territory.side-1")).to_have_count(15)
        click_button(page, "G1, Black, dead")  # It then makes eight points around it neutral.
        expect(page.locator("#message")).to_have_text("White wins by 3.25")
        assert "RE[W+3.25]" in save_game(page)
        click_button(page, "G1, Black")
        expect(page.locator(".dead")).to_have_count(1)
        click_button(page, "C4, Black")
        expect(page.locator(".dead")).to_have_count(12)


@pytest.mark.parametrize("viewport", [(1280, 800), (360, 640)])
def test_error_is_in_viewport_and_numbers_illegal_move(page, viewport):
    page.set_viewport_size(dict(zip(("width", "height"), viewport, strict=True)))
    with open_board(page, Go(7), "random"):
        page.get_by_role("button", name="Open").scroll_into_view_if_needed()
        load_file(page, "a.sgf", "(;SZ[7];B[aa];W[bb];B[aa])")
        expect(page.get_by_role("alert")).to_contain_text("illegal move 3: A7")
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport[0]
        load_file(page, "a.sgf", "(;SZ[7]AB[aa]AW[bb]PL[W])")
        expect(page.locator("#message")).to_have_text("White to move")
        expect(page.get_by_role("alert")).to_be_hidden()


def test_resignation_of_external_engine_survives_reload_and_is_saved(page):
    with open_board(page, Go(7), f"gtp:{ENGINE_COMMAND} resign"):
        click_button(page, "D4, empty")
        expect(page.locator("#message")).to_have_text("White resigns")
        page.route("**/api/analyze", lambda route: route.abort())  # It is not asked again.
        page.reload()
        expect(page.locator("#message")).to_have_text("White resigns")
        assert "RE[B+R]" in save_game(page)


def test_dead_engine_is_reported_and_restarted_on_retry(page, tmp_path):
    behaviour_path = tmp_path / "behaviour"
    behaviour_path.write_text("exit")
    script = f"exec {ENGINE_COMMAND} $(cat {shlex.quote(str(behaviour_path))})"
    with open_board(page, Go(7), f"gtp:sh -c {shlex.quote(script)}"):
        click_button(page, "D4, empty")
        expect(page.locator("#message")).to_have_text("White failed to move")
        expect(page.get_by_role("alert")).to_contain_text("died")
        behaviour_path.write_text("C3")
        click_button(page, "Retry")
        expect(page.locator("#message")).to_have_text("Your move, after C3")


def test_othello_shows_disc_count_and_explains_forced_pass(page):
    with open_board(page, Othello(), "random"):
        expect(page.locator("#score")).to_have_text("Black 2 · White 2")
        load_file(page, "a.jsonl", '{"moves": "d3c3b3b2f5a3a1c1"}')
        expect(page.locator("#message")).to_have_text("Black has no legal move, and must pass")
        expect(page.locator("#score")).to_have_text("Black 8 · White 4")
        page.keyboard.press("p")
        expect(page.locator("#message")).to_contain_text("Black had no legal move, and passed")


def test_json_lines_games_are_opened_by_number_and_winning_line_is_marked(page):
    games = [
        {"moves": "44", "players": ["a", "b"], "returns": [-1, 1], "termination": "resignation"},
        {"moves": "1122334"},
    ]
    data = gzip.compress("\n\n".join(map(json.dumps, games)).encode())
    with open_board(page, ConnectFour(), "random"):
        load_file(page, "games.jsonl.gz", data)
        expect(page.locator("#about")).to_have_text("a (Red) against b (Yellow) · Red resigns")
        saved = json.loads(save_game(page))
        assert saved == saved | games[0] | {"moves": ["4", "4"]}
        game_number = page.get_by_label("Game in the file")
        game_number.fill("2")
        game_number.press("Enter")
        expect(page.locator("#message")).to_have_text("Red wins")
        expect(page.locator(".winning")).to_have_count(4)
        game_number.fill("3")
        game_number.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("has no game 3")
