"""Kernels, modules, compiled kernels, tensors and errors, through a pickle."""

import gc
import json
import os
import pickle
import pkgutil
import shutil
import subprocess
import sys
import weakref
from importlib import import_module
from types import ModuleType

import numpy as np
import pytest
from driver.samples import PYTHON, X, execute, mapped, python_map, typescript_map, write
from msgspec.structs import replace
from support import backends
from support.examples import EXAMPLES, float32_ir

import lanewise
from lanewise import CompileError, Index, KernelFault, LaunchError, PluginError, Tensor, device, float32, kernel
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin
from lanewise.profiling import profile
from lanewise.simulator.backend import Simulator

GENERIC = f"""{PYTHON}
@device
def wide(v: float) -> float:
    return v * 100

@kernel
def f[T](x: Tensor[T, int], y: Tensor[T, int], i: Index):
    gpu.require(len(x)  ==  len(y))
    if gpu.meta("WIDE", 0):
        y[i] = T(wide(float32(x[i])))
    else:
        y[i] = x[i] + x[i]
"""


def sent(thing):
    return pickle.loads(pickle.dumps(thing))


def launched(run, x=X):
    y = np.zeros_like(x)
    run(x, y)
    return y.tolist()


def python(program, folder, data=b"", **environment):
    """What a program prints, when it is run as a file in a new process."""
    script = write(folder / "program.py", program)
    command, environment = (
        [sys.executable, script],
        os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), **environment},
    )
    done = subprocess.run(command, input=data, capture_output=True, cwd=folder, env=environment)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def scaling_by(factor):
    @device
    def helper(v: float) -> float:
        return v * factor

    @kernel
    def f(x: Tensor[float32, int], y: Tensor[float32, int], i: Index):
        """Scales."""
        y[i] = helper(x[i])

    return f


@pytest.mark.parametrize("suffix", [".py", ".ts"])
def test_every_example_keeps_its_ir(suffix):
    kernels = [each for file in EXAMPLES.glob(f"*{suffix}") for each in lanewise.load(file).kernels.values()]
    assert len(kernels) > 30
    for each in kernels:
        assert float32_ir(sent(each), trace=0) == float32_ir(each, trace=0)


def test_a_process_without_the_sources_runs_and_blames_them(tmp_path):
    home = tmp_path / "home"
    write(home / "lanewise.toml", '[tensors.acme]\nVector = { dtype = "float32", rank = 1 }')
    write(home / "base.py", f"{PYTHON}STEP = 10\n@device\ndef shift(v: float) -> float:\n    return v + STEP\n")
    write(home / "everything.py", "from base import *\n")
    provided = python_map("shift(x[i])", "from everything import *\nimport acme").replace(
        "x: Tensor[float32, int]", "x: acme.Vector"
    )
    write(home / "half.ts", typescript_map("x[i]", "export const half = device((v: float32): float32 => v / 2);"))
    write(home / "index.ts", 'export * from "./half";')
    things = {
        "python": lanewise.load(write(home / "k.py", provided)).f,
        "module": lanewise.load(write(home / "k.ts", typescript_map("half(x[i])", 'import {half} from "./index";'))),
        "factory": scaling_by(3),
        "generic": lanewise.parse(GENERIC, "python").f.compile("simulator", meta={"WIDE": 1}),
        "stray": execute(write(home / "stray.py", python_map("x[i + 1]"))).f.compile("simulator"),
        "wrong": execute(write(home / "wrong.py", python_map("x[i] * SCAEL", "SCALE = 2"))).f,
    }
    data = pickle.dumps(things)
    with pytest.raises(CompileError) as wrong:
        things["wrong"].compile("simulator")
    shutil.rmtree(home)
    program = """
import pickle, sys, numpy as np, lanewise
def outcome(thing):
    x, y = np.array([1, 2, 3, 4], "f"), np.zeros(4, "f")
    try:
        (thing.compile("simulator") if isinstance(thing, lanewise.Kernel) else thing)(x, y)
    except lanewise.Error as error:
        return error
    return y.tolist()
things = pickle.load(sys.stdin.buffer)
things["module"] = things["module"].f
pickle.dump({name: outcome(thing) for name, thing in things.items()}, sys.stdout.buffer)
"""
    outcomes = pickle.loads(python(program, tmp_path, data))
    stray, refusal = outcomes.pop("stray"), outcomes.pop("wrong")
    assert outcomes == {
        "python": [11, 12, 13, 14],
        "module": [0.5, 1, 1.5, 2],
        "factory": [3, 6, 9, 12],
        "generic": [100, 200, 300, 400],
    }
    assert (stray.kind, stray.span.file, stray.span.line) == ("out-of-bounds", str(home / "stray.py"), 8)
    assert refusal.diagnostics == wrong.value.diagnostics and "y[i] = x[i] * SCAEL" in str(refusal)


MAIN = f"""{python_map("x[i] * SCALE", "import multiprocessing, numpy as np")}
def task(kernel):
    y = np.zeros(2, "f")
    kernel.compile("simulator")(np.ones(2, "f"), y)
    return y.tolist()

if __name__ == "__main__":
    SCALE = 7  # which the worker never sees, though it imports this file
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(task, [f]))
"""


def test_a_kernel_of_the_main_program_reaches_a_spawned_worker(tmp_path):
    assert json.loads(python(MAIN, tmp_path)) == [7, 7]


def test_cloudpickle_sends_the_kernels_that_a_function_names():
    cloudpickle = pytest.importorskip("cloudpickle")
    f = scaling_by(5)
    run = f.compile("simulator")
    assert pickle.loads(cloudpickle.dumps(lambda: (mapped(f), launched(run))))() == ([5, 10, 15, 20],) * 2


def test_a_pickle_keeps_the_meaning_that_names_had():
    config = ModuleType("config")
    config.SCALE = 2

    @kernel(block={"wide": 48}["wide"])
    def f(x: Tensor[float32, int], y: Tensor[float32, int], i: Index):
        y[i] = x[i] * config.SCALE

    before = pickle.dumps(f)
    config.SCALE = 3
    assert (mapped(pickle.loads(before))[0], mapped(sent(f))[0]) == (2, 3)
    assert sent(f).ir.block == (48, 1, 1)


def test_unpickled_helpers_and_modules_serve_new_kernels():
    source = typescript_map("x[i]", "export const LIFT = 100;\nexport const half = device((v: float32) => v / 2);")
    original = lanewise.parse(source, "typescript")
    acts, half, lift = sent(original), sent(original.half), sent(original.LIFT + 1)

    @kernel
    def f(x: Tensor[float32, int], y: Tensor[float32, int], i: Index):
        y[i] = acts.half(half(x[i] * 4)) + acts.LIFT + lift

    assert mapped(f) == mapped(sent(f)) == [202, 203, 204, 205]
    assert repr(acts) == repr(original) and repr(half) == repr(original.half)
    assert sent(scaling_by(1)).__doc__ == "Scales."


def test_settings_travel_with_a_compiled_kernel(capsys):
    generic, typed = (
        lanewise.parse(text, "python").f for text in (GENERIC, GENERIC.replace("f[T]", "f") + "T = int32")
    )
    for each in (generic, typed):
        run = each.compile("simulator", meta={"WIDE": 1}, trace=2, exact=True, max_steps=10**30)
        assert launched(run, X.astype(np.int32)) == [100, 200, 300, 400]
        trace = capsys.readouterr().out
        assert launched(sent(run), X.astype(np.int32)) == [100, 200, 300, 400]
        assert capsys.readouterr().out == trace and "return v * 100" in trace
        with pytest.raises(LaunchError, match=r"len\(x\)  ==  len\(y\)"):
            sent(run)(np.zeros(3, np.int32), np.zeros(4, np.int32))
    racing = lanewise.parse(python_map("x[i]").replace("y[i] =", "y[i // 2] ="), "python").f
    launched(sent(racing.compile("simulator", check=False)))
    with pytest.raises(KernelFault, match="race"):
        launched(sent(racing.compile("simulator")))


def test_a_variant_that_is_refused_later_quotes_its_line():
    run = sent(lanewise.parse(GENERIC.replace("x[i] + x[i]", "x[i] * 0.5"), "python").f.compile("simulator"))
    assert launched(run) == [0.5, 1, 1.5, 2]
    with pytest.raises(CompileError) as raised:
        launched(run, X.astype(np.int32))
    assert [(each.span.line, each.source_line) for each in raised.value.diagnostics] == [
        (15, "        y[i] = x[i] * 0.5")
    ]


def test_an_unpickled_kernel_can_be_profiled():
    f = scaling_by(2)
    here, there = (profile(each, X, np.zeros_like(X)) for each in (f, sent(f)))
    assert there.total == here.total and there.line("v * factor") == here.line("v * factor")
    assert sent(here) == here


def test_host_code_and_other_kernels_stay_behind():
    source = python_map("x[i] * SCALE", 'PASSWORD = "hunter2"\nSCALE = 2\ndef connect(): return "db.internal"')
    data = pickle.dumps(lanewise.parse(source + GENERIC.replace("f[T]", "other[T]").removeprefix(PYTHON), "python").f)
    assert b"SCALE = 2" in data
    assert not any(word in data for word in (b"hunter2", b"db.internal", b"WIDE"))


def test_pickling_does_not_hold_an_unused_import_against_a_kernel(tmp_path):
    write(tmp_path / "broken.py", "def (")
    source = python_map("x[i]", "from broken import thing") + GENERIC.replace("f[T]", "g[T]").removeprefix(PYTHON)
    module = lanewise.load(write(tmp_path / "k.py", source))
    assert mapped(sent(module).g) == mapped(module.g) == [2, 4, 6, 8]


EQUAL = f"""{python_map("x[i] * WIDTH + math.pi + np.float32(LIFT)", "import hashlib, pickle, numpy as np")}
shapes = lanewise.parse({typescript_map("x[i]", "export const WIDTH = 8;")!r}, "typescript")
WIDTH, LIFT = shapes.WIDTH * 2, 3
generic = lanewise.parse({GENERIC!r}, "python").f
for thing in (f, shapes, f.compile("simulator"), generic.compile("simulator", meta={{"WIDE": 1}})):
    data = pickle.dumps(thing)
    assert pickle.dumps(pickle.loads(data)) == data
    print(hashlib.sha256(data).hexdigest())
"""


def test_equal_kernels_give_equal_bytes_in_any_process(tmp_path):
    first, second = (python(EQUAL, tmp_path, PYTHONHASHSEED=seed).split() for seed in "12")
    assert first == second and len(set(first)) == 4


def test_only_equal_kernels_give_equal_bytes():
    factors = [1, 2, 1.0, True, 0.0, -0.0, 1 + 2**-40, float32(1), float("nan")]
    assert len({pickle.dumps(scaling_by(each)) for each in factors * 2}) == len(factors)
    settings = [{}, {"exact": True}, {"trace": 0}, {"check": False}, {"meta": {"WIDE": 1}}]
    for text in (GENERIC, GENERIC.replace("f[T]", "f") + "T = int32"):
        runs = [lanewise.parse(text, "python").f.compile("simulator", **each) for each in settings * 2]
        unused = list(map(pickle.dumps, runs))
        launched(runs[0], X.astype(np.int32))
        assert len(set(unused)) == len(settings) and pickle.dumps(runs[0]) == unused[0]


class Counting(Simulator):
    loads = 0

    def load(self, artifacts):
        self.loads += 1
        return super().load(artifacts)

    def lower(self, kernel, specialisation):
        return replace(super().lower(kernel, specialisation), backend="counting")


def counting(backend):
    return registry.registered(Plugin("backend", CONTRACT_VERSION, "counting", lambda: backend))


def test_a_kernel_that_comes_with_each_task_is_compiled_once():
    generic = lanewise.parse(GENERIC, "python").f
    for _ in range(2):  # the second backend has the same id, and must not be passed over
        with counting(backend := Counting()):
            for _ in range(3):
                assert launched(sent(scaling_by(2)).compile("counting")) == [2, 4, 6, 8]
                assert launched(sent(scaling_by(3).compile("counting"))) == [3, 6, 9, 12]
                assert launched(sent(generic.compile("counting"))) == [2, 4, 6, 8]
            assert backend.loads == 3


def test_a_worker_lets_go_of_old_kernels():
    first = weakref.ref(sent(scaling_by(-1)))
    gc.collect()
    assert first()
    for factor in range(256):
        sent(scaling_by(factor))
    gc.collect()
    assert first() is None


def test_unpickling_starts_no_backend_and_no_parser(tmp_path):
    with counting(Counting()):
        kernels = [scaling_by(2), lanewise.parse(GENERIC, "python").f]
        data = pickle.dumps(
            [*(each.compile("counting") for each in kernels), lanewise.to_device(X, "counting"), kernels]
        )
    program = """
import pickle, sys
things = pickle.load(sys.stdin.buffer)
repr(things), things[2].shape, things[2].dtype
pickle.dump(things, sys.stdout.buffer)
needless = ("lanewise.backends", "lanewise.simulator", "lanewise.frontends", "tree_sitter")
assert not [name for name in sys.modules if name.startswith(needless)]
"""
    plain, generic, resident, _ = pickle.loads(python(program, tmp_path, data))
    assert resident.numpy().tolist() == X.tolist()
    for run in (plain, generic):
        with pytest.raises(PluginError, match="unknown backend `counting`"):
            launched(run)


@pytest.mark.parametrize("name", backends.params("simulator", "opencl", "wgsl", "mlir", "triton", "cuda", "ptx"))
def test_compiled_kernels_and_resident_tensors_run_after_a_pickle(name):
    generic = lanewise.parse(GENERIC, "python").f
    runs = [*sent([scaling_by(2).compile(name), generic.compile(name)]), sent(scaling_by(2)).compile(name)]
    original = lanewise.to_device(X, name)
    for run in runs:
        x, y = sent(original), sent(original)
        assert (y.shape, y.dtype, y.backend, repr(y)) == (X.shape, X.dtype, name, repr(original))
        for _ in range(4):
            run(x, y)
        assert y.numpy().tolist() == sent(y).numpy().tolist() == [2, 4, 6, 8]
        x.copy_from(-X)
        run(x, y)
        assert y.numpy().tolist() == [-2, -4, -6, -8]
        assert hasattr(y, "__cuda_array_interface__") == hasattr(original, "__cuda_array_interface__")
    assert original.numpy().tolist() == X.tolist()


@pytest.mark.parametrize("name", backends.params("triton", "cuda"))
def test_a_new_process_runs_a_pickle_on_its_gpu(name, tmp_path):
    stray = lanewise.parse(python_map("x[i + 1]"), "python").f
    data = pickle.dumps(
        [scaling_by(2).compile(name), stray.compile(name), *(lanewise.to_device(X, name) for _ in "xy")]
    )
    program = """
import pickle, sys, lanewise
double, stray, x, y = pickle.load(sys.stdin.buffer)
double(x, y)
doubled = y.numpy().tolist()
try:
    stray(x, y)
    lanewise.synchronize()
except lanewise.KernelFault as fault:
    pickle.dump((doubled, fault), sys.stdout.buffer)
"""
    doubled, fault = pickle.loads(python(program, tmp_path, data))
    assert (doubled, fault.kind, fault.span.line) == ([2, 4, 6, 8], "out-of-bounds", 8)


def test_a_built_packages_kernels_pickle(tmp_path, monkeypatch):
    source = write(tmp_path / "k.py", python_map("x[i] + 1"))
    build = f"-m lanewise build {source.name} --backend simulator --host python --name pickled_package --out built"
    subprocess.run([sys.executable, *build.split()], cwd=tmp_path, check=True, capture_output=True)
    monkeypatch.syspath_prepend(tmp_path / "built")
    package = import_module("pickled_package")
    assert launched(sent(package.f)) == launched(sent(package.compiled("f"))) == [2, 3, 4, 5]
    assert b"pickled_package" not in pickle.dumps(package.compiled("f"))


def test_a_pickle_of_a_later_version_is_refused():
    unpickle, (format, header, content) = scaling_by(2).compile("simulator").__reduce__()
    with pytest.raises(lanewise.Error, match="install the same version"):
        unpickle(format + 1, ["whatever", "it holds"])
    with pytest.raises(lanewise.Error, match="document is version 99"):
        unpickle(format, header, json.dumps(json.loads(content) | {"version": 99}).encode())


def test_every_error_keeps_its_fields():
    for module in pkgutil.walk_packages(lanewise.core.__path__, "lanewise.core."):
        import_module(module.name)
    from lanewise.backends.mlir.tools import ToolError
    from lanewise.backends.nvidia.driver import DriverError
    from lanewise.backends.queues import DeviceError

    with pytest.raises(CompileError) as refused:
        lanewise.parse(python_map("missing"), "python")
    with pytest.raises(KernelFault) as faulted:
        mapped(lanewise.parse(python_map("x[i + 1]"), "python").f)
    plain = {*lanewise.Error.__subclasses__(), ToolError, DeviceError, lanewise.Error} - {CompileError, KernelFault}
    (failure := DriverError("no memory")).status = 2
    for error in [refused.value, faulted.value, failure, *(kind("words") for kind in plain)]:
        error.add_note("a note")
        twin = sent(error)
        assert (type(twin), str(twin), vars(twin)) == (type(error), str(error), vars(error))
