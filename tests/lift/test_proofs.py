import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.sources import assumptions_for, python_kernel

from lanewise.core.dtypes import DType
from lanewise.core.folding import fold
from lanewise.core.lift import form, intervals
from lanewise.core.lift.intervals import Interval
from lanewise.core.ops import OPS

PARAMETERS = "x: Tensor[int32, int], bytes: Tensor[uint8, int], out: Tensor[int32, int], n: int32"


def is_proven(body, *, size=100, threads=100, n=100):
    kernel = python_kernel(PARAMETERS, f"i = gpu.global_id(0)\n{body}")
    checked, assumptions = assumptions_for(kernel, [(size,), (threads,), (threads,)], (threads,), [n])
    return assumptions.proven == {effect.site for effect in form.effects(checked.lifted(exact=False).body)}


@pytest.mark.parametrize(
    ("body", "holds", "fails"),
    [
        ("out[i] = x[i]", {}, {"size": 99}),
        ("out[i] = x[2 * i + 1]", {"size": 200}, {"size": 199}),
        ("out[i] = x[n - 1 - i]", {}, {"n": 99}),
        ("if i < n: out[i] = x[i]", {"threads": 128}, {"threads": 128, "n": 101}),
        ("if i >= n or i == 0: return\nout[i] = x[i - 1]", {"threads": 128, "n": 101}, {"threads": 128, "n": 102}),
        ("if 0 < i < n - 1: out[i] = x[i - 1] + x[i + 1]", {}, {"size": 99}),
        ("out[i] = x[(i - 7) % n]", {}, {"n": 0}),
        ("out[i] = x[min(max(i - 1, 0), n)]", {"size": 50, "n": 49}, {"size": 50, "n": 50}),
        ("out[i] = x[bytes[i]]", {"size": 256}, {"size": 255}),
        ("for k in range(i, n): out[i] += x[k]", {}, {"n": 101}),
        ("for k in range(n - 1, -1, -1): out[i] += x[k]", {}, {"n": 101}),
        ("for k in range(n): out[i] += x[k - 500]", {"n": 0}, {"n": 1}),
        ("assert i < n\nout[i] = 1", {}, {"n": 99}),
        ("d = 1\nwhile d < n:\n    if i >= d: out[i] += x[i - d]\n    d *= 2", {"size": 99}, {"size": 98}),
        ("d = n\nwhile d > 0:\n    if i < d: out[i] += x[i + d]\n    d //= 2", {"n": 50}, {"n": 51}),
        ("d = 1\nfor k in range(n):\n    d = 2 * d + 1\nout[i] = x[d]", {"n": 5}, {"n": 6}),
        # Only the last iteration is out of bounds, and it comes after the analysis has stopped following.
        ("d = 0\nwhile d < n:\n    out[i] += x[d]\n    d += 2", {"n": 60}, {"n": 101}),
        # A loop that is not entered leaves its variable as it was.
        ("d = n\nwhile d > 200:\n    d //= 2\nout[i] = x[d]", {"n": 99}, {"n": 100}),
        # The product wraps, so dividing it does not bring it back.
        ("out[i] = x[i * n // n]", {"n": 1 << 20}, {"n": 1 << 30}),
    ],
)
def test_a_proof_holds_exactly_when_the_launch_is_safe(body, holds, fails):
    assert is_proven(body, **holds)
    assert not is_proven(body, **fails)


def test_a_loaded_index_needs_a_guard():
    assert not is_proven("out[i] = x[x[i]]")


ENDS = st.integers(-40, 40) | st.sampled_from([-(2**31), 2**31 - 1]) | st.integers(-(2**31), 2**31 - 1)
RULES = sorted(intervals._RULES.keys() - {"cast", "select"})


@pytest.mark.parametrize("op", RULES)
@settings(max_examples=50, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.too_slow])
@given(st.lists(st.tuples(ENDS, ENDS, ENDS).map(sorted), min_size=3, max_size=3))
def test_an_interval_holds_every_result(op, triples):
    triples = triples[: OPS[op].arity]
    values = [value for _, value, _ in triples]
    if op in ("shl", "shr"):
        values[1] %= 32
    if op.endswith(("div", "mod")) and not values[1]:
        return
    result = np.int64(fold(op, values) % 2**32).astype(np.int32)
    dtype = DType.BOOL if OPS[op].result == "bool" else DType.INT32
    low, high = intervals.applied(op, dtype, [Interval(low, high) for low, _, high in triples])
    assert low <= result <= high
