"""Prints a module of thread code as LLVM IR. Variables are stack slots, which LLVM turns into registers."""

import re
import struct
from collections.abc import Iterator
from itertools import count
from string import ascii_lowercase
from typing import assert_never

from lanewise.backends.names import Names
from lanewise.backends.ptx.instructions import ATOMICS, BARRIER, OPERATIONS, PLACES, SHUFFLE, VOTES, type_of
from lanewise.backends.simt import code
from lanewise.backends.simt.code import Body, Memory
from lanewise.core.dtypes import DType
from lanewise.core.ir import SHARED_ALIGNMENT, Const, Operand, Var

_POINTERS = {"global": "ptr addrspace(1)", "shared": "ptr addrspace(3)", "private": "ptr"}
_LINEAR = "add_within", "sub_within", "mul_within"
_WIDENED_DEPTH, _SPLIT_DEPTH = 6, 3
_MOST_IN_REGISTERS, _MOST_POINTERS = 16, 12
_THREADS_ON_A_CORE = 512
_OUTSIDE_CALL = re.compile(r"call (\w+ @(?:__nv_|llvm\.)[\w.]+)\((.*)\)")

# Shared memory that a launch asks for may pass the 48 KiB that a kernel can declare.
_SHARED = f"@shared = external addrspace(3) global [0 x i8], align {SHARED_ALIGNMENT}"


def print_module(module: code.Module, *, fuses: bool) -> tuple[str, str]:
    """The text, and the name of its kernel. That ends in an underscore, as no other function's does."""
    name, notes = f"{Names(()).claim(module.name)}_", list[str]()
    parts = [_Function(fuses, notes).routine(each) for each in module.functions]
    parts.append(_Function(fuses, notes).kernel(module, name))
    calls = (call for part in parts for call in _OUTSIDE_CALL.findall(part))
    declared = (
        f"declare {head}({', '.join(each.split()[0] for each in given.split(',') if each)})" for head, given in calls
    )
    limits = f'!"maxntidx", i32 {module.threads}'
    if any(map(_streams, code.walk(module.body))):
        # Told that few threads will do, the assembler spends registers on starting an unrolled loop's loads early.
        limits += f', !"minctasm", i32 {max(_THREADS_ON_A_CORE // module.threads, 1)}'
    # Newer releases of LLVM turn this note, and the intrinsics of barriers, into their own forms.
    notes += [f"!{len(notes)} = !{{ptr @{name}, {limits}}}", f"!nvvm.annotations = !{{!{len(notes)}}}"]
    return "\n".join([_SHARED, *parts, *dict.fromkeys(declared), *notes, ""]), name


def _streams(statement: code.Statement) -> bool:
    inside = code.walk(statement.body) if isinstance(statement, code.Loop) and statement.unroll > 1 else ()
    return any(isinstance(each, code.Read) and each.memory.space == "global" for each in inside)


def _has_room(loop: code.Loop) -> bool:
    """Whether it has registers to spare for pointers. One that stages tiles has none."""
    reads = sum(isinstance(each, code.Read) and each.memory.space == "global" for each in loop.body)
    return reads <= _MOST_POINTERS and not any(isinstance(each, code.Barrier) for each in loop.body)


class _Function:
    """`notes` gathers the module's metadata."""

    def __init__(self, fuses: bool, notes: list[str]) -> None:
        self._fuse, self._notes = " contract" * fuses, notes
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._values: dict[Var | Memory, str] = {}
        self._slots: dict[Var, str] = {}
        self._following: dict[Operand, code.Let | None] = {}
        self._sums: dict[Operand, tuple[Operand, ...]] = {}
        self._loop_ends: list[str] = []
        self._numbers = count()

    def routine(self, function: code.Function) -> str:
        parameters = [f"{type_of(each.dtype)} {self._parameter(each)}" for each in function.parameters]
        self._block(function.body)
        result = type_of(function.result.dtype)
        self._do(f"ret {result} {self._value(function.result)}")
        return self._whole(f"internal {result} @{function.name}({', '.join(parameters)}) alwaysinline")

    def kernel(self, module: code.Module, name: str) -> str:
        parameters = []
        for each in (parameter.value for parameter in module.parameters):
            if isinstance(each, Memory):
                kind = _POINTERS[each.space] + " noalias" * each.exclusive + " readonly" * (not each.written)
            else:
                kind = type_of(each.dtype)
            parameters.append(f"{kind} {self._parameter(each)}")
        for memory, offset in module.shared_offsets.items():
            self._values[memory] = self._let(f"getelementptr inbounds i8, {_POINTERS['shared']} @shared, i32 {offset}")
        self._block(module.body)
        self._do("ret void")
        return self._whole(f"ptx_kernel void @{name}({', '.join(parameters)}) convergent")

    def _whole(self, head: str) -> str:
        return "\n".join(["", f"define {head} nounwind {{", *self._entry, *self._lines, "}", ""])

    def _block(self, body: Body) -> None:
        for statement in body:
            self._statement(statement)

    def _statement(self, statement: code.Statement) -> None:
        match statement:
            case code.Variable(result, initial):
                self._slots[result] = self._allocated(type_of(result.dtype))
                self._assign(result, self._value(initial))
            case code.Assign(variable, value):
                self._assign(variable, self._value(value))
            case code.Allocate(memory):
                self._values[memory] = self._allocated(f"[{memory.size} x {type_of(memory.dtype)}]")
            case code.Write(memory, offset, value):
                for place, is_it in self._candidates(memory, offset):
                    old = self._read(memory, place) if is_it else ""
                    self._write(memory, place, self._choice(memory, is_it, self._value(value), old))
            case code.Barrier():
                self._do(BARRIER)
            case code.If(condition, then, otherwise):
                yes, no, end = self._label(), self._label(), self._label()
                self._jump(f"br i1 {self._value(condition)}, label %{yes}, label %{no}", yes)
                self._block(then)
                self._jump(f"br label %{end}", no)
                self._block(otherwise)
                self._jump(f"br label %{end}", end)
            case code.Loop():
                self._loop(statement)
            case code.Leave(what):
                self._jump(f"br label %{self._loop_ends[-1]}" if what == "loop" else "ret void", self._label())
            case _:
                self._values[statement.result] = self._expression(statement)

    def _expression(
        self, statement: code.Let | code.Call | code.Place | code.Read | code.Atomic | code.Shuffle | code.Vote
    ) -> str:
        result = statement.result.dtype
        match statement:
            case code.Let(var, op, operands):
                is_linear = op in _LINEAR and self._slots.keys().isdisjoint(operands)
                if is_linear and any(each in self._following for each in operands):
                    self._following[var] = statement
                if is_linear and op == "add_within":
                    self._sums[var] = operands
                return self._filled(OPERATIONS[op, operands[-1].dtype, result], *operands, r=type_of(result))
            case code.Call(_, function, operands):
                given = ", ".join(f"{type_of(each.dtype)} {self._value(each)}" for each in operands)
                return self._let(f"call {type_of(result)} @{function.name}({given})")
            case code.Place(_, what, axis):
                return self._let(f"call i32 @llvm.nvvm.read.ptx.sreg.{PLACES[what]}.{'xyz'[axis]}()")
            case code.Read(_, memory, offset):
                found = ""
                for place, is_it in self._candidates(memory, offset):
                    found = self._choice(memory, found and is_it, self._read(memory, place), found)
                return found
            case code.Atomic(_, op, dtype, memory, offset, operands):
                return self._filled(ATOMICS[op, dtype], *operands, element=self._element(memory, offset))
            case code.Shuffle(_, value, lane, by_xor):
                return self._filled(SHUFFLE, value, lane, mode="bfly" if by_xor else "idx")
            case code.Vote(_, scope, condition):
                return self._filled(VOTES[scope], condition)
            case _:
                assert_never(statement)

    def _loop(self, loop: code.Loop) -> None:
        head, body, end, index = self._label(), self._label(), self._label(), loop.index
        if index and loop.count:
            stop, counter = self._value(loop.count), self._allocated("i32")
            self._do(f"store i32 0, ptr {counter}")
            self._jump(f"br label %{head}", head)
            self._values[index] = self._let(f"load i32, ptr {counter}")
            goes_on = self._let(OPERATIONS["lt", index.dtype, DType.BOOL].format(self._values[index], stop, t="i32"))
            self._jump(f"br i1 {goes_on}, label %{body}, label %{end}", body)
            following = self._filled(
                OPERATIONS["add_within", index.dtype, index.dtype], index, Const.of(index.dtype, 1)
            )
            self._do(f"store i32 {following}, ptr {counter}")
        else:
            self._jump(f"br label %{head}", head)
        self._loop_ends.append(end)
        outer, self._following = self._following, dict.fromkeys([index] if index and _has_room(loop) else [])
        self._block(loop.body)
        self._following = outer
        self._loop_ends.pop()
        hint, note = "", len(self._notes)
        if loop.unroll:
            hint = f", !llvm.loop !{note}"
            self._notes.append(f'!{note} = distinct !{{!{note}, !{{!"llvm.loop.unroll.count", i32 {loop.unroll}}}}}')
        self._jump(f"br label %{head}{hint}", end)

    def _candidates(self, memory: Memory, offset: Operand) -> Iterator[tuple[Operand, str]]:
        """The places that an access may touch, each with any test. Constant ones keep a small array in registers."""
        if memory.space != "private" or memory.size > _MOST_IN_REGISTERS or isinstance(offset, Const):
            yield offset, ""
            return
        for place in (Const.of(offset.dtype, each) for each in range(memory.size)):
            yield place, self._filled(OPERATIONS["eq", offset.dtype, DType.BOOL], offset, place)

    def _choice(self, memory: Memory, test: str, chosen: str, otherwise: str) -> str:
        kind = type_of(memory.dtype)
        return self._let(f"select i1 {test}, {kind} {chosen}, {kind} {otherwise}") if test else chosen

    def _read(self, memory: Memory, offset: Operand) -> str:
        stored = type_of(memory.dtype)
        value = self._let(f"load {stored}, {self._element(memory, offset)}, align {memory.dtype.itemsize}")
        return self._let(f"zext {stored} {value} to i32") if _is_narrow(memory) else value

    def _write(self, memory: Memory, offset: Operand, text: str) -> None:
        stored, is_narrow = type_of(memory.dtype), _is_narrow(memory)
        text = self._let(f"trunc i32 {text} to {stored}") if is_narrow else text
        # The assembler of CUDA 12.8 and 12.9 can corrupt narrow shared stores when it merges them.
        volatile = " volatile" * (is_narrow and memory.space == "shared")
        self._do(f"store{volatile} {stored} {text}, {self._element(memory, offset)}, align {memory.dtype.itemsize}")

    def _element(self, memory: Memory, offset: Operand) -> str:
        pointer, address = _POINTERS[memory.space], self._values[memory]
        # LLVM merges neighbouring loads only if it sees their constants, which it would fold into `|` and the like.
        terms = list(self._addends(offset, _SPLIT_DEPTH if memory.space == "shared" else 0))
        step = f"getelementptr{' inbounds' * (len(terms) == 1)} {type_of(memory.dtype)}, {pointer}"
        for term in sorted(terms, key=lambda each: isinstance(each, Const)):
            address = self._let(f"{step} {address}, i64 {self._widened(term, _WIDENED_DEPTH)}")
        return f"{pointer} {address}"

    def _addends(self, offset: Operand, depth: int) -> Iterator[Operand]:
        if depth and offset in self._sums:
            yield from (term for each in self._sums[offset] for term in self._addends(each, depth - 1))
        else:
            yield offset

    def _widened(self, offset: Operand, depth: int) -> str:
        """The part that follows a loop is computed in 64 bits, so that LLVM can step a pointer in its place."""
        if offset.dtype.bits == 64:
            return self._value(offset)
        if depth and (step := self._following.get(offset)):
            first, second = (self._widened(each, depth - 1) for each in step.operands)
            return self._let(OPERATIONS[step.op, DType.INT64, DType.INT64].format(first, second, t="i64"))
        return self._filled(OPERATIONS["cast", offset.dtype, DType.INT64], offset, r="i64")

    def _filled(self, template: str, *operands: Operand, **fields: str) -> str:
        values = [self._value(each) for each in operands]
        fields |= {"t": type_of(operands[-1].dtype), "fuse": self._fuse}
        for letter, line in zip(ascii_lowercase, template.split("\n"), strict=False):
            fields[letter] = result = self._let(line.format(*values, **fields))
        return result

    def _value(self, operand: Operand) -> str:
        if isinstance(operand, Const):
            return _literal(operand)
        if operand in self._slots:
            return self._let(f"load {type_of(operand.dtype)}, ptr {self._slots[operand]}")
        return self._values[operand]

    def _assign(self, variable: Var, value: str) -> None:
        self._do(f"store {type_of(variable.dtype)} {value}, ptr {self._slots[variable]}")

    def _parameter(self, parameter: Var | Memory) -> str:
        return self._values.setdefault(parameter, f"%p{next(self._numbers)}")

    def _allocated(self, kind: str) -> str:
        self._entry.append(f"  {(name := f'%s{next(self._numbers)}')} = alloca {kind}")
        return name

    def _let(self, instruction: str) -> str:
        self._do(f"{(name := f'%v{next(self._numbers)}')} = {instruction}")
        return name

    def _do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def _label(self) -> str:
        return f"b{next(self._numbers)}"

    def _jump(self, instruction: str, following: str) -> None:
        """Ends a basic block, and starts another."""
        self._lines += [f"  {instruction}", f"{following}:"]


def _is_narrow(memory: Memory) -> bool:
    return memory.dtype.is_integer and memory.dtype.bits < 32


def _literal(constant: Const) -> str:
    """A float of either width is written as the bits of a double."""
    if constant.dtype.is_float:
        return f"0x{struct.pack('>d', constant.value).hex().upper()}"
    return str(int(constant.value))
