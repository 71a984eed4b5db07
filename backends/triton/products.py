"""Tiles for contractions that `tl.dot` can compute. The shapes were measured on Hopper GPUs."""

from collections.abc import Mapping
from typing import NamedTuple

from lanewise.backends.triton.demands import BUSY, Contraction, Demands, largest
from lanewise.core.dtypes import DType

_LARGEST_TILE = 32768


class Product(NamedTuple):
    rows: int
    columns: int
    depth: int
    warps: int
    stages: int
    least_programs: int = 0


# A product takes the first shape that leaves enough programs.
_SMALLEST = Product(16, 16, 16, 1, 3)
_HALF_PRODUCTS = (
    Product(128, 256, 64, 8, 3, BUSY),
    Product(128, 128, 64, 8, 3, BUSY // 2),
    Product(64, 64, 64, 4, 4, BUSY // 2),
    Product(64, 32, 128, 4, 4),
    _SMALLEST,
)
_PRODUCTS = {
    DType.FLOAT16: _HALF_PRODUCTS,
    DType.BFLOAT16: _HALF_PRODUCTS,
    DType.FLOAT32: (
        Product(128, 64, 32, 4, 3, BUSY),
        Product(64, 64, 16, 4, 3, BUSY // 2),
        Product(32, 32, 32, 2, 4),
        _SMALLEST,
    ),
}


def tile_products(demands: Demands, sizes: dict[int, int]) -> Product | None:
    """Widens `sizes` for each contraction that can be a dot, and gives the shape chosen for the first."""
    return next(
        filter(None, [_tile(demands, sizes, each) for each in dict.fromkeys(demands.contractions.values())]), None
    )


def is_dot(sizes: Mapping[int, int], contraction: Contraction) -> bool:
    left, right = ({axis for axis in side if sizes[axis] > 1} for side in (contraction.left, contraction.right))
    is_flat = len(left) == len(right) == 2 and left & right == {contraction.depth}
    return is_flat and all(sizes[axis] >= _SMALLEST.depth for axis in left | right) and contraction.dtype in _PRODUCTS


def _tile(demands: Demands, sizes: dict[int, int], contraction: Contraction) -> Product | None:
    left, right, depth, dtype = contraction
    lengths = demands.lengths
    sides = (max(own, key=lambda axis: (sizes[axis], lengths[axis])) for own in (left - right, right - left))
    axes = (*sorted(sides, key=lambda axis: (demands.weights[axis], axis)), depth)
    if min(lengths[axis] for axis in axes) < _SMALLEST.depth // 4:
        return None
    # Unaligned float32 factors pass through registers, which have room only for a shallow tile.
    is_cramped = dtype is DType.FLOAT32 and any(demands.is_ragged(axis) for axis in axes)
    # Several products may need their running sums in registers together.
    sharers = min(len(demands.contractions), 4)
    for shape in _PRODUCTS.get(dtype, ()):
        wanted = zip(axes, (shape.rows, shape.columns, _SMALLEST.depth if is_cramped else shape.depth), strict=True)
        trial = sizes | {
            axis: max(min(size, lengths[axis]), _SMALLEST.depth) for axis, size in wanted if sizes[axis] == 1
        }
        plain = {(each.left | each.right, 1) for each in set(demands.contractions.values()) if not is_dot(trial, each)}
        fits = sharers * max(largest(demands.shapes | plain, trial), shape.rows * shape.columns) <= _LARGEST_TILE
        if fits and demands.programs(trial) >= shape.least_programs and is_dot(trial, contraction):
            sizes |= trial
            return shape
    return None
