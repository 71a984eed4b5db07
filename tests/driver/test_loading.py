import copy
import os
import runpy
from pathlib import Path

import numpy as np
import pytest
from driver.samples import PYTHON, TYPESCRIPT, diagnosed, execute, mapped, python_map, typescript_map, write

import lanewise
from lanewise import CompileError, PluginError
from lanewise.core.serialise import dump_ir, load_ir
from lanewise.core.source import MAX_SOURCE_BYTES

SOURCES = {"python": ("k.py", python_map), "typescript": ("k.ts", typescript_map)}
SAVED_AS = {
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "bom-crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "no-final-newline": str.rstrip,
}


def test_every_public_name_resolves():
    assert all(getattr(lanewise, name) is not None for name in lanewise.__all__)
    with pytest.raises(AttributeError, match="float128"):
        _ = lanewise.float128


def test_a_module_gives_its_kernels_three_ways():
    module = lanewise.parse(python_map("twice(x[i])", "@device\ndef twice(v: float) -> float: return v + v"), "python")
    assert list(module.kernels) == list(module) == ["f"]
    assert "f" in module and "twice" not in module
    assert module.f is module["f"] is module.kernels["f"] is copy.copy(module).f
    assert mapped(module.f) == [2, 4, 6, 8]
    with pytest.raises(AttributeError, match="Did you mean `twice`"):
        _ = module.twise
    with pytest.raises(KeyError, match="It has f"):
        module["twice"]


def test_load_never_executes_the_file(tmp_path):
    witness = tmp_path / "ran"
    file = write(tmp_path / "k.py", python_map("x[i]", f"open({str(witness)!r}, 'w')\nimport not_installed"))
    assert mapped(lanewise.load(file).f) == [1, 2, 3, 4]
    assert not witness.exists()


@pytest.mark.parametrize("language", SOURCES)
@pytest.mark.parametrize("saved", SAVED_AS)
def test_the_way_a_file_is_saved_changes_nothing(tmp_path, language, saved):
    name, source = SOURCES[language]
    file = write(tmp_path / "größe 核" / name, SAVED_AS[saved](source("x[i] + 1")))
    assert mapped(lanewise.load(file).f) == [2, 3, 4, 5]

    wrong = source("x[i] + größe")
    write(file, SAVED_AS[saved](wrong))
    with pytest.raises(CompileError) as clean:
        lanewise.parse(wrong, language, file=file)
    with pytest.raises(CompileError) as loaded:
        lanewise.load(file)
    with pytest.raises(CompileError) as parsed:
        lanewise.parse(SAVED_AS[saved](wrong), language, file=file)
    assert loaded.value.diagnostics == parsed.value.diagnostics == clean.value.diagnostics
    (diagnostic,) = clean.value.diagnostics
    assert diagnostic.source_line[diagnostic.span.column - 1 : diagnostic.span.end_column - 1] == "größe"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"# one\n# caf\xe9\n", ("unreadable-source", 2)),
        (python_map("x[i]").encode("utf-16"), ("unreadable-source", 1)),
        (b"#" * (MAX_SOURCE_BYTES + 1), ("source-limit", 1)),
    ],
    ids=["latin-1", "utf-16", "huge"],
)
def test_a_file_that_cannot_be_read_is_a_diagnostic(tmp_path, content, expected):
    with pytest.raises(CompileError) as raised:
        lanewise.load(write(tmp_path / "k.py", content))
    assert diagnosed(raised) == [expected]


def test_what_is_not_a_source_is_refused(tmp_path):
    (tmp_path / "folder.py").mkdir()
    with pytest.raises(CompileError, match="No such file"):
        lanewise.load(tmp_path / "missing.py")
    with pytest.raises(CompileError, match="not a file"):
        lanewise.load(tmp_path / "folder.py")
    with pytest.raises(PluginError, match=r"\.ts"):
        lanewise.load(write(tmp_path / "k.rs", ""))
    with pytest.raises(PluginError, match="python, typescript"):
        lanewise.parse("", language="rust")
    with pytest.raises(TypeError, match=r"use lanewise\.load"):
        lanewise.parse(tmp_path, language="python")
    with pytest.raises(CompileError, match="surrogate"):
        lanewise.parse("# \ud800", language="python")
    with pytest.raises(CompileError, match="larger than"):
        lanewise.parse("#" + "é" * (MAX_SOURCE_BYTES // 2), language="python")


def test_one_error_holds_every_mistake_once_and_in_order(tmp_path):
    write(tmp_path / "acts.ts", TYPESCRIPT + "export const bad = device(function bad(v: float32) { return v + u; });")
    source = f"""{PYTHON}acts = lanewise.load("acts.ts")
@device
def unused(v: float) -> float: return first
@kernel
def a(y: Tensor[float32, int], i: Index): y[i] = acts.bad(y[i])
@kernel
def b(y: Tensor[float32, int], i: Index):
    y[i] = acts.bad(y[i])
    y[i] = second
"""
    with pytest.raises(CompileError) as raised:
        lanewise.load(write(tmp_path / "k.py", source))
    found = [(Path(each.span.file).name, each.span.line) for each in raised.value.diagnostics]
    assert found == [("acts.ts", 2), ("k.py", 6), ("k.py", 12)]
    assert [each.source_line[-6:] for each in raised.value.diagnostics] == ["u; });", " first", "second"]


def test_imports_cross_languages_and_may_form_a_cycle(tmp_path):
    helpers = """
    import { BASE } from "./k.py";
    export const rem = device(function rem(v: int32): int32 { return (v - BASE) % 2; });
    """
    write(tmp_path / "acts.ts", TYPESCRIPT + helpers)
    file = write(tmp_path / "k.py", python_map("acts.rem(int(x[i]))", 'BASE = 8\nacts = lanewise.load("acts.ts")'))
    assert mapped(lanewise.load(file).f) == [-1, 0, -1, 0]
    assert mapped(execute(file).f) == [-1, 0, -1, 0]


@pytest.mark.parametrize("layout", ["src", "."])
def test_a_projects_tests_import_from_its_packages(tmp_path, layout):
    write(tmp_path / layout / "acme" / "acts.py", f"{PYTHON}@device\ndef twice(v: float) -> float:\n    return 2 * v\n")
    file = write(tmp_path / "tests" / "unit" / "test_acts.py", python_map("twice(x[i])", "from acme.acts import twice"))
    with pytest.raises(CompileError, match="not a source file of this project"):
        lanewise.load(file)
    write(tmp_path / "pyproject.toml", "")
    assert mapped(lanewise.load(file).f) == [2, 4, 6, 8]


@pytest.mark.parametrize("line", ["from . import gains", "from acme import gains", "import acme.gains as gains"])
def test_a_package_offers_the_modules_that_it_imports(tmp_path, line):
    write(tmp_path / "acme" / "__init__.py", line)
    write(tmp_path / "acme" / "gains.py", "GAIN = 2.0")
    assert mapped(lanewise.load(write(tmp_path / "k.py", python_map("acme.gains.GAIN", "import acme"))).f)[0] == 2


@pytest.mark.parametrize(
    ("importer", "others"),
    [("tests/k.py", ["settings.py", "src/settings.py"]), (".venv/lib/site-packages/library/k.py", ["settings.py"])],
)
def test_a_projects_module_is_not_taken_where_python_may_mean_another(tmp_path, importer, others):
    for name in ("pyproject.toml", *others):
        write(tmp_path / name, "GAIN = 2.0")
    with pytest.raises(CompileError, match="not a source file of this project"):
        lanewise.load(write(tmp_path / importer, python_map("GAIN", "from settings import GAIN")))


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("from acme.tensor import Vector", "Vector"),
        ("from acme.tensor import *", "Vector"),
        ("import acme.tensor", "acme.tensor.Vector"),
        ("from acme import *", "tensor.Vector"),
        ("from prelude import Vector", "Vector"),
    ],
)
def test_a_projects_own_class_may_be_a_provided_tensor(tmp_path, line, name):
    write(tmp_path / "pyproject.toml", "")
    write(tmp_path / "lanewise.toml", '[tensors."acme.tensor"]\nVector = { dtype = "float32", rank = 1 }\n')
    write(tmp_path / "src" / "acme" / "__init__.py", "")
    write(tmp_path / "src" / "acme" / "tensor.py", b"class Vector: ...  # caf\xe9\n")
    write(tmp_path / "tests" / "prelude.py", "from acme.tensor import *")
    source = python_map("x[i] + 1", line).replace("Tensor[float32, int]", name)
    assert mapped(lanewise.load(write(tmp_path / "tests" / "k.py", source)).f) == [2, 3, 4, 5]


def test_a_relative_path_never_means_one_file_to_a_run_and_another_to_a_check(tmp_path, monkeypatch):
    scale = "export const scale = device(function scale(v: float32) { return v * %d; });"
    write(tmp_path / "src/acts.ts", TYPESCRIPT + scale % 2)
    file = write(tmp_path / "src/k.py", python_map("acts.scale(x[i])", 'acts = lanewise.load("acts.ts")'))
    (link := tmp_path / "link.py").symlink_to(file)
    for folder in (tmp_path / "src", tmp_path):
        monkeypatch.chdir(folder)
        assert mapped(execute(file).f) == mapped(execute(link).f) == mapped(lanewise.load(link).f) == [2, 4, 6, 8]
    write(tmp_path / "acts.ts", TYPESCRIPT + scale % 3)
    with pytest.raises(CompileError, match=r"could mean \S+/acts\.ts or \S+/src/acts\.ts"):
        execute(file)


def test_imports_of_host_code_are_never_read(tmp_path):
    write(tmp_path / "broken.py", b"\xff def (")
    assert mapped(lanewise.load(write(tmp_path / "k.py", python_map("x[i]", "import broken"))).f) == [1, 2, 3, 4]
    with pytest.raises(CompileError, match=r"broken\.py: it is not UTF-8"):
        lanewise.load(write(tmp_path / "k.py", python_map("broken.SCALE", "import broken")))


def test_load_is_never_stale(tmp_path):
    file = write(tmp_path / "k.ts", typescript_map("x[i] * SCALE", 'import { SCALE } from "./config.js";'))
    config = write(tmp_path / "config.ts", "export const SCALE = 2;")
    before, first = config.stat(), lanewise.load(file)
    write(config, "export const SCALE = 3;")
    os.utime(config, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert mapped(lanewise.load(file).f) == [3, 6, 9, 12]
    assert mapped(first.f) == [2, 4, 6, 8]


PROVIDER = '[tensors."@acme/tensor"]\nMatrix = { dtype = "float32", rank = 2, layout = "contiguous" }\n'
PROVIDED = """\
import { gpu, kernel } from "lanewise";
import type { Matrix } from "@acme/tensor";
export const fill = kernel(function fill<M extends number>(m: Matrix<M, M>) { m[gpu.globalId(0)][0] = 7; });
"""


@pytest.mark.parametrize("saved", [str, SAVED_AS["bom-crlf"]])
def test_the_nearest_configuration_provides_tensors(tmp_path, saved):
    write(tmp_path / "lanewise.toml", "not even toml")
    write(tmp_path / "project/lanewise.toml", saved(PROVIDER))
    fill = lanewise.load(write(tmp_path / "project/src/k.ts", PROVIDED)).fill.compile("simulator")
    m = np.zeros((2, 2), np.float32)
    fill(m)
    assert m.tolist() == [[7, 0], [7, 0]]
    with pytest.raises(lanewise.LaunchError, match="contiguous"):
        fill(m.T)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        (PROVIDER.replace("float32", "flaot32"), 2, "Did you mean `float32`"),
        (PROVIDER.replace("rank = 2", "rank = 7"), 2, "<= 6"),
        (PROVIDER.replace("rank = 2, ", ""), 2, "missing required field `rank`"),
        (PROVIDER.replace("layout", "order"), 2, "unknown field `order`"),
        ("# tensor.\n" + PROVIDER.replace("tensors", "tensor"), 2, "Did you mean `tensors`"),
        ("\ntensors = 3", 2, "got `int`"),
        (PROVIDER + "Vector = {", 3, "not valid TOML"),
        ("a = " + "[" * 5000, 1, "nested too deeply"),
    ],
    ids=range(8),
)
def test_a_mistake_in_the_configuration_is_a_diagnostic(tmp_path, text, line, words):
    write(tmp_path / "lanewise.toml", text)
    with pytest.raises(CompileError, match=words) as raised:
        lanewise.load(write(tmp_path / "k.py", python_map("x[i]")))
    assert diagnosed(raised) == [("bad-configuration", line)]
    assert raised.value.diagnostics[0].source_line == text.split("\n")[line - 1]


def test_a_path_that_is_not_utf_8(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.py")
    path.write_text(
        "import lanewise as lw\n@lw.kernel\ndef k(x: lw.Tensor[lw.int32, int], i: lw.Index):\n    x[i] = i\n"
    )
    for kernel in lanewise.load(path).k, runpy.run_path(str(path))["k"]:
        assert load_ir(dump_ir(kernel.ir)).span.file.endswith(r"caf\udce9.py")
