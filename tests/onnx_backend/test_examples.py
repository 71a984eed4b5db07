"""Each example either passes its own test on this backend, or is refused."""

import pytest
from examples.conftest import Example
from support.backends import Backend
from support.examples import EXAMPLES, float32_ir
from support.sources import refusals

import lanewise
from examples import test_irregular, test_learning, test_numerical

REFUSED = {
    "attention": "gpu.memory.private",
    "back_substitution": "gpu.subset.serial-loop",
    "bfs": "gpu.atomic.cas.int32",
    "median_filter": "gpu.memory.private",
    **dict.fromkeys(["binary_search", "hash_table", "mandelbrot"], "gpu.control.while"),
    **dict.fromkeys(["bitonic_sort", "halo_stencil", "scan", "shared_histogram"], "gpu.cooperative"),
    **dict.fromkeys(["tiled_matmul", "tree_reduction", "warp_reduction"], "gpu.cooperative"),
}

_TESTS = {**vars(test_irregular), **vars(test_learning), **vars(test_numerical)}
globals().update(
    {f"test_{x.stem}": _TESTS[f"test_{x.stem}"] for x in sorted(EXAMPLES.glob("*.py")) if x.stem not in REFUSED}
)


@pytest.fixture(params=[pytest.param(each, marks=pytest.mark.needs("onnx")) for each in ("py", "ts")])
def example(request):
    return Example(EXAMPLES / f"{request.function.__name__.removeprefix('test_')}.{request.param}", Backend("onnx"))


@pytest.mark.parametrize("language", ["py", "ts"])
@pytest.mark.parametrize(("name", "capability"), REFUSED.items())
def test_a_refused_example(name, capability, language):
    (kernel,) = lanewise.load(EXAMPLES / f"{name}.{language}").kernels.values()
    assert capability in [each.capability for each in refusals(float32_ir(kernel), "onnx")]
