"""Compares what a kernel and its options need with what a backend has, and checks what the backend gives."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import assert_never

from msgspec.structs import replace

from lanewise.core import ir
from lanewise.core.catalogue import Problem
from lanewise.core.checked import CheckedKernel
from lanewise.core.diagnostics import Diagnostic, diagnose, did_you_mean
from lanewise.core.dtypes import DType
from lanewise.core.errors import PluginError
from lanewise.core.launch.specialisation import Option, Specialisation
from lanewise.core.plugins import capabilities as ids
from lanewise.core.plugins.contract import Artifact, Artifacts, Backend, Capabilities, Need, Tunable
from lanewise.core.source import Span


def negotiate(kernel: ir.Kernel, backend_id: str, capabilities: Capabilities, *, exact: bool) -> tuple[Diagnostic, ...]:
    """One diagnostic for each capability that the backend lacks, at the first place that needs it."""
    lacking: dict[str, Need] = {}
    for need in _needs(kernel, capabilities.ids, exact):
        if need.capability not in capabilities.ids:
            lacking.setdefault(need.capability, need)
    lacking |= {need.capability: need for need in _excesses(kernel, capabilities)}
    if capabilities.outside_subset:
        blamed = {need.span for need in lacking.values()}
        for need in capabilities.outside_subset(kernel, exact):
            if need.span not in blamed:
                lacking.setdefault(need.capability, need)
    return tuple(
        diagnose(
            Problem.UNSUPPORTED_BY_BACKEND,
            need.span,
            f"the backend `{backend_id}` does not support {need.what}",
            need.help,
            capability=need.capability,
        )
        for need in lacking.values()
    )


def _excesses(kernel: ir.Kernel, capabilities: Capabilities) -> Iterator[Need]:
    most = capabilities.most_nested_loops
    if most is not None and (loop := next(_loops_past(kernel.body, most), None)):
        help = "Merge some loops into one, and find their variables by division."
        yield Need(ids.DEEP_LOOPS, f"loops nested more than {most} deep", loop.span, help)
    most = capabilities.most_tensors
    if most is not None and len(kernel.tensors) > most:
        help = "Stack tensors of one shape along a new dimension, or split the kernel."
        yield Need(ids.MANY_TENSORS, f"more than {most} tensor parameters", kernel.tensors[most].span, help)
    if (most := capabilities.most_shared_bytes) is not None:
        totals = zip(kernel.shared, accumulate(array.allocated_bytes for array in kernel.shared), strict=True)
        if array := next((array for array, total in totals if total > most), None):
            help = "Use smaller arrays or a narrower dtype, or use one array twice."
            yield Need(ids.LARGE_SHARED, f"more than {most} bytes of shared arrays", array.span, help)


def _needs(kernel: ir.Kernel, available: frozenset[str], exact: bool) -> Iterator[Need]:
    if exact:
        help = "Compile without exact=True, or choose a backend that has this capability."
        yield Need(ids.IEEE_FLOATS, "the IEEE float rules that exact=True needs", kernel.span, help)
    for parameter in kernel.parameters:
        yield _dtype(parameter.dtype, parameter.span)
    if kernel.traced:
        yield Need(ids.TRACE, "tracing a thread", kernel.span, "Compile without trace=.")
    for array in kernel.shared:
        yield _dtype(array.dtype, array.span)
    statements = list(ir.walk(kernel.body))
    if kernel.cooperative and ids.BLOCKS not in available:
        # This explains every use of a block or a warp, along with the arithmetic that is part of that use.
        uses = {statement.span for statement in statements if _uses_block(statement)}
        first = min([*uses, *(array.span for array in kernel.shared)], default=kernel.span)
        help = "Choose a backend that has blocks, or write the kernel with no block or warp operation."
        yield Need(ids.BLOCKS, "cooperative kernels", first, help)
        statements = [statement for statement in statements if statement.span not in uses]
    else:
        yield from _cooperation(kernel, available)
    for statement in statements:
        values = (*ir.operands(statement), *ir.results(statement))
        dtypes = [_dtype(dtype, statement.span) for dtype in dict.fromkeys(value.dtype for value in values)]
        yield from dtypes
        # A missing dtype already explains every operation on it.
        if not isinstance(statement, ir.Apply | ir.Atomic) or all(need.capability in available for need in dtypes):
            yield from _statement_needs(statement)


def _cooperation(kernel: ir.Kernel, available: frozenset[str]) -> Iterator[Need]:
    """The lack of shared arrays explains their atomics."""
    for array in kernel.shared:
        yield Need(ids.SHARED_ARRAY, "shared arrays", array.span)
    shared = {array.name for array in kernel.shared}
    for statement in ir.walk(kernel.body):
        if isinstance(statement, ir.Meeting):
            yield _meeting(statement)
        elif isinstance(statement, ir.Atomic) and statement.array in shared and ids.SHARED_ARRAY in available:
            yield Need(ids.SHARED_ATOMIC, "atomics on shared arrays", statement.span)


def _uses_block(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Position):
        return statement.query in ("local_id", "block_id")
    return isinstance(statement, ir.Meeting)


def _meeting(meeting: ir.Meeting) -> Need:
    match meeting:
        case ir.Barrier():
            return Need(ids.BARRIER, "barriers", meeting.span)
        case ir.Combine(scope="warp"):
            return Need(ids.WARP_REDUCE, "warp reductions and votes", meeting.span)
        case ir.Combine(scan=True):
            return Need(ids.BLOCK_SCAN, "block scans", meeting.span)
        case ir.Combine():
            return Need(ids.BLOCK_REDUCE, "block reductions", meeting.span)
        case ir.Shuffle():
            return Need(ids.SHUFFLE, "shuffles", meeting.span)
        case _:
            assert_never(meeting)


def _loops_past(block: ir.Block, depth: int) -> Iterator[ir.Loop]:
    for statement in block.statements:
        if isinstance(statement, ir.Loop):
            yield from _loops_past(statement.body, depth - 1) if depth else [statement]
        elif isinstance(statement, ir.If):
            yield from _loops_past(statement.then, depth)
            yield from _loops_past(statement.otherwise, depth)


def _dtype(dtype: DType, span: Span) -> Need:
    return Need(ids.dtype_id(dtype), dtype, span)


def _statement_needs(statement: ir.Statement) -> Iterator[Need]:
    span = statement.span
    match statement:
        case ir.Apply(op=op, operands=operands):
            yield Need(ids.op_id(op, operands[-1].dtype), f"`{op}` on {operands[-1].dtype}", span)
        case ir.Atomic(op=op, result=result):
            yield Need(ids.atomic_id(op, result.dtype), f"atomic `{op}` on {result.dtype}", span)
        case ir.Allocate():
            yield Need(ids.PRIVATE_ARRAY, "private arrays", span)
            yield _dtype(statement.array.dtype, span)
        case ir.Check():
            if statement.kind == "assertion":
                yield Need(ids.ASSERT, "assertions", span)
        case ir.Print():
            if not statement.traces:
                yield Need(ids.PRINT, "printing", span)
        case ir.If():
            yield Need(ids.BRANCH, "branches", span)
        case ir.Loop():
            if statement.counter is not None:
                yield Need(ids.COUNTED_LOOP, "counted loops", span)
            if statement.until is not None:
                yield Need(ids.CONDITIONAL_LOOP, "loops that end on a condition", span)
        case ir.Position() | ir.Extent() | ir.Load() | ir.Store() | ir.Barrier() | ir.Combine() | ir.Shuffle():
            pass
        case _:
            assert_never(statement)


def specialisation_for(
    backend_id: str, capabilities: Capabilities, exact: bool, options: Mapping[str, object]
) -> Specialisation:
    """The specialisation that suits any launch, with a value for every option that the backend declares."""
    if not isinstance(exact, bool):
        raise PluginError(f"`exact` must be True or False, not {exact!r}")
    values = dict(capabilities.options)
    for name, value in options.items():
        if name not in values:
            known, hint = ", ".join(sorted(values)) or "none", did_you_mean(name, values) or ""
            raise PluginError(f"the backend `{backend_id}` has no option `{name}`. Available: {known}. {hint}".rstrip())
        subject = f"the option `{name}` of the backend `{backend_id}`"
        values[name] = _option(subject, values[name], capabilities.least_options.get(name), value)
        if name in capabilities.choices and value not in capabilities.choices[name]:
            raise PluginError(f"{subject} is one of {', '.join(map(repr, capabilities.choices[name]))}, not {value!r}")
    return Specialisation(exact, tuple(sorted(values.items())))


def lowered(backend_id: str, backend: Backend, kernel: CheckedKernel, specialisation: Specialisation) -> Artifacts:
    """A backend's artifacts, once they are seen to be well formed. Hosts find the backend by the id in them."""
    return _well_formed(backend_id, backend.lower(kernel, specialisation))


def alternatives(
    backend_id: str, backend: Tunable, kernel: CheckedKernel, specialisation: Specialisation
) -> list[Artifacts]:
    """The distinct ways to lower a kernel, the default first."""
    distinct = dict.fromkeys(_well_formed(backend_id, each) for each in backend.alternatives(kernel, specialisation))
    if not distinct:
        raise PluginError(f"the backend `{backend_id}` gave no alternatives, not even its default")
    return list(distinct)


def _well_formed(backend_id: str, artifacts: object) -> Artifacts:
    if not isinstance(artifacts, Artifacts):
        raise PluginError(f"the backend `{backend_id}` gave {type(artifacts).__name__} in place of Artifacts")
    if not isinstance(artifacts.modules, tuple) or not all(
        isinstance(module, Artifact) and isinstance(module.content, bytes) for module in artifacts.modules
    ):
        raise PluginError(f"the backend `{backend_id}` must give its modules as a tuple, each an Artifact of bytes")
    return replace(artifacts, backend=backend_id)


def _option(subject: str, default: Option, least: float | None, value: object) -> Option:
    accepted = (int, float) if isinstance(default, float) else type(default)
    if not isinstance(value, accepted) or isinstance(value, bool) != isinstance(default, bool):
        raise PluginError(f"{subject} takes a value of type {type(default).__name__}, not {value!r}")
    if least is not None and not isinstance(value, str) and value < least:
        raise PluginError(f"{subject} must be at least {least}, not {value!r}")
    return float(value) if isinstance(default, float) else value
