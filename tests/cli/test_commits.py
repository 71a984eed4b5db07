"""`lanewise check` on commits and pull requests: the pre-commit hook, and GitHub's annotations."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest
from driver.samples import PYTHON, python_map, typescript_map, write

from lanewise.cli import annotating
from lanewise.core.diagnostics import Diagnostic
from lanewise.core.source import MAX_SOURCE_BYTES, Span


@pytest.fixture(autouse=True)
def outside_github(monkeypatch):
    monkeypatch.delenv("GITHUB_WORKSPACE", raising=False)


def as_the_runner_reads(line):
    """It splits at the second `::`, the first space, each comma and the first `=`, and only then unescapes."""
    nothing, head, message = line.split("::", 2)
    kind, _, properties = head.partition(" ")
    pairs = (pair.split("=", 1) for pair in properties.split(","))
    assert not nothing
    return kind, {name: unquote(value) for name, value in pairs}, unquote(message)


def test_annotations(command):
    write(Path("src/k.py"), f"{PYTHON}@kernel\ndef f(x: Tensor[float32, 1], factor: float):\n    x[0] = facter\n")
    write(Path("src/prelude.py"), PYTHON)
    write(Path("src/other.py"), "from prelude import kernel\n@kernel\ndef f(): ...")
    error, notice, summary = command("check src --format github", 1).splitlines()
    assert error == (
        "::error file=src/k.py,line=6,endLine=6,col=12,endColumn=18,title=lanewise%3A unknown-name"
        "::src/k.py:6:12: `facter` is not defined%0ADid you mean `factor`?"
    )
    assert notice.startswith("::notice title=lanewise::src/other.py: what `kernel` marks was not checked")
    assert summary == "Checked 1 kernel in 3 files: 1 error."
    assert command("check src/prelude.py --format github") == "Checked 0 kernels in 1 file: no errors.\n"


def test_an_annotation_keeps_names_and_messages_as_text():
    file, message = "a,line=9::é 100%2C\n.py", "50%0A\r\n::error::two"
    (line,) = annotating.error(Diagnostic("syntax", "", message, "help", Span(file, 2, 9, 4, 3))).splitlines()
    properties = {"file": file, "line": "2", "endLine": "4", "title": "lanewise: syntax"}
    assert as_the_runner_reads(line) == ("error", properties, f"{file}:2:9: {message}\nhelp")


def test_an_annotation_names_its_file_from_the_root_of_the_repository(command, tmp_path, monkeypatch):
    file = write(tmp_path / "gpu" / "k.py", python_map("wrong"))
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path))
    monkeypatch.chdir(file.parent)
    for path in (".", file):
        assert command(f"check {path} --format github", 1).startswith("::error file=gpu/k.py,")


def test_changed_files_need_not_hold_kernels_or_use_every_setting(command):
    write(Path("k.py"), python_map("x[i]"))
    write(Path("old.py"), b"# caf\xe9")
    write(Path("bundle.ts"), " " * (MAX_SOURCE_BYTES + 1))
    write(Path("stub.pyi"), PYTHON)
    output = command("check --changed --dtype T=int8 k.py old.py bundle.ts stub.pyi")
    assert output == "Checked 1 kernel in 1 file: no errors.\n"
    assert "not UTF-8" in command("check old.py", 1)
    assert "T is not a dtype variable" in command("check --dtype T=int8 k.py", 2)


def test_the_hook_stops_a_commit_with_a_mistake(tmp_path):
    pytest.importorskip("pre_commit")
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")} | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PRE_COMMIT_HOME": str(tmp_path / "cache"),
        "GIT_CONFIG_GLOBAL": str(write(tmp_path / "gitconfig", "[user]\nname = test\nemail = test@example.invalid\n")),
    }

    def shell(folder, line, status=0):
        done = subprocess.run(line, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    hooks, project = tmp_path / "hooks", tmp_path / "project"
    hooks.mkdir()
    shutil.copy(Path(__file__).parents[2] / ".pre-commit-hooks.yaml", hooks)
    revision = shell(hooks, "git init -q && git add . && git commit -qm hooks && git rev-parse HEAD").strip()
    # The hook's own language would download the dependencies into a new environment.
    repository = {"repo": str(hooks), "rev": revision, "hooks": [{"id": "lanewise-check", "language": "system"}]}
    write(project / ".pre-commit-config.yaml", json.dumps({"repos": [repository]}))
    write(project / "-my kernel.py", python_map("wrong"))
    write(project / "web" / "k.ts", typescript_map("amiss"))
    write(project / "web" / "module.mts", typescript_map("astray"))
    write(project / "old.py", b"# caf\xe9")
    write(project / "script", "#!/usr/bin/env python\nimport lanewise\n").chmod(0o755)

    refused = shell(project, "git init -q && python -m pre_commit install && git add . && git commit -m first", 1)
    assert "-my kernel.py:" in refused and "web/k.ts:" in refused and "3 kernels in 3 files: 3 errors" in refused
    write(project / "-my kernel.py", python_map("x[i]"))
    write(project / "web" / "k.ts", typescript_map("x[i]"))
    write(project / "web" / "module.mts", typescript_map("x[i]"))
    write(project / "factory.py", f"{PYTHON}def make():\n    @kernel\n    def f(): ...\n")
    accepted = shell(project, "git add . && git commit -m first")
    assert "Passed" in accepted and "`f` was not checked" in accepted
