"""Writes Triton statements and expressions, keeping track of each value's dtype and dimensions."""

import builtins
import keyword
import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from msgspec import Struct
from msgspec.structs import replace

from lanewise.backends.names import Names
from lanewise.backends.triton import prelude
from lanewise.backends.triton.spelling import Spelling, spelling_of, type_name
from lanewise.backends.triton.tiling import Tiling
from lanewise.core.dtypes import DType, integer_dtype
from lanewise.core.ir import Const
from lanewise.core.ops import OPS, Composer

_RESERVED = (*keyword.kwlist, *dir(builtins), *prelude.FUNCTIONS, *prelude.MODULES)
_LEAST_NORMAL_FLOAT32 = 2.0**-126

Dimensions = tuple[int, ...]


class Tile(Struct, frozen=True):
    """An expression. `axes` are its dimensions, `compound` says that it needs brackets, and a constant that Triton
    would give the right dtype by itself has a shorter `literal`. It `counts` if it may go up by one from each lane
    to the next, as far as Triton can tell."""

    text: str
    dtype: DType
    axes: Dimensions = ()
    compound: bool = False
    literal: str | None = None
    counts: bool = False

    @property
    def atom(self) -> str:
        return f"({self.text})" if self.compound else self.text

    def rewritten(self, text: str, axes: Dimensions | None = None) -> "Tile":
        """The same values under another expression, which needs no brackets."""
        return Tile(text, self.dtype, self.axes if axes is None else axes, counts=self.counts)

    def spread(self, axes: Dimensions) -> "Tile":
        """The same values with a dimension of one for each further axis, ready to broadcast."""
        if not self.axes or self.axes == axes:
            return self
        slices = ", ".join(":" if axis in self.axes else "None" for axis in axes)
        return self.rewritten(f"{self.atom}[{slices}]", axes)

    def to(self, dtype: DType, *, bitcast: bool = False) -> "Tile":
        if dtype is self.dtype:
            return self
        text = f"{self.atom}.to({type_name(dtype)}{', bitcast=True' * bitcast})"
        return Tile(text, dtype, self.axes, counts=self.counts and (bitcast or dtype.is_integer))


def constant(dtype: DType, value: float) -> Tile:
    if dtype.is_float and dtype.computed is not dtype:
        return constant(dtype.computed, value).to(dtype)
    if value == 0 and math.copysign(1, value) < 0:
        # Triton reads the literal -0.0 as 0.0.
        return Tile(f"{constant(dtype, 0).text} * -1.0", dtype, compound=True)
    text = Const.of(dtype, value).text if math.isfinite(value) else f'float("{value}")'
    keeps_dtype = dtype is DType.INT32 or (dtype is DType.FLOAT32 and not 0 < abs(value) < _LEAST_NORMAL_FLOAT32)
    return Tile(f"tl.full([], {text}, {type_name(dtype)})", dtype, literal=text if keeps_dtype else None)


TRUE = constant(DType.BOOL, True)


def reduction(op: str, dtype: DType, tensor: str, dimension: int, *, may_become_dot: bool) -> str:
    if op == "add" and dtype.is_float and may_become_dot:
        # Triton would turn a sum taken straight from a product of three dimensions into a TF32 dot.
        tensor = f"({tensor}) + 0.0"
    if op == "add" or (op in ("min", "max") and not dtype.is_float):
        return f"tl.{'sum' if op == 'add' else op}({tensor}, {dimension})"
    return f"tl.reduce({tensor}, {dimension}, combine_{op})"


def _misleads_triton(op: str, operands: Sequence[Tile]) -> bool:
    """Whether an operation may break up a run of consecutive integers in a way that Triton gets wrong.

    When a run starts at a multiple of 16, releases before 3.9 take every element of `n - i` or `i + i` to be one.
    They then share one comparison among lanes that differ, or make a vector access at a misaligned address.
    """
    first, last = operands[0], operands[-1]
    match op:
        case "add":
            return not set(first.axes).isdisjoint(last.axes)
        case "sub" | "neg":
            return bool(last.axes)
        case "select":
            return all(operand.axes for operand in operands)
    return op in ("shl", "trunc_mod", "floor_mod")


class Writer:
    def __init__(self, tiling: Tiling) -> None:
        self.tiling = tiling
        self.names = Names(_RESERVED)
        self.lines: list[str] = []
        self._depth = 1
        self._bound: ChainMap[str, str] = ChainMap()

    # Statements

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        self.line(f"{header}:")
        start, self._depth = len(self.lines), self._depth + 1
        with self.scope():
            yield
        if len(self.lines) == start:
            self.line("pass")
        self._depth -= 1

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is named in here is not used again after it."""
        self._bound = self._bound.new_child()
        yield
        self._bound = self._bound.parents

    def variable(self, name: str, value: Tile) -> Tile:
        """A new name for a value, evaluated here."""
        name = self.names.claim(name)
        self.line(f"{name} = {value.text}")
        return value.rewritten(name)

    def named(self, name: str, value: Tile) -> Tile:
        """A name for a value that is the same wherever it is evaluated, so that an earlier name will do."""
        if value.text.isidentifier() or value.literal:
            return value
        if value.text not in self._bound:
            self._bound[value.text] = self.variable(name, value).text
        return value.rewritten(self._bound[value.text])

    def is_first(self, *tiles: Tile) -> bool:
        """Whether nothing that is sure to have run before this point was asked about these same values."""
        key = " ; ".join(("", *(tile.text for tile in tiles)))
        is_new, self._bound[key] = key not in self._bound, ""
        return is_new

    def take_as_true(self, conditions: Iterable[Tile]) -> None:
        """For the rest of this block, which runs only if those of them that are scalars hold."""
        self._bound.update((f"{each.text} holds", "") for each in conditions if not each.axes)

    @contextmanager
    def loop_while(self, *conditions: Tile | None) -> Iterator[None]:
        # Triton 3.6 crashes on a loop that it can see is never entered, so the condition is kept from folding.
        condition = self.all_of(conditions)
        assert condition
        with self.block(f"while {condition.atom} | (tl.program_id(0) < 0)"):
            yield

    def assign(self, pairs: Sequence[tuple[Tile, Tile]]) -> None:
        """Gives variables new values, all at once."""
        if pairs:
            values = (self.broadcast(value, target.axes).text for target, value in pairs)
            self.line(f"{', '.join(target.text for target, _ in pairs)} = {', '.join(values)}")

    # Shapes

    def axes(self, *tiles: Tile | None, also: Iterable[int] = ()) -> Dimensions:
        return self.tiling.tiled([*also, *(axis for tile in tiles if tile for axis in tile.axes)])

    def shape(self, axes: Dimensions) -> list[int]:
        return [self.tiling.sizes[axis] for axis in axes]

    def broadcast(self, tile: Tile, axes: Dimensions) -> Tile:
        if tile.axes == axes:
            return tile
        if tile.text.startswith("tl.full([], ") and not tile.compound:
            return Tile(tile.text.replace("[]", str(self.shape(axes)), 1), tile.dtype, axes)
        return tile.rewritten(f"tl.broadcast_to({tile.spread(axes).text}, {self.shape(axes)})", axes)

    # Operations

    def apply(self, op: str, *operands: Tile | float, spelling: Spelling | None = None) -> Tile:
        """A plain number is a constant of the other operands' dtype."""
        dtype = next(x.dtype for x in reversed(operands) if isinstance(x, Tile))
        tiles = [x if isinstance(x, Tile) else constant(dtype, x) for x in operands]
        spelling = spelling or spelling_of(op, dtype)
        if spelling is None:
            return self._composed(op, dtype, tiles)
        if spelling.typed:
            tiles = [replace(tile, literal=None) for tile in tiles]
        elif all(tile.literal for tile in tiles):
            tiles[0] = replace(tiles[0], literal=None)
        axes = self.axes(*tiles)
        spread = (tile.spread(axes) for tile in tiles)
        texts = (tile.literal or (tile.atom if spelling.infix else tile.text) for tile in spread)
        unsigned = type_name(integer_dtype(dtype.bits, signed=False))
        text = spelling.template.format(*texts, bits=dtype.bits, unsigned=unsigned)
        result = OPS[op].result_of(dtype)
        counts = result.is_integer and any(tile.counts for tile in tiles)
        if counts and _misleads_triton(op, tiles):
            return Tile(f"opaque({text})", result, axes)
        return Tile(text, result, axes, spelling.infix, counts=counts)

    def _composed(self, op: str, dtype: DType, operands: list[Tile]) -> Tile:
        composition = OPS[op].composition
        assert composition, "negotiation refuses what has no spelling"

        def apply(part: str, _: DType, tiles: Sequence[Tile]) -> Tile:
            # A composition may use a part twice. Repeating a short operator costs nothing, but a call reads badly.
            tile = self.apply(part, *tiles)
            return tile if tile.compound else self.named(part, tile)

        result: Tile = composition(Composer(dtype, apply, constant), *(self.named("t", tile) for tile in operands))
        return result

    def cast(self, tile: Tile, dtype: DType) -> Tile:
        if dtype is DType.BOOL and tile.dtype is not dtype:
            return self.apply("ne", tile.to(tile.dtype.computed), 0)
        if tile.dtype.is_float and dtype.is_integer:
            limits = (constant(dtype, limit).text for limit in (dtype.least, dtype.greatest))
            return Tile(f"saturate({tile.to(tile.dtype.computed).text}, {', '.join(limits)})", dtype, tile.axes)
        if dtype is DType.BFLOAT16 or (dtype is DType.FLOAT16 and tile.dtype is not DType.FLOAT64):
            return self.cast(tile, DType.FLOAT32).to(dtype) if tile.dtype is not dtype else tile
        if dtype.is_float and tile.dtype.is_integer and tile.dtype.bits >= 32:
            # Triton would merge this rounding with a later one to a narrower float. The sum costs no instruction.
            return self.apply("add", tile.to(dtype), 0)
        return tile.to(dtype)

    def all_of(self, terms: Iterable[Tile | None]) -> Tile | None:
        """The conjunction of some masks, where None is the mask that always holds."""
        open_terms = (term for term in terms if term and term != TRUE and f"{term.text} holds" not in self._bound)
        present = sorted(dict.fromkeys(open_terms), key=lambda term: (len(term.axes), term.axes))
        return reduce(lambda a, b: self.apply("and", a, b), present) if present else None

    def where(self, mask: Tile | None, then: Tile, otherwise: Tile | float) -> Tile:
        return self.apply("select", mask, then, otherwise) if mask and mask != TRUE else then

    def any_of(self, mask: Tile) -> Tile:
        return Tile(f"any_of({mask.text})", DType.BOOL) if mask.axes else mask

    def reduce(self, op: str, tile: Tile, axes: Iterable[int]) -> Tile:
        """Combines a tile along those of these axes that it has."""
        dtype = tile.dtype
        for axis in reversed(self.tiling.tiled(set(axes) & set(tile.axes))):
            place, source = tile.axes.index(axis), tile.to(DType.INT32) if dtype is DType.BOOL else tile
            text = reduction(op, dtype, source.text, place, may_become_dot=len(tile.axes) > 2)
            tile = Tile(text, source.dtype, tile.axes[:place] + tile.axes[place + 1 :])
        return self.cast(tile, dtype) if dtype is DType.BOOL else tile
