"""Sessions of onnxruntime. Each is made when a launch first needs it."""

import ctypes
import os
from functools import cache
from math import prod
from weakref import WeakSet

import msgspec

# onnxruntime reads this once, as it starts, and would otherwise send events to its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

from lanewise.backends.onnx.chunks import LANES
from lanewise.backends.onnx.grid import any_grid
from lanewise.backends.onnx.lowering import lowered
from lanewise.backends.onnx.manifest import Limit, Manifest
from lanewise.core.checked import CheckedKernel
from lanewise.core.launch.views import Geometry
from lanewise.core.plugins.contract import Artifacts, Executable
from lanewise.core.serialise import load_ir

_sessions: WeakSet[onnxruntime.InferenceSession] = WeakSet()


def _keep_sessions() -> None:
    """Freeing one would wait for its threads, which a forked child lacks. Not even the child's exit may do so."""
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_keep_sessions)


class OnnxConnection:
    def model(self) -> str:
        return f"the CPU, through onnxruntime {onnxruntime.__version__}"

    def synchronize(self) -> None:
        """A launch has ended, and raised its fault, by the time it returns."""

    def load(self, artifacts: Artifacts) -> Executable:
        # These import ml_dtypes, which is slow, and which naming the device does not need.
        from lanewise.backends.onnx.launching import Launch
        from lanewise.backends.onnx.writer import serialised

        content, described, stored = (module.content for module in artifacts.modules)
        default = msgspec.json.decode(described, type=Manifest)

        @cache
        def on_default_grid() -> tuple[onnxruntime.InferenceSession, Manifest]:
            return _session(content, default.threads), default

        @cache
        def on_any_grid(*, wary: bool) -> tuple[onnxruntime.InferenceSession, Manifest]:
            kernel = CheckedKernel(load_ir(stored))
            grid = tuple(any_grid(kernel.lifted(exact=default.exact)))
            model = lowered(kernel, grid, exact=default.exact, threads=default.threads, wary=wary)
            return _session(serialised(model), default.threads), model.manifest

        def prepare(geometry: Geometry) -> Launch:
            session, manifest = on_default_grid() if _suits(default, geometry) else on_any_grid(wary=False)
            if _outgrows(manifest, geometry):
                session, manifest = on_any_grid(wary=True)
            return Launch(session, manifest, geometry)

        return prepare


def _session(model: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # Its rewrites change results: they drop `+ 0.0`, and make `y / x` of `1 / x * y`.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = min(threads, os.cpu_count() or 1)
    options.log_severity_level = 4  # every error is raised too
    # Each session has threads of its own, which would go on spinning while the next kernel runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    _sessions.add(session := onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"]))
    return session


def _suits(manifest: Manifest, geometry: Geometry) -> bool:
    axes = zip(manifest.grid, geometry.grid, strict=True)
    return all(x == "given" or (isinstance(x, int | tuple) and _length(x, geometry) == size) for x, size in axes)


def _outgrows(manifest: Manifest, geometry: Geometry) -> bool:
    """Whether a value would dwarf every tensor, as when a loop runs to the wrong extent."""
    most = 4 * max([LANES, *(prod(layout.shape) for layout in geometry.layouts)])
    lengths = ((max((_length(x, geometry) for x in axis), default=1) for axis in span) for span in manifest.spans)
    return any(prod(each) > most for each in lengths)


def _length(limit: Limit, geometry: Geometry) -> int:
    return limit if isinstance(limit, int) else geometry.layouts[limit[0]].shape[limit[1]]
