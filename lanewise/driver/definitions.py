"""A marked function together with everything that it names."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

from msgspec import Struct, field

from lanewise.core import facts, ir
from lanewise.core.catalogue import Problem
from lanewise.core.diagnostics import Diagnostic, diagnose, did_you_mean
from lanewise.core.dtypes import DType
from lanewise.core.errors import CompileError, PluginError
from lanewise.core.unit import Unit
from lanewise.driver.linker import Linker
from lanewise.recent import Recent

if TYPE_CHECKING:
    from lanewise.core.check import Survey

_MOST_COMPILED = 32


def checked_trace(trace: object) -> ir.Triple | None:
    """The thread that `trace=` names. An axis that it leaves out is 0."""
    if trace is None:
        return None
    given = trace if isinstance(trace, tuple | list) else (trace,)
    ids = [int(each) for each in given if isinstance(each, Integral) and not isinstance(each, bool)]
    if not 1 <= len(ids) == len(given) <= ir.GRID_AXES:
        raise PluginError(f"trace= takes a thread's global ids on one to three axes, as in (3, 0), not {trace!r}")
    if not all(0 <= each < DType.INT32.greatest for each in ids):
        raise PluginError("trace= takes a thread's global ids, and each of those is from 0 to 2^31 - 2")
    x, y, z = (*ids, 0, 0)[: ir.GRID_AXES]
    return x, y, z


class Definition(Struct, frozen=True, eq=False, dict=True):
    """Its meaning is fixed, so it keeps what has lately been `compiled` from it."""

    name: str
    function: facts.Function
    unit: Unit
    linker: Linker
    compiled: Recent[Callable[..., None]] = field(default_factory=lambda: Recent(_MOST_COMPILED))

    @cached_property
    def survey(self) -> Survey:
        from lanewise.core.check import survey

        return survey(self.unit, self.function)

    @cached_property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Those that hold whatever the dtypes and meta."""
        # The survey comes first because it is what makes the linker read the imported files.
        return self.linker.library.quoted([*self.survey.diagnostics, *self.linker.diagnostics])

    @cached_property
    def snapshot(self) -> bytes:
        from lanewise.driver.snapshots import snapshot

        self.require_sound()
        return snapshot(self.unit, {self.name: self.function})

    @property
    def dtype_variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.survey.generic.values()))

    def unset_meta(self, meta: Collection[str]) -> list[str]:
        return [name for name, default in self.survey.meta.items() if default is None and name not in meta]

    def require_sound(self) -> None:
        if self.diagnostics:
            raise CompileError(self.diagnostics)

    def checked_meta(self, meta: Mapping[str, object]) -> dict[str, int]:
        if not isinstance(meta, Mapping):
            raise PluginError(f'meta= takes names with their integers, as in {{"TILE": 32}}, not {meta!r}')
        known = self.survey.meta
        checked = {}
        for name, value in meta.items():
            if name not in known:
                reads = f"It reads {', '.join(known)}." if known else "It never calls gpu.meta."
                raise PluginError(f"{self.name} has no meta {name!r}. {did_you_mean(str(name), known) or reads}")
            if isinstance(value, bool) or not isinstance(value, Integral):
                raise PluginError(f"the meta {name!r} of {self.name} must be an integer, not {value!r}")
            checked[name] = int(value)
        return checked

    def specialise(
        self, dtypes: Mapping[str, DType], meta: Mapping[str, object], traced: ir.Triple | None = None
    ) -> ir.Kernel:
        from lanewise.core.check import check_kernel

        self.require_sound()
        integers = self.checked_meta(meta)
        if self.survey.kernel and not integers and not traced:
            return self.survey.kernel
        with self.linker.library.quoting():
            if left_open := [name for name in self.dtype_variables if name not in dtypes]:
                raise CompileError([self._open_dtypes(left_open)])
            return check_kernel(self.unit, self.function, dtypes, integers, traced)

    def _open_dtypes(self, names: list[str]) -> Diagnostic:
        example = ", ".join(f'"{name}": "float32"' for name in names)
        return diagnose(
            Problem.MISSING_TYPE,
            self.function.span,
            f"`{self.name}` has no single IR, because each call chooses the dtype {' and '.join(names)}",
            f"Choose with ir_for(dtypes={{{example}}}), or --dtype {names[0]}=float32 on the command line.",
        )
