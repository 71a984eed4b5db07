"""What one lane of a program does, summed up so that many schedules can be priced quickly."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from lanewise.backends.simt.demands import COSTLY, DIVISIONS
from lanewise.backends.simt.freedom import Freedom
from lanewise.backends.simt.guards import steady_accesses
from lanewise.core import ir
from lanewise.core.lift import form
from lanewise.core.lift.form import THREADS, Axes, Body, Effect, Repeat, Sweep
from lanewise.core.lift.slopes import serial_axis

# For an artifact that must suit any launch, the lengths of a large one.
_USUAL_LANES, _USUAL_COUNT, _USUAL_ELEMENTS = 1 << 23, 2048, 1 << 23
_USUAL_ROWS = 1 << 14  # where each lane has a loop of its own
_OPEN_COUNT, _INNER_OPEN_COUNT = 32, 1  # of a loop that data ends

_CACHED_BYTES = 1 << 24

_ACCESS, _GUARD, _COSTLY, _DIVISION = 2, 4, 16, 8


Loops = tuple[tuple[int, float], ...]


class Touch(NamedTuple):
    """An access. `reach` is in bytes, by axis, and `loops` pairs the axis of each loop around it with its count.

    One that `is_repeat` reads a large tensor that an earlier region has read too. One that `keeps_guard` has a mask or
    a guard in some copy of the code, for which the whole kernel holds registers.
    """

    access: ir.Access
    axes: Axes
    size: int
    reach: dict[int, float]
    loops: Loops
    is_masked: bool
    keeps_guard: bool
    is_aligned: bool
    is_repeat: bool


@dataclass
class Region:
    """An outermost sweep, or all else. `instructions` counts by the grid axes that they vary with.

    `waits` counts how often a lane waits for memory, and `held` the values that it keeps throughout.
    """

    sweep: Sweep | None
    count: float = 1
    instructions: dict[Axes, float] = field(default_factory=Counter)  # type: ignore[arg-type]
    held: dict[Axes, float] = field(default_factory=Counter)  # type: ignore[arg-type]
    touches: list[Touch] = field(default_factory=list)
    waits: float = 0


class Workload:
    """The counts of a region are for one iteration of its sweep.

    `streamed` counts the bytes that a launch touches, and `uneven` has the axes along which loops differ in length.
    `guarded` is the share of effects that have a guard, and `chancy` has the axes along which data decides whether
    a loop is entered.
    """

    def __init__(self, freedom: Freedom) -> None:
        self._freedom, self._program = freedom, freedom.program
        program, self._trips = freedom.program, dict(freedom.assumptions.trips)
        loops = [step for step in form.walk(program.body) if isinstance(step, Sweep | Repeat)]
        likely = (freedom.usual or freedom).assumptions
        self._checked_once = {effect.site for loop in loops for effect, _ in steady_accesses(loop, likely)}
        self._proven = likely.proven | self._checked_once
        tensors = freedom.assumptions.tensors
        self._sizes = {tensor.name: tensor.dtype.itemsize for tensor in program.kernel.tensors}
        self.bytes = {
            tensor.name: math.prod(hints.extents or [freedom.bins.get(tensor.name, _USUAL_ELEMENTS)]) * size
            for tensor, hints, size in zip(program.kernel.tensors, tensors, self._sizes.values(), strict=True)
        }
        self._aligned = {
            tensor.name
            for tensor, hints in zip(program.kernel.tensors, tensors, strict=True)
            if all(each >= 8 or place in hints.unit_strides for place, each in enumerate(hints.stride_divisors))
        }
        # An index such as `i + half` may start anywhere in a sector.
        self._shifted = {
            x.result for x in form.walk(program.body) if isinstance(x, ir.Apply) and x.op in ("add", "sub")
        }
        self._first_readers: dict[str, Region] = {}
        self.chancy = self._axes(*_loaded_values(program.body).intersection(x for loop in loops for x in loop.mask))
        self.uneven = self._axes(*(loop.count if isinstance(loop, Sweep) else loop.live for loop in loops))
        rank = program.kernel.thread_rank
        has_loop = any(isinstance(step, Sweep) and not isinstance(step.count, ir.Const) for step in program.body)
        usual = _USUAL_ROWS if has_loop and rank == 1 else round(_USUAL_LANES ** (1 / rank))
        self.lengths = [
            freedom.assumptions.axes[axis].about or (usual if axis < rank else 1) for axis in sorted(THREADS)
        ]
        rest = Region(None)
        self.regions = [rest]
        self._add(rest, tuple(step for step in program.body if not isinstance(step, Sweep)), ())
        for sweep in (step for step in program.body if isinstance(step, Sweep)):
            self.regions.append(region := Region(sweep, self._count(sweep)))
            self._add_loop(region, sweep, ())
        sites = [effect.site for effect in form.effects(program.body)]
        self.guarded = sum(site not in likely.proven for site in sites) / max(len(sites), 1)
        touched = Counter[str]()
        for region in self.regions:
            for touch in region.touches:
                times = math.prod([*self.lengths, region.count, *(count for _, count in touch.loops)])
                touched[touch.access.array] += round(times * touch.size)
        self.streamed = sum(min(size, self.bytes[name]) for name, size in touched.items())

    def _count(self, loop: Sweep | Repeat, *, is_inner: bool = False) -> float:
        if (known := self._trips.get(loop.index.id)) or isinstance(loop.count, ir.Const):
            return known or max(loop.count.value if isinstance(loop.count, ir.Const) else 0, 1)
        if loop.count is None:
            return _INNER_OPEN_COUNT if is_inner else _OPEN_COUNT
        if loop.count not in self._freedom.unsteady:
            return _USUAL_COUNT
        # Lanes that go through stretches of one vector mostly divide it among them.
        axis, accesses = _axis(loop), (each.statement for each in form.effects(loop.body))
        vectors = (x for x in accesses if isinstance(x, ir.Access) and len(x.index) == 1 and x.array in self._sizes)
        shares = [
            self.bytes[x.array] / self._sizes[x.array] / math.prod(self.lengths)
            for x in vectors
            if self._freedom.reach.of(x, axis) == self._sizes[x.array]
        ]
        return max(shares) if shares and max(shares) > 1 else _OPEN_COUNT

    def _add_loop(self, region: Region, loop: Sweep | Repeat, loops: Loops) -> None:
        times = math.prod(count for _, count in loops)
        results = [each.result for each in loop.carried] if isinstance(loop, Repeat) else form.defines(loop)[1:]
        for result in results:
            region.held[self._axes(result)] += 1
            region.instructions[self._axes(result)] += times * isinstance(loop, Sweep)
        self._add(region, loop.body, loops)

    def _add(self, region: Region, body: Body, loops: Loops) -> None:
        times, loaded, chains = math.prod(count for _, count in loops), dict[ir.Operand, int](), 0
        for step in body:
            depth = max((loaded.get(x, 0) for x in form.reads(step)), default=0)
            match step:
                case ir.Apply(result, op):
                    weight = _COSTLY if op in COSTLY else _DIVISION if op in DIVISIONS else 1
                    region.instructions[self._axes(result)] += weight * times
                case Effect(statement=ir.Load() | ir.Store() | ir.Atomic() as access):
                    axes = THREADS if isinstance(access, ir.Atomic) else self._axes(*ir.operands(access))
                    is_guarded = step.site not in self._proven
                    region.instructions[axes] += (_ACCESS + _GUARD * is_guarded) * times
                    if access.array in self._sizes:
                        depth += isinstance(access, ir.Load)
                        region.touches.append(self._touch(region, step, access, axes, loops))
                case Sweep() | Repeat():
                    self._add_loop(
                        region, step, (*loops, (_axis(step), self._count(step, is_inner=bool(loops or region.sweep))))
                    )
            loaded |= dict.fromkeys(form.defines(step), depth)
            chains = max(chains, depth)
        region.waits += chains * times

    def _touch(self, region: Region, effect: Effect, access: ir.Access, axes: Axes, loops: Loops) -> Touch:
        every = (*THREADS, *(axis for axis, _ in loops), *([region.sweep.axis] if region.sweep else []))
        reach, name = {axis: self._freedom.reach.of(access, axis) for axis in every}, access.array
        is_masked = bool(effect.reach) or effect.site not in self._proven
        is_repeat = self._first_readers.setdefault(name, region) is not region and self.bytes[name] > _CACHED_BYTES
        is_aligned = name in self._aligned and self._shifted.isdisjoint(access.index[-1:])
        keeps_guard = is_masked or effect.site in self._checked_once
        return Touch(access, axes, self._sizes[name], reach, loops, is_masked, keeps_guard, is_aligned, is_repeat)

    def _axes(self, *operands: ir.Operand) -> Axes:
        return self._program.axes(*operands) & THREADS


def _loaded_values(body: Body) -> set[ir.Operand]:
    loaded: set[ir.Operand] = set()
    for step in form.walk(body):
        if isinstance(step, Effect) or not loaded.isdisjoint(form.reads(step)):
            loaded.update(form.defines(step))
    return loaded


def _axis(loop: Sweep | Repeat) -> int:
    return loop.axis if isinstance(loop, Sweep) else serial_axis(loop)
