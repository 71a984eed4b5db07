"""Rewrites the IR of older documents so that it means today what it meant when it was stored."""

from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from lanewise.core import ir
from lanewise.core.dtypes import DType

# Deeper than this, one more loop might pass a backend's limit on nesting, so the stores are written out.
_DEEPEST_LOOP = 8


def with_zeroed_private_arrays(kernel: ir.Kernel) -> ir.Kernel:
    """In version 1 a private array started as zeros. The kernel must be a verified one."""
    fresh_ids = count(1 + max((var.id for var in ir.variables(kernel)), default=0))
    return replace(kernel, body=_zeroed(kernel.body, 0, fresh_ids))


def _zeroed(block: ir.Block, depth: int, fresh_ids: Iterator[int]) -> ir.Block:
    statements: list[ir.Statement] = []
    for statement in block.statements:
        statements.append(ir.with_blocks(statement, lambda inner: _zeroed(inner, depth + 1, fresh_ids)))
        if isinstance(statement, ir.Allocate):
            statements += _zero_stores(statement, (), depth, fresh_ids)
    return replace(block, statements=tuple(statements))


def _zero_stores(
    allocation: ir.Allocate, index: tuple[ir.Operand, ...], depth: int, fresh_ids: Iterator[int]
) -> Iterator[ir.Statement]:
    """Sets every element whose index starts with `index`."""
    array, span = allocation.array, allocation.span
    if len(index) == len(array.fixed_shape):
        yield ir.Store(array.name, index, ir.Const.of(array.dtype, 0), span)
        return
    extent = array.fixed_shape[len(index)]
    if depth < _DEEPEST_LOOP:
        counter = ir.Counter(ir.Var(next(fresh_ids), DType.INT32), _int32(0), _int32(extent), _int32(1))
        body = ir.Block(tuple(_zero_stores(allocation, (*index, counter.index), depth + 1, fresh_ids)))
        yield ir.Loop((), counter, (), (), body, None, span)
    else:
        for position in range(extent):
            yield from _zero_stores(allocation, (*index, _int32(position)), depth, fresh_ids)


def _int32(value: int) -> ir.Const:
    return ir.Const.of(DType.INT32, value)
