"""A policy-gradient player of Kuhn poker, in `analyze`, in Python and in `play`."""

import io
import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import randori
from randori.arena.live_game import LiveGame
from randori.arena.player_factory import PlayerOptions, open_players
from randori.cli.terminal_game import TerminalGame
from tests.helpers import REPOSITORY, run_cli_subprocess, run_training
from tests.web.board_page import click_button, open_board, save_game

# The first player holds the same card in the first two deals, and another in the third.
DEALS = (["K", "Q"], ["K", "A"], ["Q", "A"])


@pytest.fixture(scope="module")
def kuhn_run(tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("kuhn") / "run"
    env = REPOSITORY / "examples/kuhn_poker.py"
    overrides = "algorithm=ppo", "stop.steps=8000", "evaluation.episodes=2"
    run_training(run_directory, f"env={env}", *overrides)
    return run_directory


@pytest.fixture(scope="module")
def player(kuhn_run):
    with open_players([str(kuhn_run)], PlayerOptions(), np.random.default_rng(0)) as (_, players):
        yield players[0]


def create_live_game(player, seed):
    return LiveGame(player.game, player, 0, np.random.default_rng(seed))


def find_seed(player, deal):
    """Return a seed whose first game starts with the cards `deal`."""
    for seed in range(100):
        live_game = create_live_game(player, seed)
        for _ in deal:
            live_game.play_move(live_game.select_automatic_move())
        if live_game.game.get_object(live_game.state).cards == deal:
            return seed
    raise AssertionError(f"no seed deals {deal}")


def test_analysis_depends_only_on_the_card_of_the_seat_to_move(kuhn_run):
    lines = ["K Q", "K A", "Q A", "Q K bet", "A K bet", "Q A bet", "K"]
    result = run_cli_subprocess("analyze", kuhn_run, "--json", stdin="\n".join(lines))
    *analyses, error = map(json.loads, result.stdout.splitlines())
    estimates = [(analysis["policy"], analysis["value"]) for analysis in analyses]
    assert estimates[0] == estimates[1] != estimates[2]
    assert estimates[3] == estimates[4] != estimates[5]
    assert list(analyses[3]["policy"]) == ["fold", "call"]
    assert error["outcomes"] == {"Q": 0.5, "A": 0.5}


def test_agent_samples_its_moves_from_its_policy(kuhn_run):
    agent = randori.load(kuhn_run)
    observations = [agent.parse_position(" ".join(deal)).observation.tolist() for deal in DEALS]
    assert observations[0] == observations[1] != observations[2]
    analyses = agent.analyze(["K Q"] * 2000)
    bet_fraction = np.mean([analysis["move"] == "bet" for analysis in analyses])
    assert 0 < bet_fraction < 1
    assert bet_fraction == pytest.approx(analyses[0]["policy"]["bet"], abs=0.04)


def test_terminal_hint_depends_only_on_the_card_of_the_person(player, monkeypatch):
    transcripts = []
    for deal in DEALS:
        monkeypatch.setattr("sys.stdin", io.StringIO("hint\n"))
        output = io.StringIO()
        TerminalGame(create_live_game(player, find_seed(player, deal)), False, output).play_game()
        transcripts.append(re.sub(r"Hint: \w+", "", output.getvalue()))  # That move is sampled.
    assert transcripts[0] == transcripts[1] != transcripts[2]
    assert re.search(r"Cards: K \?.*further score.*Probabilities: ", transcripts[0], re.S)


def test_page_depends_only_on_the_card_of_the_person(page, player):
    page_texts = []
    for deal in DEALS:
        with open_board(page, player.game, "kuhn", player=player, seed=find_seed(player, deal)):
            page.get_by_label("Overlay").select_option("prior")
            expect(page.locator("#other-moves small")).to_have_count(2)
            expect(page.locator("#rate")).not_to_be_empty()
            page_texts.append(page.locator("body").inner_text())
            page.get_by_role("button", name="bet").click()
            expect(page.locator("#message")).to_contain_text("wins")
            assert json.loads(save_game(page))["moves"][:2] == deal
            click_button(page, "New game")
            expect(page.locator("#ply")).to_have_text("1 / 1")
    assert page_texts[0] == page_texts[1] != page_texts[2]
