"""How the threads of a block exchange values: by shuffles within a hardware warp, and otherwise in shared memory."""

from collections.abc import Collection, Sequence

from lanewise.backends.simt import code
from lanewise.backends.simt.builder import Builder
from lanewise.backends.simt.code import Scope
from lanewise.backends.simt.numbers import I32, U32, from_words, to_words
from lanewise.core import ir
from lanewise.core.ir import Const, Operand
from lanewise.core.lift.builder import identity
from lanewise.core.sizes import power_of_two_above

_RADIX = 8  # so many values are read back after one barrier


class Teamwork:
    """Every thread of the block must come to each of these, or every thread of a warp where `scope_for` says so."""

    def __init__(self, b: Builder, threads: int, *, wide: bool) -> None:
        self._b, self._threads = b, threads
        self.thread = b.define(I32, lambda var: code.Place(var, "thread"))
        b.name(self.thread, "thread")
        self.scratch = code.Memory("exchange", U32, "shared", threads * (2 if wide else 1))

    def scope_for(self, scopes: Collection[Scope]) -> Scope:
        """The threads that must stay in step for meetings of these scopes."""
        return "warp" if self._b.target.warps and "block" not in scopes else "block"

    def width_of(self, scope: Scope) -> int:
        return ir.WARP if scope == "warp" else power_of_two_above(self._threads)

    def combine(self, value: Operand, op: str, width: int, stride: int = 1) -> Operand:
        """Over each group of `width` threads that lie `stride` apart, by the tree that `ir.Combine` describes."""
        b, start, end = self._b, stride, stride * width
        while stride < min(end, ir.WARP) and b.target.warps:
            value = b(op, value, self._shuffled(value, Const.of(I32, stride), by_xor=True))
            stride *= 2
        while stride < end:
            radix = min(_RADIX, end // stride)
            # Each part is read from its first thread, since a block's last part may be short.
            first = b("and", self.thread, ~(stride * radix - start))
            parts = self._fetch(value, [b("add_within", first, stride * n) for n in range(radix)], op)
            while len(parts) > 1:
                parts = [b(op, left, right) for left, right in zip(parts[::2], parts[1::2], strict=True)]
            value, stride = parts[0], stride * radix
        return value

    def any(self, condition: Operand, scope: Scope) -> Operand:
        """A loop with meetings in it may depend on the result."""
        b, first = self._b, Const.of(I32, 0)
        if b.target.warps:
            return b.define(condition.dtype, lambda var: code.Vote(var, scope, condition))
        found = self.combine(condition, "or", self.width_of("block"))
        with b.when(b("eq", self.thread, 0)):
            b.emit(code.Write(self.scratch, first, b("cast", found, to=U32)))
        b.emit(code.Barrier(full=False))
        word = b.define(U32, lambda var: code.Read(var, self.scratch, first, uniform=True))
        b.emit(code.Barrier(full=False))
        return b("ne", word, 0)

    def shuffle(self, value: Operand, source: Operand) -> Operand:
        """The value of a thread of the same warp, by its number in the block."""
        if self._b.target.warps:
            return self._shuffled(value, self._b("and", source, ir.WARP - 1), by_xor=False)
        return self._fetch(value, [source])[0]

    def scan(self, value: Operand, *, exact: bool) -> Operand:
        """Unless it is to follow the documented steps, each warp scans itself and adds the totals of earlier ones."""
        b, thread = self._b, self.thread
        by_warps = b.target.warps and not exact
        place, distance = b("and", thread, ir.WARP - 1) if by_warps else thread, 1
        while distance < (ir.WARP if by_warps else self._threads):
            reaches = b("ge", place, distance)
            source = b("select", reaches, b("sub", thread, distance), thread)
            earlier = self.shuffle(value, source) if by_warps else self._fetch(value, [source])[0]
            value, distance = b("select", reaches, b("add", value, earlier), value), 2 * distance
        ends = range(ir.WARP - 1, self._threads - 1, ir.WARP)
        if by_warps and ends:
            for end, total in zip(ends, self._fetch(value, [Const.of(I32, end) for end in ends]), strict=True):
                value = b("select", b("gt", thread, end), b("add", value, total), value)
        return value

    def _shuffled(self, value: Operand, lane: Operand, *, by_xor: bool) -> Operand:
        def moved(word: Operand) -> Operand:
            return self._b.define(U32, lambda var: code.Shuffle(var, word, lane, by_xor))

        return from_words(self._b, [moved(word) for word in to_words(self._b, value)], value.dtype)

    def _fetch(self, value: Operand, sources: Sequence[Operand], op: str | None = None) -> list[Operand]:
        """The values of other threads. With an `op`, one past the end of the block gives its identity."""
        b, threads, words = self._b, self._threads, to_words(self._b, value)

        def word_of(source: Operand, number: int) -> Operand:
            offset = b("add_within", source, number * threads)
            return b.define(U32, lambda var: code.Read(var, self.scratch, offset))

        def value_of(source: Operand) -> Operand:
            return from_words(b, [word_of(source, number) for number in range(len(words))], value.dtype)

        for number, word in enumerate(words):
            b.emit(code.Write(self.scratch, b("add_within", self.thread, number * threads), word))
        b.emit(code.Barrier(full=False))
        if op is None or threads.bit_count() == 1:
            values = [value_of(source) for source in sources]
        else:
            nothing = identity(op, value.dtype)
            values = [b("select", b("lt", x, threads), value_of(b("min", x, threads - 1)), nothing) for x in sources]
        b.emit(code.Barrier(full=False))
        return values
