"""Prints the effects of the lifted form: accesses to memory with their guards, checks and prints."""

from collections.abc import Callable, Sequence
from functools import reduce

from lanewise.backends import device_log
from lanewise.backends.triton.barriers import Barriers
from lanewise.backends.triton.frame import Lanes, Signature
from lanewise.backends.triton.private import PrivateArray
from lanewise.backends.triton.reporting import Reporter
from lanewise.backends.triton.shared import SharedMemory
from lanewise.backends.triton.spelling import ATOMICS, bits_dtype, type_name
from lanewise.backends.triton.writer import Dimensions, Tile, Writer, constant
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ir import Operand
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.form import Body, Effect, Meet, Program, Repeat, Sweep
from lanewise.core.ops import OPS


class EffectPrinter:
    def __init__(
        self,
        writer: Writer,
        signature: Signature,
        lanes: Lanes,
        program: Program,
        assumptions: Assumptions,
        tile_of: Callable[[Operand], Tile],
        *,
        exact: bool,
    ) -> None:
        self._writer = writer
        self._signature = signature
        self._lanes = lanes
        self._proven = assumptions.proven
        self._proven_indices = assumptions.proven_indices
        self._tile_of = tile_of
        self._exact = exact
        self._private: dict[str, PrivateArray] = {}
        self._fixed_shapes = {array.name: array.fixed_shape for array in program.kernel.allocated}
        statements = (effect.statement for effect in form.effects(program.body))
        self._written = {x.array for x in statements if isinstance(x, ir.Store | ir.Atomic)}
        self._aliased = assumptions.aliased
        has_loops = any(isinstance(step, Sweep | Repeat) for step in program.body)
        self.reporter = Reporter(writer, signature, lanes, stops_loops=has_loops and self.may_fault(program.body))
        self.barriers = Barriers(writer, program, aliased=assumptions.aliased)
        self.shared = SharedMemory(writer, lanes, self.barriers, program.kernel.shared)

    def may_fault(self, body: Body) -> bool:
        return any(isinstance(step, Meet) and step.ways for step in form.walk(body)) or any(
            each.site not in self._proven and not isinstance(each.statement, ir.Print) for each in form.effects(body)
        )

    def allocate(self, array: ir.Array) -> None:
        self._private[array.name] = PrivateArray(self._writer, array)

    def print(self, effect: Effect, name: str | None) -> Tile | None:
        """Gives the effect's result, if it has one that is used."""
        writer, statement = self._writer, effect.statement
        terms = self._tiles(effect.reach)
        if isinstance(statement, ir.Print):
            self.reporter.print(statement, terms, self._tiles(ir.operands(statement)))
            return None
        if isinstance(statement, ir.Check):
            if effect.site not in self._proven:
                self._report(effect, self._tile_of(statement.condition), [])
            return None

        index = self._tiles(statement.index)
        if effect.site not in self._proven:
            index = [writer.named("index", position) for position in index]
            terms.append(self._guard(effect, statement, index))
        if statement.array in self._private:
            return self._private_access(statement, index, writer.all_of(terms), name)
        # An atomic on a shared array has barriers of its own on both sides.
        if not (isinstance(statement, ir.Atomic) and statement.array in self.shared.arrays):
            self.barriers.before(statement)
        if isinstance(statement, ir.Load):
            return self._load(statement, index, terms, name or f"{statement.array}_value")
        if isinstance(statement, ir.Store):
            self._store(statement, index, terms)
            return None
        return self._atomic(statement, index, terms, name or "old", used=effect.result_used)

    def _tiles(self, operands: Sequence[Operand]) -> list[Tile]:
        return list(map(self._tile_of, operands))

    # Guards

    def _guard(self, effect: Effect, access: ir.Access, index: list[Tile]) -> Tile:
        writer, fixed = self._writer, self._fixed_shapes.get(access.array)
        shape = [
            constant(DType.INT32, fixed[dimension]) if fixed else self._signature.extent(access.array, dimension)
            for dimension in range(len(index))
        ]
        bounds = []
        for dimension, (position, extent) in enumerate(zip(index, shape, strict=True)):
            if (effect.site, dimension) in self._proven_indices:
                continue
            limit = extent if position.dtype is DType.INT32 else extent.to(position.dtype)
            bounds += [writer.apply("ge", position, 0), writer.apply("lt", position, limit)]
        in_bounds = writer.named("in_bounds", reduce(lambda a, b: writer.apply("and", a, b), bounds))
        self._report(effect, in_bounds, index + shape)
        return in_bounds

    def _report(self, effect: Effect, holds: Tile, values: list[Tile]) -> None:
        failed = self._writer.apply("not", holds)
        suspects = self._lanes.mask([*self._tiles(effect.reach), failed]) or failed
        conditions = self._tiles([term for term in effect.mask if term not in effect.reach])
        self.reporter.fault(effect.statement, suspects, conditions, values)

    # Accesses

    def _private_access(self, access: ir.Access, index: list[Tile], mask: Tile | None, name: str | None) -> Tile | None:
        array = self._private[access.array]
        if isinstance(access, ir.Store):
            array.store(index, self._tile_of(access.value), mask)
            return None
        return self._writer.variable(name or f"{access.array}_value", array.load(index, mask))

    def _pointer(self, array: str, index: list[Tile], axes: Dimensions) -> str:
        writer, offsets = self._writer, []
        for dimension, position in enumerate(index):
            # A signed offset that is in bounds fits its width, whatever the index's own dtype.
            position = position.to(DType.INT64 if self._signature.is_wide(array) else DType.INT32)
            stride = self._signature.stride(array, dimension)
            offsets.append(writer.apply("mul", position, stride) if stride else position)
        offset = writer.broadcast(reduce(lambda a, b: writer.apply("add", a, b), offsets), axes)
        base = self._signature.parameter(array).text
        if len(axes) < 2 or not writer.tiling.steers:
            return f"{base} + {offset.literal or offset.atom}"
        # Triton fails if it can fold a hinted pointer to a scalar. These zeros stop that, and cost no instruction.
        fastest = (index[self._signature.densest(array)].axes or axes)[-1]
        zeros = Tile(f"hidden_zeros({writer.tiling.sizes[fastest]})", DType.INT32, (fastest,)).to(offset.dtype)
        hint = [2 if axis == fastest else 1 for axis in axes]
        return f"tl.max_contiguous({base} + {writer.apply('add', offset, zeros).atom}, {hint})"

    def _load(self, load: ir.Load, index: list[Tile], terms: list[Tile], name: str) -> Tile:
        writer, dtype = self._writer, load.result.dtype
        axes = writer.axes(*index)
        mask = self._lanes.mask(terms, axes)
        mask = mask and writer.named("active", mask)
        if load.array in self.shared.arrays:
            return writer.variable(name, self.shared.load(load.array, index, mask))
        masking = f", {mask.spread(axes).text}, {'0.0' if dtype.is_float else 0}" if mask else ""
        text = f"tl.load({self._pointer(load.array, index, axes)}{masking})"
        value = Tile(f"{text} != 0" if dtype is DType.BOOL else text, dtype, axes)
        changes = self._aliased or load.array in self._written
        return writer.variable(name, value) if changes else writer.named(name, value)

    def _store(self, store: ir.Store, index: list[Tile], terms: list[Tile]) -> None:
        writer, value = self._writer, self._tile_of(store.value)
        axes = writer.axes(*index, *terms, value)
        mask = self._lanes.mask(terms, axes)
        mask = mask and writer.named("active", mask)
        if store.array in self.shared.arrays:
            self.shared.store(store.array, index, value, mask)
            return
        value = value.to(DType.UINT8) if value.dtype is DType.BOOL else value
        texts = (tile.literal or tile.spread(axes).text for tile in (value, mask) if tile)
        writer.line(f"tl.store({self._pointer(store.array, index, axes)}, {', '.join(texts)})")

    def _atomic(self, atomic: ir.Atomic, index: list[Tile], terms: list[Tile], name: str, *, used: bool) -> Tile | None:
        writer, op, dtype = self._writer, atomic.op, atomic.result.dtype
        axes = self._lanes.open_axes
        mask, operands = self._lanes.mask(terms, axes), self._tiles(atomic.operands)
        repeated = set(axes) - set(writer.axes(*index))
        if (
            repeated
            and not used
            and op in OPS
            and dtype is dtype.computed
            and OPS[op].reorders(dtype, exact=self._exact)
        ):
            # Lanes that update one element combine their values first.
            mask = mask and writer.named("updating", mask)
            values = writer.broadcast(writer.where(mask, operands[0], OPS[op].identity_of(dtype)), axes)
            operands = [writer.reduce(op, writer.named("update", values), repeated)]
            mask, axes = mask and writer.reduce("or", mask, repeated), writer.axes(*index)
        if atomic.array in self.shared.arrays:
            return self.shared.atomic(atomic, index, operands, mask, axes, name if used else None)

        pointer = self._pointer(atomic.array, index, axes)
        held = bits_dtype(dtype) if op in ("exchange", "cas") else dtype
        operands = [writer.broadcast(operand.to(held, bitcast=True), axes) for operand in operands]
        mask = mask and writer.broadcast(mask, axes)
        if held is not dtype:
            pointer = f"({pointer}).to(tl.pointer_type({type_name(held)}))"
        if op == "cas" and mask:
            # Triton's compare-and-swap takes no mask.
            spare = f"({self._signature.log().text} + {device_log.SPARE}).to(tl.pointer_type({type_name(held)}))"
            pointer, mask = f"tl.where({mask.text}, {pointer}, {spare})", None

        def update(name: str, values: list[Tile], mask: Tile | None) -> Tile:
            texts = ", ".join(tile.text for tile in (*values, mask) if tile)
            return writer.variable(name, Tile(f'{ATOMICS[op]}({pointer}, {texts}, sem="relaxed")', held, axes))

        if not (dtype.is_float and op in ("min", "max")):
            return update(name, operands, mask).to(dtype, bitcast=True)
        # Triton compares floats by their bits, so one NaN beats every number, and must stand in for any other.
        winner = constant(bits_dtype(dtype), -1 if op == "min" else bits_dtype(dtype).greatest).to(dtype, bitcast=True)
        winner, value = writer.broadcast(winner, axes), writer.named("update", operands[0])
        old = update(name, [writer.where(writer.apply("ne", value, value), winner, value)], mask)
        update("restored", [winner], writer.all_of([mask, writer.apply("ne", old, old)]))
        return old
