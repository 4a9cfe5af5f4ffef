"""Every relative link and anchor in the Markdown leads somewhere."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
FOLDERS = ("benchmarks", "configs", "docs", "examples", "infra", "tests", "workflows")
PAGES = sorted([*ROOT.glob("*.md"), *(p for name in FOLDERS for p in (ROOT / name).rglob("*.md"))])
MARKDOWN = MarkdownIt("commonmark").enable("table")


@cache
def blocks_of(page):
    return MARKDOWN.parse(page.read_text())


def links_of(page):
    spans = [span for block in blocks_of(page) for span in block.children or ()]
    return [link for span in spans if (link := span.attrGet("href") or span.attrGet("src"))]


def anchors_of(page):
    """Names the headings as GitHub does, which numbers those that repeat."""
    blocks, seen = blocks_of(page), Counter()
    for index, block in enumerate(blocks):
        if block.type == "heading_open":
            title = "".join(span.content for span in blocks[index + 1].children)
            name = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


def broken_links(page):
    for link in links_of(page):
        parts = urlsplit(link)
        if parts.scheme:
            continue
        target = page.parent / unquote(parts.path) if parts.path else page
        anchor = unquote(parts.fragment)
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_its_links_resolve(page):
    assert list(broken_links(page)) == []


def test_the_readme_lists_every_page_of_the_manual():
    pages = {f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")}
    assert pages - set(links_of(ROOT / "README.md")) == set()


def test_a_missing_file_or_heading_is_found(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# 1. `Run` it\n\n```sh\n# comment\n```\n\n| a |\n| - |\n| [x](b.md) ![x](c.png) |\n\n"
        "[x](#1-run-it) [x](a.md#comment) `[x](d.md)` [x](https://example.com/e.md)\n"
    )
    assert list(broken_links(page)) == ["b.md", "c.png", "a.md#comment"]
