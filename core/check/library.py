"""The intrinsics, applied to values: dispatch, and those that are neither arithmetic nor memory."""

from collections.abc import Iterator, Sequence

from lanewise.core import ir
from lanewise.core.catalogue import Problem
from lanewise.core.check import blocks, collectives, memory
from lanewise.core.check.arithmetic import compare, operate
from lanewise.core.check.context import Site
from lanewise.core.check.conversions import as_number, constant_integer, convert, mismatch, truth, typed, widened
from lanewise.core.check.values import (
    NOTHING,
    POISON,
    Choice,
    Constant,
    Items,
    Scalar,
    Untyped,
    Value,
    View,
    Words,
    describe,
    is_float,
    is_poisoned,
    joined,
    undecided,
)
from lanewise.core.dtypes import DType, Kind, integer_dtype
from lanewise.core.intrinsics import COOPERATIVE, GPU, INTRINSICS, MEETINGS


def check_usage(at: Site, intrinsic: str, count: int) -> None:
    if intrinsic not in INTRINSICS:
        raise at.refusal(Problem.UNKNOWN_NAME, f"there is no operation `{intrinsic}`")
    if intrinsic in COOPERATIVE:
        at.context.team.is_cooperative |= not at.context.rehearsing
    least, most = INTRINSICS[intrinsic]
    if count < least or (most is not None and count > most):
        wanted = f"{least} or more" if most is None else f"{least}" if least == most else f"{least} to {most}"
        name = f"`{intrinsic}`" if intrinsic in GPU else "this"
        raise at.refusal(Problem.BAD_ARGUMENTS, f"{name} takes {wanted} argument{'s' * (most != 1)}, not {count}")


def apply_intrinsic(at: Site, intrinsic: str, arguments: Sequence[Value]) -> Value:
    if intrinsic in ("print", "assert") or (intrinsic.startswith("atomic_") and memory.may_be_tensor(arguments[0])):
        at.context.note_effect()
    if intrinsic == "meta":
        return _meta(at, *arguments)
    if any(map(is_poisoned, arguments)):
        return POISON
    match intrinsic, arguments:
        case _, [axis] if intrinsic in blocks.QUERIES:
            return blocks.query(at, intrinsic, axis)
        case "lane_id", _:
            block = at.context.team.consult()
            return Scalar(blocks.lane(at, block)) if block else POISON
        case _ if intrinsic in MEETINGS:
            result = collectives.meet(at, intrinsic, arguments)
            at.note(*(["passed the barrier"] if result is NOTHING else [f"{intrinsic} gave ", result]))
            return result
        case "shape", [array]:
            return memory.shape(at, memory.as_view(at, array))
        case "dim", [array, dimension]:
            return memory.item(at, memory.shape(at, memory.as_view(at, array)), dimension)
        case "length", [Items(items)]:
            return Constant(len(items))
        case "length", [View() as array]:
            return memory.shape(at, array).items[0]
        case "length", [other]:
            raise mismatch(at, "a tensor or a tuple", other)
        case "size", [array]:
            return memory.size(at, memory.as_view(at, array))
        case "is_among", [value, options]:
            return _is_among(at, value, options)
        case "bitcast", [value, dtype]:
            return _bitcast(at, value, as_dtype(at, dtype))
        case "print", _:
            parts = [part for value in arguments for part in (" ", *printed(at, value))]
            at.builder.emit(ir.Print(joined(parts[1:]), at.span))
            return NOTHING
        case "assert", [condition, *message]:
            at.check(truth(at, condition), _message(at, *message))
            return NOTHING
        case _, [array, index, *values] if intrinsic.startswith("atomic_"):
            return memory.atomic(at, intrinsic.removeprefix("atomic_"), array, index, values)
        case "min" | "max", [Items(items)] if items:
            arguments = items
    return _arithmetic(at, intrinsic, arguments)


def _arithmetic(at: Site, intrinsic: str, arguments: Sequence[Value]) -> Value:
    numbers = [as_number(at, argument) for argument in arguments]
    result = operate(at, intrinsic, numbers)
    is_default = isinstance(result, Scalar) and result.dtype in (DType.INT32, DType.FLOAT32)
    if at.context.rehearsing and is_default and all(isinstance(number, Untyped) for number in numbers):
        # `n = 0` and `n += 1` say nothing yet about how wide `n` is, or whether it is signed.
        return undecided(0.5 if is_float(result) else 0)
    return result


def _is_among(at: Site, value: Value, options: Value) -> Scalar:
    if not isinstance(options, Items):
        message = f"only a tuple can be searched, and this is {describe(options)}"
        raise at.refusal(Problem.TYPE_MISMATCH, message, "Compare the elements in a loop.")
    at.context.budget.spend(len(options.items), at.span)
    number = as_number(at, value)
    found: ir.Operand = ir.FALSE
    for option in options.items:
        found = at.apply("or", found, compare(at, "eq", number, as_number(at, option)))
    return Scalar(found)


def as_dtype(at: Site, value: Value) -> DType:
    if not isinstance(value, DType):
        raise mismatch(at, "a scalar type", value)
    return value


def _meta(at: Site, label: Value, default: Value | None = None) -> Value:
    match label:
        case Words(parts=(str() as name,)):
            pass
        case _ if label is POISON:
            return POISON
        case _:
            raise at.refusal(Problem.BAD_ARGUMENTS, "gpu.meta takes a name in quotes", 'Write gpu.meta("TILE").')
    context = at.context
    fallback = None if default is None or default is POISON else constant_integer(at, default, "a default")
    if context.meta_defaults.get(name) is None or (fallback is not None and not context.rehearsing):
        context.meta_defaults[name] = fallback
    if context.meta is None:
        return POISON
    value = context.meta.get(name, fallback)
    if value is None and default is None:
        raise at.refusal(Problem.MISSING_META, f"`{name}` has no default, and was given no value")
    return POISON if value is None else Constant(int(value))


def _bitcast(at: Site, value: Value, dtype: DType) -> Scalar:
    number = as_number(at, value)
    if isinstance(number, Scalar):
        is_narrow = number.narrow and number.narrow.bits == dtype.bits
        source = at.cast(number.operand, number.narrow) if number.narrow and is_narrow else number.operand
    elif is_float(number):
        source = convert(at, number, {16: DType.FLOAT16, 64: DType.FLOAT64}.get(dtype.bits, DType.FLOAT32))
    else:
        is_negative = isinstance(number, Choice) or number.value < 0
        source = convert(at, number, integer_dtype(dtype.bits, signed=is_negative))
    if source.dtype.bits != dtype.bits or Kind.BOOL in (source.dtype.kind, dtype.kind):
        message = f"the bits of {source.dtype} cannot be read as {dtype}"
        raise at.refusal(
            Problem.TYPE_MISMATCH, message, "Both types must be numbers of one width; cast the value first."
        )
    return widened(at, source if source.dtype is dtype else at.builder.pure("bitcast", [source], dtype, at.span))


def printed(at: Site, value: Value) -> Iterator[str | ir.Operand]:
    match value:
        case Words():
            yield from value.parts
        case Constant(value=int()):
            yield str(value.value)
        case DType():
            yield str(value)
        case Items():
            yield "("
            yield from [part for item in value.items for part in (", ", *printed(at, item))][1:]
            yield ")"
        case View():
            raise at.refusal(Problem.TYPE_MISMATCH, "a whole array cannot be printed", "Print its elements.")
        case _:
            yield typed(at, as_number(at, value)).operand


def _message(at: Site, value: Value | None = None) -> str:
    """A fault holds only fixed text, so a run-time value shows as its name."""
    if value is None:
        return "assertion failed"
    return "".join(
        part
        if isinstance(part, str)
        else part.text
        if isinstance(part, ir.Const)
        else f"{{{at.builder.names.get(part.id, '...')}}}"
        for part in printed(at, value)
    )
