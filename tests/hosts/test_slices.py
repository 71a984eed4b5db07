"""The Python, C and TypeScript runtimes can always tell whether two slices of one array meet, however large it is."""

import json
import random
from contextlib import nullcontext

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import node as nodes
from support.c_host import calling
from support.c_host.calling import FIRST_DEVICE, View
from support.sources import python_kernel

from lanewise import LaunchError
from lanewise.runtime.tensors.adapter import contiguous_strides

SHAPES = [(4_000_000,), (1_000_000, 8), (1_000_000, 9), (7, 1_000_001), (300_000, 5, 7), (3, 300_000, 7), (64,) * 4]
ITEM_BYTES = 4
OVERLAP = "`out` is written by the kernel and overlaps `x`"


def some_slices():
    """Pairs of views, with addresses in elements, and whether each pair meets."""
    draw = random.Random(0)
    for shape in SHAPES * 100:
        first, second = ([some_range(draw, extent) for extent in shape] for _ in range(2))
        if first != second:
            yield view_of(first, shape), view_of(second, shape), all(map(ranges_meet, first, second))


def some_range(draw, extent):
    start, stop = draw.choice([(0, extent), (1, extent), (2, extent), (0, extent // 2), (extent // 2, extent)])
    return range(start, stop, draw.choice([1, 1, 2, 2, 3, 4, 7]))


def ranges_meet(a, b):
    earlier, later = sorted([a, b], key=lambda each: each.start)
    return any(index in earlier for index in later[: earlier.step])


def view_of(ranges, shape):
    pairs = list(zip(ranges, contiguous_strides(shape), strict=True))
    start = sum(each.start * stride for each, stride in pairs)
    return View(start, tuple(map(len, ranges)), tuple(each.step * stride for each, stride in pairs))


def test_slices_in_python():
    signature = "x: Tensor[int32, int, int, int, int], out: Tensor[int32, int, int, int, int]"
    run = python_kernel(signature, "out[0, 0, 0, 0] = x[0, 0, 0, 0]").compile("simulator")
    memory = np.zeros(2**24, np.int32)

    def array(view):
        strides = [ITEM_BYTES * stride for stride in view.strides]
        return as_strided(memory[view.address :], view.shape, strides)[(None,) * (4 - len(view.shape))]

    for x, out, meet in some_slices():
        with pytest.raises(LaunchError, match=OVERLAP) if meet else nullcontext():
            run(array(x), array(out), grid=1)


@pytest.mark.needs("cc", "cuda")
def test_slices_in_c(tmp_path_factory):
    def in_bytes(view):
        ones = (1,) * (5 - len(view.shape))
        strides = tuple(ITEM_BYTES * stride for stride in view.strides)
        return View(FIRST_DEVICE + ITEM_BYTES * view.address, (*view.shape, *ones, ITEM_BYTES), (*strides, *ones, 1))

    with calling.started(calling.sample(tmp_path_factory.getbasetemp())) as caller:
        for x, out, meet in some_slices():
            message = caller.launch("deep", in_bytes(x), in_bytes(out)).message
            assert message.startswith(f"deep: {OVERLAP}") if meet else not message, (x, out, message)


@pytest.mark.needs("node")
def test_slices_in_typescript(tmp_path):
    cases = list(some_slices())
    (file := tmp_path / "cases.json").write_text(json.dumps(cases))
    runtime = nodes.built(nodes.FIXTURES / "kernels.ts", tmp_path / "out", "--kernel", "copy") / "runtime"
    script = f"""
        import {{ readFileSync }} from "node:fs";
        import {{ checkOverlap }} from "{runtime.as_uri()}/overlap.js";
        import {{ viewOf }} from "{runtime.as_uri()}/views.js";
        const memory = new Int32Array(2 ** 24);
        const view = (name, [start, shape, strides]) =>
            viewOf(name, {{ data: memory.subarray(start), shape, strides }}, name === "out");
        const result = JSON.parse(readFileSync({json.dumps(str(file))})).map(([x, out]) => {{
            try {{
                checkOverlap({{ sameView: [] }}, [view("x", x), view("out", out)], [1, 1, 1]);
            }} catch (error) {{
                return error.message;
            }}
        }});
    """
    for (x, out, meet), message in zip(cases, nodes.result_of(script), strict=True):
        assert (message or "").startswith(OVERLAP) if meet else not message, (x, out, message)
