"""docs/language.md: its samples run, and its tables agree with the compiler's."""

import re
import runpy
import sys
from pathlib import Path

import pytest

import lanewise
from lanewise.core.intrinsics import GPU

PAGE = (Path(__file__).parents[2] / "docs/language.md").read_text(encoding="utf-8")
# Each sample is a whole file, and its first line names it.
SAMPLES = {name: text for text, name in re.findall(r"^```\w+\n(\S+ (\S+)\n.*?)^```", PAGE, re.MULTILINE | re.DOTALL)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in SAMPLES.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    sys.modules.pop("saxpy", None)


def test_every_sample_is_named():
    assert len(SAMPLES) == len(re.findall(r"^```\w", PAGE, re.MULTILINE))


@pytest.mark.parametrize("name", [name for name in SAMPLES if name.endswith(".py")])
def test_a_python_sample_passes_its_own_assertions(folder, name):
    runpy.run_path(str(folder / name))


@pytest.mark.parametrize("name", [name for name in SAMPLES if name.endswith(".ts")])
def test_a_typescript_sample_compiles(folder, name):
    assert re.search(r"export const (\w+)", SAMPLES[name])[1] in dir(lanewise.load(folder / name))


def test_the_sample_trace_is_what_a_launch_prints(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)
    runpy.run_path("traced.py")
    assert f"```\n{capsys.readouterr().out}```" in PAGE


def test_each_member_of_gpu_is_described():
    described = set(re.findall(r"`(?:gpu\.)?(\w+)[`(]", PAGE))
    assert GPU.keys() <= described
