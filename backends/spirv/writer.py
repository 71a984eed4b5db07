"""Chooses the instructions for a module of thread code. Variables stay in memory, from which drivers lift them."""

from collections.abc import Sequence
from typing import assert_never

from lanewise.backends.simt import code
from lanewise.backends.simt.code import Body, Function, Memory
from lanewise.backends.simt.numbers import U32
from lanewise.backends.spirv.assembly import Instruction, Token
from lanewise.backends.spirv.declarations import STORAGE, Declarations
from lanewise.backends.spirv.target import ATOMICS, INSTRUCTIONS, LOOSE, SAME
from lanewise.core.dtypes import DType
from lanewise.core.ir import Const, Operand, Var

_DEVICE, _WORKGROUP = 1, 2  # scopes
_RELAXED, _ACQUIRE_AND_RELEASE, _GLOBAL_MEMORY, _SHARED_MEMORY = 0, 0x8, 0x40, 0x100  # memory semantics

_PLACES = {"thread": "LocalInvocationId", "block": "WorkgroupId", "blocks": "NumWorkgroups"}
_LONG_ATOMICS = {"global": "shaderBufferInt64Atomics", "shared": "shaderSharedInt64Atomics"}
# Mesa also drops the rounding of a conversion that is undone by the next, unless it is marked as these are.
_ROUNDING = {"OpFAdd", "OpFSub", "OpFMul", "OpFDiv", "Fma", "OpFConvert", "OpConvertSToF", "OpConvertUToF"}


def instructions_of(module: code.Module) -> list[Instruction]:
    declarations, shared = Declarations(), dict[Memory | Function, str]()
    buffers = [each.value for each in module.parameters if isinstance(each.value, Memory)]
    is_fenced = any(isinstance(each, code.Barrier) and each.full for each in code.walk(module.body))
    for binding, memory in enumerate(buffers):
        shared[memory] = declarations.buffer(memory, binding, is_fenced=is_fenced)
    for memory in module.shared:
        shared[memory] = declarations.variable(memory.name, STORAGE["shared"], declarations.array(memory))
    functions = []
    for function in module.functions:
        shared[function] = declarations.labelled(function.name)
        functions += _Writer(declarations, shared, module.names, function.body).function(function)
    values = [each.value for each in module.parameters if isinstance(each.value, Var)]
    functions += _Writer(declarations, shared, module.names, module.body).kernel(values, len(buffers))
    return [*declarations.instructions(module.threads), *functions]


class _Writer:
    """Of one function."""

    def __init__(self, d: Declarations, ids: dict[Memory | Function, str], names: dict[int, str], body: Body) -> None:
        self._d, self._ids, self._names, self._body = d, ids, names, body
        self._variables = set(code.assigned(body))
        self._values: dict[Var, str] = {}  # for one of the variables, its pointer
        self._locals: list[Instruction] = []
        self._code: list[Instruction] = []
        self._exits: list[str] = []

    def function(self, function: Function) -> list[Instruction]:
        d = self._d
        self._values = {each: self._id_for(each) for each in function.parameters}
        parameters = [Instruction("OpFunctionParameter", (d.type(x.dtype),), id) for x, id in self._values.items()]
        if self._block(self._body):
            self._do("OpReturnValue", self._value(function.result))
        return self._whole(self._ids[function], d.type(function.result.dtype), parameters)

    def kernel(self, values: Sequence[Var], binding: int) -> list[Instruction]:
        d = self._d
        arguments, storage = d.arguments(values, binding)
        for member, value in enumerate(values):
            pointer = self._make("OpAccessChain", d.pointer(storage, d.type(value.dtype)), arguments, d.word(member))
            self._values[value] = self._make("OpLoad", d.type(value.dtype), pointer, of=value)
        if self._block(self._body):
            self._do("OpReturn")
        return self._whole(d.entry, d.declare("void", "OpTypeVoid"), [])

    def _whole(self, name: str, result: str, parameters: Sequence[Instruction]) -> list[Instruction]:
        type = self._d.declare("signature", "OpTypeFunction", result, *(each.operands[0] for each in parameters))
        head, start = (
            Instruction("OpFunction", (result, "None", type), name),
            Instruction("OpLabel", (), self._d.fresh()),
        )
        return [head, *parameters, start, *self._locals, *self._code, Instruction("OpFunctionEnd")]

    def _block(self, body: Body) -> bool:
        """Whether its end is reached."""
        for statement in body:
            self._statement(statement)
            if isinstance(statement, code.Leave):
                return False
        return True

    def _statement(self, statement: code.Statement) -> None:
        d = self._d
        match statement:
            case code.Variable(result, initial) if result in self._variables:
                self._values[result] = self._local(self._id_for(result), d.type(result.dtype))
                self._do("OpStore", self._values[result], self._value(initial))
            case code.Assign(variable, value):
                self._do("OpStore", self._values[variable], self._value(value))
            case code.Allocate(memory):
                self._ids[memory] = self._local(d.fresh(memory.name), d.array(memory))
            case code.Write():
                self._write(statement)
            case code.Barrier(full):
                semantics = _ACQUIRE_AND_RELEASE | _SHARED_MEMORY | _GLOBAL_MEMORY * full
                self._do("OpControlBarrier", d.word(_WORKGROUP), d.word(_WORKGROUP), d.word(semantics))
            case code.If():
                self._branch(statement)
            case code.Loop():
                self._loop(statement)
            case code.Leave("loop"):
                self._do("OpBranch", self._exits[-1])
            case code.Leave():
                self._do("OpReturn")
            case _:
                self._values[statement.result] = self._definition(statement)

    def _definition(self, statement: code.Definition) -> str:
        d, result = self._d, statement.result
        type = d.type(result.dtype)
        match statement:
            case code.Let():
                return self._operation(statement)
            case code.Variable(_, initial):
                return self._value(initial)
            case code.Call(_, function, operands):
                return self._make("OpFunctionCall", type, self._ids[function], *map(self._value, operands), of=result)
            case code.Place(_, what, axis):
                triple = d.declare("triple", "OpTypeVector", type, 3)
                place = self._make("OpLoad", triple, d.built_in(_PLACES[what], triple))
                return self._make("OpCompositeExtract", type, place, axis, of=result)
            case code.Read(_, memory, offset):
                if memory.atomic:
                    return self._make("OpAtomicLoad", type, *self._atomically(memory, offset), of=result)
                stored = self._make("OpLoad", d.type(memory.dtype), self._element(memory, offset), of=result)
                return stored if memory.dtype is result.dtype else self._make("OpUConvert", type, stored)
            case code.Atomic(_, op, dtype, memory, offset, operands):
                # An exchange that compares also has the semantics of a failure, and takes what it expects last.
                rest = [*[d.word(_RELAXED)] * (op == "cas"), *map(self._value, reversed(operands))]
                return self._make(ATOMICS[op, dtype], type, *self._atomically(memory, offset), *rest, of=result)
            case code.Shuffle() | code.Vote():
                raise AssertionError("the target has no hardware warps")
            case _:
                assert_never(statement)

    def _operation(self, let: code.Let) -> str:
        d, result = self._d, let.result
        op, operands = INSTRUCTIONS[let.op, let.operands[-1].dtype, result.dtype], [*map(self._value, let.operands)]
        if op in (SAME, LOOSE):
            return operands[0] if op == SAME else d.loose()
        if op.startswith("Op"):
            made = self._make(op, d.type(result.dtype), *operands, of=result)
        else:
            made = self._make("OpExtInst", d.type(result.dtype), d.extended, op, *operands, of=result)
        if op in _ROUNDING:
            d.decorate(made, "NoContraction")
        return made

    def _write(self, write: code.Write) -> None:
        memory, value = write.memory, self._value(write.value)
        if memory.atomic:
            self._do("OpAtomicStore", *self._atomically(memory, write.offset), value)
            return
        if memory.dtype.bits < write.value.dtype.bits:
            value = self._make("OpUConvert", self._d.type(memory.dtype), value)
        self._do("OpStore", self._element(memory, write.offset), value)

    def _element(self, memory: Memory, offset: Operand) -> str:
        d = self._d
        pointer, member = d.pointer(STORAGE[memory.space], d.type(memory.dtype)), [d.word(0)] * (not memory.size)
        return self._make("OpAccessChain", pointer, self._ids[memory], *member, self._value(offset))

    def _atomically(self, memory: Memory, offset: Operand) -> tuple[str, str, str]:
        """The operands with which every atomic instruction starts."""
        if memory.dtype.bits == 64:
            self._d.require("Int64Atomics", _LONG_ATOMICS[memory.space])
        scope = _DEVICE if memory.space == "global" else _WORKGROUP
        return self._element(memory, offset), self._d.word(scope), self._d.word(_RELAXED)

    def _branch(self, branch: code.If) -> None:
        condition, then, otherwise, merge = self._value(branch.condition), *(self._d.fresh() for _ in range(3))
        self._do("OpSelectionMerge", merge, "None")
        self._do("OpBranchConditional", condition, then, otherwise if branch.otherwise else merge)
        self._arm(then, branch.then, merge)
        if branch.otherwise:
            self._arm(otherwise, branch.otherwise, merge)
        self._label(merge)

    def _loop(self, loop: code.Loop) -> None:
        d = self._d
        header, test, body, latch, merge = (d.fresh() for _ in range(5))
        if loop.index and loop.count:
            stop, counter = self._value(loop.count), self._local(d.fresh("counter"), word := d.type(U32))
            self._do("OpStore", counter, d.word(0))
        self._do("OpBranch", header)
        self._label(header)
        self._do("OpLoopMerge", merge, latch, *_unrolling(loop))
        self._do("OpBranch", test if loop.index else body)
        if loop.index:
            self._label(test)
            index = self._values[loop.index] = self._make("OpLoad", word, counter, of=loop.index)
            is_below = self._make(INSTRUCTIONS["lt", loop.index.dtype, DType.BOOL], d.type(DType.BOOL), index, stop)
            self._do("OpBranchConditional", is_below, body, merge)
        self._exits.append(merge)
        self._arm(body, loop.body, latch)
        self._exits.pop()
        self._label(latch)
        if loop.index:
            self._do("OpStore", counter, self._make("OpIAdd", word, self._make("OpLoad", word, counter), d.word(1)))
        self._do("OpBranch", header)
        self._label(merge)

    def _arm(self, label: str, body: Body, after: str) -> None:
        self._label(label)
        if self._block(body):
            self._do("OpBranch", after)

    def _value(self, operand: Operand) -> str:
        if isinstance(operand, Const):
            return self._d.constant(operand)
        if operand in self._variables:
            return self._make("OpLoad", self._d.type(operand.dtype), self._values[operand])
        return self._values[operand]

    def _local(self, name: str, type: str) -> str:
        self._locals.append(Instruction("OpVariable", (self._d.pointer("Function", type), "Function"), name))
        return name

    def _id_for(self, value: Var | None) -> str:
        return self._d.fresh(self._names.get(value.id) if value else None)

    def _make(self, op: str, type: str, *operands: Token, of: Var | None = None) -> str:
        self._code.append(Instruction(op, (type, *operands), result := self._id_for(of)))
        return result

    def _do(self, op: str, *operands: Token) -> None:
        self._code.append(Instruction(op, operands))

    def _label(self, label: str) -> None:
        self._code.append(Instruction("OpLabel", (), label))


def _unrolling(loop: code.Loop) -> tuple[Token, ...]:
    if not loop.unroll:
        return ("None",)
    is_whole = isinstance(loop.count, Const) and loop.count.value <= loop.unroll
    return ("Unroll",) if is_whole else ("PartialCount", loop.unroll)
