import json
from typing import get_args

import pytest

from lanewise.core.lift.notes import Cause

HEAD = """\
import math
from lanewise import *

@kernel
def probe[M, K](x: Tensor[float32, M, K], y: Tensor[float32, K, M], out: Tensor[float32, M, M], n: Tensor[int32, K]):
    i, j = gpu.global_id(0), gpu.global_id(1)
    s, t = 0.0, 0.0
"""
FOR = "for k in range(x.shape[1]):\n    "

# The loop is on line 8.
SERIAL = {
    "uncounted": ("while s < 9:\n    s += x[i, 0]", 8, None),
    "exit": (FOR + "s += x[i, k]\n    if s > 9: break", 10, None),
    "print": (FOR + "print(k)", 9, None),
    "allocation": (FOR + "p = gpu.local(float32, 2)\n    p[k % 2] = s\n    s += p[n[k]]", 9, "p"),
    "meeting": (FOR + "s += gpu.block_reduce_sum(x[i, k])", 9, None),
    "atomic-order": (FOR + "gpu.atomic_exchange(n, 0, k)", 9, "n"),
    "atomic-mix": (FOR + "gpu.atomic_add(n, k, 1)\n    s += n[0]", 10, "n"),
    "atomic-result": (FOR + "s += gpu.atomic_add(n, k, 1)", 9, "n"),
    "private-store": ("p = gpu.local(float32, 4)\n" + FOR + "p[k % 4] = x[i, k]\ns = p[0]", 10, "p"),
    "overlap": (FOR + "s += 1\n    out[i, k // 2] = x[i, k]", 10, "out"),
    "running-value": (FOR + "s += x[i, k]\n    t += s", 10, "s"),
    "comparison": (FOR + "v = x[i, k]\n    if v > s + 1:\n        s = v", 10, "s"),
    "recurrence": (FOR + "t += 1\n    s = 0.5 * s + x[i, k]", 10, "s"),
    "nested-replay": (
        FOR + "u = 0.0\n    for m in range(3):\n        u = u if u > x[m, k] else x[m, k]\n    t = t if t > u else u",
        10,
        None,
    ),
    "replayed-write": (FOR + "s = s if s > x[i, k] else x[i, k]\n    y[k, i] = 0", 10, "y"),
    "exact": (FOR + "s += x[i, k]", 9, "s"),
}


@pytest.fixture
def explained(command, tmp_path):
    def run(body, options="", file="k.py", status=0):
        if body is not None:
            (tmp_path / file).write_text(
                HEAD + "".join(f"    {x}\n" for x in (*body.splitlines(), "out[i, j] = s + t"))
            )
        return command(f"ir {file} --explain {options}", status)

    return run


@pytest.mark.parametrize("cause", get_args(Cause))
def test_each_obstacle_is_named_with_its_line(explained, cause):
    body, line, subject = SERIAL[cause]
    loop = json.loads(explained(body, "--format json" + " --exact" * (cause == "exact")))["findings"][0]
    assert (loop["kind"], loop["obstacle"]["cause"], loop["obstacle"]["subject"]) == ("serial", cause, subject)
    assert loop["obstacle"]["span"][:2] == ["k.py", line]
    assert cause == "uncounted" or f"line {line}" in loop["text"][0]
    assert subject is None or f"`{subject}`" in loop["text"][0]


def test_lifted_loops_in_the_users_names(explained):
    body = """\
at, p = -1, 0
for k in range(x.shape[1]):
    s += x[i, k] * y[k, j]
    p += 2
    if x[i, k] >= t: continue
    t, at = x[i, k], k
for col in range(i):
    gpu.atomic_add(n, col, at + p)
for unused in range(3):
    p += unused
gpu.atomic_max(n, i + j, 1)"""
    assert explained(body).splitlines() == [
        "probe",
        "  k.py:9: for k in range(x.shape[1]):",
        "    lifted along k",
        "    `p`: computed from the counter",
        "    `s`: contraction of [i, k] by [j, k] in float32",
        "    `t`, `at`: choice of the least, for each i",
        "    a thread that meets a NaN runs the loop again serially",
        "  k.py:14: for col in range(i):",
        "    parallel along col, whose length varies with i",
        "  k.py:15: gpu.atomic_add(n, col, at + p)",
        "    atomic add on `n`, pre-reduced along i and j",
        "  k.py:16: for unused in range(3):",
        "    removed: it is never reached, or nothing depends on it",
        "  k.py:18: gpu.atomic_max(n, i + j, 1)",
        "    atomic max on `n`, not pre-reduced: its index varies with every axis",
    ]


def test_exact_keeps_float_atomics_apart(explained):
    assert "pre-reduced along j" in explained("gpu.atomic_add(y, (0, i), 1)")
    assert "not pre-reduced: exact" in explained("gpu.atomic_add(y, (0, i), 1)", "--exact --backend triton")


def test_typescript_with_a_device_function_in_another_file(explained, tmp_path):
    (tmp_path / "sums.py").write_text(
        "from lanewise import *\n@device\ndef total[N](row: Tensor[float32, N]) -> float:\n    so_far = 0.0\n"
        "    for k in range(len(row)):\n        so_far += row[k]\n    return so_far\n"
        "@device\ndef noted(n: int) -> int:\n    for k in range(n):\n        print(k)\n"
        "    for k in range(n):\n        pass\n    return n\n"
    )
    (tmp_path / "k.ts").write_text(
        """import { gpu, kernel, type Tensor, type float32 } from "lanewise";
import { total, noted } from "./sums.py";
export const probe = kernel((x: Tensor<float32, [number, number]>, out: Tensor<float32, [number]>) => {
  const i = gpu.globalId(0);
  for (let m = 0; m < 3; m++) out[i] += noted(m);
  out[i] += total(x[i]) + total(x[0]) + total(x[1]);
});"""
    )
    assert explained(None, file="k.ts").replace(f"{tmp_path}/", "").splitlines() == [
        "probe",
        "  k.ts:5: for (let m = 0; m < 3; m++) out[i] += noted(m);",
        "    serial: it prints at sums.py:11",
        "  sums.py:5: for k in range(len(row)):",
        "    lifted along k",
        "    `so_far`: add reduction, for each i",
        "  sums.py:5: for k in range(len(row)):",
        "    lifted along k",
        "    `so_far`: add reduction",
        "  sums.py:10: for k in range(n):",
        "    serial: it prints at line 11",
        "  sums.py:12: for k in range(n):",
        "    removed: it is never reached, or nothing depends on it",
    ]


def test_a_kernel_with_nothing_to_explain(explained):
    assert explained("s = 1.0") == "probe: no loops or atomics\n"


@pytest.mark.parametrize("options", ["--effects", "--backend triton --after loops"])
def test_options_that_show_something_else_are_refused(explained, options):
    assert "--explain does not go with" in explained("s = 1.0", options, status=2)
