"""Small sources, and a way to run them."""

import importlib.util
import textwrap

import numpy as np

PYTHON = """\
import math
import lanewise
from lanewise import Index, Tensor, device, float32, gpu, int32, kernel
"""
TYPESCRIPT = 'import { device, gpu, kernel, type Index, type Tensor, type float32, type int32 } from "lanewise";\n'
X = np.array([1, 2, 3, 4], np.float32)


def python_map(expression, before=""):
    """A source whose kernel `f` sets each `y[i]` to the expression."""
    return f"""{PYTHON}{textwrap.dedent(before)}

@kernel
def f(x: Tensor[float32, int], y: Tensor[float32, int], i: Index):
    y[i] = {expression}
"""


def typescript_map(expression, before=""):
    return f"""{TYPESCRIPT}{textwrap.dedent(before)}

export const f = kernel(function f(x: Tensor<float32, [number]>, y: Tensor<float32, [number]>, i: Index) {{
  y[i] = {expression};
}});
"""


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def mapped(kernel, **settings):
    """What a kernel of (x, y) makes of X."""
    y = np.zeros_like(X)
    kernel.compile("simulator", **settings)(X, y)
    return y.tolist()


def execute(path):
    """Imports a file, so that its kernels are live functions."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def diagnosed(raised):
    return [(each.code, each.span.line) for each in raised.value.diagnostics]
