"""Chooses the size of a tile along each axis of the lifted form."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from lanewise.backends.triton.blocks import tile_block
from lanewise.backends.triton.budgets import tile_plainly
from lanewise.backends.triton.demands import Demands
from lanewise.backends.triton.products import is_dot, tile_products
from lanewise.core.ir import Var
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift.form import THREADS, Program


@dataclass(frozen=True)
class Tiling:
    """`order` runs from the slowest axis to the fastest. `dots` holds the contractions that `tl.dot` computes.

    `vectors` says whether Triton should be told which pointers are aligned. Where it cannot see which way an access
    runs, it spreads a warp along the slowest axis. A tiling that `steers` prevents that by claiming that each access is
    contiguous. The claim may be false, so it must never go with `vectors`, which would let Triton act on it.
    """

    sizes: Mapping[int, int]
    order: tuple[int, ...]
    dots: frozenset[Var]
    warps: int
    stages: int
    vectors: bool
    steers: bool = False

    def tiled(self, axes: Iterable[int]) -> tuple[int, ...]:
        """The dimensions of a value that varies with these axes. Along a tile of one, a value is a scalar."""
        return tuple(sorted({axis for axis in axes if self.sizes[axis] > 1}, key=self.order.index))


def choose_tiling(program: Program, assumptions: Assumptions) -> Tiling:
    if program.kernel.cooperative:
        sizes = dict.fromkeys(range(len(assumptions.axes)), 1)
        warps = tile_block(program, assumptions, sizes)
        return Tiling(sizes, tuple(reversed(sizes)), frozenset(), warps, 1, vectors=False, steers=True)
    demands = Demands(program, assumptions)
    sizes = dict.fromkeys(demands.lengths, 1)
    product = tile_products(demands, sizes)
    warps = product.warps if product else tile_plainly(demands, sizes)
    grid = sorted(THREADS, key=lambda axis: (sizes[axis] > 1, demands.weights[axis], axis))
    swept = [axis for axis in sizes if axis not in THREADS]
    if product is None:
        return Tiling(sizes, (*grid, *swept), frozenset(), warps, 1, demands.suits_vectors())
    dots = frozenset(result for result, contraction in demands.contractions.items() if is_dot(sizes, contraction))
    # Triton starts a pipelined loop's loads iterations early, ahead of the stores that they should see.
    stages = 1 if demands.reads_its_own_writes() else product.stages
    # With a product's depth between its rows and its columns, neither factor has to be transposed.
    return Tiling(sizes, (*grid[:-1], *swept, grid[-1]), dots, warps, stages, vectors=True)
