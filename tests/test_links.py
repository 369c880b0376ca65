"""Checks that every relative link and anchor in the Markdown files resolves."""

from urllib.parse import unquote, urlsplit

import pytest

from tests.helpers import REPOSITORY
from tests.markdown_pages import PAGE_NAMES, list_anchors, list_link_targets


def find_broken_links(page_path):
    broken_links = []
    for target in list_link_targets(page_path):
        url = urlsplit(target)
        if url.scheme:
            continue
        path = page_path.parent / unquote(url.path) if url.path else page_path
        anchor = unquote(url.fragment)
        if not path.exists() or (anchor and anchor not in list_anchors(path)):
            broken_links.append(target)
    return broken_links


@pytest.mark.parametrize("page_name", PAGE_NAMES)
def test_relative_links_resolve(page_name):
    assert find_broken_links(REPOSITORY / page_name) == []


def test_missing_files_and_anchors_are_detected(tmp_path):
    (tmp_path / "other.md").write_text("# The `gtp` command (Go)\n## Notes\n## Notes\n")
    (tmp_path / "page.md").write_text(
        "# Title\n"
        "[a](#title) [b](other.md#the-gtp-command-go) [c](other.md#notes-1)\n"
        "[d](https://example.invalid/missing) `[e](in-code.md)`\n"
        "[f](#absent) [g](other.md#title) ![h](absent.png)\n\n"
        '<img src="absent.svg">\n\n'
        "| Page |\n|---|\n| [i](absent.md) |\n"
    )
    expected = ["#absent", "other.md#title", "absent.png", "absent.svg", "absent.md"]
    assert find_broken_links(tmp_path / "page.md") == expected
