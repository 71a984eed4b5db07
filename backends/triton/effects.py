"""Prints the effects of the lifted form: accesses to memory with their guards, checks and prints."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, reduce

from lanewise.backends.triton import atomics, direct
from lanewise.backends.triton.arenas import Arena
from lanewise.backends.triton.barriers import Barriers
from lanewise.backends.triton.lanes import Lanes
from lanewise.backends.triton.private import Slots, Variables
from lanewise.backends.triton.reporting import Reporter
from lanewise.backends.triton.rereading import Rereading
from lanewise.backends.triton.signature import Signature
from lanewise.backends.triton.spelling import type_name
from lanewise.backends.triton.values import Values
from lanewise.backends.triton.writer import Dimensions, Tile, Writer, constant
from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.launch import log
from lanewise.core.launch.specialisation import Assumptions
from lanewise.core.lift import form
from lanewise.core.lift.affine import AffineForms
from lanewise.core.lift.assume import may_fault
from lanewise.core.lift.dependences import why_unmerged
from lanewise.core.lift.form import Effect, Repeat, Sweep
from lanewise.core.lift.unrolling import element_of
from lanewise.core.ops import OPS


class EffectPrinter:
    def __init__(
        self,
        writer: Writer,
        signature: Signature,
        lanes: Lanes,
        values: Values,
        shared: Arena,
        assumptions: Assumptions,
        *,
        exact: bool,
    ) -> None:
        program = values.program
        self._writer = writer
        self._signature = signature
        self._lanes = lanes
        self._values = values
        self._shared = shared
        self._assumptions = assumptions
        self._exact = exact
        self._gate: Tile | None = None
        self._private: dict[str, Slots | Variables] = {}
        self._element = partial(element_of, AffineForms(form.definitions(program.body)), values.iterations)
        self._promoted: dict[str, tuple[Tile, list[Tile]]] = {}
        self._fixed_shapes = {array.name: array.fixed_shape for array in program.kernel.allocated}
        allocated = [step.array for step in form.walk(program.body) if isinstance(step, ir.Allocate)]
        self._local = Arena(
            writer, "local", [x for x in allocated if writer.tiling.is_solo and x.name not in values.unrolling.arrays]
        )
        self._written = {write.array for write in form.writes(program.body)}
        has_loops = any(isinstance(step, Sweep | Repeat) for step in program.body)
        self.reporter = Reporter(
            writer, signature, lanes, stops_loops=has_loops and may_fault(program.body, assumptions)
        )
        self.rereading = Rereading(program, writer.tiling, assumptions)
        self.barriers = Barriers(writer, program, aliased=assumptions.aliased)

    def allocate(self, array: ir.Array) -> None:
        if array.name not in self._local.arrays:
            is_fixed = array.name in self._values.unrolling.arrays
            self._private[array.name] = (
                Variables(self._writer, array, self._element) if is_fixed else Slots(self._writer, array)
            )

    @contextmanager
    def writing_only_if(self, gate: Tile | None) -> Iterator[None]:
        outer, self._gate = self._gate, gate
        yield
        self._gate = outer

    def print(self, effect: Effect, name: str | None) -> Tile | None:
        """Gives the effect's result, if it has one that is used."""
        writer, values, statement = self._writer, self._values, effect.statement
        terms, is_proven = values.all(effect.reach), effect.site in self._assumptions.proven
        if isinstance(statement, ir.Print):
            self.reporter.print(statement, terms, values.all(ir.operands(statement)))
            return None
        if isinstance(statement, ir.Check):
            if not is_proven:
                self._report(effect, values[statement.condition], [])
            return None

        index = values.all(statement.index)
        if statement.array in writer.tiling.promoted:
            return self._promoted_access(statement, index)
        if not is_proven:
            index = [writer.named("index", position) for position in index]
            terms.append(self._guard(effect, statement, index))
        if statement.array in self._private:
            return self._private_access(statement, index, writer.all_of(terms), name)
        self.barriers.before(statement)
        policy = ', eviction_policy="evict_first"' * (effect.site in self.rereading.last)
        if isinstance(statement, ir.Load):
            return self._load(statement, index, terms, name or f"{statement.array}_value", policy)
        terms += filter(None, [self._gate])
        if isinstance(statement, ir.Store):
            self._store(statement, index, terms, policy)
            return None
        return self._atomic(statement, index, terms, name or "old", used=effect.result_used)

    # Guards

    def _guard(self, effect: Effect, access: ir.Access, index: list[Tile]) -> Tile:
        writer, fixed = self._writer, self._fixed_shapes.get(access.array)
        shape = [
            constant(DType.INT32, fixed[dimension]) if fixed else self._signature.extent(access.array, dimension)
            for dimension in range(len(index))
        ]
        bounds = []
        for dimension, (position, extent) in enumerate(zip(index, shape, strict=True)):
            if (effect.site, dimension) in self._assumptions.proven_indices:
                continue
            limit = extent if position.dtype is DType.INT32 else extent.to(position.dtype)
            bounds += [writer.apply("ge", position, 0), writer.apply("lt", position, limit)]
        in_bounds = writer.named("in_bounds", reduce(lambda a, b: writer.apply("and", a, b), bounds))
        self._report(effect, in_bounds, index + shape)
        return in_bounds

    def _report(self, effect: Effect, holds: Tile, values: list[Tile]) -> None:
        failed = self._writer.apply("not", holds)
        suspects = self._lanes.mask([*self._values.all(effect.reach), failed]) or failed
        conditions = self._values.all([term for term in effect.mask if term not in effect.reach])
        self.reporter.fault(effect.statement, suspects, conditions, values)

    # Accesses

    def _private_access(self, access: ir.Access, index: list[Tile], mask: Tile | None, name: str | None) -> Tile | None:
        array = self._private[access.array]
        if isinstance(access, ir.Store):
            array.store(access, index, self._values[access.value], mask)
            return None
        return self._writer.variable(name or f"{access.array}_value", array.load(access, index, mask))

    def _promoted_access(self, access: ir.Access, index: list[Tile]) -> Tile | None:
        """Every index is a whole axis, so a load gives the stored tile with its axes renamed."""
        writer = self._writer
        if isinstance(access, ir.Store):
            self._promoted[access.array] = writer.variable(access.array, self._values[access.value]), index
            return None
        value, stored = self._promoted[access.array]
        renaming = {old.axes: new.axes[0] for old, new in zip(stored, index, strict=True) if old.axes}
        renamed = [renaming[axis,] for axis in value.axes]
        axes = writer.tiling.tiled(renamed)
        order = [renamed.index(axis) for axis in axes]
        return value.rewritten(value.text if order == sorted(order) else f"tl.permute({value.text}, {order})", axes)

    def _arena_of(self, array: str) -> Arena | None:
        return next((arena for arena in (self._shared, self._local) if array in arena.arrays), None)

    def _load(self, load: ir.Load, index: list[Tile], terms: list[Tile], name: str, policy: str) -> Tile:
        writer, dtype = self._writer, load.result.dtype
        axes = writer.axes(*index, *terms)
        mask = self._lanes.mask(terms, axes)
        mask = mask and writer.named("active", mask)
        if arena := self._arena_of(load.array):
            return writer.variable(name, arena.load(load.array, index, mask))
        masking = f", {mask.spread(axes).text}, {'0.0' if dtype.is_float else 0}" if mask else ""
        changes = self._assumptions.aliased or load.array in self._written
        policy = policy or ', cache_modifier=".ca"' * (not changes)
        text = f"tl.load({self._signature.pointer(load.array, index, axes)}{masking}{policy})"
        value = Tile(f"{text} != 0" if dtype is DType.BOOL else text, dtype, axes)
        return writer.variable(name, value) if changes else writer.named(name, value)

    def _store(self, store: ir.Store, index: list[Tile], terms: list[Tile], policy: str) -> None:
        writer, value = self._writer, self._values[store.value]
        axes = writer.axes(*index, *terms, value)
        mask = self._lanes.mask(terms, axes)
        mask = mask and writer.named("active", mask)
        if arena := self._arena_of(store.array):
            arena.store(store.array, index, value, mask)
            return
        pointer = self._signature.pointer(store.array, index, axes)
        if writer.tiling.is_solo:
            direct.store(writer, "global", direct.address_of(pointer), mask, value)
            return
        value = value.to(DType.UINT8) if value.dtype is DType.BOOL else value
        texts = (tile.literal or tile.spread(axes).text for tile in (value, mask) if tile)
        writer.line(f"tl.store({pointer}, {', '.join(texts)}{policy})")

    def _atomic(self, atomic: ir.Atomic, index: list[Tile], terms: list[Tile], name: str, *, used: bool) -> Tile | None:
        writer, op, dtype = self._writer, atomic.op, atomic.result.dtype
        axes = self._lanes.open_axes
        mask, operands = self._lanes.mask(terms, axes), self._values.all(atomic.operands)
        repeated = set(axes) - set(writer.axes(*index))
        if repeated and not why_unmerged(atomic, result_used=used, exact=self._exact):
            # Lanes that update one element combine their values first.
            mask = mask and writer.named("updating", mask)
            values = writer.broadcast(writer.where(mask, operands[0], OPS[op].identity_of(dtype)), axes)
            operands = [writer.reduce(op, writer.named("update", values), repeated)]
            mask, axes = mask and writer.reduce("or", mask, repeated), writer.axes(*index)
        if atomic.array in self._shared.arrays:
            pointer = self._shared_pointer(atomic.array, index, axes)
            first = self._shared_pointer(atomic.array, [constant(DType.INT32, 0)] * len(index), ())
            return atomics.update(
                writer, op, pointer, operands, mask, axes, name=name, spare=lambda: first, scope="cta"
            )
        pointer = self._signature.pointer(atomic.array, index, axes)
        if writer.tiling.is_solo:
            return writer.variable(name, direct.atomic(writer, op, direct.address_of(pointer), mask, operands))
        return atomics.update(writer, op, pointer, operands, mask, axes, name=name, spare=self._spare_word)

    def _shared_pointer(self, array: str, index: list[Tile], axes: Dimensions) -> str:
        address = self._writer.broadcast(self._shared.address(array, index), axes)
        return f"shared_pointer({address.text}, {type_name(self._shared.arrays[array].dtype)})"

    def _spare_word(self) -> str:
        return f"{self._signature.log().text} + {log.SPARE}"
