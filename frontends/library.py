"""What the names of the library mean, in the parts that both languages share."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from functools import cached_property, lru_cache

from msgspec import Struct

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.core.diagnostics import did_you_mean
from lanewise.core.dtypes import DType
from lanewise.core.intrinsics import GPU, INTRINSICS, Arity
from lanewise.core.ir import WARP
from lanewise.core.source import Span

PI = "3.141592653589793238462643383279502884197"
E = "2.718281828459045235360287471352662497757"

_GPU = "lanewise.gpu"
# What CUDA, Numba and WGSL call each function, folded. The nearest spelling would often be the wrong function.
_ELSEWHERE = {
    "globalid": "grid globalinvocationid",
    "localid": "threadidx threadid localinvocationid",
    "blockid": "blockidx workgroupid",
    "blocksize": "blockdim workgroupsize",
    "blockcount": "griddim numworkgroups",
    "barrier": "syncthreads syncwarp workgroupbarrier storagebarrier",
    "shuffle": "shfl shflsync subgroupshuffle",
    "shuffleup": "shflup shflupsync subgroupshuffleup",
    "shuffledown": "shfldown shfldownsync subgroupshuffledown",
    "shufflexor": "shflxor shflxorsync subgroupshufflexor",
    "warpany": "anysync subgroupany",
    "warpall": "allsync subgroupall",
    "warpreducesum": "subgroupadd",
}
_RENAMED = {theirs: ours for ours, names in _ELSEWHERE.items() for theirs in names.split()}
_WARP_FACTS = ("warpsize", "warpid", "subgroupsize", "subgroupid")


class Role(Enum):
    """A name that the readers treat in a way of its own."""

    KERNEL = auto()
    DEVICE = auto()
    LOAD = auto()
    NAMESPACE = auto()
    RANGE = auto()
    TENSOR = auto()
    INDEX = auto()
    TUPLE = auto()
    LITERAL = auto()
    QUALIFIER = auto()  # wraps a type and changes nothing
    TYPE_ALIAS = auto()
    TYPE_VARIABLE = auto()


class Builtin(Struct, frozen=True):
    """A library function. `build` takes the span of the call and its arguments."""

    arity: Arity
    build: Callable[..., facts.Expression]
    intrinsic: str | None = None


class Value(Struct, frozen=True):
    text: str


class Scalar(Struct, frozen=True):
    """`loose` marks the language's own `int` or `number`, which as a dimension or a bound means "any"."""

    dtype: DType
    loose: bool = False


class Refusal(Struct, frozen=True):
    """`message` may hold `{name}`, for the name as the user spelled it."""

    problem: Problem
    message: str
    help: str | None = None


def unsupported(message: str, help: str) -> Refusal:
    return Refusal(Problem.UNSUPPORTED_SYNTAX, message, help)


Meaning = Role | Builtin | Value | Scalar | Refusal


class Dialect(Struct, frozen=True, dict=True):
    """One language's spellings. `meanings` is keyed by module and path, joined by dots."""

    builtins: str
    meanings: Mapping[str, Meaning]
    synonyms: Mapping[str, str]
    any_extent: str
    tensor_example: str
    brackets_dimensions: bool

    def meaning(self, module: str, path: tuple[str, ...]) -> Meaning | None:
        """None for what is not the library's, which is left for the checker to follow."""
        name = ".".join((self.synonyms.get(module, module), *path))
        if name in self.meanings:
            return self.meanings[name]
        namespace, _, member = name.rpartition(".")
        if name.startswith(f"{_GPU}."):  # as in `gpu.shared.array`
            namespace, member = _GPU, name.removeprefix(f"{_GPU}.")
        if self.meanings.get(namespace) is not Role.NAMESPACE:
            return None
        help = _suggestion(member[:80], self.members.get(namespace, ()))
        return Refusal(Problem.UNKNOWN_NAME, "`{name}` is not part of the kernel language", help)

    @cached_property
    def members(self) -> dict[str, tuple[str, ...]]:
        """The names that each module or namespace has."""
        found: dict[str, tuple[str, ...]] = {}
        for name in self.meanings:
            namespace, _, member = name.rpartition(".")
            found[namespace] = (*found.get(namespace, ()), member)
        return found


@lru_cache(maxsize=64)
def _suggestion(member: str, known: tuple[str, ...]) -> str:
    """A name that differs only in its casing style, or in the toolkit that it is from, is the best guess."""
    whole, first = _folded(member.replace(".", "")), _folded(member.partition(".")[0])
    if whole in _WARP_FACTS:
        return f"A warp is {WARP} threads. Divide a thread's number by that to find its warp."
    same = [name for name in known if _folded(name) in (whole, _RENAMED.get(first, first))]
    guess = f"Did you mean `{same[0]}`?" if same else did_you_mean(member, known)
    return guess or "Build it from the functions on `gpu`, in a device function."


def _folded(name: str) -> str:
    return name.replace("_", "").lower()


def intrinsic(name: str) -> Builtin:
    return Builtin(INTRINSICS[name], lambda span, *arguments: facts.Call(span, name, arguments), name)


def composed(count: int, build: Callable[..., facts.Expression]) -> Builtin:
    return Builtin(Arity(count, count), build)


def same_named(names: str) -> dict[str, Meaning]:
    return {name: intrinsic(name) for name in names.split()}


def each(names: str, meaning: Meaning) -> dict[str, Meaning]:
    return dict.fromkeys(names.split(), meaning)


def within(module: str, members: Mapping[str, Meaning]) -> dict[str, Meaning]:
    return {f"{module}.{name}": meaning for name, meaning in members.items()}


def namespace(module: str, members: Mapping[str, Meaning]) -> dict[str, Meaning]:
    """A module whose every usable member is listed, so that any other is a mistake."""
    return {module: Role.NAMESPACE, **within(module, members)}


def cast(span: Span, dtype: DType, value: facts.Expression) -> facts.Cast:
    return facts.Cast(span, facts.ScalarType(span, dtype), value)


def rewritten(rewrite: str) -> Refusal:
    return Refusal(Problem.UNMARKED_CALL, "`{name}` is not available in a kernel", f"Write {rewrite}.")


def lanewise_names(spell: Callable[[str], str]) -> dict[str, Meaning]:
    """`spell` turns the snake case of a member of `gpu` into the language's own."""
    roles = {
        "kernel": Role.KERNEL,
        "device": Role.DEVICE,
        "load": Role.LOAD,
        "Tensor": Role.TENSOR,
        "Index": Role.INDEX,
    }
    return {
        **namespace("lanewise", {**roles, **DTYPES}),
        **namespace("lanewise.gpu", {spell(name): intrinsic(name) for name in GPU}),
    }


DTYPES: dict[str, Meaning] = {dtype.value: Scalar(dtype) for dtype in DType}

IS_FINITE = composed(
    1, lambda span, x: facts.Compare(span, ("lt",), (facts.Call(span, "abs", (x,)), facts.Number(span, "inf")))
)

COMMON_MATH: dict[str, Meaning] = {
    **same_named("sin cos tan asin acos atan atan2 sinh cosh tanh exp expm1 log log2 log10 log1p sqrt hypot"),
    "cbrt": rewritten("gpu.sign(x) * gpu.abs(x) ** (1 / 3)"),
    "asinh": rewritten("log(x + sqrt(x * x + 1))"),
    "acosh": rewritten("log(x + sqrt(x * x - 1))"),
    "atanh": rewritten("0.5 * log1p(2 * x / (1 - x))"),
}

ALLOCATES = Refusal(Problem.ALLOCATION, "`{name}` needs allocated memory, which a thread does not have")
ANY = Refusal(Problem.ANY_TYPE, "`{name}` does not say what the value is")
CALLABLE = Refusal(Problem.CLOSURE, "a function cannot be a value in a kernel", "Call a device function by its name.")
OBJECT = Refusal(Problem.OBJECT, "a kernel cannot use objects such as `{name}`")
STRING = Refusal(Problem.STRING, "a kernel cannot hold or make strings")
SUSPENDS = Refusal(Problem.ASYNC, "a thread cannot be suspended, so a kernel cannot use `{name}`")
REFERENCE = Refusal(Problem.REFERENCE_TYPE, "`{name}` is a reference or pointer type")
