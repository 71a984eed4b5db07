"""Fills the table in which a target spells thread code's operations, many rows at a time."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from lanewise.backends.simt.numbers import FLOATS, INTEGERS
from lanewise.backends.simt.target import Signature
from lanewise.core.dtypes import DType
from lanewise.core.ops import OPS

T = TypeVar("T")
Operations = dict[Signature, str]

MATHS = tuple(op.id for op in OPS.values() if op.ulps)
"""The functions that need not be correctly rounded."""


def rows(dtypes: Iterable[DType], spellings: Mapping[str, T]) -> dict[Signature, T]:
    """Operations whose result follows from their operands."""
    return {
        (op, dtype, OPS[op].result_of(dtype) if op in OPS else dtype): spelling
        for dtype in dtypes
        for op, spelling in spellings.items()
    }


def conversions(op: str, sources: Iterable[DType], results: Iterable[DType], template: str) -> Operations:
    return {(op, source, result): template for source in sources for result in results if source is not result}


def bitcasts(template: str, floats: Iterable[DType] = FLOATS) -> Operations:
    pairs = [(real, whole) for real in floats for whole in INTEGERS if real.bits == whole.bits]
    return {("bitcast", *order): template for pair in pairs for order in (pair, pair[::-1])}
