"""Closures for the rows of the op table, over a tile's slots."""

from collections.abc import Callable, Sequence

import numpy as np

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.simulator.lifted.affine import dense, keeping_affine
from lanewise.simulator.lifted.tile import Slots
from lanewise.simulator.spellings import UFUNCS, Spelling, Values, bits_of, spelling

_BLEND_FROM = 1 << 11
"""`np.where` branches on every lane. From this many on, three passes over the bits are faster."""


def may_share_memory(step: ir.Apply) -> bool:
    """Whether a float result may be, or be a view of, an operand."""
    return step.op in ("select", "bitcast") or (step.op == "cast" and step.operands[0].dtype is step.result.dtype)


def apply(step: ir.Apply, result: int, operands: Sequence[int], spare: int | None) -> Callable[[Slots], None]:
    """`spare` is the slot of a float operand that nothing else can see, and that is not needed afterwards."""
    if spare is not None and step.op in UFUNCS and step.result.dtype.is_float:
        return _in_place(UFUNCS[step.op], result, operands, spare)
    function = _function(step)
    first, second = operands[0], operands[-1]

    def unary(tile: Slots) -> None:
        tile.values[result] = function(tile.values[first])

    def binary(tile: Slots) -> None:
        values = tile.values
        values[result] = function(values[first], values[second])

    def general(tile: Slots) -> None:
        tile.values[result] = function(*map(tile.values.__getitem__, operands))

    return {1: unary, 2: binary}.get(len(operands), general)


def _in_place(ufunc: np.ufunc, result: int, operands: Sequence[int], spare: int) -> Callable[[Slots], None]:
    def run(tile: Slots) -> None:
        values = tile.values
        out, arguments = values[spare], [values[slot] for slot in operands]
        fits = out.ndim and arguments[0].shape in ((), out.shape) and arguments[-1].shape in ((), out.shape)
        values[result] = ufunc(*arguments, out=out) if fits else ufunc(*arguments)

    return run


def _function(step: ir.Apply) -> Spelling:
    source = step.operands[-1].dtype
    lanewise = spelling(step.op, source, step.result.dtype)
    if step.op == "select":
        return select
    if source is DType.BOOL and step.op in ("and", "or"):
        return _short_circuit(lanewise, deciding=step.op == "or")
    return keeping_affine(step.op, step.result.dtype, lanewise) if source.is_integer else lanewise


def select(condition: Values, then: Values, otherwise: Values) -> Values:
    """Where the lanes of a tile agree, this costs nothing and an affine value stays affine."""
    count = np.count_nonzero(condition)
    if count in (0, condition.size):
        return then if count else otherwise
    then, otherwise = dense(then), dense(otherwise)
    if max(condition.size, then.size) < _BLEND_FROM:
        return np.where(condition, then, otherwise)
    blended = (bits_of(then) ^ bits_of(otherwise)) * condition
    blended ^= bits_of(otherwise)
    return blended.view(then.dtype)


def _short_circuit(lanewise: Spelling, *, deciding: bool) -> Spelling:
    def combine(a: Values, b: Values) -> Values:
        if a.ndim and b.ndim:
            return lanewise(a, b)
        shared, other = (b, a) if a.ndim else (a, b)
        return shared if bool(shared) is deciding else other

    return combine
