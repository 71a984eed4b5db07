"""The words of faults and printed lines, so that every backend uses the same ones."""

import math
import struct
from collections.abc import Sequence

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.errors import KernelFault

_VERBS = {ir.Load: "reads", ir.Store: "writes", ir.Atomic: "updates"}
_PARTINGS = {
    "condition": "takes the other branch of the condition",
    "loop": "runs fewer iterations of the loop",
    "break": "leaves by the `break`",
    "continue": "skips it by the `continue`",
    "return": "leaves by the `return`",
}
_REUNIONS = {
    **dict.fromkeys(_PARTINGS, "in place of the exit, put the condition around the loads and stores alone"),
    "condition": "move it out of the condition",
    "loop": "give them all the same number of iterations, and put a condition around the work inside",
}


def element_text(access: ir.Access, index: Sequence[int]) -> str:
    return f"{access.array}[{', '.join(map(str, index))}]"


def out_of_bounds(access: ir.Access, thread: Sequence[int], index: Sequence[int], shape: Sequence[int]) -> KernelFault:
    deed = f"{_VERBS[type(access)]} {element_text(access, index)}"
    message = f"thread {tuple(thread)} {deed}, but {access.array} has shape {tuple(shape)}"
    return KernelFault("out-of-bounds", access.span, message)


def failed_check(check: ir.Check, thread: Sequence[int]) -> KernelFault:
    return KernelFault(check.kind, check.span, f"thread {tuple(thread)}: {check.message}")


def diverged(
    meeting: ir.Meeting, waiting: Sequence[int], missing: Sequence[int], ways: Sequence[ir.Way]
) -> KernelFault:
    return KernelFault("barrier-divergence", meeting.span, ". ".join(divergence(meeting, waiting, missing, ways)))


def divergence(
    meeting: ir.Meeting, waiting: Sequence[int], missing: Sequence[int], ways: Sequence[ir.Way]
) -> tuple[str, str]:
    """What went wrong and the likely fix. `ways` are those of the outermost branch or loop that `missing` is not in."""
    what = "barrier" if isinstance(meeting, ir.Barrier) else f"{meeting.scope} operation"
    parted = ", or ".join(f"{_PARTINGS[way.kind]} at {way.span}" for way in ways)
    return (
        f"thread {tuple(waiting)} waits at this {what}, but thread {tuple(missing)} of its {meeting.scope} {parted}",
        f"Every thread of the {meeting.scope} must reach it: {_REUNIONS[ways[0].kind]}.",
    )


def printed_line(statement: ir.Print, values: Sequence[float]) -> str:
    """`values` holds one number for each operand among the parts."""
    remaining = iter(values)
    return "".join(part if isinstance(part, str) else _number(next(remaining), part.dtype) for part in statement.parts)


def _number(value: float, dtype: DType) -> str:
    if dtype is DType.BOOL:
        return "true" if value else "false"
    if dtype is DType.FLOAT32 and math.isfinite(value):
        # The fewest digits that name this float32, rather than all those of its float64 value.
        candidates = (float(f"{value:.{digits}g}") for digits in range(1, 10))
        return repr(next(short for short in candidates if struct.pack("f", short) == struct.pack("f", value)))
    return repr(float(value) if dtype.is_float else int(value))
