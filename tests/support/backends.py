"""Runs kernels on NumPy arrays, whatever memory the backend works in."""

import contextlib
from dataclasses import dataclass
from importlib import import_module

import numpy as np
import pytest

import lanewise
from lanewise.core.plugins import registry
from lanewise.core.plugins.capabilities import dtype_id
from lanewise.runtime.transfer import on_device
from lanewise.testing.launching import link_to

_GPU, _NEEDS = pytest.mark.gpu, pytest.mark.needs
_MARKS = {
    "reference": [],
    "simulator": [],
    "triton-interpreter": [_NEEDS("triton")],
    "opencl": [_NEEDS("opencl")],
    "wgsl": [_NEEDS("wgsl")],
    "metal": [_NEEDS("metal")],
    "spirv": [_NEEDS("spirv", "spirv-val")],
    "mlir": [_NEEDS("mlir")],
    "triton": [_GPU, _NEEDS("triton")],
    "triton-wandering": [_GPU, _NEEDS("triton")],
    "cuda": [_GPU, _NEEDS("cuda")],
    "ptx": [_GPU, _NEEDS("ptx")],
}
ALL = tuple(_MARKS)
WITHOUT_IEEE_FLOATS = ("wgsl", "metal", "spirv")
_MARKS |= {f"{name}-straying": _MARKS[name] for name in ("opencl", "wgsl", "metal", "spirv", "cuda", "ptx")}


def params(*names):
    """For `parametrize`: each backend, marked with what it needs."""
    return [pytest.param(name, marks=_MARKS[name]) for name in names]


def only(*names):
    """Runs a test that takes the `backend` fixture on just these."""
    return pytest.mark.parametrize("backend", params(*names), indirect=True)


def ieee_only(test):
    """For a test of what NaN, infinity or a subnormal does. The other backends accept it, and promise no result."""
    return only(*(name for name in ALL if name not in WITHOUT_IEEE_FLOATS))(test)


@dataclass(frozen=True)
class Backend:
    name: str

    @property
    def on_gpu(self):
        return _GPU in _MARKS.get(self.name, ())

    @property
    def is_fast(self):
        """Whether it can afford sizes that span many tiles. A wandering schedule may be a very slow one."""
        return self.name in ("triton", "cuda", "ptx")

    def lacks(self, *needs):
        """Each is a capability id or a dtype."""
        ids = {each if isinstance(each, str) else dtype_id(np.dtype(each).name) for each in needs}
        claimed = registry.backend("simulator" if self.name == "reference" else self.name).capabilities.ids
        return ids - claimed

    @contextlib.contextmanager
    def refusing_without(self, *needs):
        """Where the backend lacks any of these, the block must end in a diagnostic that names one."""
        if not (lacked := self.lacks(*needs)):
            yield
            return
        with pytest.raises(lanewise.CompileError) as raised:
            yield
        assert lacked & {diagnostic.capability for diagnostic in raised.value.diagnostics}

    def compile(self, kernel, **options):
        """Like `kernel.compile`, but the result takes NumPy arrays and returns once the launch has ended."""
        if self.name == "reference":
            return kernel.compile("simulator", reference=True, **options)
        compiled = kernel.compile(self.name, **options)

        def run(*arguments, **launch):
            link = link_to(self.name)
            # Whole allocations go to a GPU and back, so that a write beside a view is seen there too.
            whole = [_owner_bytes(each) for each in arguments if link.streams and isinstance(each, np.ndarray)]
            with on_device(link, [*arguments, *whole], outputs=whole) as placed:
                compiled(*placed[: len(arguments)], **launch)

        return run

    def run(self, kernel, *arguments, meta=None, exact=False, **launch):
        self.compile(kernel, meta=meta, exact=exact)(*arguments, **launch)


@contextlib.contextmanager
def opened(name):
    checking = import_module("support.spirv").validating if name.startswith("spirv") else contextlib.nullcontext
    with checking(), _registered(name) as backend:
        yield backend


@contextlib.contextmanager
def _registered(name):
    if name.endswith("-straying"):
        with registry.registered(import_module("support.straying").plugin(name.removesuffix("-straying"))):
            yield Backend(name)
        return
    module = {"triton-interpreter": "triton_interpreter", "triton-wandering": "wandering"}.get(name)
    if module:
        pytest.importorskip("triton")
    with registry.registered(import_module(f"support.{module}").plugin) if module else contextlib.nullcontext():
        yield Backend(name)


def _owner_bytes(array):
    while isinstance(getattr(array, "base", None), np.ndarray) or hasattr(getattr(array, "base", None), "base"):
        array = array.base
    return array.ravel(order="K").view(np.uint8)
