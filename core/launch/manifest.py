"""How to launch a generated kernel, as data that travels beside its source."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.errors import LaunchError
from lanewise.core.launch.log import Site
from lanewise.core.launch.views import Geometry
from lanewise.core.plugins.contract import Artifact, Artifacts
from lanewise.core.sizes import divided_up

Origin = Literal["tensor", "scalar", "extent", "stride", "grid", "log", "token", "scratch", "phase"]

FORMATS = {
    DType.BOOL: "?",
    DType.INT32: "i",
    DType.UINT32: "I",
    DType.FLOAT32: "f",
    DType.INT64: "q",
    DType.UINT64: "Q",
    DType.FLOAT64: "d",
}
"""Of the standard library's `struct`."""

SLOT_BYTES = 8
"""Where arguments are passed as a block of memory, each starts a slot of this size."""


class Argument(Struct, frozen=True, omit_defaults=True):
    """`position` counts tensors, scalars or grid axes. The argument is a multiple of its `divisor`.

    A "tensor", the "log" or the "scratch" is a pointer to `dtype`. A "scalar" that is narrow or bool is passed as
    the float32 or int32 of its value. The "token" tells the log which kernel wrote a record.
    """

    name: str
    dtype: DType
    origin: Origin
    position: int = 0
    dimension: int = 0
    divisor: int = 1

    @property
    def is_pointer(self) -> bool:
        return self.origin in ("tensor", "log", "scratch")

    @property
    def slot_format(self) -> str:
        """Packs it into a whole slot."""
        return "Q" if self.is_pointer else f"{FORMATS[self.dtype]}{SLOT_BYTES - self.dtype.itemsize}x"

    def fixed_value(self, geometry: Geometry) -> int:
        """The value of an extent, a stride or a grid size."""
        if self.origin == "grid":
            return geometry.grid[self.position]
        layout = geometry.layouts[self.position]
        return (layout.shape if self.origin == "extent" else layout.strides)[self.dimension]


class Manifest(Struct, frozen=True):
    """The arguments start with the kernel's tensors and then its scalars. One program covers a `tile` of the grid.

    `stages` is the depth to which loads are pipelined, and `fuses` allows fused multiply-adds.

    A tile may be shared among several `parts`, each a program. A launch then runs the kernel once for each of its
    `phases`, in order, and the "phase" argument counts them from 0. They talk through the "scratch", which holds
    `scratch_bytes` for each program, starts with any contents, and belongs to that launch alone.

    A kernel with `most_programs` is given no more than that, and they take the tiles in turn.

    Each program is a block of `warps` times 32 threads along the hardware's x, and `blocks` says how the programs
    lie on its three axes. Where the source decides them, `shared_bytes` is what a block's arrays take, and
    `private_bytes` what a thread's do.
    """

    function: str
    arguments: tuple[Argument, ...]
    tile: tuple[int, ...]
    warps: int
    stages: int
    fuses: bool
    thread_rank: int
    sites: tuple[Site, ...]
    parts: int = 1
    phases: int = 1
    scratch_bytes: int = 0
    most_programs: int | None = None
    shared_bytes: int = 0
    private_bytes: int = 0
    order: tuple[int, ...] = ()
    most_across: int = (1 << 31) - 1

    @property
    def threads(self) -> int:
        return ir.WARP * self.warps

    @property
    def has_log(self) -> bool:
        return any(argument.origin == "log" for argument in self.arguments)

    @property
    def prints(self) -> bool:
        return any(isinstance(site, ir.Print) for site in self.sites)

    def tiles(self, grid: Sequence[int]) -> int:
        return math.prod(divided_up(size, tile) for size, tile in zip(grid, self.tile, strict=True))

    def programs(self, grid: Sequence[int]) -> int:
        tiles = self.tiles(grid)
        return self.parts * min(tiles, self.most_programs or tiles)

    def blocks(self, grid: Sequence[int]) -> ir.Triple:
        """The tiles along each grid axis in `order`, if there is one.

        Otherwise the programs are numbered, and fill rows of at most `most_across`. The last row may have some to
        spare, and those do nothing.
        """
        programs = self.programs(grid)
        # Programs that take tiles in turn number them with an int32 too.
        if (most := max(programs, self.tiles(grid))) > DType.INT32.greatest:
            raise LaunchError(f"the grid {tuple(grid)} needs {most} blocks, and the GPU runs fewer than 2^31")
        if self.order:
            x, y, z = (divided_up(grid[axis], self.tile[axis]) for axis in self.order)
            return x, y, z
        rows = divided_up(programs, self.most_across)
        return divided_up(programs, rows), rows, 1


def packed(backend: str, suffix: str, code: str | bytes, manifest: Manifest, *dependencies: str) -> Artifacts:
    content = code.encode() if isinstance(code, str) else code
    modules = (Artifact(suffix, content), Artifact(".launch.json", msgspec.json.encode(manifest)))
    return Artifacts(backend, modules, dependencies)


def manifest_of(artifacts: Artifacts) -> Manifest:
    return msgspec.json.decode(artifacts.modules[1].content, type=Manifest)


def unpacked(artifacts: Artifacts) -> tuple[str, Manifest]:
    return artifacts.modules[0].content.decode(), manifest_of(artifacts)
