import json
from pathlib import Path

import pytest
from driver.samples import PYTHON, python_map, typescript_map, write

import lanewise
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import CONTRACT_VERSION, Capabilities, Plugin
from lanewise.core.serialise import dump_ir

GENERIC = f"{PYTHON}@kernel\ndef g[T](y: Tensor[T, int], i: Index): y[i] = gpu.meta('V')\n"


class Powerless:
    capabilities = Capabilities(frozenset())

    def lower(self, kernel, specialisation):
        raise AssertionError("negotiation lets no kernel through")


@pytest.fixture
def powerless():
    with registry.registered(Plugin("backend", CONTRACT_VERSION, "powerless", Powerless)):
        yield


def test_check_walks_folders_and_leaves_other_peoples_code_alone(command):
    write(Path("src/a.py"), python_map("x[i]"))
    write(Path("src/deep/b.ts"), typescript_map("x[i]"))
    for name in (".git/k.py", "node_modules/k.py", "env/lib/k.py", ".k.py", "k.txt"):
        write(Path("src", name), python_map("wrong"))
    write(Path("src/env/pyvenv.cfg"), "")
    write(Path("src/__init__.py"), "")
    write(Path("src/old.py"), b"print 'caf\xe9' (")
    write(Path("src/host.py"), "import lanewise\nprint(undefined)\n")
    assert command("check src src/a.py") == "Checked 2 kernels in 3 files: no errors.\n"


def test_check_refuses_a_broken_file_that_is_named(command):
    write(Path("broken.ts"), "let = = (")
    assert "error[syntax]" in command("check broken.ts", 1)
    assert "0 files: no errors" in command("check .")


@pytest.mark.parametrize("words", ["broken.poly", ".", "--changed broken.poly"])
def test_check_reads_every_file_of_a_plugins_language(command, words):
    write(Path("broken.poly"), "line 2 (")
    language = Plugin("frontend", CONTRACT_VERSION, "poly", lambda: registry.frontend("python"), suffixes=(".poly",))
    with registry.registered(language):
        assert "broken.poly:1:" in command(f"check {words}", 1)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("imports", "decorator", "complaint"),
    [
        ("from lanewise import gpu", "kernel", "`kernel` is not defined"),
        ("from lanewise import gpu", "lanewise.kernel(block=8)", "`lanewise.kernel` is not defined"),
        ("from lanewise import kernal", "kernal", "`kernal` is not a marker"),
        ("import lanewise as lw", "lw.jit", "`lw.jit` is not a marker"),
        ("from lanewise import gpu", "gpu.kernel", "`gpu.kernel` is not a marker"),
    ],
)
def test_check_refuses_a_marker_that_does_not_exist(command, imports, decorator, complaint, newline):
    text = f"{imports}\n@{decorator}\ndef f(): ...\n"
    write(Path("k.py"), text.replace("\n", newline).encode())
    assert f"k.py:3:5: error[bad-marker]: {complaint}" in command("check .", 1)
    write(Path("k.py"), f"{imports}\nSOURCE = '''\n{text}'''\n@staticmethod\ndef f(): ...\n")
    assert command("check .") == "Checked 0 kernels in 1 file: no errors.\n"


def test_check_says_which_kernels_only_running_would_define(command):
    nested = "    @kernel\n    def {}(x: Tensor[float32, 1]): x[0] = 1\n".format
    imports = "from lanewise import Tensor, float32, kernel"
    write(Path("k.py"), f"{imports}\ndef make():\n{nested('f')}class A:\n{nested('g')}if True:\n{nested('h')}")
    report = json.loads(command("check k.py --format json"))
    assert [note.partition(" was not checked")[0] for note in report["notes"]] == ["k.py:4: `f`", "k.py:7: `g`"]
    assert report["kernels"] == 1


def test_check_parses_a_file_once_however_many_import_it(command, monkeypatch):
    write(Path("src/helpers.py"), f"{PYTHON}@device\ndef twice(v: float):\n    return 2 * v\n")
    for name in "abc":
        write(Path(f"src/{name}.py"), python_map("twice(x[i])", "from helpers import twice"))
    kind, parsed = type(registry.frontend("python")), []
    read = kind.read
    monkeypatch.setattr(kind, "read", lambda self, text, outer: parsed.append(text.file) or read(self, text, outer))
    assert command("check src") == "Checked 3 kernels in 4 files: no errors.\n"
    assert sorted(parsed) == ["src/a.py", "src/b.py", "src/c.py", "src/helpers.py"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_check_refuses_a_kernel_in_another_encoding(command, encoding):
    write(Path("src/K.PY"), python_map("x[i]").encode(encoding))
    write(Path("src/host.py"), "print(1)".encode(encoding))
    report = json.loads(command("check src --format json", 1))
    assert {each["span"]["file"] for each in report["diagnostics"]} == {"src/K.PY"}


@pytest.mark.parametrize(
    ("name", "text", "noted"),
    [
        ("a.py", "from prelude import kernel\n@kernel\ndef f(): ...", True),
        ("a.py", "from prelude import *\n@kernel\ndef f(): ...", True),
        ("a.py", "import prelude\n@prelude.device\ndef f(): ...", True),
        ("a.ts", 'import { kernel } from "./prelude.js";\nconst f = kernel(function f() {});', True),
        ("a.py", "import taichi as ti\n@ti.kernel\ndef f(): ...", False),
        ("a.py", "def kernel(f): return f\n@kernel\ndef f(): ...", False),
        ("a.py", "from prelude import device\nd = device('cpu')", False),
    ],
)
def test_check_says_when_a_marker_comes_through_another_file(command, name, text, noted):
    write(Path("prelude.py"), PYTHON)
    write(Path("prelude.ts"), 'export { kernel } from "lanewise";')
    write(Path(name), text)
    notes = json.loads(command("check . --format json"))["notes"]
    assert [note.partition(":")[0] for note in notes] == [name] * noted


def test_check_reports_each_mistake_once(command):
    write(Path("a.py"), python_map("bad(x[i])", "from helpers import bad"))
    write(Path("helpers.py"), f"{PYTHON}@device\ndef bad(v: float) -> float:\n    return w\n")
    write(Path("b.ts"), typescript_map("x[i] +"))
    text = command("check .", 1)
    assert "helpers.py:6:12: error[unknown-name]" in text and " 6 |     return w\n   |            ^\n" in text
    assert text.endswith(": 2 errors.\n")
    syntax, unknown = json.loads(command("check . --format json", 1))["diagnostics"]
    assert syntax["code"] == "syntax"
    assert unknown["span"] == {"file": "helpers.py", "line": 6, "column": 12, "end_line": 6, "end_column": 13}
    assert unknown["capability"] == "gpu.name.unknown" and unknown["source_line"] == "    return w"


def test_check_negotiates_with_a_backend(command, powerless):
    write(Path("k.py"), python_map("x[i]"))
    write(Path("g.py"), GENERIC)
    assert "no errors" in command("check k.py --backend triton")
    refused = json.loads(command("check k.py --backend powerless --format json", 1))["diagnostics"]
    assert "gpu.dtype.float32" in [each["capability"] for each in refused]
    assert all(each["source_line"] for each in refused)
    assert "g needs --dtype T=DTYPE and --meta V=INTEGER" in command("check g.py --backend powerless")
    assert "gpu.dtype.int8" in command("check g.py --backend powerless --dtype T=int8 --meta V=1", 1)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("chekc", "No such command 'chekc'"),
        ("check", "Missing argument 'PATHS...'"),
        ("check missing.py", "'missing.py' does not exist"),
        ("check k.txt", "no frontend reads k.txt"),
        ("check k.py --backend none", "unknown backend `none`"),
        ("ir host.py", "host.py has no kernels"),
        ("run k.py", "Missing option '--backend'"),
    ],
)
def test_misuse(command, line, message):
    write(Path("k.py"), python_map("x[i]"))
    write(Path("k.txt"), "")
    write(Path("host.py"), "")
    assert message in command(line, 2)


def test_ir(command):
    file = write(Path("k.ts"), typescript_map("x[i]"))
    kernel = lanewise.load(file).f.ir
    assert command("ir k.ts").strip() == str(kernel).strip()
    assert command("ir k.ts --format json").strip().encode() == dump_ir(kernel).strip()
    assert "output" in command("ir k.ts --effects").removeprefix(str(kernel).strip())
    assert json.loads(command("ir k.ts --effects --format json"))["effects"]["roles"] == {"x": "input", "y": "output"}
    write(Path("g.py"), GENERIC)
    assert "g needs --meta V=INTEGER" in command("ir g.py --dtype T=int16", 2)
    assert "int16" in command("ir g.py --dtype T=int16 --meta V=3")


def test_backends_version_and_types(command, listed, powerless):
    entries = listed()
    assert "does not run it" in entries["powerless"] and "--exact is refused" in entries["powerless"]
    assert entries["simulator"].startswith("  status   ready\n") and "triton" in entries
    assert command("--version") == f"lanewise {lanewise.__version__}\n"
    assert Path(command("types").strip(), "lanewise.d.ts").is_file()


class Buggy(Powerless):
    def require_toolchain(self):
        raise RuntimeError("no driver")

    def connect(self, device): ...


def test_a_backend_with_a_bug_hides_no_other(listed):
    with registry.registered(Plugin("backend", CONTRACT_VERSION, "buggy", Buggy)):
        entries = listed()
    assert "RuntimeError: no driver" in entries["buggy"] and "the atomics add, min" in entries["buggy"]
    assert "ready" in entries["simulator"] and "lacks" not in entries["simulator"]
