"""Privatised tensors: a program gathers its updates in shared memory, and passes each total on once."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from lanewise.backends.triton import atomics
from lanewise.backends.triton.arenas import Arena
from lanewise.backends.triton.signature import Signature
from lanewise.backends.triton.spelling import bits_dtype
from lanewise.backends.triton.tiling import BINS
from lanewise.backends.triton.writer import Tile, Writer, constant
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ops import OPS


@contextmanager
def privatising(writer: Writer, signature: Signature, arena: Arena, ops: Mapping[str, str]) -> Iterator[None]:
    """`ops` gives the one operation on each tensor. A copy may be larger than its tensor, and the rest is never set."""
    copies = [
        (array, ops[name], constant(array.dtype, OPS[ops[name]].identity_of(array.dtype)))
        for name, array in arena.arrays.items()
        if name in ops
    ]
    for array, _, identity in copies:
        with _elements(writer, array) as (index, inside):
            arena.store(array.name, index, identity, inside)
    writer.line("tl.debug_barrier()")
    yield
    writer.line("tl.debug_barrier()")
    for array, op, identity in copies:
        with _elements(writer, array) as (index, inside):
            total = writer.variable("total", arena.load(array.name, index, inside))
            changed = writer.apply("ne", *(x.to(bits_dtype(array.dtype), bitcast=True) for x in (total, identity)))
            pointer = signature.pointer(array.name, index, (BINS,))
            atomics.update(writer, op, pointer, [total], writer.apply("and", inside, changed), (BINS,))


@contextmanager
def _elements(writer: Writer, array: ir.Array) -> Iterator[tuple[list[Tile], Tile]]:
    """Goes through an array one tile at a time, giving an index and where that is inside."""
    size, count, first = writer.tiling.sizes[BINS], math.prod(array.fixed_shape), writer.names.claim("first")
    with writer.block(f"for {first} in range(0, {count}, {size})"):
        slot = writer.variable("slot", Tile(f"opaque({first} + tl.arange(0, {size}))", DType.INT32, (BINS,)))
        index, stride = [], count
        for extent in array.fixed_shape:
            stride //= extent
            index.append(writer.variable("index", slot.rewritten(f"{slot.text} // {stride} % {extent}")))
        yield index, writer.named("inside", writer.apply("lt", slot, count))
