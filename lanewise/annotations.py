"""The types that kernels are annotated with, as running code sees them. Type checkers read the stub instead."""

import builtins
from types import GenericAlias

from lanewise.core.errors import Error

bool = builtins.bool


def _scalar_type(name, base):
    """An instance, made by a cast in host code, is a plain number until a kernel captures it and does the cast."""
    return type(name, (base,), {"__module__": "lanewise", "__slots__": ()})


int8, int16, int32, int64 = (_scalar_type(f"int{bits}", int) for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (_scalar_type(f"uint{bits}", int) for bits in (8, 16, 32, 64))
float16, float32, float64 = (_scalar_type(f"float{bits}", float) for bits in (16, 32, 64))
bfloat16 = _scalar_type("bfloat16", float)


class Index:
    """The type of a parameter that is not passed: the n-th one receives `gpu.global_id(n)`."""


class Tensor:
    """`Tensor[dtype, *dimensions]` is the type of a tensor parameter."""

    __class_getitem__ = classmethod(GenericAlias)

    def __new__(cls, *arguments, **keywords):
        raise Error("Tensor is only an annotation; pass a kernel an array, or use gpu.local inside one")
