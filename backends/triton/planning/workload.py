"""A program as the cost model sees it: nested scopes, each with what one of its iterations does."""

import math
from collections import Counter, defaultdict
from typing import NamedTuple

from lanewise.backends.triton.loops import unrolling
from lanewise.backends.triton.planning.footprints import Footprint, footprint_of
from lanewise.backends.triton.planning.registers import peak_words
from lanewise.backends.triton.planning.vectors import Vectors
from lanewise.backends.triton.private import slots_of
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.launch.specialisation import Assumptions, TensorHints
from lanewise.core.launch.views import ALIGNMENT
from lanewise.core.lift import form
from lanewise.core.lift.form import THREADS, Axes, Body, Effect, Meet, Program, Repeat, Sweep
from lanewise.core.lift.notes import Lifted
from lanewise.core.lift.slopes import FAR, serial_axis, slopes_of
from lanewise.core.lift.unrolling import unrolling_of
from lanewise.core.ops import DIVISIONS

_UNKNOWN_GRID = 4096
_UNKNOWN_TRIPS = 32
_SHORT_WINDOW = 4

# Instructions, where that is more than one.
_INSTRUCTIONS = {
    **dict.fromkeys(("rsqrt", "exp2"), 4),
    **dict.fromkeys(("div", "sqrt", "exp", "popcount"), 9),
    **dict.fromkeys(("tanh", "erf", "log", "log2", "log10", "log1p", "expm1", "clz", *DIVISIONS), 20),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "pow"), 35),
}


class Access(NamedTuple):
    """So many `copies` of an access with one footprint, such as a stencil's. `axes` are those of its tile.

    Along the axis that it runs `along`, a thread may be given `width` neighbouring elements. It `is_scattered` if
    a mask then keeps it from moving them together.
    """

    array: str
    kind: type[ir.Access]
    axes: Axes
    footprint: Footprint
    along: int | None
    width: int
    is_scattered: bool
    copies: int = 1

    @property
    def copied_bytes(self) -> int:
        """By each instruction."""
        return self.footprint.itemsize * (1 if self.is_scattered else self.width)


class Contraction(NamedTuple):
    """The axes of both factors, the axis that is summed over, and the factors' dtype."""

    result: Var
    left: Axes
    right: Axes
    depth: int
    dtype: DType


class Scope:
    """The program, or a loop's body. `around` has the axes of the loops that hold it, with its own last.

    `arithmetic` counts instructions for each shape of array. `rounds` is the longest chain of loads that wait for each
    other. `checks` are the shapes that are searched in each iteration, for a fault or a live lane, and `folds` those
    that are reduced once the loop has ended. `unrolled` is 0 if the tiling decides.
    """

    def __init__(self, outer: "Scope | None" = None, axis: int = 0) -> None:
        self.inner: list[Scope] = []
        self.only_reads = True
        self.around: tuple[int, ...] = (*outer.around, axis) if outer else ()
        self.arithmetic: defaultdict[Axes, float] = defaultdict(float)
        self.accesses: list[Access] = []
        self.contractions: list[Contraction] = []
        self.checks: list[Axes] = []
        self.folds: list[Axes] = []
        self.barriers = 0
        self.collectives = 0
        self.rounds = 0
        self.unrolled = 1
        self.uneven: Axes = frozenset()  # the axes along which the loop's count varies by chance


class Workload:
    """`lengths` estimates each axis and serial loop, and `limits` bounds the tile along each axis."""

    def __init__(self, program: Program, assumptions: Assumptions) -> None:
        self.program = program
        self.assumptions = assumptions
        kernel, self._slopes, self._vectors = program.kernel, slopes_of(program), Vectors(program, assumptions)
        self._arrays = {array.name: array for array in (*kernel.tensors, *kernel.allocated)}
        self.hints = dict(zip((each.name for each in kernel.tensors), assumptions.tensors, strict=True))
        self.lengths: dict[int, float] = {axis: assumptions.axes[axis].about or _UNKNOWN_GRID for axis in program.grid}
        self.limits = {axis: hints.at_most or 1 << 30 for axis, hints in enumerate(assumptions.axes)}
        self.lengths |= {
            axis: hints.about or 1 for axis, hints in enumerate(assumptions.axes) if axis not in program.grid
        }
        self._usual_trips = dict(assumptions.trips)
        self._replays = {note.replay for note in program.notes.values() if isinstance(note, Lifted)}
        self.unrolling = unrolling_of(program)
        self.words = Counter(peak_words(program))
        self.scopes: list[Scope] = []
        self._scope(program.body, Scope())

        self.contractions = [each for scope in self.scopes for each in scope.contractions]
        self.weights: defaultdict[int, float] = defaultdict(float)
        """For each axis, the accesses that run through neighbouring memory along it."""
        heavy = [(self._weight(scope, each), each) for scope in self.scopes for each in scope.accesses]
        heavy = [(weight, each) for weight, each in heavy if each.array in self.hints and each.along is not None]
        self.heaviest = [access for _, access in sorted(heavy, key=lambda each: -each[0])]
        for weight, access in heavy:
            self.weights[access.along or 0] += weight
            for rank, strand in enumerate(access.footprint.strands[1:], 1):  # these only break ties
                for axis, _ in strand.moves:
                    self.weights[axis] += weight / FAR**rank
        heaviest = max((weight for weight, _ in heavy), default=0)
        # Told of aligned pointers, Triton gives each hardware thread neighbouring elements. If a mask or an offset then
        # stops it from moving them together, the accesses of a warp are scattered, and far slower than with no hint.
        self.suits_vectors = all(
            access.width > 1 and not access.is_scattered for weight, access in heavy if weight == heaviest
        )

    def _weight(self, scope: Scope, access: Access) -> int:
        axes = {*scope.around, *(access.axes & self.program.grid)}
        return access.copies * math.prod(min(int(self.lengths[axis]), 64) for axis in axes)

    def _scope(self, body: Body, scope: Scope) -> None:
        self.scopes.append(scope)
        axes, accesses, rounds = self.program.axes, Counter[Access](), Counter[Operand]()
        for step in body:
            waits = max((rounds[x] for x in form.reads(step)), default=0)
            match step:
                case ir.Apply():
                    scope.arithmetic[axes(step.result)] += _instructions(step)
                case ir.Allocate(array):
                    self.words[THREADS] += slots_of(array)
                case Effect():
                    accesses.update(self._effect(step, scope))
                    waits += isinstance(step.statement, ir.Load) and step.statement.array in self.hints
                case Meet():
                    scope.barriers += isinstance(step.statement, ir.Barrier)
                    scope.collectives += not isinstance(step.statement, ir.Barrier)
                    scope.checks += [THREADS] * bool(step.ways)
                case Repeat(index=index) if index in self._replays:
                    pass  # it runs only after a NaN or a bad index
                case Sweep() | Repeat():
                    self._loop(step, scope)
            scope.rounds = max(scope.rounds, waits)
            rounds.update(dict.fromkeys(form.defines(step), waits))
        scope.accesses = [access._replace(copies=count) for access, count in accesses.items()]

    def _effect(self, effect: Effect, scope: Scope) -> list[Access]:
        statement, axes = effect.statement, self.program.axes
        lanes = THREADS | {axis for axis in scope.around if axis >= 0}
        if isinstance(statement, ir.Print):
            scope.arithmetic[lanes] += _INSTRUCTIONS["pow"]
            return []
        if effect.site not in self.assumptions.proven:
            scope.checks.append(axes(*effect.reach, *getattr(statement, "index", ir.operands(statement))))
            scope.arithmetic[scope.checks[-1]] += 4
            scope.arithmetic[axes(*set(effect.mask) - set(effect.reach))] += 0
        if isinstance(statement, ir.Check):
            return []
        array = self._arrays[statement.array]
        shape = axes(*form.defines(effect)) if isinstance(statement, ir.Load) else axes(*form.reads(effect))
        if isinstance(statement, ir.Atomic):
            scope.arithmetic[lanes] += 1
            shape = lanes if effect.result_used else axes(*statement.index)
            scope.checks += [lanes] * any(self.lengths[axis] > 1 for axis in lanes - shape)
        if array.space == "private":
            # In a tile it takes a dimension of its own, and has none to spare for a sweep.
            self.limits |= dict.fromkeys(axes(*statement.index) - self.program.grid, 1)
            scope.arithmetic[THREADS] += 0 if array.name in self.unrolling.arrays else 4
            return []
        hints = self.hints.get(array.name) or _dense(array.fixed_shape)
        index = [self._slopes.get(position, {}) for position in statement.index]
        footprint = footprint_of(array.dtype.itemsize, hints, index, self.lengths)
        along = footprint.along(self.lengths)
        aligned = masked = 1
        if along is not None and footprint.strands[0].stride == footprint.itemsize:
            aligned, masked = self._vectors.widths(effect, statement, hints, along)
        width = min(aligned, ALIGNMENT // footprint.itemsize)
        scope.arithmetic[shape] += 0
        return [Access(array.name, type(statement), shape, footprint, along, width, masked < width)]

    def _loop(self, loop: Sweep | Repeat, outer: Scope) -> None:
        axes, axis = self.program.axes, loop.axis if isinstance(loop, Sweep) else serial_axis(loop)
        scope = Scope(outer, axis)
        scope.only_reads = all(isinstance(x.statement, ir.Load | ir.Check) for x in form.effects(loop.body))
        outer.inner.append(scope)
        scope.unrolled = unrolling(loop, self.unrolling, self.assumptions, 0)
        outer.arithmetic[axes(*loop.mask, *filter(None, [loop.count]))] += 1
        outer.checks += [axes(*loop.mask, loop.count)] if loop.count and axes(loop.count) else []  # for the longest
        known = self.assumptions.axes[axis].about if isinstance(loop, Sweep) else None
        self.lengths[axis] = known or self._usual_trips.get(loop.index.id) or self._guessed_trips(loop, axis)
        if isinstance(loop, Repeat) and loop.until and axes(loop.live):
            self.lengths[axis] = min(self.lengths[axis], _UNKNOWN_TRIPS)
        if not (known or loop.index.id in self._usual_trips) or (isinstance(loop, Repeat) and loop.until):
            scope.uneven = axes(loop.count) if isinstance(loop, Sweep) else axes(loop.live)
        # Along a short window that is clipped at the edges, a tile is mostly masks.
        is_short = self._usual_trips.get(loop.index.id, math.inf) <= _SHORT_WINDOW
        is_window = is_short and not known and not self.program.kernel.cooperative
        if isinstance(loop, Sweep) and (is_window or loop.index in self.unrolling.loops):
            self.limits[axis] = 1
        if isinstance(loop, Repeat):
            scope.arithmetic[axes(loop.live, *loop.mask)] += 2
            for carried in loop.carried:
                scope.arithmetic[axes(carried.current)] += bool(axes(loop.live))
            scope.checks += [axes(loop.live, *loop.mask)] * bool(loop.until)
        else:
            for each in loop.reductions:
                if each.factors:
                    left, right = map(axes, each.factors)
                    scope.contractions.append(Contraction(each.result, left, right, axis, each.factors[0].dtype))
                else:
                    scope.folds.append(axes(each.term) | {axis})
            for choice in loop.choices:
                kept = (value for _, value in choice.kept)
                scope.folds += [axes(choice.key, *choice.mask, x) | {axis} for x in (choice.key, loop.index, *kept)]
                scope.arithmetic[scope.folds[-1]] += 2
            for shape in scope.folds:
                scope.arithmetic[shape] += 1
        self._scope(loop.body, scope)

    def _guessed_trips(self, loop: Sweep | Repeat, axis: int) -> float:
        """A loop with no known count is taken to cover its tensors, once for all the threads that they vary with."""
        if isinstance(loop.count, Const):
            return max(loop.count.value, 1)
        for effect in form.effects(loop.body) if loop.count else ():
            if isinstance(access := effect.statement, ir.Access) and access.array in self.hints:
                for position, extent in zip(access.index, self.hints[access.array].extents, strict=False):
                    slope = self._slopes.get(position, {})
                    if slope.get(axis) == 1 and FAR in slope.values():
                        sharers = (self.lengths[other] for other, each in slope.items() if each == FAR)
                        return max(extent / math.prod(sharers), 1)
        return _UNKNOWN_TRIPS if self.assumptions.axes[0].about else _UNKNOWN_GRID


def _instructions(step: ir.Apply) -> float:
    """Arithmetic on indices is mostly folded into addresses, and a product into the sum that follows."""
    dtype = step.operands[-1].dtype
    if step.op in DIVISIONS and isinstance(step.operands[-1], Const):
        return 4
    return _INSTRUCTIONS.get(step.op, 1 if dtype.is_float and step.op != "mul" else 0.5) * max(dtype.bits // 32, 1)


def _dense(shape: tuple[int, ...]) -> TensorHints:
    strides = tuple(math.prod(shape[place + 1 :]) for place in range(len(shape)))
    return TensorHints(tuple(reversed(range(len(shape)))), extents=shape, strides=strides)
