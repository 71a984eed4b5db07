"""The catalogue, its examples and its page in the docs stay in step."""

import re
from pathlib import Path

import pytest
from check.examples import EXAMPLES

import lanewise
from lanewise.core.catalogue import Problem
from lanewise.core.plugins import registry
from lanewise.testing import fake_backend

CASES = {f"{problem.code}-{each.source[1]}": (problem, each) for problem, pair in EXAMPLES.items() for each in pair}


@pytest.mark.parametrize("case", CASES)
def test_example(case, snapshot, tmp_path, monkeypatch):
    problem, example = CASES[case]
    text, language = example.source
    monkeypatch.chdir(tmp_path)
    path = Path("example.py" if language == "python" else "example.ts")
    path.write_text(text, example.encoding)
    for name, content in example.beside.items():
        Path(name).write_text(content)
    with registry.registered(fake_backend), pytest.raises(lanewise.CompileError) as raised:
        lanewise.load(path).k.compile(example.backend)
    assert {diagnostic.code for diagnostic in raised.value.diagnostics} == {problem.code}
    assert str(raised.value).replace(str(tmp_path.resolve()), ".") == snapshot


def test_every_problem_has_an_example_in_each_language_that_can_express_it():
    wanted = {f"{problem.code}-{language}" for problem in Problem for language in ("python", "typescript")}
    assert wanted - CASES.keys() == {"comma-index-python"}


def test_the_docs_list_the_catalogue():
    page = (Path(__file__).parents[2] / "docs" / "diagnostics.md").read_text("utf-8")
    rows = re.findall(r"^\| `([a-z-]+)` \| `([a-z.-]+)` \| \S.* \| \S.* \|$", page, re.MULTILINE)
    assert rows == [(problem.code, problem.capability) for problem in Problem]
