"""The lifted form as a graph. Each value is a tensor over the axes that it varies with."""

from collections.abc import Sequence
from functools import partial, reduce

from lanewise.backends.onnx import memory, partials, totals
from lanewise.backends.onnx.arrays import SIZE, without
from lanewise.backends.onnx.chunks import Chunks, Run
from lanewise.backends.onnx.faults import Faults, anywhere
from lanewise.backends.onnx.footprints import Footprints, is_modest
from lanewise.backends.onnx.graph import Tensor
from lanewise.backends.onnx.grid import axes_read, grid_axis
from lanewise.backends.onnx.interface import Interface, Model
from lanewise.backends.onnx.manifest import GridSource, Manifest
from lanewise.backends.onnx.operations import Operations
from lanewise.backends.onnx.partials import Part, Partial
from lanewise.backends.onnx.places import Place, apart, guard
from lanewise.backends.onnx.selections import as_extreme, as_threshold
from lanewise.core import ir
from lanewise.core.checked import CheckedKernel
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.lift import form
from lanewise.core.lift.affine import AffineForms
from lanewise.core.lift.dependences import why_unmerged
from lanewise.core.lift.form import Body, Choice, Effect, Reduction, Step, Sweep

INT32 = DType.INT32

# For a guard such as `i < len(x)`: the order of the coordinate and its axis's length, and what the comparison gives.
_AGAINST_END = {"lt": (1, True), "ge": (1, False), "gt": (-1, True), "le": (-1, False)}


def lowered(
    kernel: CheckedKernel, grid: tuple[GridSource, ...], *, exact: bool, threads: int, wary: bool = False
) -> Model:
    """A `wary` model keeps its values small even where an access has far more lanes than its tensor has elements."""
    graph, interface, faults, footprints = _Lowering(kernel, grid, exact, wary).run()
    ports, sites = interface.ports(kernel.effects.written, faults), tuple(faults.sites)
    tensors, spans = tuple(each.name for each in kernel.ir.tensors), tuple(footprints.spans(grid))
    return Model(kernel.ir, graph, Manifest(*ports, grid, spans, sites, tensors, kernel.ir.thread_rank, exact, threads))


class _Lowering:
    def __init__(self, kernel: CheckedKernel, grid: tuple[GridSource, ...], exact: bool, wary: bool) -> None:
        self._exact = exact
        self._program = program = kernel.lifted(exact=exact)
        self._definitions = form.definitions(program.body)
        self._affine = AffineForms(self._definitions)
        self._footprints = Footprints(program, self._affine, wary=wary)
        self._g = g = Operations()
        self._interface = interface = Interface(g, kernel.ir)
        self._parts: dict[int, Part] = {}
        self._faults = Faults(g, kernel.ir, self._parts)
        self._chunks = Chunks(g, interface.memory, self._faults, self._parts)
        self._values = {var: g.widened(value) for var, value in interface.scalars.items()}
        self._contractions: set[Tensor] = set()
        self._ends: dict[Tensor, Tensor] = {}
        axes = (grid_axis(g, interface, kernel.plan, *each, self._formula) for each in enumerate(grid))
        read = axes_read(program)
        self._grid = {axis: each for axis, each in enumerate(axes) if axis in read or each.length != g.size(1)}

    def run(self) -> tuple[Operations, Interface, Faults, Footprints]:
        self._over_grid(sorted(self._grid))
        return self._g, self._interface, self._faults, self._footprints

    def _formula(self, steps: Body, result: Operand) -> Tensor:
        outer = dict(self._values)
        self._steps(steps)
        length, self._values = self._value(result), outer
        return length

    def _value(self, operand: Operand) -> Tensor:
        if isinstance(operand, Const):
            return self._g.constant(operand.dtype.computed, operand.value)
        if operand not in self._values:  # a modest count, which is wanted early
            self._step(self._definitions[operand])
        return self._values[operand]

    def _define(self, var: Var, value: Tensor) -> None:
        self._values[var] = value
        if name := self._program.names.get(var.id):
            self._g.hints.setdefault(value.id, name)

    def _steps(self, body: Body) -> None:
        for step in body:
            self._step(step)

    def _step(self, step: Step) -> None:
        g = self._g
        match step:
            case ir.Apply():
                self._define(step.result, self._applied(step))
            case ir.Extent(result, array, dimension):
                self._define(result, g.lossless(self._interface.extent(array, dimension), INT32))
            case ir.Position(result, "grid_size", axis):
                self._define(result, g.lossless(self._parts[axis].total, INT32))
            case ir.Position(result, _, axis):
                self._define(result, self._coordinate(axis, INT32))
            case Effect():
                self._effect(step)
            case Sweep():
                self._sweep(step)
            case _:
                raise AssertionError(f"negotiation lets through no {type(step).__name__}")

    def _applied(self, step: ir.Apply) -> Tensor:
        g, operands = self._g, [self._value(each) for each in step.operands]
        if step.op in ("cast", "bitcast"):
            return (g.converted if step.op == "cast" else g.reinterpreted)(operands[0], step.result.dtype)
        if step.op == "add" and operands[1] in self._contractions and operands[0] == g.constant(step.result.dtype, 0):
            return operands[1]  # `MatMul` starts from 0.0 itself
        if step.op == "select" and (extreme := as_extreme(step, self._definitions)):
            return g(extreme, *operands[1:])
        if step.op == "select" and (limit := as_threshold(step, self._definitions)) is not None:
            return g.node("ThresholdedRelu", operands[1], alpha=limit)
        if step.op in _AGAINST_END:
            order, holds = _AGAINST_END[step.op]
            coordinate, end = operands[::order]
            if self._ends.get(coordinate) == end:
                return g.constant(DType.BOOL, holds)
        return g(step.op, *operands)

    def _coordinate(self, axis: int, dtype: DType) -> Tensor:
        g, start = self._g, self._parts[axis].start
        bounds = (g.cast(each, dtype) for each in (start, g("add", start, g.lengths[axis]), g.size(1)))
        coordinate = g.node("Range", *bounds, over=(axis,))
        self._ends[coordinate] = g.cast(self._parts[axis].total, dtype)
        return coordinate

    # Effects

    def _effect(self, effect: Effect) -> None:
        g, statement, tensors = self._g, effect.statement, self._interface.memory
        mask = [self._value(term) for term in effect.mask]
        if isinstance(statement, ir.Check):
            self._faults.watch(statement, [*self._entered(mask), g("not", self._value(statement.condition))])
            return
        assert isinstance(statement, ir.Access)
        name = statement.array
        places = apart([self._place(name, *each) for each in enumerate(statement.index)])
        guard(g, self._faults, statement, places, self._entered(mask))
        indices = [place.at for place in places]
        if isinstance(statement, ir.Load):
            self._define(statement.result, memory.loaded(g, tensors[name], places))
        elif isinstance(statement, ir.Store):
            value = self._value(statement.value)
            tensors[name] = memory.stored(g, tensors[name], places, value, self._entered(mask, value, *indices))
        else:
            value, axes = self._value(statement.operands[0]), tuple(self._parts)
            merged = without(axes, g.merged(*indices))
            if why_unmerged(statement, result_used=False, exact=self._exact):
                value, merged = g.along(value, axes), ()
            tensors[name] = memory.updated(g, statement.op, tensors[name], places, value, mask, merged)

    def _entered(self, mask: Sequence[Tensor], *others: Tensor) -> list[Tensor]:
        """The mask, and that there are lanes along each open axis that none of these tensors has."""
        g, present = self._g, {axis for each in (*mask, *others) for axis in each.axes}
        return [*mask, *(g("gt", g.lengths[axis], 0) for axis in self._parts if axis not in present)]

    def _place(self, array: str, dimension: int, operand: Operand) -> Place:
        g, index, extent = self._g, self._value(operand), self._interface.extent(array, dimension)
        if not index.axes:
            inside = g.known(Place(index, extent).is_outside(g)) == ir.FALSE
            return Place(index, extent, g.cast(index, SIZE), inside=inside)
        affine = self._affine.of(operand)
        match [(var, factor) for var, factor in affine.terms.items() if self._value(var).axes]:
            case [(var, 1)] if self._affine.is_coordinate(var) and operand.dtype.bits == var.dtype.bits == 32:
                (axis,) = self._value(var).axes
                terms = (g("mul", g.cast(self._value(x), INT32), n) for x, n in affine.terms.items() if x != var)
                offset = reduce(partial(g, "add"), terms, g.constant(INT32, affine.constant))
                first = g("add", self._parts[axis].start, g.cast(offset, SIZE))
                inside = offset == g.constant(INT32, 0) and self._never_exceeds(self._parts[axis].total, extent)
                return Place(index, extent, first, axis, inside)
        return Place(index, extent)

    def _never_exceeds(self, length: Tensor, extent: Tensor) -> bool:
        return length == extent or self._g.known(self._g("le", length, extent)) == ir.TRUE

    # Axes

    def _over_grid(self, axes: Sequence[int]) -> list[Partial]:
        if not axes:
            self._steps(self._program.body)
            return []
        axis, grid, body = axes[0], frozenset(self._grid), self._program.body
        footprints = self._footprints.of(body, grid)
        fit = self._grid[axis].is_modest and self._fit(axis, {each & grid for each in footprints})
        self._along(axis, self._grid[axis].length, body, None if fit else footprints, lambda: self._over_grid(axes[1:]))
        return []

    def _sweep(self, sweep: Sweep) -> None:
        g, axis = self._g, sweep.axis

        def run() -> list[Partial]:
            self._define(sweep.index, self._coordinate(axis, sweep.index.dtype))
            self._steps(sweep.body)
            reductions = (self._reduction(each, axis) for each in sweep.reductions)
            return [*reductions, *(self._choice(each, axis) for each in sweep.choices)]

        footprints = self._footprints.of((sweep,), frozenset(self._parts))
        fit = is_modest(sweep.count, self._definitions) and self._fit(axis, footprints)
        # Long rows are what makes broadcasting quick, and a part may be very short.
        g.outermost |= set() if fit else {axis}
        results = self._along(axis, self._length(sweep), sweep.body, None if fit else footprints, run)
        g.outermost.discard(axis)
        for var, value in zip(form.defines(sweep)[1:], results, strict=True):
            self._define(var, value)
        self._contractions.update(self._values[each.result] for each in sweep.reductions if each.factors)

    def _length(self, sweep: Sweep) -> Tensor:
        """The greatest count among the lanes that enter."""
        g, count = self._g, self._value(sweep.count)
        if is_modest(sweep.count, self._definitions):
            return g.cast(count, SIZE)
        mask = self._entered([self._value(term) for term in sweep.mask], count)
        count = g("select", anywhere(g, mask, apart_from=count.axes), count, 0)
        return g("max", g.cast(totals.reduced(g, "max", count, count.axes), SIZE), 0)

    def _fit(self, axis: int, footprints: set[form.Axes]) -> bool:
        return self._footprints.admits((each for each in footprints if axis in each), self._chunks.divided)

    def _along(self, axis: int, total: Tensor, body: Body, footprints: set[form.Axes] | None, run: Run) -> list[Tensor]:
        """The axis is divided if the `footprints` of its body are given."""
        if footprints is None:
            return self._chunks.whole(axis, total, run)
        g, breadth = self._g, self._g.size(1)
        for others in sorted(sorted(each - {axis}) for each in footprints if axis in each):
            breadth = g("max", breadth, reduce(partial(g, "mul"), map(self._foreseen_length, others), g.size(1)))
        written = dict.fromkeys(each.array for each in form.writes(body))
        return self._chunks.in_parts(axis, total, breadth, written, run)

    def _foreseen_length(self, axis: int) -> Tensor:
        """An inner sweep whose count is not known yet will be divided, as finely as it then has to be."""
        g, count = self._g, self._footprints.counts.get(axis)
        if axis in self._parts:
            return g.lengths[axis]
        if count is None:
            return self._grid[axis].length if axis in self._grid else g.size(1)
        return g.cast(self._value(count), SIZE) if is_modest(count, self._definitions) else g.size(1)

    def _reduction(self, reduction: Reduction, axis: int) -> Partial:
        if factors := self._factors(reduction, axis):
            return partials.total(self._g, "add", totals.contracted(self._g, *factors, axis))
        return partials.reduction(self._g, reduction.op, self._term(reduction), self._parts[axis])

    def _term(self, reduction: Reduction) -> Tensor:
        """A sum may leave a term out as either zero. For 0.0 there is `Where`, which is quick to skip whole rows."""
        match self._definitions.get(reduction.term) if isinstance(reduction.term, Var) else None:
            case ir.Apply(op="select", operands=(holds, kept, Const(text="-0.0"))) if reduction.op == "add":
                if len(self._value(holds).axes) < len(self._value(kept).axes):
                    return self._g("select", self._value(holds), self._value(kept), 0)
        return self._value(reduction.term)

    def _factors(self, reduction: Reduction, axis: int) -> tuple[Tensor, Tensor] | None:
        """Those of a contraction, or of a product with a vector."""
        g, term = self._g, self._definitions.get(reduction.term) if isinstance(reduction.term, Var) else None
        if reduction.factors:
            dtype = reduction.factors[0].dtype
            stored = dtype if dtype.bits == 8 else dtype.computed
            left, right = (g.along(g.cast(self._value(each), stored), [axis]) for each in reduction.factors)
            return left, right
        if reduction.op == "add" and isinstance(term, ir.Apply) and term.op == "mul":
            left, right = map(self._value, term.operands)
            if (axis,) in (left.axes, right.axes) and axis in left.axes and axis in right.axes:
                return left, right
        return None

    def _choice(self, choice: Choice, axis: int) -> Partial:
        mask, kept = self._g.all_of(map(self._value, choice.mask)), [self._value(value) for _, value in choice.kept]
        return partials.choice(self._g, choice, self._value(choice.key), mask, kept, self._parts[axis])
