"""Refuses IR that breaks a rule of `ir`, so that nothing downstream has to allow for it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import assert_never

from lanewise.core import ir
from lanewise.core.dtypes import DType, integer_dtype
from lanewise.core.errors import Error
from lanewise.core.folding import nearest
from lanewise.core.ops import ATOMICS, COMBINING, OPS

MAX_DEPTH = 64
"""How many `If` and `Loop` statements may lie around a statement."""

MAX_PRIVATE_IN_BLOCK = 1 << 18
"""How many elements one private array may have, over all the threads of a cooperative kernel's block."""


class MalformedIR(Error):
    """The IR breaks one of its own rules."""


def verify(kernel: ir.Kernel) -> None:
    _Verifier(kernel).run()


def _is_word(dtype: DType) -> bool:
    return dtype.is_integer and dtype.computed is dtype


def _is_exact(constant: ir.Const) -> bool:
    try:
        value = constant.value
    except ValueError:
        return False
    dtype = constant.dtype
    if not dtype.is_float and not dtype.least <= value <= dtype.greatest:
        return False
    return constant == ir.Const.of(dtype, nearest(value, dtype) if dtype.is_float else value)


class _Verifier:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self._span = kernel.span
        self._ids: set[int] = set()
        self._names: set[str] = set()
        # Both are in order of definition, so leaving a block pops their ends.
        self._visible: dict[ir.Var, None] = {}
        self._arrays: dict[str, ir.Array] = {}

    def run(self) -> None:
        kernel = self._kernel
        for parameter in kernel.parameters:
            self._span = parameter.span
            if isinstance(parameter, ir.Array):
                self._declare(parameter, "global")
            else:
                self._claim(parameter.name)
                self._define([parameter.var])
        for requirement in kernel.requirements:
            self._require(self._formula(requirement) == [DType.BOOL], "a requirement must yield one boolean")
        if kernel.grid:
            dtypes = self._formula(kernel.grid)
            is_grid = 1 <= len(dtypes) <= ir.GRID_AXES and all(map(_is_word, dtypes))
            self._require(is_grid, "a grid must yield one to three integers")
        self._team()
        self._block(kernel.body, [], 0)

    def _team(self) -> None:
        kernel = self._kernel
        self._span = kernel.span
        self._require(kernel.block or not kernel.cooperative, "a cooperative kernel must have a block")
        if block := kernel.block:
            self._require(len(block) == ir.GRID_AXES, "a block must have three axes")
            fits = all(1 <= size <= most for size, most in zip(block, ir.MAX_BLOCK, strict=True))
            self._require(fits and math.prod(block) <= ir.MAX_BLOCK_THREADS, f"a block cannot have the shape {block}")
        if traced := kernel.traced:
            is_thread = len(traced) == ir.GRID_AXES and all(0 <= n < DType.INT32.greatest for n in traced)
            self._require(is_thread, f"no grid has the traced thread {traced}")
        for array in kernel.shared:
            self._span = array.span
            self._cooperates("shared arrays")
            self._declare(array, "shared")
        size, limit = sum(array.allocated_bytes for array in kernel.shared), ir.MAX_SHARED_BYTES
        self._require(size <= limit, f"shared arrays must fit in {limit} bytes")

    def _cooperates(self, what: str) -> None:
        self._require(self._kernel.cooperative, f"only a cooperative kernel has {what}")

    def _require(self, holds: object, rule: str) -> None:
        if not holds:
            raise MalformedIR(f"{self._span}: malformed IR in `{self._kernel.name}`: {rule}")

    @contextmanager
    def _scope(self) -> Iterator[None]:
        variables, arrays = len(self._visible), len(self._arrays)
        yield
        while len(self._visible) > variables:
            self._visible.popitem()
        while len(self._arrays) > arrays:
            self._arrays.popitem()

    def _define(self, variables: Iterable[ir.Var]) -> None:
        for var in variables:
            self._require(var.id >= 0, "a variable has a negative id")
            self._require(var.id not in self._ids, f"variable {var.id} is defined twice")
            self._ids.add(var.id)
            self._visible[var] = None

    def _claim(self, name: str) -> None:
        self._require(name, "a parameter or array has no name")
        self._require(name not in self._names, f"the name `{name}` is used twice")
        self._names.add(name)

    def _declare(self, array: ir.Array, space: str) -> None:
        self._claim(array.name)
        self._require(array.space == space, f"`{array.name}` must be {space}")
        self._require(1 <= len(array.dimensions) <= ir.MAX_RANK, f"`{array.name}` must have rank 1 to {ir.MAX_RANK}")
        fixed = [dimension for dimension in array.dimensions if isinstance(dimension, int)]
        self._require(all(0 <= n <= DType.INT32.greatest for n in fixed), f"`{array.name}` has an impossible extent")
        if space != "global":
            self._require(len(fixed) == len(array.dimensions), f"`{array.name}` must have fixed extents")
        if space == "shared":
            self._require(all(fixed), f"`{array.name}` must have an element")
        if space == "private":
            limit = min(ir.MAX_PRIVATE_ELEMENTS, MAX_PRIVATE_IN_BLOCK // math.prod(self._kernel.team))
            self._require(1 <= math.prod(fixed) <= limit, f"`{array.name}` must have 1 to {limit} elements")
        self._arrays[array.name] = array

    def _dtypes(self, operands: Iterable[ir.Operand]) -> list[DType]:
        dtypes = []
        for operand in operands:
            if isinstance(operand, ir.Const):
                self._require(_is_exact(operand), f"{operand.text[:40]!r} is not a value of {operand.dtype}")
            elif operand not in self._visible:
                self._require(False, f"no {operand.dtype} variable {operand.id} is in scope")
            dtypes.append(operand.dtype)
        return dtypes

    def _expect(self, operands: Iterable[ir.Operand], dtypes: Sequence[DType], what: str) -> None:
        found = self._dtypes(operands)
        self._require(found == dtypes, f"{what} must be ({', '.join(dtypes)}), not ({', '.join(found)})")

    def _formula(self, formula: ir.Formula) -> list[DType]:
        self._span = formula.span
        with self._scope():
            for statement in formula.block.statements:
                self._require(isinstance(statement, ir.Apply | ir.Extent), "a formula holds only Apply and Extent")
                self._statement(statement, 0)
            return self._dtypes(formula.block.yields)

    def _block(self, block: ir.Block, yields: Sequence[DType], depth: int, until: ir.Operand | None = None) -> None:
        self._require(depth <= MAX_DEPTH, f"blocks nest more than {MAX_DEPTH} deep")
        with self._scope():
            for statement in block.statements:
                self._statement(statement, depth)
            self._expect(block.yields, yields, "a block's yields")
            if until:
                self._expect([until], [DType.BOOL], "`until`")

    def _statement(self, statement: ir.Statement, depth: int) -> None:
        self._span = statement.span
        match statement:
            case ir.Apply():
                self._apply(statement)
            case ir.Position():
                self._require(0 <= statement.axis < ir.GRID_AXES, f"the grid has no axis {statement.axis}")
                self._require(statement.result.dtype is DType.INT32, "a position must be int32")
                if statement.query in ("local_id", "block_id"):
                    self._cooperates(f"`{statement.query}`")
            case ir.Extent():
                rank = len(self._tensor(statement.array).dimensions)
                self._require(0 <= statement.dimension < rank, f"there is no dimension {statement.dimension}")
                self._require(statement.result.dtype is DType.INT32, "an extent must be int32")
            case ir.Allocate():
                self._declare(statement.array, "private")
            case ir.Load():
                self._require(statement.result.dtype is self._element(statement), "a load must keep its array's dtype")
            case ir.Store():
                self._expect([statement.value], [self._element(statement)], "a stored value")
            case ir.Atomic():
                self._atomic(statement)
            case ir.Check():
                self._expect([statement.condition], [DType.BOOL], "a condition")
            case ir.Print():
                dtypes = self._dtypes(ir.operands(statement))
                self._require(all(dtype.computed is dtype for dtype in dtypes), "a printed value must not be narrow")
                self._require(self._kernel.traced or not statement.traces, "a trace needs a traced thread")
            case ir.Barrier():
                self._cooperates("meetings")
            case ir.Combine() | ir.Shuffle():
                self._exchange(statement)
            case ir.If():
                self._expect([statement.condition], [DType.BOOL], "a condition")
                for block in (statement.then, statement.otherwise):
                    self._block(block, [result.dtype for result in statement.results], depth + 1)
            case ir.Loop():
                self._loop(statement, depth)
            case _:
                assert_never(statement)
        self._define(ir.results(statement))

    def _apply(self, apply: ir.Apply) -> None:
        self._require(apply.op in OPS, f"there is no operation `{apply.op}`")
        op, dtypes, result = OPS[apply.op], self._dtypes(apply.operands), apply.result.dtype
        self._require(len(dtypes) == op.arity, f"`{op.id}` takes {op.arity} operands")
        if op.id == "select":
            self._require(dtypes.pop(0) is DType.BOOL, "a condition must be bool")
        dtype = dtypes[0]
        self._require(len(set(dtypes)) == 1, f"the operands of `{op.id}` must share one dtype")
        self._require(dtype.kind in op.kinds, f"`{op.id}` does not take {dtype}")
        if op.result == "converted":
            gives = result.kind in op.kinds and (op.id == "cast" or result.bits == dtype.bits)
        else:
            self._require(dtype.computed is dtype, f"`{op.id}` does not take the narrow type {dtype}")
            gives = result is op.result_of(dtype)
        self._require(gives, f"`{op.id}` of {dtype} does not give {result}")

    def _array(self, name: str) -> ir.Array:
        self._require(name in self._arrays, f"no array `{name}` is in scope")
        return self._arrays[name]

    def _tensor(self, name: str) -> ir.Array:
        array = self._array(name)
        self._require(array.space == "global", f"`{name}` must be a tensor parameter")
        return array

    def _element(self, access: ir.Access) -> DType:
        array, dtypes = self._array(access.array), self._dtypes(access.index)
        self._require(len(dtypes) == len(array.dimensions), f"`{array.name}` needs one index for each dimension")
        self._require(all(map(_is_word, dtypes)), "an index must be a 32- or 64-bit integer")
        return array.dtype

    def _atomic(self, atomic: ir.Atomic) -> None:
        self._require(self._array(atomic.array).space != "private", f"`{atomic.array}` must be a tensor or shared")
        dtype = self._element(atomic)
        self._require(dtype in ATOMICS.get(atomic.op, ()), f"there is no atomic `{atomic.op}` on {dtype}")
        self._expect(atomic.operands, [dtype] * (2 if atomic.op == "cas" else 1), "an atomic's operands")
        self._require(atomic.result.dtype is dtype, "an atomic must keep its array's dtype")

    def _exchange(self, meeting: ir.Combine | ir.Shuffle) -> None:
        self._cooperates("meetings")
        dtype = meeting.result.dtype
        self._expect([meeting.value], [dtype], "the value that a thread brings")
        self._require(dtype.computed is dtype and dtype is not DType.BOOL, f"threads cannot exchange {dtype}")
        if isinstance(meeting, ir.Shuffle):
            return self._expect([meeting.lane], [DType.INT32], "a lane")
        combines = meeting.op in COMBINING and dtype.kind in OPS[meeting.op].kinds
        self._require(combines, f"threads cannot combine {dtype} by `{meeting.op}`")
        is_sum = (meeting.scope, meeting.op) == ("block", "add")
        return self._require(is_sum or not meeting.scan, "a scan must be of a block, and by `add`")

    def _loop(self, loop: ir.Loop, depth: int) -> None:
        self._require(loop.counter or loop.until, "a loop needs a counter or `until`")
        dtypes = [var.dtype for var in loop.carried]
        self._require([var.dtype for var in loop.results] == dtypes, "a loop's results must match what it carries")
        self._expect(loop.initial, dtypes, "a loop's initial values")
        with self._scope():
            if counter := loop.counter:
                dtype = counter.index.dtype
                self._require(_is_word(dtype), "a counter must be a 32- or 64-bit integer")
                bounds = [dtype, dtype, integer_dtype(dtype.bits, signed=True)]
                self._expect(counter.bounds, bounds, "a counter's start, stop and step")
                self._define([counter.index])
            self._define(loop.carried)
            self._block(loop.body, dtypes, depth + 1, loop.until)
