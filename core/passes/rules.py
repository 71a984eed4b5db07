"""Applies the op table's laws to one operation. The passes and every builder of IR simplify through this."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, cached_property
from typing import TypeGuard

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand
from lanewise.core.laws import CONSTANTS, Exactness, Law, Term, dtype_of
from lanewise.core.ops import OPS
from lanewise.core.passes.constants import folded

Source = Callable[[Operand], ir.Pure | None]
"""Finds the statement that defines a value."""

Make = Callable[[str, Sequence[Operand]], Operand]
"""Builds an operation that is not a conversion."""

_Bound = dict[str, Operand]


class Rules:
    """Bit-exact laws, read from left to right."""

    def __init__(self, laws: Iterable[Law]) -> None:
        self.laws = [law for law in laws if law.exactness is Exactness.BIT_EXACT]

    @cached_property
    def _by_op(self) -> dict[str, list[tuple[Law, tuple[Term, ...]]]]:
        """Each law with the operands of its left side, under the row that takes them."""
        patterns = defaultdict(list)
        for law in self.laws:
            left = law.sides[0]
            assert isinstance(left, tuple), f"there is nothing to rewrite in {law.equation}"
            patterns[left[0]].append((law, left[1]))
        return dict(patterns)

    def rewritten(
        self, op: str, operands: Sequence[Operand], dtype: DType, source: Source, make: Make
    ) -> Operand | None:
        """The right side of the first law that fits the operation. `dtype` is the result's."""
        orders = (operands, operands[::-1]) if _mirror(op, operands[-1].dtype) == op else (operands,)
        for law, terms in self._by_op.get(op, ()):
            for order in orders:
                bound: _Bound = {}
                if _all_match(terms, order, bound, source):
                    on = bound["x"].dtype
                    if on.kind in law.kinds and (OPS[op].result != "converted" or dtype is on):
                        return _built(law.sides[1], bound, on, make)
        return None


_LAWS = [law for row in OPS.values() for law in row.laws]

SIMPLIFYING = Rules(law for law in _LAWS if law.simplifies)
DE_MORGAN = Rules(law for law in _LAWS if law.name == "De Morgan")


def simplified(op: str, operands: Sequence[Operand], dtype: DType, source: Source, make: Make) -> Operand | None:
    """A constant or a simpler value that has the same bits, if there is one."""
    return folded(op, operands, dtype) or SIMPLIFYING.rewritten(op, operands, dtype, source, make)


def value_key(op: str, operands: tuple[Operand, ...], dtype: DType) -> Hashable:
    """The same for two operations that are one, as `a + b` and `b + a` are, or `a < b` and `b > a`."""
    mirror = _mirror(op, operands[-1].dtype)
    return frozenset({(op, operands), (mirror, operands[::-1])}) if mirror else (op, operands, dtype)


@cache
def _mirror(op: str, dtype: DType) -> str | None:
    """The row that gives the same bits when its operands change places."""
    law = OPS[op].law("commutative", dtype) or OPS[op].law("swapped", dtype)
    return law.sides[1][0] if law and law.exactness is Exactness.BIT_EXACT else None


@cache
def _constant(name: str, dtype: DType) -> Const:
    return Const.of(dtype_of(name, dtype), CONSTANTS[name](dtype))


def _all_match(terms: Sequence[Term], operands: Sequence[Operand], bound: _Bound, source: Source) -> bool:
    for term, operand in zip(terms, operands, strict=True):
        if isinstance(term, tuple):
            inner = source(operand)
            matches = _is_inner(inner, term[0]) and _all_match(term[1], inner.operands, bound, source)
        elif term in CONSTANTS:
            matches = operand == _constant(term, operand.dtype)
        else:
            matches = operand == bound.setdefault(term, operand)
        if not matches:
            return False
    return True


def _is_inner(statement: ir.Pure | None, op: str) -> TypeGuard[ir.Apply]:
    if not isinstance(statement, ir.Apply) or statement.op != op:
        return False
    return OPS[op].result != "converted" or statement.result.dtype is statement.operands[0].dtype.computed


def _built(term: Term, bound: _Bound, dtype: DType, make: Make) -> Operand:
    if isinstance(term, tuple):
        return make(term[0], [_built(part, bound, dtype, make) for part in term[1]])
    return _constant(term, dtype) if term in CONSTANTS else bound[term]
