import pytest

import lanewise


@pytest.fixture(autouse=True)
def same_draws():
    pytest.importorskip("torch").manual_seed(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.needs("triton")])])
def device(request):
    """Tensors are made there by naming it. A fault that a kernel recorded fails the test."""
    yield request.param
    lanewise.synchronize()


@pytest.fixture
def compile_whole(device):
    """`torch.compile`, with no graph break allowed. Inductor takes many seconds for a CPU, so one test tries that."""
    torch = pytest.importorskip("torch")
    torch.compiler.reset()
    backend = "inductor" if device == "cuda" else "aot_eager"
    return lambda function, **options: torch.compile(function, fullgraph=True, backend=backend, **options)
