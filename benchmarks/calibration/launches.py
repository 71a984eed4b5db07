"""The cases as the planner sees them, and what is recorded of each schedule. Nothing here needs a GPU."""

import functools

import cases
import cooperative
import fresh
import msgspec
from case import Array, Case
from cases import F16, F32

from lanewise.backends.triton.planning.families import Family, Knob
from lanewise.backends.triton.planning.offers import families
from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.launch.views import Geometry, Layout
from lanewise.core.lift.assume import assume
from lanewise.core.lift.form import Program
from lanewise.core.sizes import rounded_up

# Sizes and shapes that the benchmark leaves out.
_BETWEEN = [
    *(
        cases.matmul(F16, *sizes)
        for sizes in [(1000, 1000, 1000), (2048, 2048, 2048), (16, 4096, 4096), (8192, 64, 8192)]
    ),
    *(cases.matmul(F16, *sizes) for sizes in [(1536, 1536, 1536), (128, 16384, 256)]),
    *(
        cases.matmul(F32, *sizes)
        for sizes in [(1024, 1024, 1024), (1001, 1001, 1001), (65536, 32, 32), (8, 4096, 4096)]
    ),
    *(cases.softmax(*sizes) for sizes in [(4096, 1024), (1 << 20, 10), (2048, 16384), (1024, 32000), (8, 32000)]),
    *(cases.layer_norm(*sizes) for sizes in [(8192, 768), (4096, 8192), (2048, 12288)]),
    *(cases.row_sum(*sizes) for sizes in [(1, 1 << 24), (1 << 22, 7), (512, 20001)]),
    *(cases.column_sum(*sizes) for sizes in [(1 << 22, 3), (100_003, 300), (16, 1 << 21)]),
    *(cases.argmax(*sizes) for sizes in [(64, 50257), (1 << 20, 20)]),
    *(cases.transpose(*sizes) for sizes in [(2048, 2048), (1 << 22, 4)]),
    cases.gelu(1 << 22),
    cases.stencil(2048, 2048),
    cases.matvec(256, 65536),
    cases.gather(1 << 20, 100_000, 16),
    cases.convolution(3, 64, 224, 224),
]

ALL = list({case.title: case for case in (*cases.CASES, *cooperative.CASES, *fresh.CASES, *_BETWEEN)}.values())


class Sample(msgspec.Struct):
    title: str
    family: str
    knobs: list[tuple[Knob, int]]
    milliseconds: float = 0
    error: str = ""
    binary: bytes = b""  # until it has been measured


def lifted(case: Case) -> tuple[Program, Geometry, Assumptions]:
    program = CheckedKernel(case.ir).lifted(exact=False)
    x, y, z = map(rounded_up, (*case.grid, 1, 1), case.ir.team)
    geometry = Geometry(tuple(Layout(array.shape, array.strides, True) for array in case.arrays.values()), (x, y, z))
    scalars = [value for value in case.arguments.values() if not isinstance(value, Array)]
    return program, geometry, assume(program, geometry, scalars)


@functools.cache
def families_of(title: str) -> dict[str, Family]:
    program, _, assumptions = lifted(next(case for case in ALL if case.title == title))
    return {family.name: family for family in families(program, assumptions, exact=False, tf32=False)}
