"""What a thread cannot run gets the right code, once, and reading goes on."""

import pytest
from support.frontends.reading import codes, diagnostics, python, python_kernel, typescript, typescript_kernel

PYTHON = {
    "allocation": ["c = [a]", "c = {a: b}", "c = {a}", "c = [x for x in t]", "c = list(t)", "x: list[int]"],
    "exception": ["raise ValueError('x')", "try: c = 1\nexcept E as e: c = e\nfinally: pass"],
    "string": ["c = 'x'", "c = f'{a}'", "c = str(a)", "f('x')", "print(f'{a:.2f}')", "x: str", "c = float('1')"],
    "object": [
        "c = a.x",
        "a.x = 1",
        "c = t.sum()",
        "c = None",
        "class C: pass",
        "c = 1j",
        "with a as x: c = x",
        "c = gpu",
    ],
    "closure": ["c = lambda: 1", "def f(): pass\nf()", "global x", "nonlocal x", "c = min", "a(1)", "t[0](1)"],
    "any-type": ["x: Any", "x: Tensor[Any, 3]", "x: Tensor[float32, Any]"],
    "async": ["await a", "yield a", "async for i in range(3): pass"],
    "reference-type": ["x: Ref[float32]", "x: memoryview"],
    "unmarked-call": ["c = sum(t)", "c = range(3)", "c = math.cbrt(a)", "open(a)"],
    "unknown-name": ["c = gpu.globalid(0)", "c = math.gamma(a)"],
    "bad-arguments": [
        "c = round(a, 2)",
        "c = int()",
        "c = max()",
        "gpu.global_id(axis=0)",
        "print(a, end='')",
        "for i in range(): pass",
    ],
    "bad-assignment": ["math.pi = 3", "for t[0] in range(3): pass"],
    "bad-type": [
        "x: Tensor",
        "x: Tensor[float32]",
        "x: int | float",
        "x: Tensor[float32, 1 + 1]",
        "x: Optional[int]",
        "x: Tensor[Index, 2]",
    ],
    "unsupported-syntax": [
        "c = t[1:]",
        "c = t[...]",
        "c = a @ b",
        "c @= a",
        "c = (x := 1)",
        "c = a in range(3)",
        "c = a < b in t",
        "c = a is b",
        "del a",
        "import os",
        "a, *b = t",
        "c = min(*t)",
        "for j, x in enumerate(t): c = x",
        "while a: pass\nelse: c = 1",
        "match a:\n    case x: c = x",
    ],
}

TYPESCRIPT = {
    "allocation": ["c = new Float32Array(4)", "c = Array(4)", "t.push(a)", "let x: number[]", "let x: Array<number>"],
    "exception": ["throw new Error('x')", "try { c = 1 } catch (e) { c = e }"],
    "string": ["c = 'x'", "c = `${a}`", "c = String(a)", "c = /x/", "let x: string", "f`x`"],
    "object": [
        "c = { a }",
        "c = a.x",
        "c = this",
        "c = null",
        "class C {}",
        "const { x } = t; c = x",
        "let x: { a: 1 }",
        "c = a in t",
    ],
    "closure": ["const f = () => 1; f()", "function f() {} f()", "c = Math.min", "let f: () => void"],
    "any-type": ["let x: any", "let x: unknown", "c = a as any", "c = <any>a"],
    "async": ["await a"],
    "reference-type": ["let x: Ref<float32>", "let x: ptr<float32>"],
    "unmarked-call": ["c = Math.random()", "c = Math.cbrt(a)"],
    "unknown-name": ["c = gpu.global_id(0)", "c = Math.sine(a)", "console.table(a)"],
    "comma-index": ["c = t[a, b]", "t[a, b] = c"],
    "bad-index": ["c = t.at()", "t.set(a)"],
    "bad-arguments": ["c = Math.imul(a)", "c = Math.max()"],
    "bad-assignment": ["const x = 1; x = 2", "for (const i = 0; ; i++) {}", "const [x] = t; [x] = t", "SCALE = 1"],
    "unset-variable": ["{ c = a; let a = 1 }", "let x = x"],
    "bad-type": ["let x: Tensor<float32, 2>", "let x: int32 | float32", "let x: Tensor<float32, [-1]>"],
    "unsupported-syntax": [
        "c = t[a]++",
        "c = a++ + a",
        "t[a++] = t[a++]",
        "c = b && a++",
        "c = b ? a++ : 0",
        "if (b) {} else if (a++) {}",
        "c = (a = 1) + 1",
        "c = (a, b)",
        "c = a ?? b",
        "c ||= a",
        "c = typeof a",
        "c = [...t]",
        "const [, x] = t",
        "c = t.set(0, 1)",
        "c = a + <number>b < c",
        "for (const x in t) c = x",
        "switch (a) { case 1: c = 1; case 2: c++ }",
        "switch (a) { case gpu.atomicAdd(b, 0, 1): default: c = 1; break; case 2: c++ }",
        "while (b) switch (a) { case 1: if (b) break; continue }",
        "x: for (;;) break x",
        "debugger",
    ],
}


@pytest.mark.parametrize(
    ("reader", "source", "code"),
    [
        (reader, source, code)
        for reader, table in [(python_kernel, PYTHON), (typescript_kernel, TYPESCRIPT)]
        for code, sources in table.items()
        for source in sources
    ],
)
def test_in_a_body(reader, source, code):
    assert codes(reader(source)) == [code]


@pytest.mark.parametrize(
    ("reader", "source", "code"),
    [
        (python, "@kernel\nasync def k(): pass", "async"),
        (python, "@kernel\ndef k(*a): pass", "bad-parameter"),
        (python, "@kernel\ndef k(**a: int): pass", "bad-parameter"),
        (python, "@kernel\ndef k[*S](): pass", "bad-type"),
        (python, "@kernel\ndef k(a: 'Tensor['): pass", "syntax"),
        (python, "from ctypes import POINTER\n@kernel\ndef k(a: POINTER(float32)): pass", "reference-type"),
        (python, "@kernel(blocks=3)\ndef k(): pass", "bad-marker"),
        (python, "@kernel(3)\ndef k(): pass", "bad-marker"),
        (python, "@kernel\n@wraps\ndef k(): pass", "bad-marker"),
        (python, "@kernel\nclass K: pass", "bad-marker"),
        (python, "@kernel\ndef k(): pass\n@kernel\ndef k(): pass", "bad-marker"),
        (python, "k = kernel(lambda: 1)", "bad-marker"),
        (typescript, "const k = kernel(async (): Promise<void> => {})", "async"),
        (typescript, "const k = kernel(function* () {})", "async"),
        (typescript, "const k = kernel((...a) => {})", "bad-parameter"),
        (typescript, "const k = kernel((a?: int32) => {})", "bad-parameter"),
        (typescript, "const k = kernel(({ a, b }) => a)", "bad-parameter"),
        (typescript, "type Loose = any; const k = kernel((a: Loose) => {})", "any-type"),
        (
            typescript,
            'import { ref } from "@tsonic/core/types.js"; const k = kernel((a: ref<int32>) => {})',
            "reference-type",
        ),
        (typescript, "const k = kernel(42)", "bad-marker"),
        (typescript, "kernel(() => {})", "bad-marker"),
        (typescript, "const k = kernel(() => {}, options)", "bad-marker"),
        (typescript, "const k = device(() => 1, { block: 3 })", "bad-marker"),
    ],
)
def test_in_a_declaration(reader, source, code):
    assert codes(reader(source)) == [code]


@pytest.mark.parametrize(
    ("reader", "source", "help"),
    [
        (python_kernel, "gpu.globalid(0)", "Did you mean `global_id`?"),
        (python_kernel, "gpu.atomicAdd(t, a, b)", "Did you mean `atomic_add`?"),
        (python_kernel, "gpu.atomic.add(t, a, b)", "Did you mean `atomic_add`?"),
        (python_kernel, "gpu.shared.array(4, float32)", "Did you mean `shared`?"),
        (python_kernel, "gpu.syncthreads()", "Did you mean `barrier`?"),
        (python_kernel, "gpu.block_dim(0)", "Did you mean `block_size`?"),
        (python_kernel, "gpu.warp_size", "A warp is 32 threads. Divide a thread's number by that to find its warp."),
        (typescript_kernel, "gpu.threadIdx.x", "Did you mean `localId`?"),
        (typescript_kernel, "gpu.workgroupBarrier()", "Did you mean `barrier`?"),
        (python_kernel, "x: float32[:, ::1]", "Write it as in Tensor[float32, M, N]."),
        (python_kernel, "c = a +\N{NO-BREAK SPACE}b", "Replace it with an ordinary space."),
        (python_kernel, "t.shap", "Did you mean `shape`?"),
        (python_kernel, "for i in reversed(range(a)): pass", "Count down, as in `range(n - 1, -1, -1)`."),
        (typescript_kernel, "gpu.global_id(0)", "Did you mean `globalId`?"),
        (typescript_kernel, "Math.pi", "Did you mean `PI`?"),
        (typescript_kernel, "t[a, b + 1]", "Write `t[a][b + 1]` or `t.at(a, b + 1)`."),
        (typescript_kernel, "uint8(a)", "Import `uint8` from lanewise."),
    ],
)
def test_help(reader, source, help):
    assert [each.help for each in diagnostics(reader(source))] == [help]


def test_one_run_reports_them_all():
    in_python = python_kernel("try:\n    c = [a] + 'x'\nexcept E:\n    raise\nfor x in zip(t):\n    c = x.y")
    in_typescript = typescript_kernel("try { c = new A() + 'x' } finally { throw 1 }\nfor (const x in t) c = a.y")
    expected = ["exception", "allocation", "string", "exception", "unsupported-syntax", "object"]
    assert codes(in_python) == codes(in_typescript) == expected
