"""The launch ABI as plain data: what a launch is given, what it must satisfy, and how many threads it runs."""

from msgspec import Struct

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.effects import Effects, Role


class TensorParameter(Struct, frozen=True, tag="tensor"):
    """`dimensions`, `device` and `contiguous` mean what they do in `ir.Array`."""

    name: str
    dtype: DType
    dimensions: tuple[int | str | None, ...]
    role: Role
    device: str | None = None
    contiguous: bool = False


class ScalarParameter(Struct, frozen=True, tag="scalar"):
    """Formulas read the parameter as `var`."""

    name: str
    var: ir.Var


class Dimension(Struct, frozen=True):
    tensor: str
    index: int


class SameView(Struct, frozen=True):
    """Two tensors that may be the very same view, if the grid is one thread on every axis but `axes`."""

    first: str
    second: str
    axes: tuple[int, ...]


class Plan(Struct, frozen=True):
    """A launch that names no grid takes `grid`, or else each axis's `candidates`, whose extents must agree.

    An axis that the kernel does not use has None in place of candidates, and is one thread.
    """

    kernel: str
    parameters: tuple[TensorParameter | ScalarParameter, ...]
    requirements: tuple[ir.Formula, ...]
    grid: ir.Formula | None
    candidates: tuple[tuple[Dimension, ...] | None, ...]
    same_view: tuple[SameView, ...]

    @property
    def tensors(self) -> tuple[TensorParameter, ...]:
        return tuple(parameter for parameter in self.parameters if isinstance(parameter, TensorParameter))

    @property
    def scalars(self) -> tuple[ScalarParameter, ...]:
        return tuple(parameter for parameter in self.parameters if isinstance(parameter, ScalarParameter))


def plan_of(kernel: ir.Kernel, effects: Effects) -> Plan:
    parameters = tuple(
        TensorParameter(p.name, p.dtype, p.dimensions, effects.roles[p.name], p.device, p.contiguous)
        if isinstance(p, ir.Array)
        else ScalarParameter(p.name, p.var)
        for p in kernel.parameters
    )
    statements = list(ir.walk(kernel.body))
    positions = [statement for statement in statements if isinstance(statement, ir.Position)]
    accesses = [s for s in statements if isinstance(s, ir.Access) and s.array in effects.roles]
    candidates = tuple(
        _candidates([position for position in positions if position.axis == axis], accesses)
        for axis in range(ir.GRID_AXES)
    )
    same_view = tuple(SameView(*pair, tuple(sorted(axes))) for pair, axes in effects.same_view.items())
    return Plan(kernel.name, parameters, kernel.requirements, kernel.grid, candidates, same_view)


def _candidates(positions: list[ir.Position], accesses: list[ir.Access]) -> tuple[Dimension, ...] | None:
    if not positions:
        return None
    ids = {position.result for position in positions if position.query == "global_id"}
    writes = [access for access in accesses if not isinstance(access, ir.Load)]
    writes_decide = writes and not any(ids.isdisjoint(write.index) for write in writes)
    dimensions = (
        Dimension(access.array, dimension)
        for access in (writes if writes_decide else accesses)
        for dimension, index in enumerate(access.index)
        if index in ids
    )
    return tuple(dict.fromkeys(dimensions))
