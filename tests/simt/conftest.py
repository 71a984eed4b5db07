import pytest
from support import backends
from support.drawing import same_draws  # noqa: F401


@pytest.fixture(params=[(0, "never"), (1, "always")], ids=["proven", "guarded"])
def variant(request):
    return dict(zip(("seed", "general"), request.param, strict=True))


@pytest.fixture(params=backends.params(*(f"{name}-straying" for name in ("opencl", "wgsl", "spirv", "cuda", "ptx"))))
def using(request, variant):
    """Runs a kernel on a random schedule that has some feature, both with this launch's proofs and with none."""
    with backends.opened(request.param) as backend:

        def run(feature, kernel, *arguments, **launch):
            backend.compile(kernel, using=feature, **variant)(*arguments, **launch)

        yield run
