"""Every relative link of the manual leads to a file, and to one of its headings if it names one."""

import re
from collections import Counter
from itertools import pairwise
from urllib.parse import unquote, urlsplit

import pytest
from manual.pages import ALL, MARKDOWN, ROOT


def links(path):
    for block in MARKDOWN.parse(path.read_text("utf-8")):
        for token in block.children or ():
            if target := token.attrs.get("href") or token.attrs.get("src"):
                yield target


def anchors(path):
    """As GitHub makes them."""
    tokens, seen = MARKDOWN.parse(path.read_text("utf-8")), Counter()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            anchor = re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def is_broken(link, page):
    parts = urlsplit(link)
    if parts.scheme:
        return False
    target = page.parent / unquote(parts.path) if parts.path else page
    return not target.exists() or bool(parts.fragment and unquote(parts.fragment) not in anchors(target))


@pytest.mark.parametrize("path", ALL, ids=lambda path: path.stem)
def test_no_link_is_broken(path):
    assert [link for link in links(path) if is_broken(link, path)] == []


def test_the_readme_links_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in links(ALL[0])}
    assert [path.name for path in ALL[1:] if path not in linked] == []
