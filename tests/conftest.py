"""The `backend` fixture: a test that takes it runs on every way there is to run a kernel."""

import sys
from pathlib import Path

import pytest
from support import backends, needs, skipping

# Last, so that a Mac uses its own Metal. Conformance workers inherit the path.
sys.path.append(str(Path(__file__).parent / "support" / "metal_shim"))


def pytest_configure(config):
    config.pluginmanager.register(skipping)


def pytest_collection_modifyitems(items):
    """Triton's own tests use float64, 64-bit atomics and IEEE rules throughout."""

    def is_left_out(item):
        backend = item.callspec.params.get("backend") if hasattr(item, "callspec") else None
        return item.path.parent.name == "triton_backend" and backend in backends.WITHOUT_IEEE_FLOATS

    items[:] = [item for item in items if not is_left_out(item)]


@pytest.fixture(autouse=True, scope="session")
def own_disk_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patches:
        patches.setenv("LANEWISE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def patched_tests_compile_afresh(request):
    """A kernel keeps what was compiled from it, which would hide a patch from its test, or carry it into the next.

    The driver's tests are of that very keeping, and patch constants and paths to see that nothing stale is kept.
    """
    if "monkeypatch" in request.fixturenames and request.path.parent.name not in ("driver", "scaling"):
        request.getfixturevalue("monkeypatch").setattr("lanewise.core.plugins.registry.revision", object)


@pytest.fixture
def without_gpu():
    if not needs.missing_gpu():
        skipping.skip_for_hardware("this machine has a GPU")


@pytest.fixture(params=backends.params(*backends.ALL))
def backend(request):
    with backends.opened(request.param) as backend:
        yield backend
