"""Prints a module of thread code in a dialect."""

import math
import re
import struct
from collections.abc import Iterator
from itertools import count
from textwrap import indent
from typing import assert_never

from lanewise.backends.cfamily.dialect import Dialect
from lanewise.backends.mentions import definitions_for
from lanewise.backends.names import Names
from lanewise.backends.simt import code
from lanewise.backends.simt.code import Body, Memory
from lanewise.backends.simt.numbers import unsigned
from lanewise.core.dtypes import DType, Kind
from lanewise.core.ir import Const, Operand, Var
from lanewise.core.launch.manifest import FORMATS

_INDENT = "  "
_LONGEST_NAME = 32  # PoCL names a file after the kernel, and a letter that is not ASCII takes up to six
_DEFINED = re.compile(r"^(?!//).*?(\w+)\(", re.MULTILINE)
_LEAST_NORMAL = {DType.FLOAT32: 2.0**-126, DType.FLOAT64: 2.0**-1022}


def print_module(module: code.Module, dialect: Dialect, *, fuses: bool) -> tuple[str, str]:
    """The source, and the name of its kernel."""
    return _Printer(module, dialect).module(fuses)


class _Printer:
    """A user's name is made to end with an underscore and to start with none, unlike any keyword, macro or built-in."""

    def __init__(self, module: code.Module, dialect: Dialect) -> None:
        self._module, self._dialect = module, dialect
        self._claimed = Names(())
        self._names: dict[Var | Memory, str] = {}
        self._temporaries = count()

    def module(self, fuses: bool) -> tuple[str, str]:
        module, dialect = self._module, self._dialect
        name = self._claim(module.name)
        parameters = [each.value for each in module.parameters]
        pointers = {each: number for number, each in enumerate(x for x in parameters if isinstance(x, Memory))}
        declared = {
            x: self._pointer(x, pointers[x]) if isinstance(x, Memory) else self._typed(dialect.value, x)
            for x in parameters
        }
        unpacked = [self._unpacked(each, pointers) for each in parameters]
        offsets = module.shared_offsets.items()
        shared = [self._typed(dialect.shared, each, size=each.size, offset=offset) for each, offset in offsets]
        head = dialect.kernel.format(
            name=name,
            threads=module.threads,
            parameters=indent(dialect.separator.join(declared.values()), _INDENT),
            pointers="\n".join(declared[each] for each in pointers),
            values=indent(dialect.separator.join(declared[x] for x in parameters if x not in pointers), _INDENT),
            shared="".join(f"{line}\n" for line in shared),
        )
        start = [*([] if dialect.hoisted else shared), *filter(None, unpacked)]
        has_barriers = any(isinstance(each, code.Barrier) for each in code.walk(module.body))
        body = [*start, *self._block(module.body), *[dialect.barrier] * (dialect.closing_barrier and has_barriers)]
        parts = [*map(self._function, module.functions), "\n".join(_braced(head, body))]
        preamble = "\n".join(filter(None, [dialect.preamble, "" if fuses else dialect.unfused]))
        helpers = definitions_for("".join(parts), _by_name(dialect.helpers))
        source = "\n\n".join(filter(None, [preamble, *helpers, *parts]))
        return f"{source}\n", name

    def _pointer(self, memory: Memory, number: int, template: str | None = None) -> str:
        dialect = self._dialect
        qualifiers = {"access": dialect.access[memory.written], "exclusive": dialect.exclusive * memory.exclusive}
        return self._typed(template or dialect.pointer, memory, number=number, **qualifiers)

    def _unpacked(self, parameter: Var | Memory, pointers: dict[Memory, int]) -> str:
        if isinstance(parameter, Var):
            return self._typed(self._dialect.unpacked, parameter)
        return self._dialect.unpacked_pointer and self._pointer(
            parameter, pointers[parameter], self._dialect.unpacked_pointer
        )

    def _function(self, function: code.Function) -> str:
        dialect = self._dialect
        parameters = ", ".join(self._typed(dialect.parameter, each) for each in function.parameters)
        head = dialect.function.format(
            type=dialect.types[function.result.dtype], name=function.name, parameters=parameters
        )
        return "\n".join(_braced(head, [*self._block(function.body), f"return {self._text(function.result)};"]))

    def _block(self, body: Body) -> list[str]:
        return [line for statement in body for line in self._statement(statement)]

    def _statement(self, statement: code.Statement) -> Iterator[str]:
        dialect, text = self._dialect, self._text
        match statement:
            case code.Variable(result, initial):
                yield self._typed(dialect.variable, result, text(initial))
            case code.Assign(variable, value):
                yield f"{text(variable)} = {text(value)};"
            case code.Allocate(memory):
                yield self._typed(dialect.private, memory, size=memory.size)
            case code.Write(memory, offset, value):
                template = dialect.atomic_write if memory.atomic else "{element} = {0};"
                yield template.format(text(value), element=self._element(memory, offset))
            case code.Atomic(result, op, dtype, memory, offset, operands):
                place = {"element": self._element(memory, offset), "space": dialect.spaces.get(memory.space)}
                yield from self._typed(dialect.atomics[op, dtype], result, *map(text, operands), **place).split("\n")
            case code.Barrier(full):
                yield dialect.full_barrier if full else dialect.barrier
            case code.If(condition, then, otherwise):
                *lines, end = _braced(f"if ({text(condition)})", self._block(then))
                yield from (*lines, *(_braced(f"{end} else", self._block(otherwise)) if otherwise else [end]))
            case code.Loop(body, index, stop, unroll):
                if unroll and dialect.unroll:
                    yield dialect.unroll.format(unroll)
                head = self._typed(dialect.counted, index, text(stop)) if index and stop else dialect.forever
                yield from _braced(head, self._block(body))
            case code.Leave(what):
                yield "break;" if what == "loop" else "return;"
            case _:
                value_text = self._expression(statement)
                yield self._typed(dialect.constant, statement.result, value_text)

    def _expression(self, statement: code.Let | code.Call | code.Place | code.Read | code.Shuffle | code.Vote) -> str:
        dialect, text = self._dialect, self._text
        match statement:
            case code.Let(result, op, operands):
                source = operands[-1].dtype
                types = {"type": result.dtype, "source": source, "unsigned": unsigned(source)}
                names = {field: dialect.types.get(dtype) for field, dtype in types.items()}
                return dialect.operations[op, source, result.dtype].format(*map(text, operands), **names)
            case code.Call(_, function, operands):
                return f"{function.name}({', '.join(map(text, operands))})"
            case code.Place(_, what, axis):
                return dialect.places[what].format(axis, letter="xyz"[axis])
            case code.Read(_, memory, offset, uniform):
                template = dialect.uniform_read if uniform else dialect.atomic_read if memory.atomic else "{element}"
                return template.format(element=self._element(memory, offset))
            case code.Shuffle(_, value, lane, by_xor):
                assert dialect.shuffles
                return dialect.shuffles[by_xor].format(text(value), text(lane))
            case code.Vote(_, scope, condition):
                return dialect.votes[scope].format(text(condition))
            case _:
                assert_never(statement)

    def _element(self, memory: Memory, offset: Operand) -> str:
        return f"{self._text(memory)}[{self._text(offset)}]"

    def _typed(self, template: str, subject: Var | Memory, *operands: str, **fields: object) -> str:
        spelled = self._dialect.types[subject.dtype]
        if isinstance(subject, Memory) and subject.atomic:
            spelled = self._dialect.atomic_type.format(type=spelled)
        return template.format(*operands, type=spelled, name=self._text(subject), **fields)

    def _text(self, subject: Operand | Memory) -> str:
        if isinstance(subject, Const):
            return _literal(subject, self._dialect)
        if subject not in self._names:
            wanted = subject.name if isinstance(subject, Memory) else self._module.names.get(subject.id)
            self._names[subject] = self._claim(wanted) if wanted else f"v{next(self._temporaries)}"
        return self._names[subject]

    def _claim(self, wanted: str) -> str:
        stem = wanted.lstrip("_")[:_LONGEST_NAME]
        return f"{self._claimed.claim(stem)}_"


def _braced(head: str, lines: list[str]) -> list[str]:
    return [f"{head} {{", *(_INDENT + line for line in lines), "}"]


def _literal(constant: Const, dialect: Dialect) -> str:
    dtype, value = constant.dtype, constant.value
    if dtype is DType.BOOL:
        return "true" if value else "false"
    bits = int.from_bytes(struct.pack(f"<{FORMATS[dtype]}", value), "little")
    if dtype.is_float:
        is_plain = bits == 0 or _LEAST_NORMAL[dtype] <= abs(value) < math.inf
    else:
        is_plain = dtype.kind is Kind.UNSIGNED or value != dtype.least
    template = (dialect.literals if is_plain else dialect.patterns)[dtype]
    text = template.format(value=repr(value), bits=hex(bits), low=hex(bits & 0xFFFFFFFF), high=hex(bits >> 32))
    return f"({text})" if text.startswith("-") else text


def _by_name(helpers: str) -> dict[str, str]:
    """Each paragraph, by the name of the function that it defines."""
    paragraphs = helpers.strip().split("\n\n")
    return {defined[1]: each for each in paragraphs if (defined := _DEFINED.search(each))}
