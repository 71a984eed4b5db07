"""Integers that are linear in a lane's place in its tile. They cost nothing per lane until someone needs the array."""

import operator
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from lanewise.core.dtypes import DType
from lanewise.simulator.spellings import Spelling, Values, numpy_dtype, scalar

MAX_EXTENT = 1 << 16
_RAMP = np.arange(MAX_EXTENT, dtype=np.int32)

Window = Sequence[tuple[int, int]]
"""A box within a tile: a start and a stop for each dimension."""


class Affine:
    """`base` plus a step along each dimension. It stays within `low` to `high`, both reached, and so never wraps."""

    __slots__ = ("_array", "base", "dtype", "high", "low", "shape", "steps")

    def __init__(self, dtype: DType, base: int, steps: Sequence[int], shape: Sequence[int], low: int, high: int):
        self.dtype, self.base, self.steps, self.shape, self.low, self.high = dtype, base, steps, shape, low, high
        self._array: Values = None

    def array(self) -> Values:
        if self._array is None:
            dtype, total = numpy_dtype(self.dtype), _wrapped(self.dtype, self.base)
            for dimension, (step, extent) in enumerate(zip(self.steps, self.shape, strict=True)):
                if step:
                    line = _RAMP[:extent].astype(dtype, copy=False).reshape(along(dimension, extent, len(self.shape)))
                    total = total + (line if step == 1 else line * _wrapped(self.dtype, step))
            self._array = total
        return self._array


def along(dimension: int, extent: int, rank: int) -> tuple[int, ...]:
    return (1,) * dimension + (extent,) + (1,) * (rank - dimension - 1)


def _wrapped(dtype: DType, value: int) -> Values:
    return scalar(dtype, dtype.wrap(value))


def dense(value: Values) -> Values:
    return value.array() if type(value) is Affine else value


def described(value: Values) -> Hashable:
    """Integers or booleans that are described alike are equal in every lane."""
    if type(value) is Affine:
        return value.base, *value.steps, *value.shape
    return (value.shape, value.tobytes()) if value.ndim else int(value)


def reach(steps: Sequence[int], shape: Sequence[int]) -> tuple[int, int]:
    """How far below and above its base a linear function goes."""
    below = above = 0
    for step, extent in zip(steps, shape, strict=True):
        if step < 0:
            below += step * (extent - 1)
        else:
            above += step * (extent - 1)
    return below, above


def linear(dtype: DType, base: int, steps: Sequence[int], shape: Sequence[int]) -> Values:
    """An `Affine` if it can be one; a scalar if the lanes agree; an array if it wraps."""
    below, above = reach(steps, shape)
    if below == above:
        return _wrapped(dtype, base)
    steps = [step if extent > 1 else 0 for step, extent in zip(steps, shape, strict=True)]
    shape = [extent if step else 1 for step, extent in zip(steps, shape, strict=True)]
    return _checked(Affine(dtype, base, steps, shape, base + below, base + above))


def _checked(value: Affine) -> Values:
    return value if value.dtype.least <= value.low and value.high <= value.dtype.greatest else value.array()


def counting(dtype: DType, start: int, dimension: int, extent: int, rank: int) -> Values:
    if extent == 1:
        return scalar(dtype, start)
    steps = [0] * rank
    steps[dimension] = 1
    return Affine(dtype, start, steps, along(dimension, extent, rank), start, start + extent - 1)


def shifted(a: Values, shift: int) -> Values:
    if type(a) is not Affine:
        return a + shift
    return _checked(Affine(a.dtype, a.base + shift, a.steps, a.shape, a.low + shift, a.high + shift))


def crop(value: Values, window: Window) -> Values:
    if type(value) is Affine:
        base = value.base + sum(step * start for step, (start, _) in zip(value.steps, window, strict=True))
        return linear(value.dtype, base, value.steps, [stop - start for start, stop in window])
    if value.ndim == 0:
        return value
    return value[tuple(slice(*ends) if n > 1 else slice(1) for n, ends in zip(value.shape, window, strict=True))]


def bounds(value: Values) -> tuple[int, int] | None:
    """The least and greatest of an integer value, unless that would take a look at every lane."""
    if type(value) is Affine:
        return value.low, value.high
    return None if value.ndim else (int(value), int(value))


# Each rule is given at least one `Affine`, and gives None if the result has to be worked out lane by lane.


def _sum(a: Values, b: Values, sign: int) -> Values:
    if type(a) is not Affine:
        if a.ndim:
            return None
        return _sum(b, a, 1) if sign > 0 else linear(b.dtype, int(a) - b.base, [-step for step in b.steps], b.shape)
    if type(b) is Affine:
        steps = [x + sign * y for x, y in zip(a.steps, b.steps, strict=True)]
        return linear(a.dtype, a.base + sign * b.base, steps, list(map(max, a.shape, b.shape)))
    if b.ndim:
        return None
    return shifted(a, sign * int(b))


def _scaled(a: Affine, factor: int) -> Values:
    return linear(a.dtype, a.base * factor, [step * factor for step in a.steps], a.shape)


def _is_scalar(value: Values) -> bool:
    return type(value) is not Affine and value.ndim == 0


def _product(a: Values, b: Values) -> Values:
    return _scaled(a, int(b)) if _is_scalar(b) else _scaled(b, int(a)) if _is_scalar(a) else None


def _comparison(compare: Callable[[int, int], bool], *, ordered: bool = True) -> Spelling:
    def rule(a: Values, b: Values) -> Values:
        left, right = bounds(a), bounds(b)
        if left is None or right is None:
            return None
        least, greatest = left[0] - right[1], left[1] - right[0]
        decided = compare(least, 0) == compare(greatest, 0) if ordered else not least <= 0 <= greatest
        return np.bool_(compare(least, 0)) if decided else None

    return rule


def _extreme(compare: Callable[[int, int], bool]) -> Spelling:
    prefers_first = _comparison(compare)
    return lambda a, b: a if prefers_first(a, b) else b if prefers_first(b, a) else None


_RULES: dict[str, Spelling] = {
    "add": lambda a, b: _sum(a, b, 1),
    "sub": lambda a, b: _sum(a, b, -1),
    "mul": _product,
    "neg": lambda a: _scaled(a, -1),
    "shl": lambda a, b: _scaled(a, 1 << int(b) % a.dtype.bits) if _is_scalar(b) else None,
    "min": _extreme(operator.le),
    "max": _extreme(operator.ge),
    **{name: _comparison(getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
    **{name: _comparison(getattr(operator, name), ordered=False) for name in ("eq", "ne")},
}


def keeping_affine(op: str, target: DType, lanewise: Spelling) -> Spelling:
    """The spelling of a row on integers, extended to `Affine` operands."""
    rule = _RULES.get(op)
    if op == "cast" and target.is_integer:
        rule = lambda a: _checked(Affine(target, a.base, a.steps, a.shape, a.low, a.high))  # noqa: E731

    def apply(*operands: Values) -> Values:
        if Affine not in map(type, operands):
            return lanewise(*operands)
        result = rule(*operands) if rule else None
        return lanewise(*map(dense, operands)) if result is None else result

    return apply
