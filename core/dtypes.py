"""The thirteen scalar types."""

import math
from enum import StrEnum
from functools import cached_property


class Kind(StrEnum):
    BOOL = "bool"
    SIGNED = "signed"
    UNSIGNED = "unsigned"
    FLOAT = "float"


class DType(StrEnum):
    BOOL = "bool"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"

    @cached_property
    def kind(self) -> Kind:
        stem = self.rstrip("0123456789")
        return {"bool": Kind.BOOL, "int": Kind.SIGNED, "uint": Kind.UNSIGNED}.get(stem, Kind.FLOAT)

    @cached_property
    def bits(self) -> int:
        """The width in memory."""
        return 8 if self is DType.BOOL else int(self.lstrip("abfilnotu"))

    @cached_property
    def itemsize(self) -> int:
        return self.bits // 8

    @cached_property
    def is_float(self) -> bool:
        return self.kind is Kind.FLOAT

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in (Kind.SIGNED, Kind.UNSIGNED)

    @cached_property
    def computed(self) -> "DType":
        """The type that arithmetic sees: narrow types are for storage only."""
        if self is DType.BOOL or self.bits >= 32:
            return self
        return DType.FLOAT32 if self.is_float else DType.INT32

    @cached_property
    def least(self) -> float:
        if self.is_float:
            return -math.inf
        return -(1 << (self.bits - 1)) if self.kind is Kind.SIGNED else 0

    @cached_property
    def greatest(self) -> float:
        if self.is_float:
            return math.inf
        return 1 if self is DType.BOOL else self.least + (1 << self.bits) - 1

    def wrap(self, value: int) -> int:
        """The value of this integer type that has the same low bits."""
        least = int(self.least)
        return (value - least) % (1 << self.bits) + least


def integer_dtype(bits: int, *, signed: bool) -> DType:
    return DType(f"int{bits}" if signed else f"uint{bits}")
