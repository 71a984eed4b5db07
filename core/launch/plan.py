"""The launch ABI as plain data: what a launch is given, what it must satisfy, and how many threads it runs."""

from msgspec import Struct

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.effects import Effects, Role
from lanewise.core.passes.dead_code import without_dead_code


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
    """One that is indexed by `global_id`, or by `block_id` if it `counts_blocks`."""

    tensor: str
    index: int
    counts_blocks: bool = False


class SameView(Struct, frozen=True):
    """Two tensors that may be the very same view, if the grid is one thread on every axis but `axes`."""

    first: str
    second: str
    axes: tuple[int, ...]


class Plan(Struct, frozen=True):
    """A launch that names no grid takes `grid`, or else each axis's `candidates`, whose extents must agree.

    An axis that the kernel does not use has None in place of candidates, and is as long as the `team`. Every grid is
    rounded up to whole teams, but one that a launch names must be whole already if the plan `needs_whole_blocks`.
    `cooperative`, `block`, `team` and `traced` mean what they do in `ir.Kernel`.
    """

    kernel: str
    parameters: tuple[TensorParameter | ScalarParameter, ...]
    requirements: tuple[ir.Formula, ...]
    grid: ir.Formula | None
    candidates: tuple[tuple[Dimension, ...] | None, ...]
    same_view: tuple[SameView, ...]
    cooperative: bool = False
    block: ir.Triple | None = None
    team: ir.Triple = (1, 1, 1)
    needs_whole_blocks: bool = False
    traced: ir.Triple | None = None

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
    # A trace shows values that nothing else reads, and those must not change the grid.
    statements = list(ir.walk(without_dead_code(kernel.body, keep_traces=False) if kernel.traced else kernel.body))
    positions = [s for s in statements if isinstance(s, ir.Position) and s.query != "local_id"]
    queries = {position.query for position in positions}
    accesses = [s for s in statements if isinstance(s, ir.Access) and s.array in effects.roles]
    candidates = tuple(
        _candidates([position for position in positions if position.axis == axis], accesses)
        for axis in range(ir.GRID_AXES)
    )
    same_view = tuple(SameView(*pair, tuple(sorted(axes))) for pair, axes in effects.same_view.items())
    return Plan(
        kernel.name,
        parameters,
        kernel.requirements,
        kernel.grid,
        candidates,
        same_view,
        cooperative=kernel.cooperative,
        block=kernel.block,
        team=kernel.team,
        needs_whole_blocks="block_id" in queries and "global_id" not in queries,
        traced=kernel.traced,
    )


def _candidates(positions: list[ir.Position], accesses: list[ir.Access]) -> tuple[Dimension, ...] | None:
    if not positions:
        return None
    ids: dict[ir.Operand, str] = {each.result: each.query for each in positions if each.query != "grid_size"}
    writes = [access for access in accesses if not isinstance(access, ir.Load)]
    writes_decide = writes and not any(ids.keys().isdisjoint(write.index) for write in writes)
    dimensions = (
        Dimension(access.array, dimension, ids[index] == "block_id")
        for access in (writes if writes_decide else accesses)
        for dimension, index in enumerate(access.index)
        if index in ids
    )
    return tuple(dict.fromkeys(dimensions))
