"""The IR that kernels give. Each is written in both languages, which must agree."""

import pytest
from check.sources import kernel, linked, python, typescript

from lanewise.core import ir
from lanewise.core.serialise import dump_facts, dump_ir, load_facts, load_ir

PY = "a: Tensor[float32, N], out: Tensor[float32, N], n: int32"
TS = "a: Tensor<float32, [N]>, out: Tensor<float32, [N]>, n: int32"

PAIRS = {
    "matmul": (
        python(
            "a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N]",
            """
            row, col = gpu.global_id(0), gpu.global_id(1)
            acc = 0.0
            for k in range(a.shape[1]):
                acc += a[row, k] * b[k, col]
            c[row, col] = acc
            """,
            generics="M, K, N",
        ),
        typescript(
            "a: Tensor<float32, [M, K]>, b: Tensor<float32, [K, N]>, c: Tensor<float32, [M, N]>",
            """
            const row = gpu.globalId(0), col = gpu.globalId(1);
            let acc = 0;
            for (let k = 0; k < a.shape[1]; k++) acc += a[row][k] * b[k][col];
            c[row][col] = acc;
            """,
            generics="M extends number, K extends number, N extends number",
        ),
    ),
    "guards": (
        python(
            PY,
            """
            i = gpu.global_id(0)
            if i >= n or i < 1:
                return
            if i < len(a) and a[i] > 0:
                out[i] = a[i - 1] ** 2
            """,
        ),
        typescript(
            TS,
            """
            const i = gpu.globalId(0);
            if (i >= n || i < 1) return;
            if (i < a.length && a[i] > 0) out[i] = a[i - 1] ** 2;
            """,
        ),
    ),
    "exits": (
        python(
            PY,
            """
            i = gpu.global_id(0)
            total = 0.0
            for j in range(i + 1):
                if a[j] == 0:
                    continue
                if a[j] < 0:
                    break
                total += a[j]
            while total > 1:
                total /= 2
            out[i] = total
            """,
        ),
        typescript(
            TS,
            """
            const i = gpu.globalId(0);
            let total = 0;
            for (let j = 0; j <= i; j++) {
              if (a[j] === 0) continue;
              if (a[j] < 0) break;
              total += a[j];
            }
            while (total > 1) total /= 2;
            out[i] = total;
            """,
        ),
    ),
    "grid stride": (
        python(
            PY,
            """
            gpu.require(n * 2 <= len(a))
            gpu.launch(math.ceil(len(a) / 4))
            for i in range(gpu.global_id(0), n, gpu.grid_size(0)):
                gpu.atomic_add(out, 0, a[i])
            """,
        ),
        typescript(
            TS,
            """
            gpu.require(n * 2 <= a.length);
            gpu.launch(Math.ceil(a.length / 4));
            for (let i = gpu.globalId(0); i < n; i += gpu.gridSize(0)) gpu.atomicAdd(out, 0, a[i]);
            """,
        ),
    ),
    "helpers and private arrays": (
        python(
            "h: Tensor[float16, N], i: Index",
            """
            window = gpu.local(float32, 3)
            for j in range(2, -1, -1):
                window[j] = relu(h[i])
            assert window[0] >= 0, "negative"
            print("thread", i, f"has {window[1]}")
            h[i] = window[2]
            """,
            "@device\ndef relu(x: float):\n    if x < 0:\n        return 0.0\n    return x * 2",
        ),
        typescript(
            "h: Tensor<float16, [N]>, i: Index",
            """
            const window = gpu.local(float32, 3);
            for (let j = 2; j > -1; j--) window[j] = relu(h[i]);
            gpu.assert(window[0] >= 0, "negative");
            console.log("thread", i, `has ${window[1]}`);
            h[i] = window[2];
            """,
            "const relu = device(function relu(x: number) { if (x < 0) return 0; return x * 2; });",
        ),
    ),
}


@pytest.mark.parametrize("name", PAIRS)
def test_both_languages_give_one_ir(name, snapshot):
    first, second = (str(kernel(source).ir) for source in PAIRS[name])
    assert first == second
    assert first == snapshot


@pytest.mark.parametrize("name", PAIRS)
def test_facts_and_ir_round_trip(name):
    original = kernel(PAIRS[name][0]).ir
    assert load_ir(dump_ir(original)) == original
    for unit, _ in map(linked, PAIRS[name]):
        assert load_facts(dump_facts(unit.facts)) == unit.facts


def test_a_position_is_one_variable_however_it_reaches_an_index():
    body = "if n < 0:\n    return\nj = int32(gpu.global_id(0))\nput(out, j)\nout[i] += a[gpu.global_id(0)]"
    checked = kernel(python(f"{PY}, i: Index", body, "@device\ndef put(t, at: int):\n    t[at] = 1")).ir
    (position,) = (s for s in ir.walk(checked.body) if isinstance(s, ir.Position))
    assert [s.index for s in ir.walk(checked.body) if isinstance(s, ir.Access)] == [(position.result,)] * 4
    assert [parameter.name for parameter in checked.parameters] == ["a", "out", "n"]


def test_private_arrays_get_names_of_their_own():
    helper = "@device\ndef f(x: float):\n    a = gpu.local(float32, 2)\n    a[0] = x\n    return a[0]"
    checked = kernel(python(PY, "out[0] = f(1) + f(2)", helper)).ir
    assert [s.array.name for s in ir.walk(checked.body) if isinstance(s, ir.Allocate)] == ["a_2", "a_3"]
