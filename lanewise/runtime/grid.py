"""How many threads a launch runs."""

from collections.abc import Sequence
from numbers import Integral

from lanewise.core import ir
from lanewise.core.errors import LaunchError
from lanewise.core.launch.plan import Dimension, Plan
from lanewise.core.launch.views import Grid
from lanewise.runtime.formulas import Bindings, evaluate
from lanewise.runtime.scalars import shown

LIMIT = 1 << 31
"""Each extent and grid axis is below this, so that a kernel can hold it in an int32."""


def given_grid(grid: object) -> Grid:
    """What `grid=` means."""
    sizes = grid if isinstance(grid, (tuple, list)) else (grid,)
    if not 1 <= len(sizes) <= ir.GRID_AXES:
        raise LaunchError(f"grid= takes one to three axes, not {len(sizes)}")
    for size in sizes:
        if type(size) is not int and (isinstance(size, bool) or not isinstance(size, Integral)):
            raise LaunchError(f"grid= takes an integer or a tuple of one to three integers, not {grid!r}")
    return _checked(sizes, "grid=")


def default_grid(plan: Plan, bindings: Bindings) -> Grid:
    if plan.grid is not None:
        source = f"the grid `{plan.grid.text}`{bindings.describe(plan.grid)}"
        return _checked(evaluate(plan.grid, bindings), source)
    x, y, z = (_axis_size(axis, candidates, bindings) for axis, candidates in enumerate(plan.candidates))
    return x, y, z


def _checked(sizes: Sequence[int], source: str) -> Grid:
    grid = [1, 1, 1]
    for axis, size in enumerate(sizes):
        if not 0 <= size < LIMIT:
            raise LaunchError(f"{source} has {shown(size)} threads on axis {axis}, but an axis has 0 to 2^31 - 1")
        grid[axis] = int(size)
    return grid[0], grid[1], grid[2]


def _axis_size(axis: int, candidates: Sequence[Dimension] | None, bindings: Bindings) -> int:
    if candidates is None:
        return 1
    extents = {candidate: bindings.shapes[candidate.tensor][candidate.index] for candidate in candidates}
    sizes = set(extents.values())
    if len(sizes) == 1:
        return sizes.pop()
    if sizes:
        listed = ", ".join(f"{each.tensor}.shape[{each.index}] is {extent}" for each, extent in extents.items())
        reason = f"the dimensions indexed by global_id({axis}) disagree ({listed})"
    else:
        reason = f"no tensor dimension is indexed by exactly global_id({axis})"
    raise LaunchError(f"axis {axis} has no default size, because {reason}; pass grid=, or state it with gpu.launch")
