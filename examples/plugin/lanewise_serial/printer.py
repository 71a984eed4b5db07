"""Prints the IR as a Python function. No name or text of the user's appears in it, so none can be taken for code."""

from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent

from lanewise.core import ir
from lanewise.core.dtypes import DType
from lanewise.core.ops import OPS, Composer

_INFIX = {"add": "+", "sub": "-", "mul": "*", "and": "&", "or": "|", "xor": "^"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}

# Each result is then converted to its dtype. The capabilities are derived from these two tables.
SPELLINGS = {
    **{op: f"{{0}} {symbol} {{1}}" for op, symbol in (_INFIX | _COMPARISONS).items()},
    "cast": "{0}",
    "neg": "-{0}",
    "abs": "abs({0})",
    "not": "{0} ^ {ones}",
    "min": "{0} if {0} < {1} or {0} != {0} else {1}",
    "max": "{0} if {0} > {1} or {0} != {0} else {1}",
    "select": "{1} if {0} else {2}",
    "shl": "{0} << {1} % 32",
    "shr": "{0} >> {1} % 32",
    "div": "divide({0}, {1})",
    "trunc_div": "quotient({0}, {1})",
    "trunc_mod": "remainder({0}, {1})",
    "floor": "whole({0})",
    "sqrt": "math.sqrt({0}) if {0} >= 0 else math.nan",
    "copysign": "math.copysign({0}, {1})",
}
ATOMICS = ("add", "min", "max")


class Printer:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self._tensors = {tensor.name: f"t{number}" for number, tensor in enumerate(kernel.tensors)}
        self._sites = {id(statement): site for site, statement in enumerate(ir.walk(kernel.body))}

    def source(self) -> str:
        scalars = (_operand(scalar.var) for scalar in self._kernel.scalars)
        parameters = ", ".join(["global_id", "grid_size", *self._tensors.values(), *scalars])
        return f"def run({parameters}):\n{self._block(self._kernel.body)}\n"

    def _block(self, block: ir.Block, *last: str) -> str:
        lines = [line for statement in block.statements for line in self._statement(statement)]
        return indent("\n".join([*lines, *filter(None, last)]) or "pass", "    ")

    def _statement(self, statement: ir.Statement) -> Iterator[str]:
        match statement:
            case ir.Apply(result, op, operands):
                yield f"{_operand(result)} = {_applied(op, result.dtype, operands[-1].dtype, map(_operand, operands))}"
            case ir.Position(result, query, axis):
                yield f"{_operand(result)} = {query}[{axis}]"
            case ir.Extent(result, array, dimension):
                yield f"{_operand(result)} = {self._tensors[array]}.shape[{dimension}]"
            case ir.Load(result):
                yield f"{_operand(result)} = {self._access('load', statement)}"
            case ir.Store(value=value):
                yield self._access("store", statement, _operand(value))
            case ir.Atomic(old, op, operands=operands):
                yield f"{_operand(old)} = {self._access('load', statement)}"
                new = _applied(op, old.dtype, old.dtype, map(_operand, [old, *operands]))
                yield self._access("store", statement, new)
            case ir.Check(condition=condition):
                yield f"if not {_operand(condition)}: raise Fault({self._sites[id(statement)]})"
            case ir.If(results, condition, then, otherwise):
                yield f"if {_operand(condition)}:\n{self._block(then, _assigned(results, then.yields))}"
                yield f"else:\n{self._block(otherwise, _assigned(results, otherwise.yields))}"
            case ir.Loop():
                yield from filter(None, self._loop(statement))
            case _:
                raise AssertionError("negotiation refuses whatever the backend does not claim")

    def _loop(self, loop: ir.Loop) -> Iterator[str]:
        yield _assigned(loop.carried, loop.initial)
        if counter := loop.counter:
            index, start, stop, step = map(_operand, [counter.index, counter.start, counter.stop, counter.step])
            yield f"for {index} in range({start}, {stop}, {step}) if {step} else ():"
        else:
            yield "while True:"
        # The condition may be a carried variable, so it is read before those change.
        ending = [f"done = {_operand(loop.until)}", "if done: break"] if loop.until else ["", ""]
        yield self._block(loop.body, ending[0], _assigned(loop.carried, loop.body.yields), ending[1])
        yield _assigned(loop.results, loop.carried)

    def _access(self, method: str, access: ir.Access, *value: str) -> str:
        arguments = [str(self._sites[id(access)]), f"[{', '.join(map(_operand, access.index))}]", *value]
        return f"{self._tensors[access.array]}.{method}({', '.join(arguments)})"


def _operand(operand: ir.Operand) -> str:
    if isinstance(operand, ir.Var):
        return f"v{operand.id}"
    return f"float({operand.text!r})" if operand.dtype.is_float else f"({operand.text})"


def _assigned(variables: Sequence[ir.Var], values: Sequence[ir.Operand]) -> str:
    return f"{', '.join(map(_operand, variables))} = {', '.join(map(_operand, values))}" if variables else ""


def _applied(op: str, result: DType, dtype: DType, operands: Iterable[str]) -> str:
    """A row with no spelling is composed of those that have one, as the op table says."""
    if op in SPELLINGS:
        return f"{result}({SPELLINGS[op].format(*operands, ones=1 if dtype is DType.BOOL else -1)})"
    composer = Composer[str](
        dtype,
        lambda part, on, texts: _applied(part, OPS[part].result_of(on), on, texts),
        lambda on, value: _operand(ir.Const.of(on, value)),
    )
    composition = OPS[op].composition
    assert composition, f"{op} is neither spelled nor composed"
    return str(composition(composer, *operands))
