"""The IR as text for people. It has no spans or ids, so kernels that do the same thing print the same."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import assert_never

from lanewise.core import ir
from lanewise.core.dtypes import DType


def kernel_text(kernel: ir.Kernel) -> str:
    return Printer(kernel).text()


class Printer:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self._labels: dict[ir.Var, str] = {}
        self._uses: Counter[str] = Counter()
        self._names = kernel.names | {scalar.var.id: scalar.name for scalar in kernel.scalars}
        self._lines: list[str] = []

    def text(self) -> str:
        kernel = self._kernel
        parameters = (_array(p) if isinstance(p, ir.Array) else self._defined([p.var]) for p in kernel.parameters)
        self._line(0, f"kernel {kernel.name}({', '.join(parameters)}) {{")
        if kernel.block:
            self._line(1, f"{'cooperative ' * kernel.cooperative}block {', '.join(map(str, kernel.block))}")
        for array in kernel.shared:
            self._line(1, f"shared {_array(array)}")
        if kernel.traced:
            self._line(1, f"traced {', '.join(map(str, kernel.traced))}")
        formulas = [("require", formula) for formula in kernel.requirements]
        for keyword, formula in formulas + ([("launch", kernel.grid)] if kernel.grid else []):
            self._line(1, f"{keyword} {{")
            self._block(formula.block, 2)
            self._line(1, "}")
        self._body()
        self._line(0, "}")
        return "\n".join(self._lines)

    def _body(self) -> None:
        self._block(self._kernel.body, 1)

    def _line(self, depth: int, text: str) -> None:
        self._lines.append("  " * depth + text)

    def _operand(self, operand: ir.Operand) -> str:
        if isinstance(operand, ir.Const):
            return _constant(operand)
        if operand not in self._labels:
            name = self._names.get(operand.id, "")
            count = self._uses[name]
            self._uses[name] += 1
            self._labels[operand] = f"%{count}" if not name else f"%{name}.{count}" if count else f"%{name}"
        return self._labels[operand]

    def _operands(self, operands: Iterable[ir.Operand]) -> str:
        return ", ".join(map(self._operand, operands))

    def _defined(self, variables: Iterable[ir.Var]) -> str:
        return ", ".join(f"{self._operand(var)}: {var.dtype}" for var in variables)

    def _block(self, block: ir.Block, depth: int) -> None:
        for statement in block.statements:
            self._statement(statement, depth)
        if block.yields:
            self._line(depth, f"yield {self._operands(block.yields)}")

    def _statement(self, statement: ir.Statement, depth: int) -> None:
        results = self._defined(ir.results(statement))
        self._line(depth, (f"{results} = " if results else "") + self._head(statement))
        if isinstance(statement, ir.If):
            self._block(statement.then, depth + 1)
            if statement.otherwise.statements or statement.otherwise.yields:
                self._line(depth, "} else {")
                self._block(statement.otherwise, depth + 1)
            self._line(depth, "}")
        elif isinstance(statement, ir.Loop):
            self._block(statement.body, depth + 1)
            self._line(depth, "}" + (f" until {self._operand(statement.until)}" if statement.until else ""))

    def _head(self, statement: ir.Statement) -> str:
        match statement:
            case ir.Apply():
                return f"{statement.op} {self._operands(statement.operands)}"
            case ir.Position():
                return f"{statement.query} {statement.axis}"
            case ir.Extent():
                return f"extent {statement.array}, {statement.dimension}"
            case ir.Allocate():
                return f"allocate {_array(statement.array)}"
            case ir.Load():
                return f"load {self._element(statement)}"
            case ir.Store():
                return f"store {self._element(statement)}, {self._operand(statement.value)}"
            case ir.Atomic():
                return f"atomic_{statement.op} {self._element(statement)}, {self._operands(statement.operands)}"
            case ir.Check():
                return f"check {statement.kind} {self._operand(statement.condition)}, {_quoted(statement.message)}"
            case ir.Print():
                parts = (_quoted(part) if isinstance(part, str) else self._operand(part) for part in statement.parts)
                return f"{'trace' if statement.traces else 'print'} {', '.join(parts)}".rstrip()
            case ir.Barrier():
                return "barrier"
            case ir.Combine():
                how = "scan" if statement.scan else "reduce"
                return f"{statement.scope}_{how} {statement.op} {self._operand(statement.value)}"
            case ir.Shuffle():
                return f"shuffle {self._operands(ir.operands(statement))}"
            case ir.If():
                return f"if {self._operand(statement.condition)} {{"
            case ir.Loop():
                return self._loop_head(statement)
            case _:
                assert_never(statement)

    def _element(self, access: ir.Access) -> str:
        return f"{access.array}[{self._operands(access.index)}]"

    def _loop_head(self, loop: ir.Loop) -> str:
        words = ["loop"]
        if counter := loop.counter:
            start, stop, step = map(self._operand, counter.bounds)
            words.append(f"{self._defined([counter.index])} from {start} to {stop} by {step}")
        if loop.carried:
            pairs = zip(loop.carried, loop.initial, strict=True)
            words.append("carrying " + ", ".join(f"{self._operand(var)} = {self._operand(x)}" for var, x in pairs))
        return " ".join([*words, "{"])


def _constant(constant: ir.Const) -> str:
    """The two default types go unsaid."""
    if constant.dtype is DType.BOOL:
        return "true" if constant.value else "false"
    return constant.text if constant.dtype in (DType.INT32, DType.FLOAT32) else f"{constant.dtype}({constant.text})"


def _array(array: ir.Array) -> str:
    dimensions = ", ".join("?" if dimension is None else str(dimension) for dimension in array.dimensions)
    demands = (f" on {array.device}" if array.device else "") + (" contiguous" if array.contiguous else "")
    return f"{array.name}: {array.dtype}[{dimensions}]{demands}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())
