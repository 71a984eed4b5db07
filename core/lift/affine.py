"""The affine form of an integer: a constant plus constant multiples of values that are not themselves affine."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.lift.form import Step, Sweep

# Past these, a value counts as a term of its own. That keeps the analysis linear, and loses only speed.
_MAX_DEPTH = 16
_MAX_TERMS = 8

# With a larger factor, an index could wrap straight back into bounds and meet an earlier iteration's element.
_MAX_FACTOR = 1 << 30


@dataclass(frozen=True)
class Affine:
    """It equals the value modulo 2^32."""

    terms: Mapping[Var, int]
    constant: int = 0

    def plus(self, other: "Affine", times: int = 1) -> "Affine":
        terms = {var: self.terms.get(var, 0) + times * other.terms.get(var, 0) for var in (*self.terms, *other.terms)}
        kept = {var: DType.INT32.wrap(factor) for var, factor in terms.items() if DType.INT32.wrap(factor)}
        return Affine(kept, DType.INT32.wrap(self.constant + times * other.constant))


_ZERO = Affine({})


class AffineForms:
    def __init__(self, definitions: Mapping[Var, Step]) -> None:
        self._definitions = definitions
        self._forms: dict[Var, Affine] = {}

    def of(self, operand: Operand, depth: int = 0) -> Affine:
        if isinstance(operand, Const):
            return Affine({}, int(operand.value))
        if operand not in self._forms:
            step = self._definitions.get(operand)
            form = self._applied(step, depth + 1) if isinstance(step, ir.Apply) and depth < _MAX_DEPTH else None
            self._forms[operand] = form if form and len(form.terms) <= _MAX_TERMS else Affine({operand: 1})
        return self._forms[operand]

    def is_coordinate(self, var: Var) -> bool:
        """Whether a term goes up by one from each lane of an axis to the next."""
        step = self._definitions.get(var)
        return isinstance(step, ir.Position) or (isinstance(step, Sweep) and step.index == var)

    def separates(self, indices: Iterable[Operand], counter: Var, inside: Set[Var]) -> bool:
        """Whether these indices of one dimension agree within an iteration of a loop, and differ between any two.

        `inside` holds the values other than its counter that the loop may change.
        """
        first, *others = map(self.of, indices)
        moves = 0 < abs(first.terms.get(counter, 0)) <= _MAX_FACTOR
        return moves and inside.isdisjoint(first.terms) and all(other == first for other in others)

    def _applied(self, step: ir.Apply, depth: int) -> Affine | None:
        if not all(x.dtype.is_integer and x.dtype.bits >= 32 for x in step.operands):
            return None
        match step.op, [self.of(x, depth) for x in step.operands]:
            case "cast", [form]:
                return form
            case "neg", [form]:
                return _ZERO.plus(form, -1)
            case "add" | "sub", [left, right]:
                return left.plus(right, 1 if step.op == "add" else -1)
            case "mul", [left, right] if not (left.terms and right.terms):
                return _ZERO.plus(left, right.constant) if left.terms else _ZERO.plus(right, left.constant)
        return None
