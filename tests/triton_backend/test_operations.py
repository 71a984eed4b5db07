"""Every row of the op table, in every dtype, gives what the reference simulator gives on edge values."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from support.backends import opened

from lanewise.core import ir
from lanewise.core.checked import CheckedKernel
from lanewise.core.dtypes import DType
from lanewise.core.ops import OPS
from lanewise.core.source import Span
from lanewise.runtime import CompiledKernel

SPAN = Span("operations", 1, 1, 1, 1)
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, 0.1, 7.3, -100.7, 255.9, 70000.0, 2.0**31, -(2.0**31), 2.0**63, 1e30]
FLOATS += [0.49999997, 1e-40, -1e-310, 1.00390625 + 2.0**-30, np.inf, -np.inf, np.nan]
INTEGERS = [0, 1, -1, 2, -7, 31, 33, 64, 257, 65535, 2**24 + 1, 2**31 - 1, -(2**31), 2**53 + 1, 2**63 - 1, -(2**63)]


@pytest.fixture(params=["triton-interpreter", pytest.param("triton", marks=pytest.mark.gpu)])
def triton(request):
    return request.param


def numpy_dtype(dtype):
    return np.dtype(ml_dtypes.bfloat16 if dtype is DType.BFLOAT16 else str(dtype))


def edge_values(dtype):
    with np.errstate(all="ignore"):
        return np.array(FLOATS if dtype.is_float else INTEGERS).astype(numpy_dtype(dtype))


class Kernel:
    """Applies each of some (op, result dtype) to its inputs, one element a thread, with an output for each."""

    def __init__(self, dtype, rows):
        ids = itertools.count()
        index = ir.Var(next(ids), DType.INT32)
        inputs = [ir.Var(next(ids), dtype) for _ in range(3)]
        arrays = [ir.Array(f"in{place}", dtype, ("N",), SPAN) for place in range(3)]
        body = [ir.Position(index, "global_id", 0, SPAN)]
        body += (ir.Load(var, array.name, (index,), SPAN) for var, array in zip(inputs, arrays, strict=True))
        for op, result_dtype in rows:
            result = ir.Var(next(ids), result_dtype)
            arrays.append(ir.Array(f"{op}_{result_dtype}", result_dtype, ("N",), SPAN))
            body.append(ir.Apply(result, op, tuple(inputs[: OPS[op].arity]), SPAN))
            body.append(ir.Store(arrays[-1].name, (index,), result, SPAN))
        self.ir = ir.Kernel("operations", tuple(arrays), ir.Block(tuple(body)), SPAN)

    def compile(self, backend, *, exact=False, meta=None, **options):
        return CompiledKernel(CheckedKernel(self.ir), backend, exact=exact, options=options)


def compare(backend, dtype, rows, keep=lambda op, inputs: slice(None)):
    values = edge_values(dtype)
    first, second = (grid.ravel() for grid in np.meshgrid(values, values))
    inputs = [first, second, np.roll(first, 5).copy()]
    kernel, outputs = Kernel(dtype, rows), {}
    for name in ("reference", backend):
        outputs[name] = [np.zeros(len(first), numpy_dtype(result)) for _, result in rows]
        with opened(name) as runner:
            runner.run(kernel, *inputs, *outputs[name], exact=True)
    wrong = []
    for (op, result), expected, actual in zip(rows, outputs["reference"], outputs[backend], strict=True):
        agree = agreement(op, expected, actual) if result.is_float else expected == actual
        places = np.arange(len(first))[keep(op, inputs)]
        wrong += [(op, result, *(x[p] for x in (*inputs, expected, actual))) for p in places[~agree[places]][:3]]
    assert not wrong


def agreement(op, expected, actual):
    with np.errstate(all="ignore"):
        # Both sides may be off by the row's bound.
        slack = 2 * OPS[op].ulps * np.abs(np.spacing(expected).astype(float)) if OPS[op].ulps else 0
        expected, actual = expected.astype(float), actual.astype(float)
        same_sign = (np.signbit(expected) == np.signbit(actual)) | (op in ("min", "max", "clamp", "smoothstep"))
        near = (expected == actual) | (np.abs(expected - actual) <= slack)
    return (near & same_sign) | (np.isnan(expected) & np.isnan(actual))


@pytest.mark.parametrize("dtype", [dtype for dtype in DType if dtype.computed is dtype])
def test_arithmetic(triton, dtype):
    ops = [op for op in OPS.values() if dtype.kind in op.kinds and op.result != "converted" and op.id != "select"]
    if triton == "triton-interpreter":
        ops = [op for op in ops if op.id != "fma"]  # the interpreter rounds it twice

    def defined(op, inputs):
        if op == "copysign":
            return ~np.isnan(inputs[1])
        return inputs[1] != 0 if dtype.is_integer and op.endswith(("div", "mod")) else slice(None)

    compare(triton, dtype, [(op.id, DType.BOOL if op.result == "bool" else dtype) for op in ops], defined)


@pytest.mark.parametrize("dtype", DType)
def test_conversions(triton, dtype):
    rows = [("cast", other) for other in DType if other is not dtype]
    rows += [("bitcast", x) for x in DType if x.bits == dtype.bits and x is not dtype and DType.BOOL not in (x, dtype)]
    compare(triton, dtype, rows)
