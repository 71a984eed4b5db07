"""Guards, assertions and printing. In a launch that faults just one thread does, and the next launch must work."""

import math
from collections.abc import Iterator, Sequence

from lanewise import Index, Tensor, float32, gpu, int32, kernel
from lanewise.core.dtypes import DType
from lanewise.core.errors import FaultKind
from lanewise.core.plugins.capabilities import ASSERT, CONDITIONAL_LOOP, PRINT, PRIVATE_ARRAY, TRACE, atomic_id
from lanewise.testing.conformance.checks import Check
from lanewise.testing.conformance.programs import K, L, On, T, X, on, program

_OUT: FaultKind = "out-of-bounds"


@kernel
def read(i: Index, index: Tensor[T, X], x: Tensor[int32, K], out: Tensor[int32, X]) -> None:
    out[i] = x[index[i]]  # type: ignore[index]


@kernel
def write(i: Index, index: Tensor[T, X], out: Tensor[int32, K]) -> None:
    out[index[i]] = i  # type: ignore[index]


@kernel
def atomic(i: Index, index: Tensor[int32, X], out: Tensor[int32, K]) -> None:
    gpu.atomic_add(out, index[i], 1)


@kernel
def compare_and_swap(i: Index, index: Tensor[int32, X], out: Tensor[int32, K]) -> None:
    gpu.atomic_cas(out, index[i], -0x5A5A5A5B, i)  # what lies beside a tensor


@kernel
def inner_dimension(i: Index, index: Tensor[int32, X], out: Tensor[int32, X, K]) -> None:
    out[i, index[i]] = i


@kernel
def private_read(i: Index, index: Tensor[int32, X], out: Tensor[int32, X]) -> None:
    mine = gpu.local(int32, 3)
    mine[0], mine[1], mine[2] = i, 5, 6
    out[i] = mine[index[i]]


@kernel
def grid_too_large(i: Index, x: Tensor[int32, K], out: Tensor[int32, L]) -> None:
    out[i] = x[i]


@kernel
def offset_argument(i: Index, offset: int, x: Tensor[int32, K], out: Tensor[int32, X]) -> None:
    out[i] = x[i + offset]


@kernel
def loop_too_long(i: Index, count: int, x: Tensor[int32, K], out: Tensor[int32, X]) -> None:
    so_far = 0
    for k in range(count):
        so_far += x[i + k]
    out[i] = so_far


@kernel
def endless_search(i: Index, x: Tensor[int32, K], out: Tensor[int32, X]) -> None:
    place = i
    while x[place] != 7:
        place += 1
    out[i] = place


@kernel
def division(i: Index, x: Tensor[T, X], divisor: Tensor[T, X], out: Tensor[T, X]) -> None:
    out[i] = x[i] // divisor[i]


@kernel
def division_not_reached(i: Index, x: Tensor[int32, X], divisor: Tensor[int32, X], out: Tensor[int32, X]) -> None:
    if divisor[i] != 0:
        out[i] = x[i] % divisor[i]


@kernel
def assertion(i: Index, holds: Tensor[bool, X]) -> None:
    assert holds[i], 'it\'s {100%} "false" \\ é'


@kernel
def printing(i: Index, x: Tensor[T, X]) -> None:
    print("thread", i, "has", x[i])
    print('%d {0} "é" \\')


@kernel
def printing_in_a_loop(i: Index, counts: Tensor[int32, X]) -> None:
    for k in range(counts[i]):
        if k != 1:
            print(i, k)


@kernel
def tracing(i: Index, x: Tensor[int32, X], out: Tensor[int32, X]) -> None:
    value = x[i]
    out[i] = value


@kernel
def tracing_a_loop(i: Index, x: Tensor[float32, X, K], out: Tensor[float32, X]) -> None:
    so_far = 0.5
    for k in range(x.shape[1]):
        if x[i, k] > 0:
            so_far += x[i, k]
    out[i] = so_far


def _straying(indices: Sequence[float], extent: int = 5) -> list[On]:
    faulting = [on(3, fault=_OUT, K=extent, index=[0, index, 2]) for index in indices]
    return [*faulting, on(3, K=extent, index=[0, 1, 2])]


def checks() -> Iterator[Check]:
    for dtype in (DType.INT32, DType.INT64, DType.UINT32, DType.UINT64):
        # Those that are near come first. The far ones are in bounds once cut to 32 bits, or scaled to bytes.
        far = [1 << (dtype.bits - 2), dtype.greatest, *[(1 << 32) + 1] * (dtype.bits == 64)]
        for access in (read, write):
            yield from program("guard", access, *_straying([5, -1, *far]), dtypes=[dtype])
    yield from program("guard", atomic, *_straying([5, -1]), covers=[atomic_id("add", DType.INT32)])
    yield from program("guard", compare_and_swap, *_straying([5, -1]), covers=[atomic_id("cas", DType.INT32)])
    yield from program("guard", inner_dimension, *_straying([5, -1]))
    yield from program("guard", private_read, *_straying([3, -1]), covers=[PRIVATE_ARRAY])
    shapes = [on(65, fault=_OUT, K=64, L=65), on(65, fault=_OUT, K=65, L=64), on(1, fault=_OUT, K=0, L=1)]
    yield from program("guard", grid_too_large, on(65, K=65, L=65), *shapes)
    offsets = [on(8, K=10, offset=offset, fault=None if 0 <= offset <= 2 else _OUT) for offset in (2, 3, -1, 0)]
    yield from program("guard", offset_argument, *offsets, on(1, fault=_OUT, K=10, offset=DType.INT32.greatest))
    yield from program("guard", loop_too_long, on(4, K=20, count=17), on(4, fault=_OUT, K=20, count=18))
    searches = [on(3, fault=_OUT, x=[1, 7, 2, 3]), on(3, x=[1, 7, 2, 7])]
    yield from program("guard", endless_search, *searches, covers=[CONDITIONAL_LOOP])
    divisions = [on(3, fault="division-by-zero", divisor=[1, 0, 2]), on(3, divisor=[1, 3, 2])]
    for dtype in (DType.INT32, DType.INT64, DType.UINT32, DType.UINT64):
        yield from program("guard", division, *divisions, dtypes=[dtype])
    yield from program("guard", division_not_reached, on(3, divisor=[1, 0, 2]))
    assertions = [on(3, fault="assertion", holds=[1, 1, 0]), on(3, holds=[1, 1, 1])]
    yield from program("debug", assertion, *assertions, covers=[ASSERT])
    for dtype in DType:
        if dtype.computed is dtype:
            numbers = [0.1, -2.5, 1e30, 1 / 3] if dtype.is_float else [0, 1, dtype.least, dtype.greatest]
            yield from program("debug", printing, on(4, x=numbers), covers=[PRINT], dtypes=[dtype])
    specials = on(4, x=[math.nan, -math.inf, -0.0, 1e-40])
    yield program("debug.special", printing, specials, covers=[PRINT], dtypes=[DType.FLOAT32])[1]
    yield from program("debug", printing_in_a_loop, on(5, counts=[3, 0, 1, 4, 2]), covers=[PRINT])
    yield from program("debug", tracing, on(67), covers=[TRACE], trace=41)
    yield from program("debug", tracing_a_loop, on(5, K=6), covers=[TRACE], trace=3)
