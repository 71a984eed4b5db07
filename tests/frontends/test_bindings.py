"""What the top level of a file binds: markers, constants, types and imports."""

from pathlib import Path

import pytest
from support.frontends.reading import (
    body,
    codes,
    marked,
    python,
    python_kernel,
    read,
    sketch,
    typescript,
    typescript_kernel,
)
from support.frontends.samples import SAMPLES

from lanewise.core import facts
from lanewise.core.plugins import registry
from lanewise.core.source import Span


@pytest.mark.parametrize("language", SAMPLES)
def test_facts(language, snapshot):
    lines = []
    for name, binding in read(language, SAMPLES[language]).bindings.items():
        if isinstance(binding, facts.Function):
            lines.append(f"{name}: {binding.marker} at {binding.span} -> {sketch(binding.returns)}")
            lines += [f"    {sketch(each)}" for each in binding.parameters + binding.body + binding.diagnostics]
        else:
            lines.append(f"{name}: {sketch(binding)}")
    assert "\n".join(lines) == snapshot


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("from lanewise import kernel as jit\n@jit\ndef k(): pass", ["k"]),
        ("import lanewise as lw\n@lw.kernel(block=(16, 16),)\ndef k(): pass", ["k"]),
        ("import lanewise.gpu\nmark = lanewise.kernel\n@other\n@mark()\ndef k(): pass", ["k"]),
        (
            "try:\n    from lanewise import *\nexcept ImportError:\n    raise\nif x:\n    @kernel\n    def k(): pass",
            ["k"],
        ),
        ("from lanewise import kernel\ndef plain(): pass\nk = kernel(plain, block=4)", ["k"]),
        ("from lanewise import kernel\ndef k(): pass\nk = kernel(block=4)(k)", ["k"]),
        ("from lanewise import kernel\n@kernel\ndef kernel(): pass", ["kernel"]),
        ("from lanewise import kernel\n@kernel\ndef k(): pass\nfor kernel in [k]: k = k.compile('x')", ["k"]),
        ("def kernel(f): return f\n@kernel\ndef k(): pass", []),
        ("from numba import kernel\n@kernel\ndef k(): pass", []),
        ("from lanewise import kernel\nkernel = wrap(kernel)\n@kernel\ndef k(): pass", []),
        ("from lanewise import kernel\ndef make():\n    @kernel\n    def k(): pass", []),
    ],
)
def test_python_markers(source, names):
    module = read("python", source)
    assert (list(marked(module)), codes(module)) == (names, [])


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ('import { kernel as jit } from "lanewise"; export const k = jit(function other() {})', ["k"]),
        ('const k = lw.kernel(() => {}, { block: [16, 16], }); import * as lw from "lanewise"', ["k"]),
        ('import * as lw from "@tsonic/gpu/lang.js"; const { kernel: mark } = lw, k = mark(f); function f() {}', ["k"]),
        ('import { kernel } from "lanewise"; const f = (() => {}) satisfies F, k = kernel(f as F)', ["k"]),
        ('import { kernel } from "lanewise"; const k = kernel(() => {}); export { k as j }', ["k", "j"]),
        ('import { kernel } from "lanewise"; const k = kernel(() => {}); export default k', ["k"]),
        ('import { kernel } from "lanewise"; export default kernel(function k() {})', ["k"]),
        ('import { kernel } from "lanewise"; export default kernel(() => {})', ["default"]),
        ('import { device } from "lanewise"; export default device(function f() {})', ["f", "default"]),
        ("function kernel(f) { return f } const k = kernel(() => {})", []),
        ('import { kernel } from "./lanewise"; const k = kernel(() => {})', []),
    ],
)
def test_typescript_markers(source, names):
    module = read("typescript", source)
    assert (list(marked(module)), codes(module)) == (names, [])


@pytest.mark.parametrize(
    ("reader", "above", "source", "meaning"),
    [
        (python_kernel, "g = gpu; exp = g.exp", "exp(g.global_id(0))", "exp(global_id(0))"),
        (python_kernel, "from lanewise.gpu import exp as e", "e(a)", "exp(a)"),
        (python_kernel, "from math import *", "pow(floor(a), inf)", "float_pow(floor_to_int(a), inf)"),
        (python_kernel, "import numpy as np\nReal = float", "np.int64(Real(a))", "Cast(int64, Cast(float32, a))"),
        (python_kernel, "def min(a, b): pass", "min(a, b)", "Invoke(@min, [a, b])"),
        (
            python_kernel,
            "T = TypeVar('T', float32, float64)",
            "T(a)",
            "Cast(TypeVariable(T, choices=[float32, float64]), a)",
        ),
        (
            typescript_kernel,
            "const { globalId, exp: e } = gpu, { sin } = Math",
            "sin(e(globalId(0)))",
            "sin(exp(global_id(0)))",
        ),
        (typescript_kernel, "type Real = float64; const Real = float64", "Real(a)", "Cast(float64, a)"),
        (typescript_kernel, "import * as Math from './math'", "Math.sin(a)", "Invoke(@Math.sin, [a])"),
    ],
)
def test_library_names_follow_bindings(reader, above, source, meaning):
    assert body(reader(source, above)) == meaning


@pytest.mark.parametrize(
    ("reader", "source", "binding"),
    [
        (python, "X: Final[int] = 1 << 4", "Constant(shl(1, 4))"),
        (python, "X: float64 = 0.1", "Constant(Ascribed(float64, 0.1))"),
        (python, "Y = X = (1, Z)", "Constant(Tuple([1, @Z]))"),
        (python, "X = [1]\nY = np.array(X)\nZ = X[0], len(X), [y for y in X], X + X", "Constant(Tuple([1]))"),
        (python, "Y, X = 1, 2", "Constant(2)"),
        (python, "Y, X = SHAPE", "Constant(@SHAPE[1])"),
        (python, "X = 1\nif __name__ == '__main__':\n    X = 2", "Constant(1)"),
        (python, "X = 1\ndef f():\n    X = 2", "Constant(1)"),
        (python, "X = Literal[4]", "Constant(4)"),
        (python, "type X[N] = Tensor[float32, N, 3]", "Alias(TensorType(float32, [TypeVariable(N), 3]))"),
        (python, "X: TypeAlias = 'tuple[int, float]'", "Alias(TupleType([int32, float32]))"),
        (python, "from ..helpers import (gelu as X,)", "Import(..helpers, path=[gelu])"),
        (python, "X = load('acts.ts')", "Import(./acts.ts)"),
        (python, "X = load('../acts.ts').gelu", "Import(./../acts.ts, path=[gelu])"),
        (
            python,
            "from pathlib import Path\nH = Path(__file__).resolve().parent\nX = load(H / 'a' / 'b.ts')",
            "Import(./a/b.ts)",
        ),
        (python, "import pathlib\nX = load(pathlib.Path(__file__).with_name('b.ts'))", "Import(./b.ts)"),
        (python, "import os.path\nX = load(os.path.join(os.path.dirname(__file__), 'b.ts'))", "Import(./b.ts)"),
        (typescript, "export const X: number = 1 << 4", "Constant(shl(1, 4))"),
        (typescript, "const X = 0.1 as float64", "Constant(Ascribed(float64, 0.1))"),
        (typescript, "const X = [1, Z] as const", "Constant(Tuple([1, @Z]))"),
        (typescript, "const [, X] = [1, 2]", "Constant(2)"),
        (typescript, "const [X, Y]: [int64, number] = [1, 2]", "Constant(Ascribed(int64, 1))"),
        (typescript, "const X = [1]; console.log(X); const k = kernel(() => f(X))", "Constant(Tuple([1]))"),
        (typescript, "const X = [1] as const; plot(X)", "Constant(Tuple([1]))"),
        (typescript, "let X = 1; function f(X) { X++ } { let X; X = 2 }", "Constant(1)"),
        (typescript, "const X = 4; type X = typeof X", "Constant(4)"),
        (typescript, "import type { Y as X } from './a'", "Import(./a, path=[Y])"),
        (typescript, "import X from './a'", "Import(./a, path=[default])"),
        (typescript, "export { gelu as X } from './a.py'", "Import(./a.py, path=[gelu])"),
        (typescript, "export * as X from './a'", "Import(./a)"),
    ],
)
def test_bindings(reader, source, binding):
    assert sketch(reader(source).bindings["X"]) == binding


@pytest.mark.parametrize(
    ("reader", "source"),
    [
        *[
            (python, f"X = 1\n{change}")
            for change in (
                "X = 2",
                "X += 1",
                "del X",
                "del (Y, X)",
                "for Y, X in z: pass",
                "with f() as X: pass",
                "import X",
                "f(X := 2)",
                "def f():\n    global X\n    X = 2",
                "if y:\n    X = 2",
                "match y:\n    case [X]: pass",
                "try: pass\nexcept E as X: pass",
                "class X: pass",
            )
        ],
        *[(python, source) for source in ("if y:\n    X = 1", "X = f(1)", "X = [0] * 2", "X = load(name)")],
        *[
            (python, f"X = [[1], [2]]\n{change}")
            for change in (
                "X[0] = 2",
                "X[0][0] += 2",
                "y, X[0] = z",
                "del X[0]",
                "X.append(2)",
                "X[0].sort()",
                "Y = X\nY[0] = 2",
                "random.shuffle(X)",
                "def f():\n    X[:] = []",
            )
        ],
        *[
            (typescript, f"let X = 1; {change}")
            for change in (
                "X = 2",
                "function f() { X++ }",
                "[X] = y",
                "({ X } = y)",
                "for (X of y) {}",
                "(X as T)! += 1",
            )
        ],
        *[
            (typescript, f"const X = [1]; {change}")
            for change in ("X[0] = 2", "X.push(2)", "shuffle(X)", "const Y = X; Y[0] = 2")
        ],
        *[(typescript, source) for source in ("const X = f(1)", "const X = { a: 1 }", "var X = 1; { var X = 2 }")],
    ],
)
def test_what_host_code_computes_or_changes_is_opaque(reader, source):
    module = reader(source)
    assert (type(module.bindings["X"]), codes(module)) == (facts.Opaque, [])


@pytest.mark.parametrize(
    ("reader", "above", "written", "meaning"),
    [
        (
            python_kernel,
            "K = 2",
            "Tensor[float16, 3, Literal[4], int, K]",
            "TensorType(float16, [3, 4, AnyExtent(), @K])",
        ),
        (python_kernel, "", "'''\n Tensor[bool,\n 1]'''", "TensorType(bool, [1])"),
        (python_kernel, "", "Annotated[Index, 'row']", "IndexType()"),
        (python_kernel, "type M[R, C, T] = Tensor[T, C, R]", "M[1, 2, int8]", "TensorType(int8, [2, 1])"),
        (python_kernel, "N = TypeVar('N')\nV = Tensor[float, N]", "V[5]", "TensorType(float32, [5])"),
        (python_kernel, "import acme", "acme.Matrix[2, 3]", "NamedType(@acme.Matrix, arguments=[2, 3])"),
        (
            typescript_kernel,
            "const K = 2",
            "Tensor<number, readonly [n: 3, number, typeof K]>",
            "TensorType(float32, [3, AnyExtent(), @K])",
        ),
        (typescript_kernel, "type S = [1, 2]", "Readonly<Tensor<boolean, S>>", "TensorType(bool, [1, 2])"),
        (typescript_kernel, "type V<T, N = 7> = Tensor<T, [N]>", "V<int64>", "TensorType(int64, [7])"),
        (typescript_kernel, "import type { Ref } from 'acme'", "Ref<2>", "NamedType(@Ref, arguments=[2])"),
        (typescript_kernel, "import type { uint } from '@tsonic/core/types.js'", "uint", "uint32"),
    ],
)
def test_types(reader, above, written, meaning):
    module = reader("a", above, f"a: {written}")
    assert (sketch(module.bindings["k"].parameters[0].type), codes(module)) == (meaning, [])


def test_bounds_restrict_a_dtype_only_if_they_name_dtypes():
    in_python = python("@kernel\ndef k[A: (float32, int64), B: float32 | int64, C: float](a: A, b: B, c: C): pass")
    in_typescript = typescript(
        "type F = float32 | int64\n"
        "const k = kernel(<A extends F, B extends float32 | int64, C extends number>(a: A, b: B, c: C) => {})"
    )
    for module in in_python, in_typescript:
        assert [each.type.choices for each in module.bindings["k"].parameters] == [("float32", "int64")] * 2 + [()]


def test_an_arrow_functions_expression():
    assert body(typescript("const k = device((a) => a * 2)")) == "Return(value=mul(a, 2))"
    assert body(typescript("const k = kernel((t, i) => (t[i] = 1))")) == "t[i] = 1"
    assert body(typescript("const k = kernel(t => gpu.atomicAdd(t, 0, 1))")) == "atomic_add(t, 0, 1)"


def test_a_function_cut_from_a_running_program():
    span = Span("k", 1, 1, 1, 1)
    outer = {
        "lw": facts.Import(span, "lanewise"),
        "e": facts.Import(span, "lanewise", ("gpu", "exp")),
        "sin": facts.Import(span, "math", ("sin",)),
        "max": facts.Constant(span, facts.Number(span, "3")),
        "T": facts.Alias(span, facts.TypeVariable(span, "T")),
    }
    module = read("python", "    @other\n    @lw.kernel\n    def k(a):\n        T(e(sin(min(a,\n max))))\n", outer, 40)
    assert body(module) == "Cast(TypeVariable(T), exp(sin(min(a, @max))))"
    assert module.bindings["k"].span == Span("k", 42, 9, 42, 10)
    assert module.bindings.items() >= outer.items()


@pytest.mark.parametrize(
    ("language", "module", "files"),
    [
        ("python", "./acts.ts", ["/p/app/acts.ts"]),
        ("python", "acts", ["/p/app/acts/__init__.py", "/p/app/acts.py"]),
        ("python", "..a.b", ["/p/app/../a/b/__init__.py", "/p/app/../a/b.py"]),
        ("python", ".", ["/p/app/__init__.py"]),
        ("python", "app.b", ["/p/app/app/b/__init__.py", "/p/app/app/b.py", "/p/app/b/__init__.py", "/p/app/b.py"]),
        ("typescript", "./acts.js", ["/p/app/acts.ts"]),
        ("typescript", "./acts", ["/p/app/acts", "/p/app/acts.ts", "/p/app/acts/index.ts"]),
        ("typescript", "acts", []),
    ],
)
def test_locate(language, module, files):
    assert registry.frontend(language).locate(module, Path("/p/app/main")) == list(map(Path, files))
