"""Writes a kernel in the IR, together with its arguments. Several checks can write in one, and so share a compilation.

Going through no source language, a check uses just the capabilities that it names, and can reach any row of the table.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir.verify import verify
from lanewise.core.source import Span
from lanewise.runtime.tensors.numpy_arrays import from_numpy, to_numpy
from lanewise.testing.conformance.trials import Array, Launch

SPAN = Span("<conformance>", 1, 1, 1, 1)

_UNWRITTEN = 0x5A


class Threads(NamedTuple):
    """How a sketch is launched, and how many times. With a `block` it is cooperative."""

    grid: ir.Triple
    block: ir.Triple | None = None
    launches: int = 1


def blank(dtype: DType, shape: Sequence[int]) -> Array:
    """An output whose contents are unlikely to be the right answer."""
    array = np.empty(shape, to_numpy(dtype))
    array.view(np.uint8).fill(0 if dtype is DType.BOOL else _UNWRITTEN)
    return array


class Sketch:
    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._numbers = itertools.count()
        self._parameters: list[ir.Array | ir.Scalar] = []
        self._shared: list[ir.Array] = []
        self._statements: list[ir.Statement] = []
        self._dtypes: dict[str, DType] = {}
        self._tensors: dict[str, Array] = {}
        self._scalars: dict[str, Array] = {}
        self._made: dict[object, ir.Var] = {}

    def var(self, dtype: DType) -> ir.Var:
        return ir.Var(next(self._numbers), dtype)

    def emit(self, statement: ir.Statement) -> None:
        self._statements.append(statement)

    def tensor(self, array: Array) -> str:
        name = f"t{next(self._numbers)}"
        self._tensors[name], self._dtypes[name] = array, from_numpy(array.dtype)
        self._parameters.append(ir.Array(name, self._dtypes[name], (None,) * array.ndim, SPAN))
        return name

    def shared(self, dtype: DType, *shape: int) -> str:
        name = f"shared{next(self._numbers)}"
        self._dtypes[name] = dtype
        self._shared.append(ir.Array(name, dtype, shape, SPAN, "shared"))
        return name

    def argument(self, values: Array) -> ir.Var:
        """A scalar parameter, which takes one of the values at each launch."""
        key = (values.dtype, values.tobytes())
        if key not in self._made:
            var = self._made[key] = self.var(from_numpy(values.dtype))
            self._scalars[f"s{var.id}"] = values
            self._parameters.append(ir.Scalar(f"s{var.id}", var, SPAN))
        return self._made[key]

    def own(self, values: Array) -> ir.Var:
        """Each thread's own element of an input that has the grid's shape."""
        key = (values.dtype, values.shape, values.tobytes())
        if key not in self._made:
            self._made[key] = self.load(self.tensor(values), *self.thread(values.ndim))
        return self._made[key]

    def position(self, query: Literal["global_id", "grid_size", "local_id", "block_id"], axis: int) -> ir.Var:
        if (query, axis) not in self._made:
            self._made[query, axis] = self.var(DType.INT32)
            self.emit(ir.Position(self._made[query, axis], query, axis, SPAN))
        return self._made[query, axis]

    def thread(self, rank: int = 1) -> list[ir.Var]:
        return [self.position("global_id", axis) for axis in range(rank)]

    def extent(self, array: str, dimension: int) -> ir.Var:
        self.emit(ir.Extent(result := self.var(DType.INT32), array, dimension, SPAN))
        return result

    def apply(self, op: str, dtype: DType, *operands: ir.Operand) -> ir.Var:
        self.emit(ir.Apply(result := self.var(dtype), op, operands, SPAN))
        return result

    def load(self, array: str, *index: ir.Operand) -> ir.Var:
        self.emit(ir.Load(result := self.var(self._dtypes[array]), array, index, SPAN))
        return result

    def store(self, array: str, index: Sequence[ir.Operand], value: ir.Operand) -> None:
        self.emit(ir.Store(array, tuple(index), value, SPAN))

    def keep(self, value: ir.Operand, rank: int = 1) -> str:
        """Stores each thread's value in a new output, which has the grid's shape."""
        name = self.tensor(blank(value.dtype, self._threads.grid[:rank]))
        self.store(name, self.thread(rank), value)
        return name

    def kernel(self) -> ir.Kernel:
        block, body = self._threads.block, ir.Block(tuple(self._statements))
        parameters, shared = tuple(self._parameters), tuple(self._shared)
        kernel = ir.Kernel("trial", parameters, body, SPAN, cooperative=bool(block), block=block, shared=shared)
        verify(kernel)
        return kernel

    def launches(self) -> Iterator[Launch]:
        for number in range(self._threads.launches):
            scalars: dict[str, Any] = {name: values[number].item() for name, values in self._scalars.items()}
            yield Launch(self._threads.grid, self._tensors | scalars)
