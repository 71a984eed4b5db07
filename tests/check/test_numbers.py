"""The rules for numbers, by the values that they give."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest
from check.sources import codes, evaluating, kernel, python, typescript, value_of
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16
from numpy import float16, float32, float64, int8, int32, int64, uint8, uint32, uint64

import lanewise
from lanewise.core.dtypes import DType
from lanewise.core.folding import nearest

INF = math.inf

VALUES = [
    # Constants fold exactly, and round once.
    (python, "0.1 + 0.2", "float64", {}, 0.3),
    (python, "(2**70 + 5) - 2**70", "int32", {}, 5),
    (python, "1e400 - 1e400", "float32", {}, math.nan),
    (python, "1 + 2**-24 + 2**-80", "float32", {}, 1 + 2**-23),
    (python, "1 + 2**-11 + 2**-60", "float16", {}, 1 + 2**-10),
    (python, "1 + 2**-8 + 2**-60", "bfloat16", {}, 1 + 2**-7),
    (python, "-0.0", "float32", {}, -0.0),
    (python, "-1.5 * 0.0", "float32", {}, -0.0),
    (python, "1 / -0.0", "float32", {}, -INF),
    (python, "0.0 / 0.0", "float32", {}, math.nan),
    (python, "math.log(0)", "float32", {}, -INF),
    (python, "math.sqrt(-1)", "float32", {}, math.nan),
    (python, "math.exp(1000)", "float64", {}, INF),
    (python, "-7.5 // 2", "float32", {}, -4.0),
    (python, "-7.5 % 2", "float32", {}, 0.5),
    (python, "round(2.5) + round(3.5)", "int32", {}, 6),
    (python, "2 ** -2", "float32", {}, 0.25),
    (typescript, "Math.round(-2.5)", "float32", {}, -2.0),
    # They take the type of what they meet.
    (python, "x * 0.1", "float64", {"x": float64(1)}, 0.1),
    (python, "x * 0.1", "float64", {"x": float32(1)}, float(float32(0.1))),
    (python, "scale = 0.1\nx * scale", "float64", {"x": float64(1)}, 0.1),
    (python, "x * (0.1 if x > 0 else 0.2)", "float64", {"x": float64(1)}, 0.1),
    (python, "(x + 1.0) - x", "float64", {"x": float32(16_777_216)}, 0.0),
    (python, "x + 1", "uint64", {"x": uint64(2**63)}, 2**63 + 1),
    (python, "1 << x", "int64", {"x": int64(40)}, 2**40),
    # A variable covers all that is assigned to it.
    (python, "acc = 0.0\nacc += x\nacc", "float64", {"x": float64(0.1)}, 0.1),
    (python, "y = 0.1\nif x < 0:\n    y = x\ny", "float64", {"x": float64(1)}, 0.1),
    (python, "s = 0\ns += 1\ns -= 2\ns += x\ns", "int64", {"x": uint32(0)}, 2**32 - 1),
    (python, "y = n\nz = y\nz = z + 0\ny = x\nz / 4", "float64", {"n": int32(1), "x": float64(2)}, 0.25),
    (python, "y: uint8 = x\ny += 1\ny", "int32", {"x": int32(255)}, 0),
    (typescript, "let acc = 0;\nacc += x;\nacc", "float32", {"x": float32(0.5)}, 0.5),
    # Narrow types are for storage.
    (python, "x + x", "int32", {"x": int8(100)}, 200),
    (python, "x + x", "int8", {"x": int8(100)}, -56),
    (python, "x - y", "int64", {"x": uint8(1), "y": uint8(2)}, -1),
    (python, "x - y", "int64", {"x": uint8(1), "y": uint32(2)}, 2**32 - 1),
    (python, "(x << 8 | x) + y", "uint32", {"x": uint8(1), "y": uint32(2)}, 259),
    (python, "x + 1", "bfloat16", {"x": bfloat16(256)}, 256.0),
    (python, "x + 1", "float32", {"x": bfloat16(256)}, 257.0),
    (python, "float16(x)", "float32", {"x": float32(2049)}, 2048.0),
    (python, "gpu.bitcast(x, uint16)", "int32", {"x": float16(1)}, 0x3C00),
    (python, "gpu.bitcast(1.0, uint32)", "uint32", {}, 0x3F800000),
    # Integers wrap, and casts saturate.
    (python, "x + x + x", "int64", {"x": int32(10**9)}, -1_294_967_296),
    (python, "int32(10**9) * 3", "int64", {}, -1_294_967_296),
    (python, "int32(x)", "int32", {"x": float32(1e20)}, 2**31 - 1),
    (python, "int32(1e20)", "int32", {}, 2**31 - 1),
    (python, "uint8(math.nan)", "int32", {}, 0),
    (python, "uint32(-1)", "int64", {}, 2**32 - 1),
    (python, "x << 33", "int32", {"x": int32(1)}, 2),
    (python, "x << n", "int64", {"x": int32(1), "n": int64(-1)}, -(2**31)),
    (typescript, "x >>> 0", "int64", {"x": int32(-1)}, 2**32 - 1),
    (typescript, "(x >>> 1) - 2147483647 - 1", "int64", {"x": int32(-1)}, -1),
    (typescript, "-8 >>> 28", "int32", {}, 15),
    (typescript, "0x9e3779b9 | 0", "int32", {}, -1640531527),
    # Division
    (python, "x / y", "float32", {"x": int32(7), "y": uint32(2)}, 3.5),
    (python, "x // y * 10 + x % y", "int32", {"x": int32(-7), "y": int32(2)}, -39),
    (python, "-7 // 2 * 10 + -7 % 2", "int32", {}, -39),
    (typescript, "x % y", "int32", {"x": int32(-7), "y": int32(2)}, -1),
    (typescript, "-7 % 2", "int32", {}, -1),
    (typescript, "Math.floor(x / y)", "int32", {"x": int32(50_331_651), "y": int32(3)}, 16_777_217),
    (typescript, "(x / y) | 0", "int32", {"x": int32(-50_331_652), "y": int32(3)}, -16_777_217),
    (python, "math.ceil(x / y)", "int32", {"x": int32(2**31 - 1), "y": int32(2)}, 2**30),
    (python, "math.ceil(x / y)", "int32", {"x": int32(-7), "y": int32(2)}, -3),
    (python, "math.ceil(7 / 2)", "int32", {}, 4),
    (python, "int(x / 3)", "int32", {"x": int32(50_331_651)}, 16_777_217),
    # Powers
    (python, "x ** 5", "int32", {"x": int32(-3)}, -243),
    (python, "x ** n", "int32", {"x": int32(3), "n": int32(19)}, 3**19),
    (python, "2 ** n", "int32", {"n": int32(0)}, 1),
    (python, "x ** -1", "float32", {"x": int32(4)}, 0.25),
    (python, "x ** 3", "float32", {"x": float32(-1.5)}, -3.375),
    # Truth
    (python, "(x > 0) + (x > 1) * 2", "int32", {"x": float32(2)}, 3),
    (python, "1 if x else 2", "int32", {"x": float32(math.nan)}, 1),
    (python, "1 if not x < 0 else 2", "int32", {"x": float32(math.nan)}, 1),
    (python, "x or 7", "int32", {"x": int32(0)}, 7),
    (python, "x and 7", "int32", {"x": int32(3)}, 7),
    (python, "1 if x and y else 2", "int32", {"x": int32(1), "y": uint32(0)}, 2),
    (python, "x != 0 and 10 // x > 1", "int32", {"x": int32(0)}, 0),
    (python, "0 < x < 10 // x", "int32", {"x": int32(0)}, 0),
    (python, "0 < x < 10 // x <= 5", "int32", {"x": int32(2)}, 1),
    (python, "x > -1", "int32", {"x": uint32(0)}, 1),
    (python, "x < 2**31", "int32", {"x": int32(5)}, 1),
    # Tuples
    (python, "x, y = y, x\nx - y", "int32", {"x": int32(1), "y": int32(5)}, 4),
    (python, "((1, 2), (3, 0.1))[n][n] * x", "float64", {"n": int32(1), "x": float64(1)}, 0.1),
    (python, "max(x, 2.5, -1)", "float32", {"x": int32(2)}, 2.5),
]


@pytest.mark.parametrize(("language", "body", "result", "inputs", "expected"), VALUES, ids=[row[1] for row in VALUES])
def test_value(language, body, result, inputs, expected):
    assert repr(value_of(language, body, result, **inputs)) == repr(expected)


REFUSALS = [
    ("x", "int32", {"x": float32(1)}, "needs-cast"),
    ("1.0", "int32", {}, "needs-cast"),
    ("x / y", "int32", {"x": int32(1), "y": int32(1)}, "needs-cast"),
    ("x + y", "int64", {"x": int32(1), "y": uint32(1)}, "needs-cast"),
    ("z = x\nz = y\nz", "int64", {"x": int32(1), "y": uint32(1)}, "needs-cast"),
    ("x & 1", "int32", {"x": float32(1)}, "needs-cast"),
    ("x", "bool", {"x": int32(1)}, "needs-cast"),
    ("256", "uint8", {}, "bad-constant"),
    ("x + 2**31", "int64", {"x": int32(1)}, "bad-constant"),
    ("x + -1", "uint32", {"x": uint32(1)}, "bad-constant"),
    ("1 // 0", "int32", {}, "bad-constant"),
    ("9 ** 9 ** 9", "float32", {}, "bad-constant"),
    ("1 << 10**12", "float32", {}, "bad-constant"),
    ("gpu.bitcast(x, float64)", "float64", {"x": int32(1)}, "type-mismatch"),
]


@pytest.mark.parametrize(("body", "result", "inputs", "code"), REFUSALS, ids=[row[0] for row in REFUSALS])
def test_refusal(body, result, inputs, code):
    assert codes(evaluating(python, body, result, inputs)) == [code]


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        ("1 // x", "division-by-zero"),
        ("x % 0", "division-by-zero"),
        ("unused = 1 // x\n0", "division-by-zero"),
        ("unused = out[x + 1]\n0", "out-of-bounds"),
        ("2 ** (x - 1)", "assertion"),
        ("(1, 2)[x - 1]", "assertion"),
        ("for j in range(0, 5, x):\n    pass\n0", "assertion"),
    ],
)
def test_fault(body, kind):
    with pytest.raises(lanewise.KernelFault) as raised:
        value_of(python, body, "int32", x=int32(0))
    assert raised.value.kind == kind


@pytest.mark.parametrize("signed", [int32, int64])
@pytest.mark.parametrize("unsigned", [uint32, uint64])
def test_comparisons_of_mixed_sign_compare_true_values(signed, unsigned):
    ops = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq}
    ops["!="] = operator.ne
    lines = [f"out[i, {n}] = (a[i] {op} b[i]) + 2 * (b[i] {op} a[i])" for n, op in enumerate(ops)]
    parameters = f"i: Index, a: Tensor[{signed.__name__}, N], b: Tensor[{unsigned.__name__}, N], out: Tensor[int, N, 6]"
    ends = [0, 1, np.iinfo(signed).max]
    pairs = [(a, b) for a in [-1, np.iinfo(signed).min, *ends] for b in [0, 1, 2**31, np.iinfo(unsigned).max]]
    a, b = (np.array(column, dtype) for column, dtype in zip(zip(*pairs, strict=True), (signed, unsigned), strict=True))
    out = np.zeros((len(pairs), 6), int32)
    kernel(python(parameters, "\n".join(lines))).compile("simulator", reference=True)(a, b, out)
    assert out.tolist() == [[op(a, b) + 2 * op(b, a) for op in ops.values()] for a, b in pairs]


@settings(max_examples=200, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow])
@given(st.floats(allow_nan=False) | st.floats(-7e4, 7e4) | st.floats(-1e-38, 1e-38))
def test_rounding_agrees_with_numpy(x):
    with np.errstate(over="ignore"):
        for dtype in (DType.FLOAT16, DType.FLOAT32, DType.FLOAT64):
            exact = Fraction(x) if x and math.isfinite(x) else x
            assert repr(nearest(exact, dtype)) == repr(float(float64(x).astype(dtype.value)))
