"""What a Faust process cannot be, in words for the user."""

from collections.abc import Iterator

from lanewise.backends.faust.spelling import DTYPES, SPELLED
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.plugins import capabilities as ids
from lanewise.core.plugins.contract import Need
from lanewise.core.source import Span

_FEATURES = {ids.IEEE_FLOATS, ids.BRANCH, ids.COUNTED_LOOP, ids.CONDITIONAL_LOOP, ids.ASSERT}
CLAIMS = ids.derive(DTYPES, SPELLED) | _FEATURES

LONGEST_DELAY = 1 << 22
MOST_ITERATIONS = 1024

CONSTRUCTS = {
    "rank": ("tensors of more than one dimension", "Pass each channel as a tensor of its own."),
    "sample-type": ("tensors that do not hold floats", "A Faust signal is float32 or float64. Cast in the kernel."),
    "mixed-floats": ("float32 and float64 in one kernel", "A Faust program has one float type."),
    "axis": ("a second or third grid axis", "Axis 0 counts samples, and there is no other."),
    "no-output": ("a kernel that writes no tensor", "A Faust process needs an output signal."),
    "scatter": ("a write to any element but the thread's own", "Index the output by `global_id(0)` alone."),
    "feedback": (
        "a read of an output at any element but the thread's own",
        "Threads run in no order, so another's result may not be there yet. Read the inputs instead.",
    ),
    "look-ahead": (
        "a read that may be of a later sample",
        "Delay the output instead, or state that the delay is not negative with `gpu.require`, `max` or an `if`.",
    ),
    "delay": (
        f"a read that may be more than {LONGEST_DELAY} samples back",
        "Read `x[i - d]`, and bound the integer `d` by a constant with `gpu.require`, `min` or an `if`.",
    ),
    "lookup": (
        "a read at an index that is neither a constant nor a delay",
        "Faust sees each tensor as a stream. Read `x[i - d]`, or `h[k]` where `k` is a constant or a loop's counter.",
    ),
    "loop": (
        f"a loop that is not seen to end within {MOST_ITERATIONS} constant steps",
        "Faust has no loops, so each is unrolled. Count up to a constant with a constant step, and leave by `break`.",
    ),
    "iterations": (
        f"loops that may run more than {MOST_ITERATIONS} iterations in all",
        "Faust has no loops, so each is unrolled. Bound its count by a constant with `gpu.require`, `min` or an `if`.",
    ),
}


def refusal(construct: str, span: Span) -> Need:
    what, help = CONSTRUCTS[construct]
    return Need(ids.subset_id(construct), what, span, help)


def float_type(kernel: ir.Kernel) -> DType:
    return next((tensor.dtype for tensor in kernel.tensors if tensor.dtype.is_float), DType.FLOAT32)


def misfits(kernel: ir.Kernel) -> Iterator[Need]:
    """What is refused at sight. The rest is found by following the kernel's values."""
    others = {DType.FLOAT32, DType.FLOAT64} - {float_type(kernel)}
    for parameter in kernel.parameters:
        if isinstance(parameter, ir.Array) and len(parameter.dimensions) > 1:
            yield refusal("rank", parameter.span)
        if isinstance(parameter, ir.Array) and not parameter.dtype.is_float:
            yield refusal("sample-type", parameter.span)
        if parameter.dtype in others:
            yield refusal("mixed-floats", parameter.span)
    statements = list(ir.walk(kernel.body))
    for statement in statements:
        if isinstance(statement, ir.Position) and statement.axis:
            yield refusal("axis", statement.span)
        if any(value.dtype in others for value in (*ir.operands(statement), *ir.results(statement))):
            yield refusal("mixed-floats", statement.span)
    if not any(isinstance(statement, ir.Store) for statement in statements):
        yield refusal("no-output", kernel.span)
