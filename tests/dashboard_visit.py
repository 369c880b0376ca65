"""Opens a page of the Ray dashboard, saves a screenshot, and prints the page's text.

Arguments: URL EXPECTED_TEXT SCREENSHOT_PATH
"""

import sys
from pathlib import Path

from browser import launch_chromium

url, expected_text, screenshot_path = sys.argv[1:]
with launch_chromium() as browser:
    token = (Path.home() / ".ray/auth_token").read_text()
    page = browser.new_page(viewport={"width": 1500, "height": 730})
    page.set_default_timeout(90_000)
    page.goto(url)
    page.locator("input[type=password]").fill(token)
    page.keyboard.press("Enter")
    page.get_by_text(expected_text).first.wait_for()
    page.get_by_text(expected_text).first.scroll_into_view_if_needed()
    page.screenshot(path=screenshot_path)
    print(page.inner_text("body"))
