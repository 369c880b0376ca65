"""A seat receives only its own information: in a terminal, in a browser and in a user's player."""

import io
import json
from threading import Event

import numpy as np
import pytest
from playwright.sync_api import expect

import randori
from randori.arena.live_game import LiveGame
from randori.arena.user_player_adapter import UserPlayerAdapter
from randori.cli.terminal_game import TerminalGame
from randori.games import CHANCE
from randori.web.views import BoardApi
from tests.secret_card_game import JACK, KING, QUEEN, FirstAction, SecretCard
from tests.web.board_page import click_button, load_file, open_board, save_game

CHECK, BET = 0, 1


def create_player(game, source=FirstAction):
    return UserPlayerAdapter("opponent", source, game, np.random.default_rng(0))


def create_api(game, source=FirstAction):
    player = create_player(game, source)
    return BoardApi(game, player, "opponent", 0, False, np.random.default_rng(0))


def encode_request(**fields):
    return json.dumps({"id": "a", **fields}).encode()


def test_user_player_receives_the_same_information_for_each_card_of_the_opponent():
    class Recorder(randori.Player):
        def select_action(self, position):
            received.append(position)
            return "check"

    received = []
    for game in (SecretCard(JACK, QUEEN), SecretCard(JACK, KING)):
        live_game = LiveGame(game, create_player(game, Recorder), 0, np.random.default_rng(0))
        while not live_game.describe_ending():
            live_game.play_move(live_game.select_automatic_move())
        information_state = [state for state in received if state.current_player == 0][-1]
        assert information_state.visible_moves == ((CHANCE, "jack"), (0, "check"), (1, "check"))
        assert information_state.observation.tolist() == [[[1, 0, 0]]]
        assert information_state.legal_actions == [CHECK, BET]
        assert information_state.format_action(information_state.parse_move("bet")) == "bet"
        assert str(information_state) == "You hold the jack"
        for name in ("state", "history", "play", "ply", "returns"):
            with pytest.raises(AttributeError, match=f"InformationState, without '{name}'"):
                getattr(information_state, name)


def test_terminal_output_does_not_depend_on_the_card_of_the_opponent(monkeypatch):
    transcripts = []
    for game in (SecretCard(JACK, QUEEN), SecretCard(JACK, KING)):
        monkeypatch.setattr("sys.stdin", io.StringIO("moves\nbet\nhint\nundo\nboast\nquit\n"))
        live_game = LiveGame(game, create_player(game), 0, np.random.default_rng(0))
        output = io.StringIO()
        assert TerminalGame(live_game, False, output).play_game() == "Unfinished"
        assert live_game.list_visible_move_names() == ["jack", "bet", "check"]
        transcripts.append(output.getvalue())
    assert transcripts[0] == transcripts[1]
    for expected_text in ("You hold the jack", "Second player plays check", "has no undo"):
        assert expected_text in transcripts[0]


def test_responses_do_not_depend_on_the_card_of_the_opponent():
    def collect_responses(api):
        moves = api.advance_game(encode_request())
        moves = api.advance_game(encode_request(moves=[*moves, (0, BET)]))
        responses = [moves]
        handlers = (
            api.describe_position,
            lambda body: api.analyze_position(body, Event()),
            api.save_record,
            api.review_game,
            api.advance_game,
        )
        for ply in (*range(6), None):
            for seat in (0, 1):  # A request cannot change the seat of its game.
                for handler in handlers:
                    try:
                        responses.append(handler(encode_request(ply=ply, seat=seat)))
                    except randori.RandoriError as error:
                        responses.append(str(error))
        return responses

    responses = collect_responses(create_api(SecretCard(JACK, QUEEN)))
    assert responses == collect_responses(create_api(SecretCard(JACK, KING)))
    assert responses != collect_responses(create_api(SecretCard(QUEEN, QUEEN)))
    assert responses[0] == [(CHANCE, JACK), (0, BET), (1, CHECK)]


def test_move_cannot_be_retracted_or_played_twice():
    api = create_api(SecretCard())
    first_moves = api.advance_game(encode_request())
    moves = api.advance_game(encode_request(moves=[*first_moves, (0, BET)]))
    for later_moves in ([], [(0, BET)], [(0, CHECK)], [(0, BET), (1, CHECK), (0, 10**30)]):
        assert api.advance_game(encode_request(moves=first_moves + later_moves)) == moves
    with pytest.raises(randori.RandoriError, match="no longer has this game"):
        api.advance_game(encode_request(id="b", moves=moves))


def test_error_of_the_player_is_logged_and_not_sent(caplog):
    class Failing(randori.Player):
        def select_action(self, position):
            raise ValueError(str(position))

    api = create_api(SecretCard(JACK, KING), Failing)
    moves = api.advance_game(encode_request())
    with pytest.raises(randori.RandoriError, match="failed to move") as hint_error_info:
        api.analyze_position(encode_request(), Event())
    with pytest.raises(randori.RandoriError, match="failed to move") as error_info:
        api.advance_game(encode_request(moves=[*moves, (0, BET)]))
    assert "king" in caplog.text and "king" not in f"{hint_error_info.value} {error_info.value}"
    assert api.describe_position(encode_request())["legal"] == []


def test_page_shows_one_seat_and_saves_the_game_only_after_its_end(page):
    game = SecretCard(JACK, KING)
    responses = []
    page.on("response", lambda response: "/api/" in response.url and responses.append(response))
    with open_board(page, game, "opponent", player=create_player(game)):
        expect(page.locator("#text")).to_have_text("You hold the jack")
        click_button(page, "bet")
        expect(page.locator("#played li")).to_have_text(["jack", "bet", "check"])
        expect(page.locator("#score")).to_be_empty()
        expect(page.locator("#undo")).to_have_attribute("aria-disabled", "true")
        click_button(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text("only after its end")
        assert not any("king" in response.text() for response in responses)
        page.reload()
        expect(page.locator("#ply")).to_have_text("3 / 3")
        page.locator("#played li").first.click()
        expect(page.locator("#other-moves button").first).to_have_attribute("aria-disabled", "true")
        expect(page.locator("#resume")).to_be_hidden()

        page.get_by_label("You play").select_option(label="Second player")  # It starts a game.
        expect(page.locator("#played li")).to_have_text(["king", "check"])
        click_button(page, "Previous game")
        expect(page.get_by_label("You play")).to_have_value("0")
        click_button(page, "End")
        expect(page.locator("#ply")).to_have_text("3 / 3")
        click_button(page, "check")
        expect(page.locator("#message")).to_have_text("Second player wins")
        expect(page.locator("#score")).to_have_text("First player 0 · Second player 2")
        record = save_game(page)
        assert json.loads(record)["moves"][:3] == ["jack", "king", "bet"]
        load_file(page, "a.jsonl", record)
        expect(page.locator("#text")).to_have_text("jack against king")
