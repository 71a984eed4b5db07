"""Boils one launch down to the assumptions that a backend may lower under."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from operator import and_

from msgspec.structs import replace

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.launch.specialisation import ROUND, Assumptions, AxisHints, TensorHints, roughly
from lanewise.core.launch.views import Geometry, Layout
from lanewise.core.lift import form
from lanewise.core.lift.form import Body, Effect, Meet, Program, Sweep
from lanewise.core.lift.intervals import Interval, whole
from lanewise.core.lift.ranges import Midpoint, Ranges
from lanewise.core.lift.slicing import slice_of
from lanewise.core.ops import DIVISIONS
from lanewise.core.sizes import power_of_two_above

# Few distinct hints mean few artifacts: longer axes have no bound, and only these divisors are told apart.
_LONG_AXIS = 1 << 22
_DIVISORS = (256, 64, ROUND, 8, 4, 2, 1)


def deciding_scalars(program: Program) -> tuple[int, ...]:
    """The positions of the scalar parameters that `assume` reads."""
    needed = slice_of(program).needed
    scalars = enumerate(program.kernel.scalars)
    return tuple(place for place, scalar in scalars if scalar.var in needed and not scalar.var.dtype.is_float)


def assume(program: Program, geometry: Geometry, scalars: Sequence[float]) -> Assumptions:
    """`scalars` holds a value for every scalar parameter."""
    ranges = Ranges(program, geometry, scalars)
    found = findings(program, ranges, proofs_of)
    if any(trips.low != trips.high for trips in ranges.trips.values()):
        ranges = Midpoint(program, geometry, scalars)
        deque(ranges.visit(program.body), maxlen=0)
    usual = ((index.id, trips.low) for index, trips in ranges.trips.items() if trips.low == trips.high)
    return replace(
        found,
        tensors=tuple(map(_tensor_hints, geometry.layouts)),
        trips=tuple((id, roughly(max(count, 1))) for id, count in usual),
        round_scalars=frozenset(
            program.kernel.scalars[place].name for place in deciding_scalars(program) if scalars[place] % ROUND == 0
        ),
        aliased=geometry.aliased,
    )


def findings(program: Program, ranges: Ranges, prove: Callable[[Effect, Ranges], list[bool]]) -> Assumptions:
    """What the ranges show about the program's axes and values. It says nothing of the tensors."""
    lengths = {axis: Interval(size, size) for axis, size in enumerate(ranges.lengths)}
    proofs: dict[int, list[bool]] = {}
    natural: dict[int, bool] = {}
    truths: dict[int, bool] = {}
    unwrapped: dict[int, bool] = {}
    for step in ranges.visit(program.body):
        match step:
            case Effect(site=site):
                holding = prove(step, ranges)
                proofs[site] = list(map(and_, proofs.get(site, holding), holding))
            case Sweep(axis=axis):
                length = ranges.of(step.count)
                lengths[axis] = lengths.get(axis, length).join(length)
            case ir.Apply(result, op, (dividend, divisor)) if op in DIVISIONS:
                is_natural = ranges.of(dividend).low >= 0 and ranges.of(divisor).low > 0
                natural[result.id] = natural.get(result.id, True) and is_natural
            case ir.Apply(result) if result.dtype is DType.BOOL:
                truths[result.id] = truths.get(result.id, True) and ranges.of(result).low == 1
            case ir.Apply(result, "add" | "sub" | "mul"):
                unwrapped[result.id] = unwrapped.get(result.id, True) and ranges.of(result) != whole(result.dtype)
    return Assumptions(
        tensors=(),
        axes=tuple(_axis_hints(lengths[axis]) for axis in range(len(lengths))),
        proven=frozenset(site for site, each in proofs.items() if all(each)),
        proven_indices=frozenset((site, d) for site, each in proofs.items() for d, holds in enumerate(each) if holds),
        natural_divisions=frozenset(id for id, holds in natural.items() if holds),
        truths=frozenset(id for id, holds in truths.items() if holds),
        unwrapped=frozenset(id for id, holds in unwrapped.items() if holds),
    )


def assume_nothing(program: Program) -> Assumptions:
    """What holds for every launch. The order of dimensions is a guess, on which only speed depends."""
    sweeps = {step.axis for step in form.walk(program.body) if isinstance(step, Sweep)}
    tensors = (TensorHints(order=tuple(reversed(range(len(each.dimensions))))) for each in program.kernel.tensors)
    return Assumptions(tuple(tensors), (AxisHints(),) * (len(program.grid) + len(sweeps)))


def may_fault(body: Body, assumptions: Assumptions) -> bool:
    return any(isinstance(step, Meet) and step.ways for step in form.walk(body)) or any(
        each.site not in assumptions.proven and not isinstance(each.statement, ir.Print) for each in form.effects(body)
    )


def proofs_of(effect: Effect, ranges: Ranges) -> list[bool]:
    """Whether each index of an access is sure to be in bounds, or a check's condition to hold."""
    statement = effect.statement
    if isinstance(statement, ir.Print):
        return []
    if isinstance(statement, ir.Check):
        operands, limits = [statement.condition], [(1, 1)]
    else:
        operands = list(statement.index)
        limits = [(0, extent - 1) for extent in ranges.shapes[statement.array]]

    def within(values: Sequence[Interval]) -> list[bool]:
        return [value.within(*limit) for value, limit in zip(values, limits, strict=True)]

    everywhere = within([ranges.of(x) for x in operands])
    return everywhere if all(everywhere) else within(ranges.where(effect.reach, operands))


def _axis_hints(length: Interval) -> AxisHints:
    at_most = power_of_two_above(length.high) if length.high <= _LONG_AXIS else None
    if length.low != length.high or length.low <= 0:
        return AxisHints(at_most)
    divisors = (at_most or _DIVISORS[0], *_DIVISORS)
    return AxisHints(at_most, next(divisor for divisor in divisors if length.low % divisor == 0), roughly(length.low))


def _tensor_hints(layout: Layout) -> TensorHints:
    shape, strides, dimensions = layout.shape, layout.strides, range(len(layout.shape))
    reach = sum(abs(stride) * max(extent - 1, 1) for extent, stride in zip(shape, strides, strict=True))
    return TensorHints(
        order=tuple(sorted(dimensions, key=lambda d: (shape[d] <= 1 or strides[d] == 0, abs(strides[d]), -d))),
        unit_strides=frozenset(d for d in dimensions if strides[d] == 1),
        aligned=layout.aligned,
        wide=reach > DType.INT32.greatest,
        extents=tuple(map(roughly, shape)),
        strides=tuple(roughly(abs(stride)) for stride in strides),
        extent_divisors=tuple(math.gcd(extent, ROUND) for extent in shape),
        stride_divisors=tuple(math.gcd(stride, ROUND) for stride in strides),
    )
