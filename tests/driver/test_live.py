import functools
import math
import subprocess
import sys
import weakref
from math import sin as sine
from types import ModuleType
from typing import Literal, TypeVar

import numpy as np
import pytest
from driver.samples import PYTHON, X, diagnosed, execute, mapped, python_map, typescript_map, write

import lanewise as lw
from lanewise import CompileError, Index, Tensor, device, float32, gpu, kernel
from lanewise.gpu import exp2

N = TypeVar("N")
Vector = Tensor[float32, N]
SCALE = 2


@kernel
def scaled(x: Vector, y: Vector, i: Index):
    y[i] = defined_later(x[i]) * SCALE


@device
def defined_later(v: float) -> float:
    return v + 1


def test_names_are_resolved_at_each_compile(monkeypatch):
    @device
    def other(v: float) -> float:
        return -v

    assert mapped(scaled) == [4, 6, 8, 10]
    monkeypatch.setitem(globals(), "SCALE", 10)
    assert mapped(scaled) == [20, 30, 40, 50]
    monkeypatch.setitem(globals(), "defined_later", other)
    assert mapped(scaled) == [-10, -20, -30, -40]


def test_compile_is_repeated_only_when_a_meaning_has_changed():
    inner, config, weights = ModuleType("inner"), ModuleType("config"), [1, 2]
    inner.LIFT, config.inner = 0, inner

    @device
    def helper(v: float) -> float:
        return v * weights[1] + config.inner.LIFT

    @kernel
    def f(x: Vector, y: Vector, i: Index):
        y[i] = helper(x[i])

    first = f.compile("simulator")
    config.unused = 1
    assert f.compile("simulator", check=True) is first is not f.compile("simulator", check=False)
    weights[1] = 3
    assert mapped(f)[0] == 3
    inner.LIFT = 10
    assert mapped(f)[0] == 13
    del inner.LIFT
    with pytest.raises(CompileError, match="has no `LIFT`"):
        f.compile("simulator")
    inner.LIFT = 20
    assert mapped(f)[0] == 23
    first(X, y := np.zeros_like(X))
    assert y[0] == 2


def test_a_live_kernel_has_the_ir_of_its_file(tmp_path):
    before = "from math import pi, floor\nEPS = float32(0.1)\nW = (1, 2.5)\nON = True\nK = int32(3)"
    file = write(
        tmp_path / "k.py", python_map("math.sqrt(x[i]) * pi + EPS + W[1] + floor(x[i]) * K if ON else 0", before)
    )
    assert str(execute(file).f.ir) == str(lw.load(file).f.ir)


def test_library_names_are_known_under_any_alias():
    marker, g, single, largest = lw.kernel, gpu, float, max

    @marker
    def f(x: lw.Tensor[single, Literal[4]], y: "Tensor[lw.float32, 4]"):
        i = g.global_id(0)
        y[i] = largest(sine(x[i]), 0.0) + exp2(x[i]) + single(i) + math.cos(x[i])

    assert mapped(f) == pytest.approx(np.maximum(np.sin(X), 0) + 2**X + np.arange(4) + np.cos(X))


def test_captured_numbers_are_constants():
    half, third, weights, on, lowest = np.float16(0.5), np.int64(3), (np.float32(-1), (10, 20)), np.True_, -math.inf

    @kernel
    def f(x: Tensor[float32, int], y: Tensor[float32, int], i: Index):
        if on:
            y[i] = max(x[i], lowest) * half + third + weights[0] * weights[1][1]

    assert mapped(f) == [-16.5, -16, -15.5, -15]


def test_a_closure_follows_its_variable():
    amount = 1

    @kernel
    def f(x: Vector, y: Vector, i: Index):
        y[i] = below(x[i]) + amount

    @device
    def below(v: float) -> float:
        return v * 10

    amount = 5
    assert mapped(f) == [15, 25, 35, 45]


MADE = """
@kernel
def f(x: Tensor[float32, int], y: Tensor[float32, int], i: Index):
    y[i] = x[i] * s
"""


def indented(text):
    return text.replace("\n", "\n    ").rstrip(" ")


@pytest.mark.parametrize(
    "program",
    [
        f"for s in (1, 2, 3):{indented(MADE)}    made.append(f)\ns = 99",
        f"for n in range(3):\n    s = n + 1{indented(MADE)}    made.append(f)",
        f"s = 1\nwhile s < 4:{indented(MADE)}    made.append(f)\n    s += 1",
        f"s = 1\nwhile s < 4:{indented(MADE)}    made.append(f)\n    s = s + 1",
        f"def make(s):{indented(MADE)}    return f\nmade = [make(s) for s in (1, 2, 3)]",
        f"def make():{indented(MADE)}    return f\nfor s in (1, 2, 3):\n    made.append(make())",
        f"def make(n):\n    global s\n    s = n{indented(MADE)}    return f\nmade = [make(1), make(2), make(3)]",
        f"def main():\n    for s in (1, 2, 3):{indented(indented(MADE))}        made.append(f)\nmain()",
    ],
    ids=["for", "assigned", "advanced", "reassigned", "factory", "factory-in-loop", "global", "nested"],
)
def test_kernels_from_a_loop_or_factory_keep_their_own_values(tmp_path, program):
    module = execute(write(tmp_path / "k.py", f"{PYTHON}made = []\n{program}\n"))
    assert [mapped(each)[0] for each in module.made] == [1, 2, 3]


def test_a_helper_below_its_kernel_in_a_loop_is_not_the_last_passs():
    results = []
    for amount in (1, 2):

        @kernel
        def f(x: Vector, y: Vector, i: Index):
            y[i] = helper(x[i])

        @device
        def helper(v: float) -> float:
            return v * amount  # noqa: B023

        results.append(mapped(f)[0])
    assert results == [1, 2]


def test_postponed_annotations_see_the_locals_around_them(tmp_path):
    source = """from __future__ import annotations
def make(size):
    from lanewise import Index, Tensor, float32 as element, kernel
    def inner():
        class Holder:
            Vector = Tensor[element, size]
            @kernel
            def f(x: Vector, y: Tensor[element, size], i: Index):
                y[i] = -x[i]
        return Holder.f
    return inner()
"""
    make = execute(write(tmp_path / "k.py", source)).make
    assert mapped(make(4)) == [-1, -2, -3, -4]
    assert [tensor.dimensions for tensor in make(7).ir.tensors] == [(7,), (7,)]


def test_a_function_can_be_marked_by_a_call():
    def triple(v: float) -> float:
        return v * 3

    def body(x: Vector, y: Vector, i: Index):
        y[i] = helper(x[i])

    helper = device(triple)
    assert mapped(kernel(body)) == mapped(kernel()(body)) == [3, 6, 9, 12]
    assert kernel(body, block=(np.int64(4), 2)).ir.block == (4, 2, 1)
    with pytest.raises(CompileError, match="`block=` is a host object of type str"):
        kernel(body, block="4").compile("simulator")


def test_a_block_size_follows_its_names_unless_host_code_computes_it():
    size, sizes = 8, {"wide": 48}

    @kernel(block=(size, 2))
    def named(y: Vector):
        y[gpu.local_id(0)] = size

    @kernel(block=(sizes["wide"], math.isqrt(9)))
    def computed(y: Vector):
        y[gpu.local_id(0)] = 1

    @kernel(block=None)
    def unsaid(y: Vector):
        y[gpu.local_id(0)] = 1

    size = 16
    assert [each.ir.block for each in (named, computed, unsaid)] == [(16, 2, 1), (48, 3, 1), (256, 1, 1)]


def test_running_code_can_name_a_meta_value_and_do_arithmetic_on_it():
    tile = gpu.meta("TILE", 4)
    padded, is_small = 1 + 2 * tile, tile < 5

    @kernel(block=(gpu.meta("ROWS", 3), tile))
    def tiled(y: Vector):
        cells = gpu.shared(float32, padded if is_small else 100 - tile)
        cells[0] = y[0] = 1

    for meta, block, cells in [({}, (3, 4, 1), 9), ({"ROWS": 1, "TILE": 5}, (1, 5, 1), 95)]:
        checked = tiled.ir_for(meta=meta)
        assert (checked.block, checked.shared[0].dimensions) == (block, (cells,))
    for use in (bool, range, math.sqrt):
        with pytest.raises(lw.Error, match="no value until a kernel is compiled"):
            use(tile)


def test_running_code_can_pass_on_the_constants_of_a_loaded_module():
    shapes = lw.parse(typescript_map("x[i]", 'export const WIDTH = gpu.meta("WIDTH", 8);'), "typescript")
    other = lw.parse(python_map("x[i]", "WIDTH = 100"), "python")
    halves = (2, shapes.WIDTH // 2 + other.WIDTH)

    @kernel(block=shapes.WIDTH)
    def tiled(y: Vector):
        cells = gpu.shared(float32, halves)
        cells[0, 0] = y[0] = 1

    for meta, block, cells in [({}, (8, 1, 1), (2, 104)), ({"WIDTH": 64}, (64, 1, 1), (2, 132))]:
        checked = tiled.ir_for(meta=meta)
        assert (checked.block, checked.shared[0].dimensions) == (block, cells)
    with pytest.raises(lw.Error, match="a constant of a loaded file, has no value until"):
        range(other.WIDTH)


def test_users_modules_and_loaded_modules_can_be_named():
    config = ModuleType("config")
    config.SCALE, config.helper, config.itself = 2, defined_later, config
    helpers = "export const LIFT = 100;\nexport const half = device((v: float32): float32 => v / 2);"
    acts = lw.parse(typescript_map("x[i]", helpers), "typescript")
    halved = acts.half

    @kernel
    def f(x: Vector, y: Vector, i: Index):
        y[i] = config.helper(x[i]) * config.itself.SCALE + acts.half(halved(x[i] * 4)) + acts.LIFT

    assert mapped(f) == [105, 108, 111, 114]
    config.SCALE = 0
    assert mapped(f) == [101, 102, 103, 104]


def test_a_provider_describes_a_live_class(tmp_path, monkeypatch):
    write(tmp_path / "lanewise.toml", '[tensors.acme]\nVector = { dtype = "float32", rank = 1 }')
    acme = ModuleType("acme")
    acme.Vector = type("Vector", (list,), {"__module__": "acme._private"})
    monkeypatch.setitem(sys.modules, "acme", acme)
    source = f"""{PYTHON}import acme
Four = acme.Vector[4]
@kernel
def f(x: acme.Vector, y: Four, i: Index): y[i] = x[i] + 1
"""
    f = execute(write(tmp_path / "k.py", source)).f
    assert mapped(f) == [2, 3, 4, 5]
    assert f.ir.tensors[1].dimensions == (4,)
    write(tmp_path / "lanewise.toml", '[tensors.acme]\nVector = { dtype = "float64", rank = 1 }')
    assert f.ir.tensors[1].dtype == "float64"


def test_mistakes_wait_for_compile_and_point_into_the_file():
    table = np.zeros(3)

    @device
    def ping(v: float) -> float:
        return pong(v)

    @device
    def pong(v: float) -> float:
        return ping(v)

    @kernel
    def f(x: Vector, y: Vector, i: Index):
        y[i] = table[i]
        y[i] = indented(x[i])
        y[i] = ping(x[i])

    with pytest.raises(CompileError, match="ndarray") as raised:
        f.compile("simulator")
    assert {"recursion", "unmarked-call"} < {code for code, _ in diagnosed(raised)}
    with open(__file__, encoding="utf-8") as stream:
        lines = stream.read().split("\n")
    assert all(each.source_line == lines[each.span.line - 1] for each in raised.value.diagnostics)


def test_what_is_not_a_plain_definition_is_refused():
    def wrap(function):
        @functools.wraps(function)
        def wrapper(*arguments):
            return function(*arguments)

        return wrapper

    @kernel
    @wrap
    def wrapped(x: Vector, y: Vector, i: Index):
        y[i] = x[i]

    for each in (wrapped, kernel(lambda x: None)):
        with pytest.raises(CompileError, match="bad-marker"):
            each.compile("simulator")


def test_a_kernel_keeps_no_array_alive():
    x = np.zeros(4)
    unrelated = np.zeros(4)
    references = weakref.ref(x), weakref.ref(unrelated)

    @kernel
    def f(x: Vector, y: Vector, i: Index):
        y[i] = x[i]

    del x, unrelated
    assert [reference() for reference in references] == [None, None]
    assert mapped(f) == [1, 2, 3, 4]


def test_editing_the_file_does_not_change_a_live_kernel(tmp_path):
    file = write(tmp_path / "k.py", "\ufeff" + python_map("x[i] + 1").replace("    ", "\t").replace("\n", "\r\n"))
    first = execute(file).f
    write(file, python_map("x[i] + 100", "# now it is further down\n\n\n"))
    assert mapped(execute(file).f) == [101, 102, 103, 104]
    assert mapped(first) == [2, 3, 4, 5]


@pytest.mark.parametrize("file", ["<string>", __file__], ids=["string", "borrowed-name"])
def test_exec_gets_an_error_that_names_parse(file):
    with pytest.raises(CompileError, match=r"lanewise\.parse"):
        exec(compile(python_map("x[i]"), file, "exec"), {})


def test_notebook_cells(tmp_path):
    helper = "@device\ndef helper(v: float) -> float:\n    return v * {}"
    show = "import numpy as np; y = np.zeros(1, 'f'); f.compile('simulator')(np.ones(1, 'f'), y); print(y[0])"
    looped = f"%pwd\nmade = []\nfor s in (7, 8):{indented(MADE)}    made.append(f)\nf = made[0]"
    cells = [python_map("helper(x[i])"), helper.format(2), show, helper.format(3), show, looped, show]
    program = f"""
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(ipython_dir={str(tmp_path)!r})
for cell in {cells!r}:
    shell.run_cell(cell, store_history=True).raise_error()
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["2.0", "3.0", "7.0"]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="type parameters are new in Python 3.12")
@pytest.mark.parametrize("future", ["", "from __future__ import annotations\n"], ids=["eager", "postponed"])
def test_type_parameters_and_type_statements(tmp_path, future):
    source = f"""{future}{PYTHON}
type Vector[D] = Tensor[float32, D]
def make(size):
    @kernel
    def f[T: float, N](x: Tensor[T, N], y: Vector[size], i: Index):
        y[i] = T(2) * x[i]
    return f
"""
    f = execute(write(tmp_path / "k.py", source)).make(4)
    assert mapped(f) == [2, 4, 6, 8]
    assert [tensor.dimensions for tensor in f.ir_for(dtypes={"T": "float32"}).tensors] == [("N",), (4,)]


@pytest.mark.parametrize("header", ["", "from __future__ import annotations"])
def test_constants_mean_the_same_live_as_loaded(tmp_path, header):
    path = tmp_path / "wide.py"
    path.write_text(f"""{header}
from typing import Final
import numpy as np
from lanewise import Index, Tensor, int64, kernel

WIDE: Final[int64] = 4
NARROW: int = 4
TABLE: list[int64] = [4, 8]

@kernel
def wide(out: Tensor[int64, int, int], n: int, i: Index):
    out[i, 0], out[i, 1], out[i, 2], out[i, 3] = n * WIDE, n * NARROW, n * TABLE[1], np.int64(n) * 4
""")
    for wide in (execute(path).wide, lw.load(path).wide):
        out = np.ones((1, 4), np.int64)
        wide.compile("simulator")(out, 2**30)
        assert out.tolist() == [[2**32, 0, 2**33, 2**32]]


def test_a_deleted_constant_keeps_its_last_value(tmp_path):
    module = execute(write(tmp_path / "deleting.py", python_map("GAIN", "GAIN = 1.0")))
    module.GAIN = 2.0
    assert mapped(module.f)[0] == 2
    del module.GAIN
    assert mapped(module.f)[0] == 2


def test_a_builtin_that_was_hidden_for_a_while_comes_back(tmp_path):
    module = execute(write(tmp_path / "hiding.py", python_map("max(x[i], 2.0)")))
    module.max = 5
    with pytest.raises(CompileError, match="`max` is a constant"):
        mapped(module.f)
    del module.max
    assert mapped(module.f) == [2, 2, 3, 4]
