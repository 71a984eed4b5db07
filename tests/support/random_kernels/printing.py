"""Prints a program in either language. Each statement has the same line number in both."""

import ast
import copy
import re
from collections import Counter

from support.random_kernels.tree import DTYPES

_NAMES = ", ".join(dtype for dtype in DTYPES if dtype != "bool")


def source(program, language):
    return "\n".join({"python": _python, "typescript": _typescript}[language](program)) + "\n"


def _dimension_names(program):
    return sorted({d for parameter in program.parameters.values() for d in parameter.dimensions if isinstance(d, str)})


def _indented(lines):
    return ["    " + line for line in lines]


# Python

_IN_PYTHON = {
    "remainder": "({0}) - int(({0}) / ({1})) * ({1})",
    "shift_in_zeros": "int32(uint32({0}) >> {1})",
    "round_half_up": "math.floor(({0}) + 0.5)",
}


class _SpellInPython(ast.NodeTransformer):
    def visit_Call(self, call):
        self.generic_visit(call)
        spelling = _IN_PYTHON.get(ast.unparse(call.func))
        return ast.parse(spelling.format(*map(ast.unparse, call.args)), mode="eval").body if spelling else call


def _python(program):
    def body(function):
        return _indented(line for statement in function.body for line in ast.unparse(statement).splitlines())

    def annotation(dtype, dimensions):
        return f"Tensor[{dtype}, {', '.join(str(d or 'int') for d in dimensions)}]" if dimensions else dtype

    *helpers, kernel = _SpellInPython().visit(copy.deepcopy(program.tree)).body
    yield "import math"
    yield f"from lanewise import Tensor, device, gpu, kernel, {_NAMES}"
    for helper in helpers:
        yield from ("@device", f"def {helper.name}({ast.unparse(helper.args)}):", *body(helper))
    generics = ", ".join(_dimension_names(program))
    parameters = ", ".join(f"{name}: {annotation(*parameter)}" for name, parameter in program.parameters.items())
    yield f"@kernel(block={program.block})" if program.block else "@kernel"
    yield f"def {kernel.name}{generics and f'[{generics}]'}({parameters}):"
    yield from body(kernel)


# TypeScript

_SIGNS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.BitXor: "^",
    ast.And: "&&",
    ast.Or: "||",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "===",
    ast.NotEq: "!==",
    ast.USub: "-",
    ast.Invert: "~",
    ast.Not: "!",
}
_IN_TYPESCRIPT = {
    "remainder": "({0} % {1})",
    "shift_in_zeros": "({0} >>> {1})",
    "round_half_up": "int32(Math.round({0}))",
    "round": "int32(gpu.round({0}))",
    "math.floor": "int32(Math.floor({0}))",
    "math.ceil": "int32(Math.ceil({0}))",
    "math.sqrt": "Math.sqrt({0})",
    "int": "({0} | 0)",
    "abs": "Math.abs({0})",
    "min": "Math.min({0}, {1})",
    "max": "Math.max({0}, {1})",
}


def _typescript(program):
    def annotation(dtype, dimensions):
        dtype = "boolean" if dtype == "bool" else dtype
        return f"Tensor<{dtype}, [{', '.join(str(d or 'number') for d in dimensions)}]>" if dimensions else dtype

    *helpers, kernel = program.tree.body
    yield 'import type { Tensor } from "lanewise";'
    yield f'import {{ bool, device, gpu, kernel, {_NAMES} }} from "lanewise";'
    for helper in helpers:
        yield f"const {helper.name} = device("
        yield from _Function(helper).lines(f"({ast.unparse(helper.args)}) =>", ");")
    generics = ", ".join(f"{name} extends number" for name in _dimension_names(program))
    parameters = ", ".join(f"{name}: {annotation(*parameter)}" for name, parameter in program.parameters.items())
    options = f", {{ block: {list(program.block)} }}" if program.block else ""
    yield f"export const {kernel.name} = kernel("
    yield from _Function(kernel).lines(f"function {generics and f'<{generics}>'}({parameters})", f"{options});")


def _stored(tree):
    return [node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]


class _Function:
    """A variable is declared where it is first set, so the tree must not use it outside that block."""

    def __init__(self, function):
        self._function = function
        self._stores = Counter(_stored(function))
        self._declared = {argument.arg for argument in function.args.args}

    def lines(self, header, ending):
        *lines, last = self._block(header, self._function.body)
        return [*lines, last + ending]

    def _block(self, header, statements):
        """A closing brace has no line of its own, since Python has no such line."""
        outer = set(self._declared)
        *lines, last = _indented(line for statement in statements for line in self._statement(statement))
        self._declared = outer
        return [f"{header} {{", *lines, f"{last} }}"]

    def _statement(self, statement):
        match statement:
            case ast.Assign([target], value):
                new = set(_stored(target)) - self._declared
                self._declared |= new
                keyword = "" if not new else "const " if all(self._stores[name] == 1 for name in new) else "let "
                return [f"{keyword}{_expression(target)} = {_expression(value)};"]
            case ast.AugAssign(target, op, value):
                return [f"{_expression(target)} {_SIGNS[type(op)]}= {_expression(value)};"]
            case ast.If(test, body, otherwise):
                lines = self._block(f"if ({_expression(test)})", body)
                if len(otherwise) == 1 and isinstance(otherwise[0], ast.If):
                    first, *rest = self._statement(otherwise[0])
                    return [*lines, f"else {first}", *rest]
                return lines + self._block("else", otherwise) if otherwise else lines
            case ast.For(ast.Name(k), ast.Call(args=bounds), body):
                # TypeScript evaluates the stop in each iteration, so the body must not change it.
                bounds = list(map(_expression, bounds))
                start, stop, step = [*bounds, "1"][:3] if len(bounds) > 1 else ("0", *bounds, "1")
                test = f"{k} {'>' if step.startswith('(-') else '<'} {stop}"
                return self._block(
                    f"for (let {k} = {start}; {test}; {k}{'++' if step == '1' else f' += {step}'})", body
                )
            case ast.While(test, body):
                return self._block(f"while ({_expression(test)})", body)
            case ast.Return(value) if value:
                return [f"return {_expression(value)};"]
            case ast.Expr(value):
                return [f"{_expression(value)};"]
            case ast.Break() | ast.Continue() | ast.Return():
                return [f"{ast.unparse(statement)};"]
        raise ValueError(f"no TypeScript for {ast.dump(statement)}")


def _expression(node):
    match node:
        case ast.Name() | ast.Constant():
            return ast.unparse(node)
        case ast.Attribute(owner, name):
            return f"{_expression(owner)}.{re.sub('_(.)', lambda letter: letter[1].upper(), name)}"
        case ast.Tuple(items):
            return f"[{', '.join(map(_expression, items))}]"
        case ast.Subscript(array, index):
            parts = index.elts if isinstance(index, ast.Tuple) else [index]
            return _expression(array) + "".join(f"[{_expression(part)}]" for part in parts)
        case ast.BinOp(left, ast.FloorDiv(), right):
            return f"Math.floor({_expression(left)} / {_expression(right)})"
        case ast.BinOp(left, ast.Mod(), right):
            return "(({0} % {1} + {1}) % {1})".format(_expression(left), _expression(right))
        case ast.BinOp(left, op, right):
            return f"({_expression(left)} {_SIGNS[type(op)]} {_expression(right)})"
        case ast.UnaryOp(op, operand):
            return f"({_SIGNS[type(op)]}{_expression(operand)})"
        case ast.BoolOp(op, operands):
            return f"({f' {_SIGNS[type(op)]} '.join(map(_expression, operands))})"
        case ast.Compare(left, ops, others):
            sides = list(map(_expression, (left, *others)))
            return f"({' && '.join(f'{sides[n]} {_SIGNS[type(op)]} {sides[n + 1]}' for n, op in enumerate(ops))})"
        case ast.IfExp(test, then, otherwise):
            return f"({_expression(test)} ? {_expression(then)} : {_expression(otherwise)})"
        case ast.Call(function, operands):
            operands, spelling = list(map(_expression, operands)), _IN_TYPESCRIPT.get(ast.unparse(function))
            return spelling.format(*operands) if spelling else f"{_expression(function)}({', '.join(operands)})"
    raise ValueError(f"no TypeScript for {ast.dump(node)}")
