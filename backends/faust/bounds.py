"""How far a value can go: Faust must know the longest delay, and a loop is unrolled for its most iterations."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lanewise.backends.faust.signals import Graph, Signal
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.lift import intervals
from lanewise.core.lift.intervals import Interval
from lanewise.core.ops import OPPOSITES

Facts = Mapping[Signal, Interval]
"""The ranges that are narrower at the samples where some conditions hold."""

Limits = dict[ir.Var | str, tuple[float, float]]
"""The least and greatest value of a scalar parameter, or of the length of a tensor by its name."""

# Looking no further only loses a bound, and keeps the analysis linear.
_DEPTH = 8


class Path(NamedTuple):
    """The samples at which a statement runs."""

    mask: Signal
    facts: Facts


def required_limits(kernel: ir.Kernel) -> Limits:
    """From each requirement that compares a parameter or a length with a constant."""
    limits: Limits = {}
    for requirement in kernel.requirements:
        steps = {var: step for step in ir.walk(requirement.block) for var in ir.results(step)}
        for lower, upper, is_strict in _orderings(requirement.block.yields[0], steps):
            subject, gap = lower if isinstance(upper, ir.Const) else upper, is_strict and lower.dtype.is_integer
            if isinstance(subject, ir.Var):
                key = step.array if isinstance(step := steps.get(subject), ir.Extent) else subject
                low, high = limits.get(key, (-math.inf, math.inf))
                low = max(low, lower.value + gap) if isinstance(lower, ir.Const) else low
                limits[key] = low, min(high, upper.value - gap) if isinstance(upper, ir.Const) else high
    return limits


def _orderings(holds: ir.Operand, steps: Mapping[ir.Var, object]) -> Iterator[tuple[ir.Operand, ir.Operand, bool]]:
    pending, seen = [holds], set()
    while pending:
        if not isinstance(each := pending.pop(), ir.Var) or each in seen:
            continue
        seen.add(each)
        match steps.get(each):
            case ir.Apply(op="and", operands=both):
                pending += both
            case ir.Apply(op="lt" | "le" | "gt" | "ge" | "eq" as op, operands=(a, b)):
                if op not in ("gt", "ge"):
                    yield a, b, op == "lt"
                if op not in ("lt", "le"):
                    yield b, a, op == "gt"


def range_where(facts: Facts, signal: Signal) -> Interval:
    seen: dict[Signal, Interval] = {}

    def refined(signal: Signal, depth: int) -> Interval:
        if signal not in seen:
            found = facts.get(signal, signal.range)
            if depth and signal.operands and not any(each.dtype.is_float for each in signal.operands):
                operands = [refined(each, depth - 1) for each in signal.operands]
                found = found.meet(intervals.applied(signal.op, signal.dtype, operands))
            seen[signal] = found
        return seen[signal]

    return refined(signal, _DEPTH)


def chosen_where(facts: Facts, signal: Signal) -> Signal:
    """Looks through the selections that the facts decide."""
    while signal.op == "select" and (holds := range_where(facts, signal.operands[0])).low == holds.high:
        signal = signal.operands[1 if holds.low else 2]
    return signal


def assuming(graph: Graph, facts: Facts, condition: Signal, holds: bool) -> Facts:
    narrowed = dict(facts)

    def narrow(signal: Signal, to: Interval, depth: int) -> None:
        if signal.value is not None or not depth:
            return
        low, high = narrowed[signal] = narrowed.get(signal, signal.range).meet(to)
        match signal.op, signal.operands:
            case "not", [a] if signal.dtype is DType.BOOL:
                narrow(a, Interval(1 - high, 1 - low), depth - 1)
            case "min" | "and", both if signal.op == "min" or (signal.dtype is DType.BOOL and low):
                for each in both:
                    narrow(each, Interval(low, each.range.high), depth - 1)
            case "max" | "or", both if signal.op == "max" or (signal.dtype is DType.BOOL and not high):
                for each in both:
                    narrow(each, Interval(each.range.low, high), depth - 1)
            case "add" | "sub", [a, b] if b.value is not None and not _may_wrap(signal):
                shift = b.range.low if signal.op == "sub" else -b.range.low
                narrow(a, Interval(low + shift, high + shift), depth - 1)
            case op, [a, b] if op in OPPOSITES and low == high and a.dtype is DType.INT32:
                compare(op if low else OPPOSITES[op], a, b)

    def compare(op: str, a: Signal, b: Signal) -> None:
        ranges = intervals.compared(op, range_where(narrowed, a), range_where(narrowed, b))
        for side, range in zip((a, b), ranges, strict=True):
            narrow(side, range, _DEPTH)
        if op in ("lt", "le", "gt", "ge") and a.value is None and b.value is None:
            # `i >= delay` says nothing of either alone, but keeps `i - delay` in bounds.
            excess = graph("sub", a, b) if op in ("gt", "ge") else graph("sub", b, a)
            if not _may_wrap(excess):
                narrow(excess, Interval(int(op in ("lt", "gt")), excess.range.high), 1)

    narrow(condition, Interval(int(holds), int(holds)), _DEPTH)
    return narrowed


def _may_wrap(signal: Signal) -> bool:
    return signal.range == intervals.whole(signal.dtype)
