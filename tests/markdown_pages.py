"""Reads the code blocks, links and headings of the repository's Markdown files."""

import re
from collections import Counter

from markdown_it import MarkdownIt

from tests.helpers import REPOSITORY

PAGE_NAMES = sorted(
    path.relative_to(REPOSITORY).as_posix()
    for pattern in ("*.md", "[!.]*/**/*.md")
    for path in REPOSITORY.glob(pattern)
)


def parse_page(path):
    """Return the page's block and inline tokens as one list, in document order."""
    parser = MarkdownIt("commonmark").enable("table")
    blocks = parser.parse(path.read_text(encoding="utf-8"))
    return [token for block in blocks for token in (block, *(block.children or ()))]


def list_code_blocks(path):
    """Return the language and the text of each fenced code block."""
    return [(token.info, token.content) for token in parse_page(path) if token.type == "fence"]


def list_code_spans(path):
    return [token.content for token in parse_page(path) if token.type == "code_inline"]


def list_link_targets(path):
    """Return the target of each link and image, in Markdown or in HTML."""
    targets = []
    for token in parse_page(path):
        if token.type in ("html_block", "html_inline"):
            targets += re.findall(r'\b(?:href|src)="([^"]*)"', token.content)
        else:
            targets += [value for name, value in token.attrs.items() if name in ("href", "src")]
    return targets


def list_anchors(path):
    """Return the anchor that GitHub generates for each heading."""
    tokens = parse_page(path)
    slug_counts = Counter()
    anchors = []
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            text = "".join(child.content for child in tokens[index + 1].children)
            slug = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            anchors.append(f"{slug}-{slug_counts[slug]}" if slug_counts[slug] else slug)
            slug_counts[slug] += 1
    return anchors
