"""Finds a page's samples. test_samples.py has the conventions."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
ALL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MARKDOWN = MarkdownIt("commonmark").enable("table")
GPU = re.compile(r"<!-- needs:.*\bgpu\b")

RUN = ("python", "sh", "console", "ts", "js", "c", "html")
OUTPUT = ("text", "json", "")
_NOTE = re.compile(r"<!-- (needs|file|not run): (\S.*?) -->\s*", re.DOTALL)
_FILE = re.compile(r"(?:#|//|<!--) ([\w./-]*\.\w+)(?: -->)?\n")
_IMPORTS_LANEWISE = re.compile(r'from "(lanewise|@tsonic/gpu[^"]*)"')


class PageError(Exception):
    pass


@dataclass
class Sample:
    place: str
    language: str
    text: str
    file: str | None
    needs: set[str]
    output: str | None = None

    @property
    def has_kernels(self):
        return self.language == "ts" and bool(_IMPORTS_LANEWISE.search(self.text))


def samples(path):
    found, last = [], None
    for place, token, notes in _blocks(path.name, path.read_text("utf-8")):
        language, text = token.info.strip(), token.content
        file = notes.get("file") or ((named := _FILE.match(text)) and named[1])
        if "not run" in notes:
            last = None
        elif file or language in RUN:
            last = Sample(place, language, text, file, set(notes.get("needs", "").split()))
            last.needs |= _implied_needs(last)
            found.append(last)
        elif language not in OUTPUT:
            raise PageError(f"{place}: nothing runs a `{language}` block. Name its file, or say why it is not run")
        elif last and last.language in RUN and last.language != "console":
            last.output, last = text, None
        else:
            raise PageError(f"{place}: no sample prints this. Add one above it, or say why it is not run")
    return found


def _implied_needs(sample):
    if sample.language in ("ts", "js"):
        return {"node"} if sample.has_kernels else {"node", "wgsl"}
    return {"c": {"cc", "cuda"}, "html": {"node", "chromium"}}.get(sample.language, set())


def _blocks(name, text, first_line=1):
    notes = {}
    for token in MARKDOWN.parse(text):
        line = first_line + (token.map[0] if token.map else 0)
        place, is_html = f"{name}:{line}", token.type == "html_block"
        if token.type == "fence":
            yield place, token, notes
            notes = {}
        elif is_html and (note := _NOTE.fullmatch(token.content)):
            notes[note[1]] = note[2]
        elif notes:
            raise PageError(f"{place}: the comment above must be directly above a block")
        elif token.type == "code_block" or (is_html and "<pre" in token.content):
            raise PageError(f"{place}: a code block must be fenced, so that it is run")
        elif is_html and "```" in token.content:
            yield from _blocks(name, token.content.strip().removeprefix("<!--").removesuffix("-->"), line)
