"""Exits become flags, and loops become counters. Random programs show that neither changes what a thread does."""

import numpy as np
import pytest
from check.programs import Writer
from check.sources import codes, evaluating, kernel, python, typescript, value_of
from numpy import int32, int64, uint32

from lanewise.core import ir


@pytest.mark.parametrize("nesting", [8, 0], ids=["nested", "flat"])
@pytest.mark.parametrize("seed", range(20))
def test_random_programs_do_what_python_does(seed, nesting, monkeypatch):
    monkeypatch.setattr("lanewise.core.check.statements._NESTING_LIMIT", nesting)
    writer = Writer(seed)
    helper = writer.function("x", "return a + b + c", 2, returns=True)
    main = writer.function("1", "out[i] += a + 8 * b + 64 * c", 3, returns=False)
    t = np.random.default_rng(seed).integers(0, 5, 16, dtype=int32)
    expected, scope = [0] * len(t), {}
    exec(f"def helper(t, out, i, x):\n{helper[0]}\ndef main(t, out, i):\n{main[0]}", scope)
    for i in range(len(t)):
        scope["main"](t.tolist(), expected, i)
    py_tensors = "t: Tensor[int32, N], out: Tensor[int32, N]"
    ts_tensors = "t: Tensor<int32, [N]>, out: Tensor<int32, [N]>"
    py_helper = f"@device\ndef helper[N]({py_tensors}, i: int, x: int):\n{helper[0]}\n"
    ts_helper = f"const helper = device(function helper<N extends number>({ts_tensors}, i: int32, x: int32) {{"
    for source in (
        python(f"{py_tensors}, i: Index", main[0], py_helper),
        typescript(f"{ts_tensors}, i: Index", main[1], f"{ts_helper}\n{helper[1]}\n}});"),
    ):
        out = np.zeros_like(t)
        kernel(source).compile("simulator", reference=True)(t, out)
        assert out.tolist() == expected, source[0]


def loops_of(source):
    return [statement for statement in ir.walk(kernel(source).ir.body) if isinstance(statement, ir.Loop)]


LOOPS = [
    ("let j = 0; for (; j < n; j += 3) {}\nj", int32(7), 9, True),
    ("let j = 5; for (; j < n; j++) {}\nj", int32(2), 5, True),
    ("let j = 0; for (; j <= n; j++) {}\nj", int32(7), 8, True),
    ("let j = n; for (; 0 < j; j = j - 2) {}\nj", int32(7), -1, True),
    ("let j = 0; for (; j < n; j++) if (j * j > n) break;\nj", int32(10), 4, True),
    ("let j = 0; for (; j < n; j++) if (j > 1) continue;\nj", int32(10), 10, True),
    ("let s = 0; for (let j = 0; j < n; j++) s += j;\ns", int64(5), 10, True),
    ("let s = 0; for (let j = -2; j < n; j++) s += j;\ns", uint32(5), 7, True),
    ("let s = 0; for (let j = 0; j < n_[0]; j += gpu.gridSize(0)) s++;\ns", int32(5), 5, True),
    ("let j = 0; while (j < n) { j += 2; out[0] += j; }\nout[0] + j", int32(5), 18, True),
    ("let s = 0; for (let j = 0; j < n; j++) { n--; s++; }\ns", int32(6), 3, False),
    ("let s = 0; for (let j = 0; j < n_[0]; j++) { n_[0]--; s++; }\ns", int32(6), 3, False),
    ("let s = 0; for (let j = 0; j < n; j++) { j++; s++; }\ns", int32(6), 3, False),
    ("let s = 0; for (let j = 0; j < n; j++) s++;\ns", np.float32(2.5), 3, False),
    ("let j = 2; for (; j <= n; j++) if (j > 4) break;\nj", int32(2**31 - 1), 5, False),
    ("let j = n; for (; j >= 0; j--) if (j > 9) break;\nj", uint32(2), 2**32 - 1, False),
    ("let j = n; do { j++; } while (j < 3);\nj", int32(7), 8, False),
    ("let j = 0; do { j++; if (j < n) continue; j += 10; } while (j < 3);\nj", int32(7), 3, False),
]


@pytest.mark.parametrize(("body", "n", "expected", "is_counted"), LOOPS, ids=[row[0] for row in LOOPS])
def test_conditional_loops(body, n, expected, is_counted):
    assert value_of(typescript, body, "int64", n=n) == expected
    (loop,) = loops_of(evaluating(typescript, body, "int64", {"n": n}))
    assert (loop.counter is not None) == is_counted


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("j = 9\nfor j in range(n - 3):\n    pass\nj", 9),
        ("for j in range(4):\n    y = j * n\ny + j", 12),
        ("s = 0\nfor j in range(n):\n    j += 5\n    s += j\ns", 18),
        ("s = 0\nfor j in range(9, 0, -n):\n    s += j\ns", 18),
        ("s = 0\nfor j in range(uint32(n), -1, -1):\n    s += j\ns", 6),
        ("while True:\n    n += 1\n    if n > 5:\n        y = n\n        break\ny", 6),
        ("s = 0\nfor j in range(n):\n    p = gpu.local(int32, 2)\n    p[1] = j\n    s += p[1]\ns", 3),
        ("if n > 9:\n    return\np = gpu.local(int32, 2)\nif n > 8:\n    return\np[1] = n\np[1]", 3),
        ("if 2 > 1:\n    y = n\ny", 3),
    ],
)
@pytest.mark.parametrize("nesting", [8, 0], ids=["nested", "flat"])
def test_variables_outlive_their_blocks(body, expected, nesting, monkeypatch):
    monkeypatch.setattr("lanewise.core.check.statements._NESTING_LIMIT", nesting)
    assert value_of(python, body, "int32", n=int32(3)) == expected


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("for j in range(n):\n    pass\nj", "unset-variable"),
        ("for j in range(4):\n    if n:\n        break\n    y = 1\ny", "unset-variable"),
        ("for j in range(4):\n    if n:\n        continue\n    y = 1\ny", "unset-variable"),
        ("for j in range(4):\n    if j:\n        out[0] = y\n    y = 1\n0", "unset-variable"),
        ("while n > 0:\n    out[0] += 1\n0", "endless-loop"),
        ("while True:\n    for j in range(n):\n        break\n0", "endless-loop"),
        ("a, b = n_, out\nfor j in range(n):\n    a, b = b, a\n    break\n0", "type-mismatch"),
        ("for j in range(4):\n    p = gpu.local(int32, 2)\np[0]", "type-mismatch"),
    ],
)
def test_refusal(body, code):
    assert set(codes(evaluating(python, body, "int32", {"n": int32(0)}))) == {code}


def test_a_loop_that_only_continues_has_no_until_and_carries_only_what_is_live():
    body = "s = 0\ndead = 0\nfor j in range(n):\n    if j & 1:\n        continue\n    dead += j\n    s += j\ns"
    (loop,) = loops_of(evaluating(python, body, "int32", {"n": int32(0)}))
    assert loop.until is None
    assert len(loop.carried) == 1


def test_many_returns_stay_within_the_depth_limit():
    body = "".join(f"if n == {case}:\n    return\nout[0] = {case}\n" for case in range(100)) + "-1"
    assert value_of(python, body, "int32", n=int32(77)) == 76


def test_a_row_view_can_be_carried_and_its_variable_reused():
    body = """
        row = a[0]
        for j in range(1, len(a)):
            if a[j, 0] > row[0]:
                row = a[j]
        out[0, 0] = row[1]
        for j in range(1):
            row = out[j]
            row[1] = 7
    """
    out = np.zeros((1, 2), int32)
    run = kernel(python("a: Tensor[int32, N, 2], out: Tensor[int32, 1, 2]", body)).compile("simulator", reference=True)
    run(np.array([[1, 10], [5, 20], [3, 30]], int32), out)
    assert out.tolist() == [[20, 7]]
