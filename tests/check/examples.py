"""A failing example of each problem in the catalogue, in each language that can express it."""

from dataclasses import dataclass, field

from check.sources import python, typescript

from lanewise.core.catalogue import Problem

PY, TS = "a: Tensor[float32, N], i: Index", "a: Tensor<float32, [N]>, i: Index"
PROVIDER = """
[tensors.acme]
OnHost = { dtype = "float32", rank = 1, device = "cpu" }
OnCard = { dtype = "float32", rank = 1, device = "cuda" }
"""


@dataclass(frozen=True)
class Example:
    source: tuple[str, str]
    beside: dict[str, str] = field(default_factory=dict)
    encoding: str = "utf-8"
    backend: str = "simulator"


def bodies(py, ts, py_before="", ts_before="", **options):
    return Example(python(PY, py, py_before), **options), Example(typescript(TS, ts, ts_before), **options)


def parameters(py, ts, py_before="", ts_before="", **options):
    return (
        Example(python(f"{PY}, {py}", "a[i] = 1", py_before), **options),
        Example(typescript(f"{TS}, {ts}", "a[i] = 1;", ts_before), **options),
    )


def providers(text):
    imports = "from acme import OnCard, OnHost", 'import type { OnCard, OnHost } from "acme";'
    return parameters("b: OnHost, c: OnCard", "b: OnHost, c: OnCard", *imports, beside={"lanewise.toml": text})


EXAMPLES = {
    Problem.UNREADABLE_SOURCE: bodies("a[i] = 1  # café", "a[i] = 1; // café", encoding="latin-1"),
    Problem.SOURCE_LIMIT: bodies("a[i] = " + "- " * 120 + "1", "a[i] = " + "- " * 120 + "1;"),
    Problem.SYNTAX: bodies("a[i] = 1 +* 2", "a[i] = 1 +* 2;"),
    Problem.UNRESOLVED_IMPORT: bodies(
        "a[i] = GAIN", "a[i] = GAIN;", "from settings import GAIN", 'import { GAIN } from "settings";'
    ),
    Problem.BAD_CONFIGURATION: providers(PROVIDER.replace("cuda", "cpu") + 'Matrix = { dtype = "float32" }'),
    Problem.BAD_MARKER: bodies(
        "a[i] = 1",
        "a[i] = 1;",
        "@kernel(colour=1)\ndef other(b: Tensor[float32, 1]):\n    b[0] = 1",
        "const other = kernel(5);",
    ),
    Problem.UNSUPPORTED_SYNTAX: bodies("a[i] = 1\ndel a", "a[i] = typeof i;"),
    Problem.UNMARKED_CALL: bodies(
        "a[i] = twice(a[i])",
        "a[i] = twice(a[i]);",
        "def twice(x):\n    return 2 * x",
        "function twice(x: number) { return 2 * x; }",
    ),
    Problem.RECURSION: bodies(
        "a[i] = f(a[i])",
        "a[i] = f(a[i]);",
        "@device\ndef f(x: float) -> float:\n    return f(x / 2) if x > 1 else x",
        "const f = device(function f(x: number): number { return x > 1 ? f(x / 2) : x; });",
    ),
    Problem.ALLOCATION: bodies(
        "b = [0.0 for _ in range(4)]\na[i] = b[0]", "const b = new Float32Array(4);\na[i] = b[0];"
    ),
    Problem.EXCEPTION: bodies("a[i] = 1\nraise ValueError", "a[i] = 1;\nthrow 1;"),
    Problem.STRING: bodies('a[i] = "one"', 'a[i] = "one";'),
    Problem.OBJECT: bodies("a[i] = a.width", "const p = { x: 1 };\na[i] = 1;"),
    Problem.CLOSURE: bodies("f = lambda x: x\na[i] = 1", "const f = (x: number) => x;\na[i] = 1;"),
    Problem.ANY_TYPE: parameters("x: Any", "x: any", "from typing import Any"),
    Problem.ASYNC: bodies("a[i] = await a[i]", "a[i] = await a[i];"),
    Problem.REFERENCE_TYPE: parameters(
        "x: ctypes.c_void_p", "x: ref<int32>", "import ctypes", 'import type { ref } from "@tsonic/core/types.js";'
    ),
    Problem.ENDLESS_LOOP: bodies("while True:\n    a[i] += 1", "for (;;) a[i] += 1;"),
    Problem.BLOCK_LIMIT: (
        Example(python(PY, "a[i] = 1", block="(64, 32)")),
        Example(typescript(TS, "a[i] = 1;", block="[1, 1, 128]")),
    ),
    Problem.SHARED_LIMIT: bodies(
        "s = gpu.shared(float32, 8192)\nt = gpu.shared(float64, 4096)\na[i] = s[0] + t[0]",
        "const s = gpu.shared(float32, [128, 128]);\na[i] = s[0][0];",
    ),
    Problem.BARRIER_DIVERGENCE: bodies(
        "if gpu.local_id(0) >= 50:\n    return\ngpu.barrier()\na[i] = 1",
        "if (gpu.laneId() < 16) {\n  a[i] = gpu.warpReduceSum(a[i]);\n}",
    ),
    Problem.MISSING_TYPE: parameters("x", "x"),
    Problem.BAD_TYPE: parameters(
        "b: Matrix", "b: Matrix", "from acme import Matrix", 'import type { Matrix } from "acme";'
    ),
    Problem.BAD_PARAMETER: parameters("x: float = 1.0", "x: number = 1"),
    Problem.RESERVED_PARAMETER: parameters("grid: int", "stream: int32"),
    Problem.MIXED_DEVICES: providers(PROVIDER),
    Problem.KERNEL_RETURNS_VALUE: bodies("return a[i]", "return a[i];"),
    Problem.NO_EFFECT: bodies("x = a[i]", "const x = a[i];"),
    Problem.UNKNOWN_NAME: bodies("total = 1\na[i] = totl", "const total = 1;\na[i] = totl;"),
    Problem.UNSET_VARIABLE: bodies("if i > 0:\n    x = 1\na[i] = x", "let x;\nif (i > 0) x = 1;\na[i] = x;"),
    Problem.MISSING_RETURN: bodies(
        "a[i] = f(a[i])",
        "a[i] = f(a[i]);",
        "@device\ndef f(x: float):\n    if x > 0:\n        return x",
        "const f = device(function f(x: number) { if (x > 0) return x; });",
    ),
    Problem.BAD_ASSIGNMENT: bodies("a.shape[0] = 1", "a.shape[0] = 1;"),
    Problem.TYPE_MISMATCH: bodies("a[i] = a + 1", "a[i] = a + 1;"),
    Problem.NEEDS_CAST: bodies("a[i / 2] = 1", "a[i / 2] = 1;"),
    Problem.BAD_CONSTANT: bodies("a[i] = i * 3_000_000_000", "a[i] = i * 3_000_000_000;"),
    Problem.NOT_CONSTANT: bodies("a[i] = gpu.local(float32, i)[0]", "a[i] = gpu.local(float32, i)[0];"),
    Problem.BAD_ARGUMENTS: bodies("a[i] = gpu.clamp(a[i], 0)", "a[i] = gpu.clamp(a[i], 0);"),
    Problem.BAD_INDEX: bodies("a[i] = a[-1]", "a[i][0] = 1;"),
    Problem.COMMA_INDEX: (Example(typescript("m: Tensor<float32, [N, N]>, i: Index", "m[i, 0] = 1;")),),
    Problem.BAD_LAUNCH_FORMULA: bodies(
        "gpu.launch(i + 1)\na[i] = 1", "if (i > 0) gpu.require(a.length > 1);\na[i] = 1;"
    ),
    Problem.MISSING_META: bodies('a[i] = gpu.meta("TILE")', 'a[i] = gpu.meta("TILE");'),
    Problem.KERNEL_LIMIT: bodies("a[i] = gpu.local(float32, 5000)[0]", "a[i] = gpu.local(float32, 5000)[0];"),
    Problem.UNSUPPORTED_BY_BACKEND: bodies("print(i)", "console.log(i);", backend="fake"),
}
