"""A device that is missing, or lacks what a kernel needs, is named along with the cause."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from runtime.kernels import ADD, compiled
from runtime.producers import floats
from runtime.queued import QUEUED, connection_of

from lanewise import LaunchError, to_device
from lanewise.backends import loop_caps
from lanewise.core.plugins import registry

wgsl, opencl = pytest.mark.needs("wgsl"), pytest.mark.needs("opencl")

REVERSE = (
    "x: Tensor[int64, 512]",
    "cells = gpu.shared(int64, 512)",
    "t = gpu.local_id(0)",
    "cells[t] = x[t]",
    "gpu.barrier()",
    "x[t] = cells[511 - t]",
)


def status_of(backend, **environment):
    command = [sys.executable, "-m", "lanewise", "backends"]
    ran = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return "\n".join(ran.stdout.partition(f"\n{backend}: ")[2].splitlines()[1:3])


@pytest.mark.parametrize("name", QUEUED)
def test_the_command_names_the_device(name):
    assert status_of(name) == f"  status   ready\n  device   {connection_of(name).model()}"


@opencl
def test_no_opencl_driver(tmp_path):
    assert "no OpenCL device was found" in status_of("opencl", OCL_ICD_VENDORS=str(tmp_path))


@wgsl
def test_no_webgpu_adapter(monkeypatch):
    from lanewise.backends.wgsl import adapters

    def refuse(**preferences):
        raise RuntimeError("Request adapter failed")

    monkeypatch.setattr(adapters.wgpu.gpu, "request_adapter_sync", refuse)
    with pytest.raises(LaunchError, match="no WebGPU adapter was found"):
        adapters.opened_device()


@pytest.mark.parametrize("name", QUEUED)
def test_choosing_a_device(name, monkeypatch):
    connection = connection_of(name)
    variable = {"wgsl": "WGPUPY_WGPU_ADAPTER_NAME", "opencl": "PYOPENCL_CTX", "spirv": "LANEWISE_VULKAN_DEVICE"}[name]
    model = connection.model()
    monkeypatch.setenv(variable, connection._device.platform.name if name == "opencl" else model)
    assert type(connection)().model() == model
    monkeypatch.setenv(variable, "abacus")
    with pytest.raises(LaunchError, match=f"{variable}=abacus names no") as refusal:
        type(connection)()
    assert model in str(refusal.value)


@wgsl
def test_a_driver_that_caps_loops_is_refused(monkeypatch):
    from lanewise.backends.wgsl import adapters

    assert adapters._steps_taken(connection_of("wgsl")._device) == loop_caps.STEPS
    monkeypatch.setattr(adapters, "_LONG_LOOP", adapters._LONG_LOOP.replace(str(loop_caps.STEPS), "65535"))
    monkeypatch.setattr(loop_caps, "SUSPECT", "")
    with pytest.raises(LaunchError, match="silently ends loops after 65,535 steps"):
        adapters.opened_device()


@pytest.mark.parametrize("name", QUEUED)
def test_a_tensor_past_the_largest_buffer(name, monkeypatch):
    monkeypatch.setattr(connection_of(name), "_most_bytes", 1000)
    large = np.ones(251, np.float32)
    with pytest.raises(LaunchError, match=r"`y` takes 1,004 bytes, but a buffer on .* holds at most 1,000"):
        compiled(*ADD, backend=name)(np.broadcast_to(np.float32(1), 251), large, large)
    with pytest.raises(LaunchError, match="`array` takes 1,004 bytes"):
        to_device(large, name)


@wgsl
def test_a_tensor_past_32_bit_offsets():
    run = compiled("x: Tensor[int8, int, int], out: Tensor[int8, 1]", "out[0] = x[0, 0]", backend="wgsl")
    with pytest.raises(LaunchError, match="`x` has 2,147,483,648 elements, but WGSL's offsets"):
        run(np.empty((2, 1 << 30), np.int8), np.zeros(1, np.int8))


@wgsl
@pytest.mark.parametrize(
    ("limit", "most", "cause"),
    [
        ("max-compute-invocations-per-workgroup", 256, "512 threads in a block"),
        ("max-compute-workgroup-storage-size", 4000, "4,096 bytes of shared memory"),
        ("max-storage-buffers-per-shader-stage", 0, "1 buffers"),
    ],
)
def test_webgpu_limits(monkeypatch, limit, most, cause):
    monkeypatch.setitem(connection_of("wgsl")._limits, limit, most)
    with pytest.raises(LaunchError, match=f"f: the kernel needs {cause}.*, but .* allows {most:,}$"):
        compiled(*REVERSE, backend="wgsl", block=512)(np.arange(512), blocks=1)


class Lesser:
    """An OpenCL device that says that it has less."""

    def __init__(self, device, **facts):
        self.__dict__.update(facts, _device=device)

    def __getattr__(self, name):
        return getattr(self._device, name)


def lessen(monkeypatch, **facts):
    connection = connection_of("opencl")
    monkeypatch.setattr(connection, "_device", Lesser(connection._device, **facts))


DENORM, ROUNDS, CPU = 1, 128, 2  # from cl.h
ONE_FLOAT = "x: Tensor[float32, 1]"


@opencl
@pytest.mark.parametrize(
    ("facts", "kernel", "dtype", "cause"),
    [
        ({"extensions": ""}, ("x: Tensor[float64, 1]", "x[0] += 1"), "float64", "cl_khr_fp64"),
        ({"extensions": ""}, ("x: Tensor[int64, 1]", "gpu.atomic_xor(x, 0, 1)"), "int64", "64-bit atomics"),
        ({"single_fp_config": ROUNDS}, (ONE_FLOAT, "x[0] += 1"), "float32", "subnormal"),
        ({"single_fp_config": DENORM}, (ONE_FLOAT, "x[0] = 3 / x[0]"), "float32", "correctly rounded"),
        ({"single_fp_config": DENORM}, (ONE_FLOAT, "x[0] = gpu.sqrt(x[0])"), "float32", "correctly rounded"),
        ({"max_work_group_size": 16}, (ONE_FLOAT, "x[0] += 1"), "float32", "threads in a block"),
        ({"max_parameter_size": 8}, (ONE_FLOAT, "x[0] += 1"), "float32", "bytes of arguments"),
        ({"local_mem_size": 8}, REVERSE, "int64", "4,096 bytes of shared memory"),
    ],
)
def test_opencl_features_and_limits(monkeypatch, facts, kernel, dtype, cause):
    lessen(monkeypatch, **facts)
    size, block = (512, 512) if kernel is REVERSE else (1, None)
    with pytest.raises(LaunchError, match=f"f: the kernel needs .*{cause}"):
        compiled(*kernel, backend="opencl", block=block)(np.ones(size, dtype), grid=size)


@opencl
def test_a_kernel_may_take_all_the_shared_memory_whatever_the_driver_says_that_it_adds(monkeypatch):
    lessen(monkeypatch, local_mem_size=4096)
    monkeypatch.setattr("pyopencl.Kernel.get_work_group_info", lambda *question: 4096 + 16)
    compiled(*REVERSE, backend="opencl", block=512)(x := np.arange(512), grid=512)
    assert x.tolist() == [*range(512)][::-1]


@opencl
def test_what_a_kernel_does_not_use_may_be_lacking(monkeypatch):
    lessen(monkeypatch, extensions="", single_fp_config=DENORM)
    signature = "double: Tensor[int64, 1], atom_add: Tensor[float32, 1]"
    run = compiled(signature, "double[0] //= 2", "atom_add[0] *= 3", backend="opencl")
    run(x := np.array([9]), y := floats(2))
    assert (x[0], y[0]) == (4, 6)


def pocl(version):
    return SimpleNamespace(name="Portable Computing Language", version=f"OpenCL 3.0 PoCL {version}  Linux, RELOC")


@opencl
def test_barriers_that_pocl_would_get_wrong(monkeypatch):
    lessen(monkeypatch, platform=pocl("7.1"), type=CPU)
    monkeypatch.setenv("POCL_WORK_GROUP_METHOD", "loopvec")
    with pytest.raises(LaunchError, match="POCL_WORK_GROUP_METHOD=loopvec"):
        compiled(*REVERSE, backend="opencl", block=512)(np.ones(512, "int64"), grid=512)


@opencl
def test_the_driver_has_nothing_to_say(monkeypatch, tmp_path):
    monkeypatch.delenv("POCL_WORK_GROUP_METHOD", raising=False)
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path))
    example = Path(__file__).parents[2] / "examples" / "softmax.py"
    ran = subprocess.run([sys.executable, "-m", "lanewise", "run", example, "--backend", "opencl"], capture_output=True)
    assert (ran.returncode, ran.stderr) == (0, b"")


@opencl
def test_variables_that_would_overflow_the_stack_of_an_old_pocl(monkeypatch):
    import resource

    monkeypatch.setattr(resource, "getrlimit", lambda kind: (1 << 20, resource.RLIM_INFINITY))
    lessen(monkeypatch, platform=pocl("3.1+debian"), type=CPU)
    body = "v = x[gpu.local_id(0)]", *["v = v * v + 1"] * 200, "gpu.barrier()", "x[gpu.local_id(0)] = v"
    with pytest.raises(LaunchError, match="bytes of stack"):
        compiled("x: Tensor[int64, 512]", *body, backend="opencl", block=512)(np.arange(512), blocks=1)


@opencl
def test_private_arrays_that_would_overflow_the_stack_of_pocl(monkeypatch):
    import resource

    monkeypatch.setattr(resource, "getrlimit", lambda kind: (1 << 20, resource.RLIM_INFINITY))
    lessen(monkeypatch, platform=pocl("7.1"), type=CPU)
    body = "a = gpu.local(int64, 512)", "for k in range(512):", "    a[k] = x[k]", "x[gpu.local_id(0)] = a[x[0]]"
    with pytest.raises(LaunchError, match="needs 2,097,152 bytes of stack"):
        compiled("x: Tensor[int64, 512]", *body, backend="opencl", block=512)(np.arange(512), blocks=1)


@pytest.mark.parametrize("name", QUEUED)
def test_a_package_that_cannot_be_loaded(name, tmp_path):
    package = registry.backend(name).package
    (tmp_path / f"{package}.py").write_text("raise ImportError('no such library')")
    assert f"{package} is installed, but cannot be loaded: no such library" in status_of(name, PYTHONPATH=str(tmp_path))


@pytest.mark.needs("wgsl", "triton")
def test_triton_can_be_imported_after_wgsl_has_run():
    script = "import lanewise, numpy\nlanewise.to_device(numpy.ones(1, 'f'), 'wgsl').numpy()\nimport triton"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
