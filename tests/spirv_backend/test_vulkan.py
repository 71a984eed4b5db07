"""The connection: its use of Vulkan, and what it says of a device that lacks something."""

import gc
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from runtime.kernels import ADD, compiled
from runtime.queued import connection_of, spy
from support import spirv
from support.processes import python

import lanewise
from lanewise import LaunchError
from lanewise.backends import loop_caps
from lanewise.core.plugins import capabilities, registry
from lanewise.testing import assert_conforms

pytestmark = pytest.mark.needs("spirv", "spirv-val")

LAYER = "VK_LAYER_KHRONOS_validation"
CHECKS = (
    f"VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT{os.pathsep}"
    "VALIDATION_CHECK_ENABLE_SYNCHRONIZATION_VALIDATION_QUEUE_SUBMIT"
)
REVERSE = (
    "x: Tensor[int64, 512], i: Index",
    "cells = gpu.shared(int64, 512)",
    "cells[i] = x[i]",
    "gpu.barrier()",
    "gpu.atomic_add(cells, 0, 1)",
    "gpu.barrier()",
    "x[i] = cells[511 - i]",
)
WITHOUT_LOADER = """
import _cffi_backend
from lanewise.cli import cli

class Bare(_cffi_backend.FFI):
    def dlopen(self, name, *flags):
        return super().dlopen(name and name.replace("vulkan", "absent"), *flags)

_cffi_backend.FFI = Bare
cli(["backends"])
"""


def limit(monkeypatch, device, name, most):
    limits = {each: getattr(device.limits, each) for each in dir(device.limits)}
    monkeypatch.setattr(device, "limits", SimpleNamespace(**limits | {name: most}))


def test_conformance_with_every_module_validated():
    with registry.registered(spirv.plugin):
        report = assert_conforms(spirv.plugin.id, jobs=min(os.cpu_count(), 16))
    left = [(result.status, result.detail) for result in report.results if result.status != "passed"]
    assert left == [("skipped", f"it needs {capabilities.LARGE_SHARED}")]


def test_conformance_of_the_schedules_for_a_cpu():
    with registry.registered(spirv.plugin):
        only, options = ["reduction.*float32", "contraction.*float32"], {"schedule_for": "cpu"}
        assert set(assert_conforms(spirv.plugin.id, only=only, options=options).counts) == {"passed"}


@pytest.mark.needs("vulkaninfo")
@pytest.mark.parametrize("memory", ["unified", "discrete"])
def test_the_validation_layer_finds_no_misuse_and_no_missing_barrier(memory):
    """The layer prints what it finds."""
    assert LAYER in subprocess.run(["vulkaninfo", "--summary"], capture_output=True, text=True).stdout
    said = python(Path(__file__).with_name("workout.py"), memory, VK_INSTANCE_LAYERS=LAYER, VK_LAYER_ENABLES=CHECKS)
    assert said == "out-of-bounds\n"


def test_no_driver(tmp_path):
    nothing = str(tmp_path / "none.json")
    said = python("-m", "lanewise", "backends", VK_ICD_FILENAMES=nothing, VK_DRIVER_FILES=nothing)
    assert "no Vulkan device was found: install" in said.partition("\nspirv: ")[2].splitlines()[1]


def test_no_loader():
    said = python("-c", WITHOUT_LOADER)
    assert "the Vulkan loader was not found: install" in said.partition("\nspirv: ")[2].splitlines()[1]


def test_no_package(monkeypatch):
    monkeypatch.setattr(type(registry.backend("spirv")), "package", "absent")
    with pytest.raises(lanewise.PluginError, match=r"lanewise\[spirv\]"):
        compiled(*ADD, backend="spirv")


def test_a_device_is_chosen_by_its_number_or_any_part_of_its_name(monkeypatch, device):
    for choice in ("0", device.name[2:].upper()):
        monkeypatch.setenv("LANEWISE_VULKAN_DEVICE", choice)
        assert type(device)().name == device.name
    monkeypatch.setenv("LANEWISE_VULKAN_DEVICE", "23")
    with pytest.raises(LaunchError, match="names no Vulkan device; there are 0: "):
        type(device)()


def test_a_device_that_is_too_old(monkeypatch, device):
    from lanewise.backends.spirv import devices

    monkeypatch.setattr(devices, "_VERSION", devices.vk.VK_MAKE_VERSION(1, 99, 0))
    with pytest.raises(LaunchError, match=r"no Vulkan device was found with Vulkan 1\.2, which .+ lacks"):
        devices.Device()


def test_a_driver_that_caps_loops_is_refused(monkeypatch):
    connection = connection_of("spirv")
    assert connection._steps_taken() == loop_caps.STEPS
    monkeypatch.setattr(type(connection), "_steps_taken", lambda self: 65535)
    monkeypatch.setattr(loop_caps, "SUSPECT", "")
    with pytest.raises(LaunchError, match=r"silently ends loops after 65,535 steps.*LANEWISE_VULKAN_DEVICE"):
        type(connection)()


def test_features_that_a_device_lacks_are_named(monkeypatch, device):
    monkeypatch.setattr(device, "features", device.features - {"shaderInt64", "shaderSharedInt64Atomics"})
    with pytest.raises(
        LaunchError, match=r"f: the kernel needs shaderInt64 and shaderSharedInt64Atomics, which .+ lacks"
    ):
        compiled(*REVERSE, backend="spirv", block=512)(np.arange(512))


@pytest.mark.parametrize(
    ("name", "most", "cause"),
    [
        ("maxComputeWorkGroupInvocations", 256, "512 threads in a block"),
        ("maxComputeSharedMemorySize", 4000, "4,096 bytes of shared memory"),
        ("maxPerStageDescriptorStorageBuffers", 0, r"\d buffers"),
        ("maxUniformBufferRange", 16, r"\d+ bytes for its arguments"),
    ],
)
def test_limits(monkeypatch, device, name, most, cause):
    limit(monkeypatch, device, name, most)
    with pytest.raises(LaunchError, match=f"f: the kernel needs {cause}.*, but .* allows {most:,}$"):
        compiled(*REVERSE, backend="spirv", block=512)(np.arange(512))


def test_a_tensor_past_32_bit_offsets():
    run = compiled("x: Tensor[int8, int, int], out: Tensor[int8, 1]", "out[0] = x[0, 0]", backend="spirv")
    with pytest.raises(LaunchError, match="`x` has 2,147,483,648 elements, but the offsets"):
        run(np.empty((2, 1 << 30), np.int8), np.zeros(1, np.int8))


def test_a_device_that_is_out_of_memory(monkeypatch):
    import vulkan

    def refuse(*arguments):
        raise vulkan.VkErrorOutOfDeviceMemory

    connection_of("spirv")
    monkeypatch.setattr(vulkan, "vkAllocateMemory", refuse)
    with pytest.raises(lanewise.Error, match="failed: VkErrorOutOfDeviceMemory"):
        lanewise.to_device(np.zeros(1 << 20), "spirv")


def test_no_more_allocations_are_made_than_the_device_allows(monkeypatch, device):
    large = np.ones(1 << 20)
    lanewise.to_device(large, "spirv").numpy()  # any memory for staging is made now
    gc.collect()
    limit(monkeypatch, device, "maxMemoryAllocationCount", most := len(device.allocations) + 1)
    kept = lanewise.to_device(large, "spirv")
    with pytest.raises(LaunchError, match=f"allows only {most:,} allocations"):
        lanewise.to_device(large, "spirv")
    assert kept.numpy().all()
    del kept
    assert lanewise.to_device(large, "spirv").numpy().all()


def test_small_tensors_share_allocations_and_keep_their_own_values(monkeypatch):
    import vulkan

    allocations = spy(monkeypatch, vulkan, "vkAllocateMemory")
    tensors = [lanewise.to_device(np.full(65, n, np.int32), "spirv") for n in range(5000)]
    assert len(allocations) <= 3
    assert all((tensors[n].numpy() == n).all() for n in range(0, 5000, 7))


def test_a_repeated_launch_is_recorded_once(monkeypatch):
    run, x = compiled(*ADD, backend="spirv"), lanewise.to_device(np.ones(3, np.float32), "spirv")
    recordings = spy(monkeypatch, connection_of("spirv")._stream, "submit")
    for _ in range(4):
        run(x, x, x)
    assert len(recordings) == 4 and len({recording for recording, _ in recordings}) == 1
    assert x.numpy().tolist() == [16] * 3
