"""Serves the board from a thread of the test process, and operates its page."""

import asyncio
import contextlib
import threading

import numpy as np
from aiohttp import web
from playwright.sync_api import expect

from randori.arena.player_factory import PlayerOptions, create_untrained_player
from randori.web.server import create_application
from randori.web.views import BoardApi


@contextlib.contextmanager
def open_board(page, game, player_name, seat=0, player=None, seed=0):
    """Show a new board on `page`, at the person's first turn."""
    rng = np.random.default_rng(seed)
    player = player or create_untrained_player(player_name, game, PlayerOptions(), rng)
    application = create_application(BoardApi(game, player, player_name, seat, False, rng))
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def run_coroutine(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    runner = web.AppRunner(application, handler_cancellation=True, shutdown_timeout=0.1)
    try:
        run_coroutine(runner.setup())
        run_coroutine(web.TCPSite(runner, "127.0.0.1", 0).start())
        page.goto(f"http://127.0.0.1:{runner.addresses[0][1]}")
        expect(page.locator("#message")).to_contain_text("Your move")
        yield
    finally:
        run_coroutine(runner.cleanup())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
        player.close()


def wait_for_human_turn(page, stone_count):
    expect(page.locator(".placed")).to_have_count(stone_count)
    expect(page.locator("#message")).to_contain_text("Your move")


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def load_file(page, name, data):
    buffer = data.encode() if isinstance(data, str) else data
    page.set_input_files("#file", {"name": name, "mimeType": "text/plain", "buffer": buffer})


def save_game(page):
    """Return the text of the file that the page saves."""
    with page.expect_download() as download:
        click_button(page, "Save")
    return download.value.path().read_text()
