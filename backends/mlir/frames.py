"""The two forms of a module: a `func.func` that runs a range of blocks, or a `gpu.func` that runs one thread."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from lanewise.backends.mlir.operations import type_of
from lanewise.backends.mlir.printer import Printer, Reference
from lanewise.backends.mlir.writer import INDENT
from lanewise.backends.names import Names
from lanewise.backends.simt import code
from lanewise.backends.simt.code import Memory
from lanewise.backends.simt.numbers import I32
from lanewise.core import ir
from lanewise.core.ir import Const
from lanewise.core.launch.manifest import Manifest

_MOST_STACK_BYTES = 128 * 1024  # some systems give a thread only four times that
_MOST_DECLARED_BYTES = 48 * 1024 - 128  # of shared memory: `gpu.all_reduce` declares some too
_WORKGROUP = "#gpu.address_space<workgroup>"


def print_module(module: code.Module, manifest: Manifest, *, on_gpu: bool) -> tuple[str, Manifest]:
    """The kernel's name ends in an underscore, as no symbol of a library or of PTX does.

    The manifest's `shared_bytes` becomes what a launch must ask for, beyond what the kernel declares.
    """
    name, fuses = f"{Names(()).claim(module.name)}_", manifest.fuses
    asked = manifest.shared_bytes if on_gpu and _is_dynamic(module) else 0
    functions = [line for function in module.functions for line in _function(module, function, fuses)]
    kernel = (_GpuKernel if on_gpu else _CpuKernel)(module, fuses).lines(name)
    if on_gpu:
        lines = _braced("module attributes {gpu.container_module}", _braced("gpu.module @kernels", functions + kernel))
    else:
        lines = _braced("module", functions + kernel)
    return "\n".join([*lines, ""]), replace(manifest, function=name, shared_bytes=asked)


def _is_dynamic(module: code.Module) -> bool:
    return sum(memory.bytes for memory in module.shared) > _MOST_DECLARED_BYTES


def _function(module: code.Module, function: code.Function, fuses: bool) -> list[str]:
    printer, type = Printer(module.names, function.body, fuses=fuses), type_of(function.result.dtype)
    parameters = ", ".join(map(printer.parameter, function.parameters))
    printer.block(function.body)
    printer.out.line(f"return {printer.text(function.result)} : {type}")
    return _braced(f"func.func private @{function.name}({parameters}) -> {type}", printer.out.lines)


def _braced(head: str, lines: Iterable[str]) -> list[str]:
    return [*f"{head} {{".split("\n"), *(INDENT + line for line in lines), "}"]


class _Kernel(Printer):
    def __init__(self, module: code.Module, fuses: bool) -> None:
        super().__init__(module.names, module.body, fuses=fuses)
        self._module = module

    def _printed(self, head: str, tail: str, ending: Iterable[str]) -> list[str]:
        parameters = ",\n".join(INDENT * 2 + self.parameter(each.value) for each in self._module.parameters)
        self.block(self._module.body)
        return _braced(f"{head}(\n{parameters}\n){tail}", [*self.out.lines, *ending])


class _CpuKernel(_Kernel):
    def __init__(self, module: code.Module, fuses: bool) -> None:
        super().__init__(module, fuses)
        self._logs = {each.value for each in module.parameters if each.argument.origin == "log"}
        self._stack_bytes = 0
        self._on_heap: list[Reference] = []

    def lines(self, name: str) -> list[str]:
        return self._printed(f"func.func @{name}", "", self._ending())

    def _ending(self) -> Iterator[str]:
        yield from (f"memref.dealloc {each.text} : {each.type}" for each in self._on_heap)
        yield "return"

    def allocate(self, memory: Memory) -> Reference:
        fits = self._stack_bytes + memory.bytes <= _MOST_STACK_BYTES
        type = f"memref<{memory.size}x{type_of(memory.dtype)}>"
        operation = f"memref.{'alloca' if fits else 'alloc'}() {{alignment = 64}} : {type}"
        reference = Reference(self.out.early_value(operation, memory.name), type)
        if fits:
            self._stack_bytes += memory.bytes
        else:
            self._on_heap.append(reference)
        return reference

    def is_contested(self, memory: Memory) -> bool:
        """A block is on one core, and so is all of a launch that updates a tensor."""
        return memory in self._logs


class _GpuKernel(_Kernel):
    def __init__(self, module: code.Module, fuses: bool) -> None:
        super().__init__(module, fuses)
        self._shared = dict(zip(module.shared, self._shared_arrays(), strict=True))

    def lines(self, name: str) -> list[str]:
        declared = ", ".join(" : ".join(each) for each in self._shared.values() if not _is_dynamic(self._module))
        attributes = f" kernel attributes {{known_block_size = array<i32: {self._module.threads}, 1, 1>}}"
        tail = f" workgroup({declared})" * bool(declared) + attributes
        return self._printed(f"gpu.func @{name}", tail, ["gpu.return"])

    def allocate(self, memory: Memory) -> Reference:
        return self._shared.get(memory) or super().allocate(memory)

    def _shared_arrays(self) -> Iterator[Reference]:
        """A launch may ask for more shared memory than a kernel can declare."""
        out, every = self.out, f"memref<?xi8, {_WORKGROUP}>"
        asked = _is_dynamic(self._module) and out.early_value(f"gpu.dynamic_shared_memory : {every}", "shared")
        for array, offset in self._module.shared_offsets.items():
            type = f"memref<{array.size}x{type_of(array.dtype)}, {_WORKGROUP}>"
            if asked:
                view = f"memref.view {asked}[{out.index(offset)}][] : {every} to {type}"
                yield Reference(out.early_value(view, array.name), type)
            else:
                yield Reference(out.name(array.name), type)

    def hardware(self, statement: code.Place | code.Barrier | code.Shuffle | code.Vote) -> str:
        out = self.out
        match statement:
            case code.Place(_, what, axis):
                query = {"thread": "thread_id", "block": "block_id", "blocks": "grid_dim"}[what]
                return out.value(f"arith.index_cast {out.value(f'gpu.{query} ' + 'xyz'[axis])} : index to i32", what)
            case code.Shuffle(_, value, lane, by_xor):
                return self._shuffle("xor" if by_xor else "idx", self.text(value), self.text(lane))
            case code.Vote(_, scope, condition):
                word = out.value(f"arith.extui {self.text(condition)} : i1 to i32")
                word = self._any_in_warp(word) if scope == "warp" else self._any_in_block(word)
                return out.value(f"arith.trunci {word} : i32 to i1")
        out.line("gpu.barrier")
        return ""

    def _shuffle(self, mode: str, value: str, lane: str) -> str:
        moved, exists, width = self.out.name(), self.out.name(), self.text(Const.of(I32, ir.WARP))
        self.out.line(f"{moved}, {exists} = gpu.shuffle {mode} {value}, {lane}, {width} : i32")
        return moved

    def _any_in_warp(self, word: str) -> str:
        """`gpu.subgroup_reduce` has no lowering to NVVM for every GPU."""
        for bit in range(ir.WARP.bit_length() - 1):
            other = self._shuffle("xor", word, self.text(Const.of(I32, 1 << bit)))
            word = self.out.value(f"arith.ori {word}, {other} : i32")
        return word

    def _any_in_block(self, word: str) -> str:
        found = self.out.value(f"gpu.all_reduce or {word} uniform {{}} : (i32) -> i32")
        # Its lowering ends by reading a shared word, which the next turn of a loop would overwrite.
        self.out.line("gpu.barrier")
        return found
