"""Which indices name an element that belongs to one thread alone."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from lanewise.core import ir


class Element(NamedTuple):
    """Equal elements are one element within a thread. Threads that differ on any of `axes` have different ones."""

    identity: tuple[int, ...]
    axes: frozenset[int]


class Elements:
    """Follows the values that are the same in every thread, or that are one-to-one in a single grid axis."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._identity: dict[ir.Operand, int] = {}
        self._axis: dict[ir.Operand, int] = {}
        for scalar in kernel.scalars:
            self._define(scalar.var, scalar.var)
        for statement in ir.walk(kernel.body):
            match statement:
                case ir.Position(result, "global_id" | "grid_size" as query, axis):
                    self._define(result, (query, axis), axis if query == "global_id" else None)
                case ir.Extent(result, array, dimension):
                    self._define(result, ("extent", array, dimension))
                case ir.Apply():
                    self._apply(statement)

    def owned(self, index: Sequence[ir.Operand]) -> Element | None:
        identity = self._identities(index)
        if identity is None:
            return None
        return Element(identity, frozenset(self._axis[part] for part in index if part in self._axis))

    def _apply(self, statement: ir.Apply) -> None:
        operands = self._identities(statement.operands)
        varying = [operand for operand in statement.operands if operand in self._axis]
        if operands is not None and (not varying or (len(varying) == 1 and _is_one_to_one(statement))):
            meaning = (statement.op, statement.result.dtype, operands)
            self._define(statement.result, meaning, self._axis[varying[0]] if varying else None)

    def _define(self, value: ir.Operand, meaning: Hashable, axis: int | None = None) -> None:
        self._identity[value] = self._numbers.setdefault(meaning, len(self._numbers))
        if axis is not None:
            self._axis[value] = axis

    def _identities(self, operands: Sequence[ir.Operand]) -> tuple[int, ...] | None:
        for operand in operands:
            if isinstance(operand, ir.Const):
                self._define(operand, operand)
            elif operand not in self._identity:
                return None
        return tuple(self._identity[operand] for operand in operands)


def _is_one_to_one(statement: ir.Apply) -> bool:
    """In its one varying operand, even where integers wrap."""
    dtype = statement.result.dtype
    if statement.op == "cast":
        return dtype.is_integer and dtype.bits >= statement.operands[0].dtype.bits
    return statement.op in ("add", "sub", "neg", "xor")
