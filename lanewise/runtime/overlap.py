"""Whether tensors share bytes. Only addresses and strides are looked at, so it works for any device."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from lanewise.core.dtypes import DType
from lanewise.core.effects import Role
from lanewise.core.errors import LaunchError
from lanewise.core.launch.plan import Plan
from lanewise.core.launch.views import Grid, TensorView
from lanewise.runtime.sums import TooIntricate, can_reach

Contacts = tuple[tuple[int, int, int], ...]
"""The `Neighbours` whose byte ranges meet in one launch, each with the distance between their addresses."""


class Neighbours(NamedTuple):
    """Two tensors whose byte ranges meet when the first address minus the second lies strictly between the bounds."""

    first: int
    second: int
    low: int
    high: int


def neighbours(plan: Plan, views: Sequence[TensorView]) -> Iterator[Neighbours]:
    """Each pair of tensors that must be kept apart."""
    ranges = {position: byte_range(v.shape, v.strides, v.dtype) for position, v in enumerate(views) if all(v.shape)}
    written = {position for position, tensor in enumerate(plan.tensors) if tensor.role is not Role.INPUT}
    for first in sorted(written & ranges.keys()):
        for second, (start, end) in ranges.items():
            if second not in written or second > first:
                yield Neighbours(first, second, start - ranges[first][1], end - ranges[first][0])


def check_self_overlap(name: str, view: TensorView) -> None:
    """Two elements that coincide first differ in some dimension, and can be moved so that one is at 0 there."""
    if not all(view.shape) or _is_nested(view):
        return
    for dimension, (extent, stride) in enumerate(zip(view.shape, view.strides, strict=True)):
        first = replace(view, shape=view.shape[dimension + 1 :], strides=view.strides[dimension + 1 :])
        second_address = view.address + stride * view.dtype.itemsize
        rest = replace(view, address=second_address, shape=(extent - 1, *first.shape), strides=(stride, *first.strides))
        if _share_bytes(first, rest, f"`{name}` overlaps itself"):
            layout = f"shape {view.shape}, strides {view.strides}"
            raise LaunchError(f"`{name}` is written by the kernel, but its elements overlap one another ({layout})")


def check_contacts(plan: Plan, views: Sequence[TensorView], contacts: Contacts, grid: Grid) -> bool:
    """Whether the very same view was passed twice, where the plan allows it. Any other overlap is an error."""
    names = [tensor.name for tensor in plan.tensors]
    spread = {axis for axis, size in enumerate(grid) if size > 1}
    allowed = {frozenset((pair.first, pair.second)) for pair in plan.same_view if spread.issubset(pair.axes)}
    aliased = False
    for written, other, _ in contacts:
        problem = f"`{names[written]}` is written by the kernel and overlaps `{names[other]}`"
        if is_same_view(views[written], views[other]):
            if frozenset((names[written], names[other])) not in allowed:
                rule = "each thread touches only its own element, and reads it before any write"
                raise LaunchError(f"{problem}. The same view may be passed twice only where {rule}")
            aliased = True
        elif _share_bytes(views[written], views[other], f"`{names[written]}` overlaps `{names[other]}`"):
            raise LaunchError(f"{problem}; pass a copy of one of them")
    return aliased


def moving_strides(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
    """The stride of a dimension with one element means nothing."""
    return tuple(stride for extent, stride in zip(shape, strides, strict=True) if extent > 1)


def is_same_view(first: TensorView, second: TensorView) -> bool:
    return _identity(first) == _identity(second)


def _identity(view: TensorView) -> object:
    return view.address, view.dtype, view.shape, moving_strides(view.shape, view.strides)


def byte_range(shape: Sequence[int], strides: Sequence[int], dtype: DType) -> tuple[int, int]:
    """From a tensor's address."""
    size = dtype.itemsize
    reaches = [(extent - 1) * stride * size for extent, stride in zip(shape, strides, strict=True)]
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + size


def _is_nested(view: TensorView) -> bool:
    """Whether each stride steps over all the shorter ones, as it does after any slicing and transposing."""
    reach = 0
    for stride, extent in sorted(zip(map(abs, view.strides), view.shape, strict=True)):
        if extent > 1 and stride <= reach:
            return False
        reach += stride * (extent - 1)
    return True


def _share_bytes(first: TensorView, second: TensorView, question: str) -> bool:
    """Steps up from the one's lowest element and down from the other's highest meet if they add up to the gap."""
    if not all((*first.shape, *second.shape)):
        return False
    counts = Counter[int]()
    for view in (first, second):
        for extent, stride in zip(view.shape, view.strides, strict=True):
            if stride and extent > 1:
                counts[abs(stride) * view.dtype.itemsize] += extent - 1
    start = first.address + byte_range(first.shape, first.strides, first.dtype)[0]
    end = second.address + byte_range(second.shape, second.strides, second.dtype)[1]
    try:
        return can_reach(counts, end - start - first.dtype.itemsize - second.dtype.itemsize + 1, end - start - 1)
    except TooIntricate:
        raise LaunchError(f"the strides are too intricate to tell whether {question}; pass a contiguous copy") from None
