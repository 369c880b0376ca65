"""`randori play`, in a terminal and in real Chromium."""

import contextlib
import json
import subprocess
import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from randori.games.go.sgf.game_record import read_sgf
from tests.helpers import CLI_COMMAND, REPOSITORY, compose_config, run_cli_subprocess
from tests.web.board_page import wait_for_human_turn


def test_terminal_handles_hint_undo_and_invalid_moves(tictactoe_run):
    input_text = "undo\nz\n1\n1\nhint\nundo\n5\nquit\n"
    result = run_cli_subprocess("play", tictactoe_run, "--seed", 0, "--json", stdin=input_text)
    moves = json.loads(result.stdout)["moves"]
    assert len(moves) == 2
    assert moves[0] == "5"
    for expected_text in (
        "nothing to undo",
        "'z' is not a move",
        "'1' is illegal here",
        "O plays 5",
        "Hint: ",
    ):
        assert expected_text in result.stderr
    result = run_cli_subprocess("play", tictactoe_run, "--seed", 0, stdin="1\n2\n4\n6\n8\n9\n7\n")
    assert result.stdout.endswith("O wins.\n")


@pytest.mark.parametrize(
    ("env", "line", "expected_rows"),
    [
        ("tictactoe", "15", ["X 2 3", "4 O 6", "7 8 9"]),
        ("connect4", "112", ["O . . . . . .", "X X . . . . .", "1 2 3 4 5 6 7"]),
        (
            "othello",
            "f5",
            [
                "5 . . . X X X . .",
                "6 . . . . . . . .",
                "7 . . . . . . . .",
                "8 . . . . . . . .",
                "a b c d e f g h",
            ],
        ),
        ("go5", "A1 B2", ["2 . O . . .", "1 X . . . .", "A B C D E"]),
        ("gomoku env.size=5", "a1 b2", ["2 . O . . .", "1 X . . . .", "a b c d e"]),
    ],
)
def test_boards_are_drawn_with_their_coordinates(env, line, expected_rows):
    game = compose_config(*f"env={env}".split()).env
    text = game.show(game.parse_position(line))
    actual_rows = [row.strip() for row in text.splitlines()]
    assert actual_rows[-len(expected_rows) :] == expected_rows


@contextlib.contextmanager
def start_board_server(*arguments):
    command = [*CLI_COMMAND, "play", *map(str, arguments), "--web", "--port", "0", "--seed", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[2]
        finally:
            server.kill()


def test_connect_four_works_with_mouse_keyboard_and_narrow_viewport(page, connect4_run):
    with start_board_server(connect4_run) as url:
        page.goto(url)
        wait_for_human_turn(page, 0)
        page.get_by_label("Strength").select_option("100")
        wait_for_human_turn(page, 0)
        page.get_by_role("button", name="1, empty").click()
        wait_for_human_turn(page, 2)
        page.keyboard.press("ArrowRight")
        page.keyboard.press("Enter")
        wait_for_human_turn(page, 4)
        assert page.locator("#played li").all_inner_texts()[::2] == ["1", "2"]
        page.keyboard.press("u")
        wait_for_human_turn(page, 2)

        page.get_by_label("Overlay").select_option("visits")
        expect(page.locator(".figure").first).to_be_visible()
        assert sum(map(int, page.locator(".figure").all_text_contents())) == 100
        page.get_by_label("Overlay").select_option("prior")
        percentages = [int(text[:-1]) for text in page.locator(".figure").all_text_contents()]
        assert sum(percentages) == pytest.approx(100, abs=7)
        page.get_by_role("button", name="Hint").click()
        expect(page.locator("#message")).to_contain_text(
            page.locator("#expected li").first.inner_text()
        )
        assert len(page.locator("#chart .curve").get_attribute("points").split()) >= 3

        page.set_viewport_size({"width": 360, "height": 700})
        page.reload()
        wait_for_human_turn(page, 2)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.get_by_role("button", name="New game").click()
        wait_for_human_turn(page, 0)
        page.get_by_label("You play").select_option(label="Yellow")
        wait_for_human_turn(page, 1)


def test_go_loads_and_saves_sgf_without_rendering_its_html(page, tmp_path):
    (tmp_path / "a.sgf").write_text("(;SZ[5]KM[2]PB[<img src=x>]AB[aa][bb];W[cc];W[dd])")
    (tmp_path / "b.sgf").write_text("(;SZ[9];B[aa])")
    with start_board_server("mcts:20", "--env", "go5") as url:
        page.goto(url)
        wait_for_human_turn(page, 0)
        page.set_input_files("#file", tmp_path / "b.sgf")
        expect(page.get_by_role("alert")).to_contain_text("9x9")
        page.set_input_files("#file", tmp_path / "a.sgf")
        expect(page.locator(".placed")).to_have_count(4)
        page.get_by_role("button", name="C3, White").click(force=True)
        expect(page.get_by_role("alert")).to_contain_text("C3 is not a legal move")
        for count in (3, 4):
            page.get_by_role("button", name="pass").click()
            expect(page.locator("#played li")).to_have_count(count)
        expect(page.locator("#message")).to_contain_text("wins by")
        with page.expect_download() as download:
            page.get_by_role("button", name="Save").click()
        saved = read_sgf(download.value.path())
        loaded = read_sgf(tmp_path / "a.sgf")
        assert (saved.komi, saved.setup, saved.moves[:2]) == (2, loaded.setup, loaded.moves)
        assert saved.result.winner and not page.locator("img").count()


def test_game_without_drawing_is_shown_as_text_with_buttons(page, tmp_path):
    source = (REPOSITORY / "examples/dots_and_boxes.py").read_text()
    (tmp_path / "dots.py").write_text(source.replace('f"   {letters}"', '"<b>dots</b>"'))
    with start_board_server("random", "--env", tmp_path / "dots.py") as url:
        page.goto(url)
        page.get_by_role("button", name="b1").click()
        expect(page.locator("#other-moves button")).to_have_count(10)
        expect(page.locator("#text")).to_contain_text("<b>dots</b>")


def test_server_rejects_foreign_host_foreign_origin_and_invalid_moves():
    def get_status(url, body=b"{}", **headers):
        try:
            return urllib.request.urlopen(urllib.request.Request(url, body, headers)).status
        except urllib.error.HTTPError as error:
            return error.code

    with start_board_server("random", "--env", "tictactoe") as url:
        api_url = f"{url}/api/position"
        assert get_status(api_url) == get_status(api_url, Origin=url) == 200
        for headers in (
            {"Host": "example.com"},
            {"Origin": "http://example.com"},
            {"Origin": "null"},
        ):
            assert get_status(api_url, **headers) == get_status(url, None, **headers) == 403
        for body in (b"{", b'{"moves": [[0, 99]]}', b'{"moves": [[0, 1], [1, 1]]}'):
            assert get_status(api_url, body) == 400
