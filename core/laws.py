"""What an algebraic law is. The laws themselves are in the rows of the op table."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from lanewise.core.dtypes import DType, Kind

Term = str | tuple[str, tuple["Term", ...]]
"""A variable, a key of `CONSTANTS`, or a row with its operands."""

CONSTANTS: dict[str, Callable[[DType], float]] = {
    "0": lambda dtype: 0,
    "-0": lambda dtype: -0.0 if dtype.is_float else 0,
    "1": lambda dtype: 1,
    "ones": lambda dtype: -1 if dtype.kind is Kind.SIGNED else dtype.greatest,  # every bit is set
    "least": lambda dtype: dtype.least,
    "greatest": lambda dtype: dtype.greatest,
    "true": lambda dtype: 1,
    "false": lambda dtype: 0,
}


def dtype_of(name: str, dtype: DType) -> DType:
    """The dtype of a variable or a constant, in a law on `dtype`."""
    return DType.BOOL if name in ("c", "true", "false") else dtype


class Exactness(StrEnum):
    BIT_EXACT = "bit-exact"
    """The sides have the same bits, but for what no row specifies: which NaN, and which zero from `min` or `max`."""

    UP_TO_ROUNDING = "up-to-rounding"
    """The sides are equal as real numbers. Unless a step overflows or underflows, they are the same infinity, or both
    NaN, or differ by at most one machine epsilon for each step, relative to a side's value on the operands' sizes."""


@dataclass(frozen=True)
class Law:
    """An equation such as `sub(x, 0) = x`, for all values of each dtype of these kinds that its rows take.

    `x`, `y`, `z` and the constants have that dtype, but `c`, `true` and `false` are booleans. Every law has an `x`.
    A conversion gives that dtype too, except that one inside another gives the dtype that arithmetic sees.

    A law that `simplifies` may be applied from left to right for as long as it matches.
    """

    name: str
    equation: str
    kinds: frozenset[Kind]
    exactness: Exactness = Exactness.BIT_EXACT
    simplifies: bool = True

    @cached_property
    def sides(self) -> tuple[Term, Term]:
        left, right = (deque(re.findall(r"[\w-]+\(?|\)", side)) for side in self.equation.split("="))
        return _term(left), _term(right)


def _term(tokens: deque[str]) -> Term:
    head = tokens.popleft()
    if not head.endswith("("):
        return head
    operands = []
    while tokens[0] != ")":
        operands.append(_term(tokens))
    tokens.popleft()
    return head[:-1], tuple(operands)
