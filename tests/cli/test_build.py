import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from driver.samples import PYTHON, python_map, write

from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import CONTRACT_VERSION, Artifact, Artifacts, Plugin

BUILD = "build k.py --backend simulator --host python --out out"


def contents(folder):
    files = sorted(Path(folder).rglob("*"))
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in files}


@pytest.fixture(autouse=True)
def source(command):
    write(Path("k.py"), python_map("x[i]"))


@pytest.mark.parametrize("backend", ["simulator", "triton"])
def test_equal_input_gives_equal_output_wherever_it_lies(command, tmp_path, backend):
    write(Path("a/lib/acts.py"), f"{PYTHON}@device\ndef neg(v: float) -> float: return -v\n")
    write(Path("a/k.py"), python_map("neg(x[i])", "from lib.acts import neg"))
    shutil.copytree("a", "b/c")
    command(f"build a/k.py --backend {backend} --host python --out one")
    command(f"build '{tmp_path}/b/c/k.py' --backend {backend} --host python --out two/deeper")
    assert contents("one") == contents("two/deeper")
    assert b'"lib/acts.py"' in contents("one")["k/_compiled/1-f.ir.json"]


def test_a_rebuild_replaces_its_own_files_and_no_others(command):
    command(f"{BUILD} --name old")
    write(Path("out/notes.txt"), "mine")
    write(Path("out/old/_launcher.py"), "edited")
    write(Path("k.py"), python_map("x[i] + 1"))
    command(BUILD)
    command(BUILD)
    command(BUILD.replace("--out out", "--out fresh"))
    assert contents("out") == contents("fresh") | {"notes.txt": b"mine", "old": False, "old/_launcher.py": b"edited"}


@pytest.mark.parametrize("built", [False, True])
@pytest.mark.parametrize("name", ["pyproject.toml", "k/__init__.py", ".lanewise-build.json"])
def test_a_file_that_it_did_not_write_stops_the_build(command, name, built):
    if built:
        command(BUILD)
    write(Path("out", name), "mine")
    before = contents("out")
    assert name in command(BUILD, 2)
    assert contents("out") == before


def test_a_failure_leaves_no_output(command):
    write(Path("k.py"), python_map("wrong"))
    assert "unknown-name" in command(BUILD, 1)
    assert not Path("out").exists()
    write(Path("k.py"), python_map("x[i]"))
    write(Path("out/k"), "a file where the package would go")
    command(BUILD, 2)
    assert list(contents("out")) == ["k"]


def test_an_interrupted_rebuild_restores_the_last_one(command, monkeypatch):
    command(BUILD)
    before, real, moves = contents("out"), Path.replace, iter(range(100))

    def interrupted(path, target):
        if next(moves) == 5:
            raise KeyboardInterrupt
        return real(path, target)

    write(Path("k.py"), python_map("x[i] + 1"))
    monkeypatch.setattr(Path, "replace", interrupted)
    command(f"{BUILD} --name other", 130)
    assert contents("out") == before


@pytest.mark.parametrize(
    ("artifacts", "files", "words"),
    [
        ("text", {}, "gave str in place of Artifacts"),
        (Artifacts("odd", (Artifact(".txt", "text"),)), {}, "each an Artifact of bytes"),
        (Artifacts("odd", ()), {"a.txt": "text"}, "must give a mapping"),
        (Artifacts("odd", ()), None, "must give a mapping"),
    ],
)
def test_what_a_plugin_gives_is_checked(command, artifacts, files, words):
    backend = SimpleNamespace(capabilities=registry.backend("simulator").capabilities, lower=lambda *_: artifacts)
    host = SimpleNamespace(package=lambda *_: files)
    with (
        registry.registered(Plugin("backend", CONTRACT_VERSION, "odd", lambda: backend)),
        registry.registered(Plugin("host", CONTRACT_VERSION, "odd", lambda: host)),
    ):
        assert words in command("build k.py --backend odd --host odd --out out", 2)
    assert not Path("out").exists()
