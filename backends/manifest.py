"""How to launch a generated kernel, as data that travels beside its source."""

import math
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from lanewise.backends.device_log import Site
from lanewise.core.dtypes import DType
from lanewise.core.launch.views import Geometry

Origin = Literal["tensor", "scalar", "extent", "stride", "grid", "log", "token"]


class Argument(Struct, frozen=True, omit_defaults=True):
    """`position` counts tensors, scalars or grid axes. A `round` argument is a multiple of 16.

    A "tensor" or the "log" is a pointer to `dtype`. The "token" tells the log which kernel wrote a record.
    """

    name: str
    dtype: DType
    origin: Origin
    position: int = 0
    dimension: int = 0
    round: bool = False

    @property
    def is_pointer(self) -> bool:
        return self.origin in ("tensor", "log")

    def fixed_value(self, geometry: Geometry) -> int:
        """The value of an extent, a stride or a grid size."""
        if self.origin == "grid":
            return geometry.grid[self.position]
        layout = geometry.layouts[self.position]
        return (layout.shape if self.origin == "extent" else layout.strides)[self.dimension]


class Manifest(Struct, frozen=True):
    """The arguments start with the kernel's tensors and then its scalars. One program covers a `tile` of the grid.

    `stages` is the depth to which loads are pipelined, and `fuses` allows fused multiply-adds. The kernel
    needs `extra_shared_bytes` of dynamic shared memory beyond what its compiler asks for.
    """

    function: str
    arguments: tuple[Argument, ...]
    tile: tuple[int, ...]
    warps: int
    stages: int
    fuses: bool
    thread_rank: int
    sites: tuple[Site, ...]
    extra_shared_bytes: int = 0

    def programs(self, grid: Sequence[int]) -> int:
        return math.prod(-(-size // tile) for size, tile in zip(grid, self.tile, strict=True))
