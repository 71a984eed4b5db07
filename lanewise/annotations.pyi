# To a type checker a dtype is the built-in number of its kind. Widths are the compiler's to check.

import builtins
from collections.abc import Iterator
from typing import Generic, TypeAlias, TypeVar, TypeVarTuple, overload

bool: TypeAlias = builtins.bool
int8: TypeAlias = int
int16: TypeAlias = int
int32: TypeAlias = int
int64: TypeAlias = int
uint8: TypeAlias = int
uint16: TypeAlias = int
uint32: TypeAlias = int
uint64: TypeAlias = int
float16: TypeAlias = float
bfloat16: TypeAlias = float
float32: TypeAlias = float
float64: TypeAlias = float

Index: TypeAlias = int

_T = TypeVar("_T")
_A = TypeVar("_A")
_B = TypeVar("_B")
_C = TypeVar("_C")
_D = TypeVar("_D")
_E = TypeVar("_E")
_F = TypeVar("_F")
_Dims = TypeVarTuple("_Dims")
_Rest = TypeVarTuple("_Rest")

class Tensor(Generic[_T, *_Dims]):
    """`Tensor[dtype, *dimensions]`. A full index gives an element, and a shorter one gives a view."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def size(self) -> int: ...
    def __len__(self) -> int: ...
    @overload
    def __iter__(self: Tensor[_T, _A]) -> Iterator[_T]: ...
    @overload
    def __iter__(self: Tensor[_T, _A, _B, *_Rest]) -> Iterator[Tensor[_T, _B, *_Rest]]: ...
    @overload
    def __getitem__(self: Tensor[_T, _A], index: int | tuple[int], /) -> _T: ...
    @overload
    def __getitem__(self: Tensor[_T, _A, _B], index: tuple[int, int], /) -> _T: ...
    @overload
    def __getitem__(self: Tensor[_T, _A, _B, _C], index: tuple[int, int, int], /) -> _T: ...
    @overload
    def __getitem__(self: Tensor[_T, _A, _B, _C, _D], index: tuple[int, int, int, int], /) -> _T: ...
    @overload
    def __getitem__(self: Tensor[_T, _A, _B, _C, _D, _E], index: tuple[int, int, int, int, int], /) -> _T: ...
    @overload
    def __getitem__(self: Tensor[_T, _A, _B, _C, _D, _E, _F], index: tuple[int, int, int, int, int, int], /) -> _T: ...
    @overload
    def __getitem__(self: Tensor[_T, _A, _B, *_Rest], index: int, /) -> Tensor[_T, _B, *_Rest]: ...
    @overload
    def __getitem__(self: Tensor[_T, _A, _B, _C, *_Rest], index: tuple[int, int], /) -> Tensor[_T, _C, *_Rest]: ...
    @overload
    def __getitem__(
        self: Tensor[_T, _A, _B, _C, _D, *_Rest], index: tuple[int, int, int], /
    ) -> Tensor[_T, _D, *_Rest]: ...
    @overload
    def __getitem__(
        self: Tensor[_T, _A, _B, _C, _D, _E, *_Rest], index: tuple[int, int, int, int], /
    ) -> Tensor[_T, _E, *_Rest]: ...
    @overload
    def __getitem__(
        self: Tensor[_T, _A, _B, _C, _D, _E, _F], index: tuple[int, int, int, int, int], /
    ) -> Tensor[_T, _F]: ...

    # Any number, because arithmetic on a generic element gives a plain float.
    def __setitem__(self, index: int | tuple[int, ...], value: float, /) -> None: ...
