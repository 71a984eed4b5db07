"""A kernel as signals: thread i is sample i, and every value is a stream with no branch or loop in it."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lanewise.backends.faust.floats import ANYWHERE, Reach, reach_of
from lanewise.backends.faust.manifest import Faults, Setting
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.folding import converted, fold_typed
from lanewise.core.graphs import reachable
from lanewise.core.lift import intervals
from lanewise.core.lift.intervals import Interval
from lanewise.core.ops import OPS

LAST_SAMPLE = int(DType.INT32.greatest) - 1


class Control(NamedTuple):
    """A value that stays the same throughout a launch."""

    name: str
    setting: Setting
    low: float
    high: float


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Signal:
    """`op` is a row of the op table, or one of the following. At every sample, `reach` holds, as `range` does
    unless it is a float.

    - "constant" and "control", whose `detail` is an `ir.Const` or a `Control`.
    - "position", the number of the sample.
    - "input", the elements of the tensor that `detail` names.
    - "delay", an input as it was some samples ago. That many lie in `detail` wherever the value matters.
    """

    number: int
    op: str
    dtype: DType
    operands: tuple["Signal", ...]
    detail: ir.Const | Control | str | Interval | None
    range: Interval
    reach: Reach

    @property
    def value(self) -> float | None:
        return self.detail.value if isinstance(self.detail, ir.Const) else None


@dataclass(frozen=True)
class Patch:
    """`outputs` has the signal of each written tensor, and `names` the user's names for some signals.

    `alarms` are the number from 1 of a sample's first failure, or else 0, and the part of its delay that varies.
    From sample `head` on, `steady` gives the same as `outputs`.
    """

    kernel: ir.Kernel
    dtype: DType
    exact: bool
    outputs: dict[str, Signal]
    names: dict[Signal, str]
    alarms: tuple[Signal, Signal]
    faults: Faults
    steady: dict[str, Signal] | None = None
    head: int = 0


class Graph:
    """Makes each signal once, and none whose value is known. Faust would fold constants in the wrong precision."""

    def __init__(self, first_sample: int = 0) -> None:
        self._made: dict[object, Signal] = {}
        self.position = self.make("position", DType.INT32, (), None, Interval(first_sample, LAST_SAMPLE))

    def make(
        self,
        op: str,
        dtype: DType,
        operands: tuple[Signal, ...],
        detail: ir.Const | Control | str | Interval | None,
        range: Interval | None = None,
    ) -> Signal:
        key = (op, dtype, operands, detail)
        if key not in self._made:
            range = range or intervals.whole(dtype)
            reach = _float_reach(op, operands, detail) if dtype.is_float else Reach(*range)
            self._made[key] = Signal(len(self._made), op, dtype, operands, detail, range, reach)
        return self._made[key]

    def constant(self, constant: ir.Const) -> Signal:
        range = None if constant.dtype.is_float else Interval(int(constant.value), int(constant.value))
        return self.make("constant", constant.dtype, (), constant, range)

    def integer(self, value: int) -> Signal:
        return self.constant(ir.Const.of(DType.INT32, DType.INT32.wrap(value)))

    def truth(self, value: bool) -> Signal:
        return self.constant(ir.Const.of(DType.BOOL, value))

    def control(self, control: Control, dtype: DType) -> Signal:
        if dtype.is_float:
            return self.make("control", dtype, (), control)
        if control.low == control.high:
            return self.constant(ir.Const.of(dtype, control.low))
        return self.make("control", dtype, (), control, Interval(int(control.low), int(control.high)))

    def delay(self, source: Signal, lag: Signal, bounds: Interval) -> Signal:
        if bounds.low == bounds.high:
            lag = self.integer(bounds.low)
        return self.make("delay", source.dtype, (source, lag), bounds) if bounds.high else source

    def __call__(self, op: str, *operands: Signal, to: DType | None = None) -> Signal:
        """`to` is the dtype that a cast gives."""
        dtype = to or OPS[op].result_of(operands[-1].dtype)
        constants = [each.detail for each in operands if isinstance(each.detail, ir.Const)]
        if len(constants) == len(operands):
            return self.constant(converted(constants[0], dtype) if op == "cast" else fold_typed(op, constants))
        range = None
        if not any(each.is_float for each in (dtype, operands[-1].dtype)):
            range = intervals.applied(op, dtype, [each.range for each in operands])
            if range.low == range.high:
                return self.constant(ir.Const.of(dtype, range.low))
        elif op == "cast" and dtype is DType.INT32:
            range = operands[0].reach.truncated()
        return self._simpler(op, dtype, operands) or self.make(op, dtype, operands, None, range)

    def _simpler(self, op: str, dtype: DType, operands: Sequence[Signal]) -> Signal | None:
        match op, operands:
            case "cast", [a] if a.dtype is dtype:
                return a
            case "select", [condition, a, b] if a is b or condition.value is not None:
                return a if condition.value else b
            case _ if dtype.is_float:
                return None
            # Logic, unlike a selection, splits into conditions that each bound something.
            case "select", [condition, a, b] if dtype is DType.BOOL and (b is condition or b.value == 0):
                return self("and", condition, a)
            case "select", [condition, a, b] if dtype is DType.BOOL and (a is condition or a.value == 1):
                return self("or", condition, b)
            case "add" | "sub" | "or", [a, b] if b.value == 0:
                return a
            case "add" | "or", [a, b] if a.value == 0:
                return b
            case "and", [a, b] if dtype is DType.BOOL and 1 in (a.value, b.value):
                return b if a.value else a
            case "min" | "max", [a, b] if a.range.high <= b.range.low or b.range.high <= a.range.low:
                return a if (a.range.high <= b.range.low) == (op == "min") else b
        return None


def _float_reach(op: str, operands: Sequence[Signal], detail: object) -> Reach:
    if isinstance(detail, Control):
        return Reach(detail.low, detail.high)
    if isinstance(detail, ir.Const):
        return ANYWHERE if math.isnan(detail.value) else Reach(detail.value, detail.value)
    return reach_of(op, [each.reach for each in operands])


def reached(roots: Iterable[Signal]) -> list[Signal]:
    """The roots and all that they depend on, each after its operands."""
    return sorted(reachable(roots, lambda signal: signal.operands), key=lambda signal: signal.number)


def use_counts(roots: Collection[Signal]) -> Counter[Signal]:
    return Counter([*roots, *(operand for each in reached(roots) for operand in each.operands)])
