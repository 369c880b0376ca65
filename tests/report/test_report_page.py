"""The report as a browser shows it."""

import re

import pytest

from tests.browser import CHROMIUM_PATH, launch_chromium

pytestmark = pytest.mark.skipif(not CHROMIUM_PATH, reason="needs Chromium")

PHONE_VIEWPORT = {"width": 360, "height": 640}
# Returns the texts of a chart that extend beyond it, and are therefore cut off.
LIST_CLIPPED_TEXTS_SCRIPT = """texts => texts.filter(text => {
    const inner = text.getBoundingClientRect(), outer = text.closest('svg').getBoundingClientRect();
    return inner.left < outer.left || inner.right > outer.right;
}).map(text => text.textContent)"""


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    pages = []

    def open_report(report, **options):
        pages.append(browser.new_page(**options))
        pages[-1].goto(report.path.as_uri())
        return pages[-1]

    yield open_report
    for page in pages:
        page.close()


def get_run_text(page, name):
    return page.locator(".run", has=page.locator(f"h4:text-is('{name}')")).inner_text()


def get_style(locator, name):
    return locator.first.evaluate("(node, name) => getComputedStyle(node)[name]", name)


def get_brightness(locator, name):
    return sum(map(int, re.findall(r"\d+", get_style(locator, name))[:3])) / (3 * 255)


def test_run_leads_with_its_state_error_and_verdict(states_report, open_page):
    page = open_page(states_report)
    assert re.search(
        r"Failed.*became nan.*Did not learn", get_run_text(page, "failed"), re.S | re.I
    )
    assert re.search(r"Finished.*Too short to judge", get_run_text(page, "short"), re.S)
    assert re.search(r"Interrupted.* [1-9][\d,]* steps in", get_run_text(page, "killed"))
    assert re.search(r"(Running|Starting).* [1-9][\d,]* steps in", get_run_text(page, "live"))
    assert "damaged" in page.locator(".skipped").inner_text()
    assert "3 not finished" in page.locator(".alert").first.inner_text()


def test_phone_shows_ranking_without_scrolling(lake_report, open_page):
    page = open_page(lake_report, viewport=PHONE_VIEWPORT)
    labels = page.locator(".ranking .label").all_inner_texts()
    assert labels[0] == "algorithm.gamma=0.99" and len(labels) == 2
    box = page.locator(".ranking .score").last.bounding_box()
    assert box["y"] + box["height"] < PHONE_VIEWPORT["height"]
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORT["width"]
    assert page.locator("svg #band").count() > 0
    assert "the latest checkpoint, at step" in page.locator(".checkpoint").first.inner_text()


@pytest.mark.parametrize(("scheme", "sign"), [("light", 1), ("dark", -1)])
def test_text_and_charts_follow_colour_scheme(scheme, sign, lake_report, open_page):
    page = open_page(lake_report, color_scheme=scheme)
    background = get_brightness(page.locator("body"), "backgroundColor")
    assert sign * (background - get_brightness(page.locator("h2"), "color")) > 0.7
    for text in ("greedy return", "steps"):
        chart_text = page.locator(f"svg text:text-is('{text}')")
        assert sign * (background - get_brightness(chart_text, "fill")) > 0.5


def test_chart_labels_are_whole_and_a_constant_has_its_value(states_report, open_page):
    page = open_page(states_report)
    assert page.locator("svg text").evaluate_all(LIST_CLIPPED_TEXTS_SCRIPT) == []
    epsilon_chart = page.locator("svg", has=page.locator("text:text-is('epsilon')"))
    assert "0.1" in epsilon_chart.locator("[id^=ytick] text").all_text_contents()


def test_value_maps_distinguish_kinds_of_cell(lake_report, states_report, open_page):
    lake = open_page(lake_report).locator(".policy").first
    cliff = open_page(states_report).locator(".policy").first
    cells = lake.locator(".goal"), lake.locator(".hole"), cliff.locator(".cliff")
    assert [cell.all_inner_texts() for cell in cells] == [["G"], ["H"] * 4, ["C"] * 10]
    assert len({get_style(cell, "backgroundColor") for cell in cells}) == 3
    assert cliff.locator("div").nth(36).inner_text().startswith("S")
