"""Every barrier in the examples is needed, and the simulator says which accesses it kept apart."""

import re

import numpy as np
import pytest
from numpy import float32, int32, uint8, uint32

import lanewise

LANGUAGES = {"py": "python", "ts": "typescript"}
BARRIER = "gpu.barrier()"

# For each example: its arguments' shapes and dtypes, then for each barrier the text of two accesses that it parts.
EXAMPLES = {
    "tiled_matmul": ([((16, 32), float32), ((32, 16), float32), ((16, 16), float32)], [("left[y", "acc +=")] * 2),
    "tree_reduction": ([(256, float32), (1, float32)], [("partial[t] = ", "partial[t + half]")]),
    "scan": ([((1, 128), int32)] * 2, [("totals[t] = ", "totals[t - step]")] * 2),
    "bitonic_sort": ([((1, 256), float32)], [("keys[t] = ", "= keys[t], "), ("keys[other] = ", "] = keys[t]")]),
    "halo_stencil": ([((8, 32), float32)] * 2, [("] = image[", "total += tile[")]),
    "warp_reduction": ([(256, float32), (256, float32), (1, float32)], [("sums[warp] = ", "sums[lane]")]),
    "shared_histogram": ([(999, uint8), (256, uint32)], [("bins[t] = 0", "(bins, data[i]"), ("(bins, ", "(counts, ")]),
}
REMOVALS = [(name, number) for name, (_, barriers) in EXAMPLES.items() for number in range(len(barriers))]


def only_kernel(text, suffix):
    (kernel,) = lanewise.parse(text, language=LANGUAGES[suffix]).kernels.values()
    return kernel


def test_every_barrier_is_listed(folder):
    counts = {file.name: file.read_text().count(BARRIER) for file in folder.iterdir() if file.suffix[1:] in LANGUAGES}
    listed = {f"{name}.{suffix}": len(barriers) for name, (_, barriers) in EXAMPLES.items() for suffix in LANGUAGES}
    assert {file: count for file, count in counts.items() if count} == listed


@pytest.mark.parametrize("name", EXAMPLES)
def test_both_languages_give_the_same_ir(folder, name):
    python, typescript = (only_kernel((folder / f"{name}.{suffix}").read_text(), suffix) for suffix in LANGUAGES)
    assert str(python.ir) == str(typescript.ir).replace(typescript.name, python.name)


@pytest.mark.parametrize("backend", ["reference", "simulator"], indirect=True)
@pytest.mark.parametrize("suffix", LANGUAGES)
@pytest.mark.parametrize(("name", "number"), REMOVALS)
def test_removing_a_barrier_is_reported(folder, backend, name, number, suffix):
    tensors, barriers = EXAMPLES[name]
    lines = (folder / f"{name}.{suffix}").read_text().splitlines()
    del lines[[place for place, line in enumerate(lines) if BARRIER in line][number]]
    random = np.random.default_rng(0)
    arguments = [random.integers(256, size=shape).astype(dtype) for shape, dtype in tensors]
    with pytest.raises(lanewise.KernelFault, match="barrier") as raised:
        backend.run(only_kernel("\n".join(lines), suffix), *arguments)
    fault = raised.value
    named = {int(line) for line in re.findall(rf"{re.escape(fault.span.file)}:(\d+)", str(fault))}
    accesses = {next(place for place, line in enumerate(lines, 1) if text in line) for text in barriers[number]}
    assert (fault.kind, named) == ("race", accesses)
