"""Decides which axes are computed a part at a time, so that no value is much larger than the kernel's tensors.

The product in a min-plus matrix multiplication, for one, varies with three axes, and no tensor has more than two.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from lanewise.backends.onnx.faults import connected
from lanewise.backends.onnx.manifest import GridSource, Limit, Span
from lanewise.core import ir
from lanewise.core.dtypes import Kind
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.lift import form
from lanewise.core.lift.affine import AffineForms
from lanewise.core.lift.form import Axes, Body, Effect, Program, Step, Sweep

# A constant up to this keeps a length in proportion to the tensors. Fixed axes count for nothing up to a few lanes.
_MODEST_CONSTANT, _FEW_LANES, _MOST_DEPTH = 4096, 32, 12
_NEVER_GROWING = frozenset({"cast", "add", "sub", "min", "max", "floor_div", "trunc_div", "shr"})


def is_modest(length: Operand, definitions: Mapping[Var, Step]) -> bool:
    """Whether the extents alone decide it, and it is never much more than the greatest of them."""
    return all(isinstance(each, int | ir.Extent) for each in _ingredients(length, definitions))


def _ingredients(
    length: Operand, definitions: Mapping[Var, Step], depth: int = _MOST_DEPTH
) -> Iterator[int | ir.Extent | None]:
    """The constants and extents that bound it. None stands for anything else."""
    if isinstance(length, Const):
        yield abs(int(length.value)) if abs(length.value) <= _MODEST_CONSTANT else None
        return
    match definitions.get(length):
        case ir.Extent() as extent:
            yield extent
        # Unsigned arithmetic wraps to huge values.
        case ir.Apply(op=op, operands=operands) if depth and op in _NEVER_GROWING and length.dtype.kind is Kind.SIGNED:
            yield from (x for each in operands for x in _ingredients(each, definitions, depth - 1))
        case _:
            yield None


class Footprints:
    """Unless it is `wary`, it expects an access to reach about as many elements as it has lanes."""

    def __init__(self, program: Program, affine: AffineForms, *, wary: bool) -> None:
        self._program, self._wary = program, wary
        self._trusted: set[Axes] = set()
        self.counts = {step.axis: step.count for step in form.walk(program.body) if isinstance(step, Sweep)}
        self._accesses = {
            frozenset(
                program.axes(index)
                for index in access.index
                if any(affine.is_coordinate(term) for term in affine.of(index).terms)
            )
            for access in form.accesses(program.body)
        }

    def of(self, body: Body, open_axes: Axes) -> set[Axes]:
        """The axes of each tensor that the steps become."""
        return {axes for step in body for axes in self._of_step(step, open_axes)}

    def _of_step(self, step: Step, open_axes: Axes) -> Iterator[Axes]:
        axes = self._program.axes
        match step:
            case Effect(ir.Atomic()):
                yield open_axes
            case Effect(ir.Store()):
                yield axes(*form.reads(step))
            case Effect(statement, mask):
                yield axes(*ir.operands(statement))
                for tested in ir.operands(statement):
                    yield from (axes(*group) for group in connected([*mask, tested], axes))
            case Sweep():
                own = frozenset({step.axis})
                yield from self.of(step.body, open_axes | own)
                yield from (axes(*group) for group in connected([*step.mask, step.count], axes))
                yield from (own | axes(x) for each in step.reductions for x in each.factors or (each.term,))
                yield from (own | axes(each.place, *(x for _, x in each.kept)) for each in step.choices)
                yield from map(axes, form.defines(step))
            case _:
                yield from map(axes, form.defines(step))

    def admits(self, footprints: Iterable[Axes], divided: Set[int]) -> bool:
        """Whether, but for the divided axes, some access spans each. If so, they are to be computed whole."""
        long = {rest for each in footprints if (rest := self._long_axes(each, divided))}
        spans = [{min(own) for axes in access if len(own := axes - divided) == 1} for access in self._accesses]
        if all(not self._wary and (len(rest) == 1 or any(rest <= span for span in spans)) for rest in long):
            self._trusted |= long
            return True
        return False

    def spans(self, grid: Sequence[GridSource]) -> Iterator[Span]:
        """Those that were admitted. A launch can tell from its shapes whether they are as small as expected."""
        definitions = form.definitions(self._program.body)
        positions = {tensor.name: position for position, tensor in enumerate(self._program.kernel.tensors)}

        def limits(axis: int) -> tuple[Limit, ...]:
            if axis not in self.counts:
                return (source,) if isinstance(source := grid[axis], int | tuple) else ()
            found = _ingredients(self.counts[axis], definitions)
            return tuple((positions[x.array], x.dimension) if isinstance(x, ir.Extent) else x for x in found if x)

        return (tuple(map(limits, axes)) for axes in sorted(map(sorted, self._trusted)))

    def _long_axes(self, footprint: Axes, divided: Set[int]) -> Axes:
        rest, lanes = set(footprint - divided), 1
        for axis in sorted(rest):
            count = self.counts.get(axis)
            if isinstance(count, Const) and lanes * count.value <= _FEW_LANES:
                lanes *= max(int(count.value), 1)
                rest.remove(axis)
        return frozenset(rest)
