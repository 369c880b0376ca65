"""A page in real Chromium, which fails its test on a script error or an external request."""

import pytest
from playwright.sync_api import expect

from tests.browser import CHROMIUM_PATH, launch_chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM_PATH:
        pytest.skip("needs Chromium")
    with launch_chromium() as launched_browser:
        yield launched_browser


@pytest.fixture
def page(browser):
    errors = []

    def record_external_request(request):
        if not request.url.startswith("http://127.0.0.1"):
            errors.append(request.url)

    with browser.new_page(viewport={"width": 1280, "height": 800}) as new_page:
        new_page.on("pageerror", lambda error: errors.append(error))
        new_page.on("request", record_external_request)
        yield new_page
    assert not errors
