"""Kernels from the text of one function, and the faults that they raise."""

import re
import textwrap
from functools import cache

import numpy as np
import pytest

import lanewise

HEADER = """\
import math
from lanewise import Tensor, gpu, kernel, bfloat16, float16, float32, float64, int8, int32, int64, uint8, uint32
"""


@cache
def parsed(source):
    """The function starts on line 4, below its own decorator or the plain one."""
    text = textwrap.dedent(source).lstrip("\n")
    text = HEADER + ("" if text.startswith("@") else "@kernel\n") + text
    (kernel,) = lanewise.parse(text, language="python").kernels.values()
    return kernel


def fault_of(run, *arguments, **launch):
    with pytest.raises(lanewise.KernelFault) as caught:
        run(*arguments, **launch)
    return caught.value


def words(fault):
    """The message, with each place cut down to its line."""
    return re.sub(r"<source>:(\d+):\d+", r"line \1", fault.message)


def zeros(*shape):
    return np.zeros(shape, np.int32)


def kernel_with(body, block=None):
    """The body starts on line 6, and has the thread's ids at hand. With a block it has `s` too, and starts on 7."""
    head = ["def tested(x: Tensor[int32, int], n: int):", "i, j = gpu.global_id(0), gpu.global_id(1)"]
    if block:
        head += ["t, b, s = gpu.local_id(0), gpu.block_id(0), gpu.shared(int32, 64)"]
    marker = f"@kernel(block={block})\n" if block else ""
    effect = [] if re.search(r"\bx\b", body) else ["gpu.atomic_add(x, 0, 0)"]  # a kernel must have one
    return marker + "\n    ".join([*head, *textwrap.dedent(body).strip().splitlines(), *effect])
