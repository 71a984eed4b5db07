"""Turns live objects into views. A library is looked at only if the program has already imported it."""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from typing import Any, NoReturn

import numpy as np
from msgspec.structs import replace

from lanewise.core.dtypes import DType
from lanewise.core.errors import LaunchError
from lanewise.core.launch.views import ALIGNMENT
from lanewise.runtime.streams import in_preference
from lanewise.runtime.tensors import cuda_interface, dlpack
from lanewise.runtime.tensors.adapter import Adapter, Borrowed, BorrowedAdapter, Unusable
from lanewise.runtime.tensors.cupy_arrays import CuPyAdapter
from lanewise.runtime.tensors.numpy_arrays import NumPyAdapter, from_numpy
from lanewise.runtime.tensors.torch_tensors import TorchAdapter

_Builder = Callable[[Any], Adapter]
_LIBRARIES: tuple[tuple[str, str, _Builder], ...] = (
    ("numpy", "ndarray", lambda _: NumPyAdapter()),
    ("torch", "Tensor", TorchAdapter),
    ("cupy", "ndarray", CuPyAdapter),
)

adapters: dict[type, Adapter] = {Borrowed: BorrowedAdapter()}
"""The adapter of each type of tensor seen so far. Whatever `adopt` returns is in it."""


def glance(tensors: Sequence[object]) -> tuple[list[int], list[Hashable]] | None:
    """The addresses, and values that stand for all else that a launch checks. None if the tensors need `adopt`."""
    addresses = []
    signature: list[Hashable] = []
    try:
        for tensor in tensors:
            address, traits = adapters[type(tensor)].glance(tensor)
            addresses.append(address)
            signature += traits, address % ALIGNMENT if address else None
    except Exception:
        return None
    return addresses, signature


def adopt(
    names: Sequence[str], arguments: Sequence[object], stream: int | None, locate: cuda_interface.Locate
) -> list[object]:
    """Each argument as something that has an adapter, or else a `LaunchError` that says why it is no tensor."""
    tensors = list(arguments)
    through_dlpack = {}
    try:
        for position, argument in enumerate(arguments):
            if adapter := _adapter_for(type(argument)):
                # Only for their errors, which `glance` hides.
                adapter.borrow(argument)
                adapter.glance(argument)
            else:
                interface = _interface(argument)
                if _prefers_dlpack(argument, interface):
                    through_dlpack[position] = interface
                else:
                    tensors[position] = _borrow_interface(argument, interface, locate)
        for position, interface in through_dlpack.items():
            # A DLPack producer must be told the stream, and the other tensors decide it.
            if stream is None:
                others = [tensor for place, tensor in enumerate(tensors) if place not in through_dlpack]
                stream = in_preference(streams_of(others))[0]
            tensors[position] = _borrow_dlpack(arguments[position], interface, stream)
    except Exception as error:
        _blame(names[position], error)
    return tensors


def borrow(name: str, tensor: object) -> Borrowed:
    try:
        return adapters[type(tensor)].borrow(tensor)
    except Exception as error:
        _blame(name, error)


def streams_of(tensors: Sequence[object]) -> list[int | None]:
    return [adapters[type(tensor)].stream(tensor) for tensor in tensors]


def dtype_of(argument: object) -> DType | None:
    """The dtype of a tensor or a NumPy scalar. None for anything else, and for a dtype that no kernel can use."""
    try:
        if adapter := _adapter_for(type(argument)):
            return adapter.dtype(argument)
        dtype = getattr(argument, "dtype", None)
        if isinstance(dtype, np.dtype) and (isinstance(argument, np.generic) or hasattr(argument, "__dlpack__")):
            return from_numpy(dtype)
        if isinstance(argument, int | float):
            return None
        (tensor,) = adopt([""], [argument], None, lambda _: None)
        return adapters[type(tensor)].dtype(tensor)
    except (Unusable, LaunchError):
        return None


def _blame(name: str, error: Exception) -> NoReturn:
    """Other libraries raise what they like when a tensor is deleted, traced, sharded or has no storage."""
    if isinstance(error, Unusable):
        raise LaunchError(f"`{name}` {error}") from None
    raise LaunchError(f"`{name}` cannot be read as a tensor: {type(error).__name__}: {error}") from error


def _adapter_for(kind: type) -> Adapter | None:
    if kind not in adapters and (library := _library_of(kind)):
        adapters[kind] = _built(*library)
    return adapters.get(kind)


@lru_cache(maxsize=64)
def _library_of(kind: type) -> tuple[_Builder, object] | None:
    """The answer stays true, since no class derives from a library that has yet to be imported."""
    for name, base, build in _LIBRARIES:
        if issubclass(kind, getattr(library := sys.modules.get(name), base, ())):
            return build, library
    return None


@cache
def _built(build: _Builder, library: object) -> Adapter:
    """Subclasses share their library's adapter."""
    return build(library)


def _is_jax(argument: object) -> bool:
    return "jax" in sys.modules and isinstance(argument, getattr(sys.modules["jax"], "Array", ()))


def _interface(argument: object) -> cuda_interface.Interface | None:
    # JAX raises an error here for bfloat16, and DLPack serves all its arrays.
    return None if _is_jax(argument) else getattr(argument, "__cuda_array_interface__", None)


def _prefers_dlpack(argument: object, interface: cuda_interface.Interface | None) -> bool:
    """The array interface is better where it is complete, because it names a stream that the launch can join."""
    # Only newer versions of NumPy give their scalars DLPack. In none is a scalar a tensor.
    if isinstance(argument, np.generic):
        return False
    return hasattr(argument, "__dlpack__") and (interface is None or not cuda_interface.is_complete(interface))


def _borrow_interface(
    argument: object, interface: cuda_interface.Interface | None, locate: cuda_interface.Locate
) -> Borrowed:
    if interface is None:
        kinds = "a NumPy array, or anything with DLPack or __cuda_array_interface__"
        raise Unusable(f"must be a tensor ({kinds}), not {type(argument).__name__}")
    return cuda_interface.borrow(argument, interface, locate)


def _borrow_dlpack(argument: object, interface: cuda_interface.Interface | None, stream: int) -> Borrowed:
    writable = interface is not None and cuda_interface.is_writable(interface)
    borrowed = dlpack.borrow(argument, stream, known_writable=writable)
    if _is_jax(argument):
        return Borrowed(replace(borrowed.view, writable=False), borrowed.owner, "JAX arrays are read-only")
    return borrowed
