"""Runs a Lanewise kernel's own source under Numba CUDA, so that both compilers are given the same program.

Only spellings change: thread ids, atomics, and the float32 that Numba needs to be told of, lest it use float64.
"""

import ast
import inspect
import math
import warnings

import numpy

numpy.row_stack = numpy.vstack  # numba-cuda 0.30 names this, and NumPy 2.5 removed it

from numba import cuda, float32  # noqa: E402

warnings.filterwarnings("ignore", ".*low occupancy")  # every block size is tried, poor ones too

_BLOCKS = {1: [(64,), (128,), (256,), (512,)], 2: [(16, 16), (32, 8)]}


class _Respelled(ast.NodeTransformer):
    """The last grid axis becomes CUDA's x, along which threads should touch neighbouring memory."""

    def __init__(self, rank):
        self._rank = rank

    def visit_FunctionDef(self, node):
        node.body = [self.visit(statement) for statement in node.body]
        node.decorator_list, node.returns = [], None
        node.args.args = [ast.arg(name) for name in (*(each.arg for each in node.args.args), "threads")]
        outside = " or ".join(f"{self._thread(axis)} >= threads[{axis}]" for axis in range(self._rank))
        node.body[:0] = ast.parse(f"if {outside}: return").body
        return node

    def visit_Call(self, node):
        self.generic_visit(node)
        match ast.unparse(node.func):
            case "gpu.global_id":
                return _expression(self._thread(node.args[0].value))
            case "gpu.atomic_add":
                node.func = _expression("cuda.atomic.add")
        return node

    def visit_Constant(self, node):
        return _as_float32(node) if isinstance(node.value, float) else node

    def visit_Attribute(self, node):
        return _as_float32(node) if ast.unparse(node) == "math.inf" else node

    def visit_BinOp(self, node):
        """Lanewise loads float16 as float32."""
        self.generic_visit(node)
        if isinstance(node.op, ast.Mult) and all(isinstance(side, ast.Subscript) for side in (node.left, node.right)):
            node.left, node.right = _as_float32(node.left), _as_float32(node.right)
        return node

    def _thread(self, axis):
        return "cuda.grid(1)" if self._rank == 1 else f"cuda.grid({self._rank})[{self._rank - 1 - axis}]"


def _expression(text):
    return ast.parse(text, mode="eval").body


def _as_float32(node):
    return _expression(f"float32({ast.unparse(node)})")


def launches(module, name, tensors, grid):
    """One launch for each block size worth trying."""
    (function,) = (node for node in ast.parse(inspect.getsource(module)).body if getattr(node, "name", None) == name)
    names = {"cuda": cuda, "float32": float32, "math": math, "__name__": __name__}
    exec(ast.unparse(_Respelled(len(grid)).visit(function)), names)
    compiled, arrays = cuda.jit(names[name]), [cuda.as_cuda_array(tensor, sync=False) for tensor in tensors]

    def launch(block):
        configured = compiled[tuple(-(-size // side) for size, side in zip(reversed(grid), block, strict=True)), block]
        return lambda: configured(*arrays, grid)

    return [launch(block) for block in _BLOCKS[len(grid)]]
