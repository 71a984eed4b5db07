"""The kernel's arrays as flat memory: bounds, offsets, and the accesses that a target has no instruction for."""

import math
from collections.abc import Collection, Iterable, Sequence, Set
from functools import reduce

from lanewise.backends.simt import code
from lanewise.backends.simt.arguments import Arguments
from lanewise.backends.simt.builder import Builder
from lanewise.backends.simt.numbers import I32, U32, converted, from_bits, to_bits, unsigned
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import FALSE, Const, Operand
from lanewise.core.sizes import divided_up


class Array:
    """`atomics` has the operations that are made on it.

    It is stored as unsigned words if one of those needs a loop of compare-and-swap, or if its elements are narrower
    than the target can address.
    """

    def __init__(
        self,
        b: Builder,
        arguments: Arguments,
        array: ir.Array,
        atomics: Set[str],
        *,
        written: bool = True,
        exclusive: bool = False,
    ) -> None:
        self._b, self._arguments, self._array = b, arguments, array
        self.dtype = dtype = array.dtype
        self._is_narrow = dtype.bits < 32 and array.space != "private"
        is_emulated = any((op, dtype) not in b.target.atomics for op in atomics)
        self._per_word = 32 // dtype.bits if self._is_narrow and (is_emulated or not b.target.narrow_memory) else 1
        stored = dtype.computed
        if self._per_word > 1:
            stored = U32
        elif self._is_narrow or (is_emulated and dtype.is_float):
            stored = unsigned(dtype)
        size = 0 if array.space == "global" else max(divided_up(math.prod(array.fixed_shape), self._per_word), 1)
        is_atomic = bool(atomics) or (written and self._per_word > 1)
        self.memory = code.Memory(array.name, stored, array.space, size, written, is_atomic, exclusive)

    @property
    def shape(self) -> list[Operand]:
        if self._array.space == "global":
            return [self._arguments.extent(self._array.name, each) for each in range(len(self._array.dimensions))]
        return [Const.of(I32, extent) for extent in self._array.fixed_shape]

    def holds(self, index: Sequence[Operand], dimensions: Iterable[int]) -> Operand:
        """Whether an index is in bounds, where only some dimensions are in doubt.

        An access that no lane makes is not in doubt, but compilers refuse a constant that is out of bounds even there.
        """
        b, shape = self._b, self.shape
        for value, extent in zip(index, shape, strict=True):
            limit = extent.value if isinstance(extent, Const) else I32.greatest
            if isinstance(value, Const) and not 0 <= value.value < limit:
                return FALSE

        def below(value: Operand, extent: Operand) -> Operand:
            return b("lt", *(b("cast", each, to=unsigned(value.dtype)) for each in (value, extent)))

        return b.all_of([below(index[each], shape[each]) for each in dimensions])

    def offset(self, index: Sequence[Operand]) -> Operand:
        """Of an index that is in bounds."""
        b, array, dimensions = self._b, self._array, range(len(index))
        if array.space == "global":
            strides = [self._arguments.stride(array.name, each) for each in dimensions]
        else:
            strides = [Const.of(I32, math.prod(array.fixed_shape[each + 1 :])) for each in dimensions]
        parts = (b("mul_within", b("cast", x, to=step.dtype), step) for x, step in zip(index, strides, strict=True))
        return reduce(lambda total, part: b("add_within", total, part), parts)

    def read(self, offset: Operand) -> Operand:
        word, shift = self._word(offset)
        return self._decoded(self._read(word), shift)

    def write(self, offset: Operand, value: Operand) -> None:
        b, (word, shift) = self._b, self._word(offset)
        if shift is None:
            b.emit(code.Write(self.memory, word, self._encoded(value, shift)))
        else:
            # Other threads may be writing the rest of the word.
            self._atomic("and", word, [self._others(shift)])
            self._atomic("or", word, [self._encoded(value, shift)])

    def update(self, op: str, offset: Operand, operands: Sequence[Operand]) -> Operand:
        """A row of `ATOMICS`. It gives the old value."""
        b, (word, shift) = self._b, self._word(offset)
        is_as_declared = self.memory.dtype is self.dtype or (self._is_narrow and shift is None)
        if op in ("exchange", "cas") or (is_as_declared and (op, self.dtype) in b.target.atomics):
            return self._decoded(self._atomic(op, word, [self._encoded(x, shift) for x in operands]), shift)
        seen = b.variable(self._read(word), "seen")
        with b.forever():
            expected = b.snapshot(seen)
            wanted = self._encoded(converted(b, b(op, self._decoded(expected, shift), *operands), self.dtype), shift)
            if shift is not None:
                wanted = b("or", b("and", expected, self._others(shift)), wanted)
            b.assign(seen, self._atomic("cas", word, [expected, wanted]))
            b.leave_if(b("eq", seen, expected))
        return self._decoded(seen, shift)

    def _word(self, offset: Operand) -> tuple[Operand, Operand | None]:
        """Where an element is stored, and at which bit if it shares a word."""
        if self._per_word == 1:
            return offset, None
        b = self._b
        place = b("and", b("cast", offset, to=U32), self._per_word - 1)
        return b("shr", offset, self._per_word.bit_length() - 1), b("mul", place, self.dtype.bits)

    def _others(self, shift: Operand) -> Operand:
        return self._b("not", self._b("shl_within", (1 << self.dtype.bits) - 1, shift))

    def _read(self, word: Operand) -> Operand:
        return self._b.define(self.memory.dtype.computed, lambda var: code.Read(var, self.memory, word))

    def _atomic(self, op: str, word: Operand, operands: Collection[Operand]) -> Operand:
        stored = self.memory.dtype
        dtype = self.dtype if stored.bits < 32 else stored
        return self._b.define(stored.computed, lambda var: code.Atomic(var, op, dtype, self.memory, word, (*operands,)))

    def _encoded(self, value: Operand, shift: Operand | None) -> Operand:
        b = self._b
        if not self._is_narrow:
            return value if value.dtype is self.memory.dtype else b("bitcast", value, to=self.memory.dtype)
        bits = to_bits(b, value, self.dtype)
        return bits if shift is None else b("shl_within", b("cast", bits, to=U32), shift)

    def _decoded(self, stored: Operand, shift: Operand | None) -> Operand:
        b, dtype = self._b, self.dtype
        if not self._is_narrow:
            return stored if stored.dtype is dtype.computed else b("bitcast", stored, to=dtype)
        if shift is not None:
            stored = b("cast", b("and", b("shr_within", stored, shift), (1 << dtype.bits) - 1), to=DType.INT32)
        return from_bits(b, stored, dtype)
