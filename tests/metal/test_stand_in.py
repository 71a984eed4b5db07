"""The stand-in for Metal refuses the mistakes that it is trusted to find."""

import struct

import Metal
import pytest
from objc import autorelease_pool

pytestmark = [
    pytest.mark.needs("metal"),
    pytest.mark.skipif(not hasattr(Metal, "Device"), reason="needs the stand-in for Metal, and this is the real one"),
]

THREADS = 64
BARRIER = "threadgroup_barrier(mem_flags::mem_threadgroup);"
SOURCE = """#include <metal_stdlib>
using namespace metal;
struct Arguments {{ device int* out; }};
kernel void probe(constant Arguments& arguments [[buffer(0)]], uint3 place [[thread_position_in_threadgroup]]) {{
  threadgroup int cells[64];
  device int* const out = arguments.out;
  const int t = place.x;
  {}
}}
"""


def outcome(body, usage=Metal.MTLResourceUsageRead | Metal.MTLResourceUsageWrite):
    """What the threads wrote to `out`, or else the text of the first error."""
    device, options = Metal.MTLCreateSystemDefaultDevice(), Metal.MTLCompileOptions.new()
    options.setFastMathEnabled_(False)
    options.setLanguageVersion_(Metal.MTLLanguageVersion3_0)
    library, error = device.newLibraryWithSource_options_error_(SOURCE.format(body), options, None)
    if library:
        pipeline, error = device.newComputePipelineStateWithFunction_error_(library.newFunctionWithName_("probe"), None)
    if error:
        return str(error)
    out = device.newBufferWithLength_options_(4 * THREADS, Metal.MTLResourceStorageModeShared)
    with autorelease_pool():
        commands = device.newCommandQueue().commandBuffer()
    encoder = commands.computeCommandEncoder()
    encoder.setComputePipelineState_(pipeline)
    encoder.setBytes_length_atIndex_(struct.pack("Q", out.gpuAddress()), 8, 0)
    encoder.useResource_usage_(out, usage)
    encoder.dispatchThreadgroups_threadsPerThreadgroup_((1, 1, 1), (THREADS, 1, 1))
    encoder.endEncoding()
    commands.commit()
    commands.waitUntilCompleted()
    return str(commands.error()) if commands.error() else out.contents().as_buffer(4 * THREADS).cast("i").tolist()


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("double wide = t; out[t] = wide;", "'double'"),
        ("out[t] = t * 0.1;", "double precision constant"),
        ("out[t] = sqrt(t);", "deleted function"),
        ("out[t] = as_type<int>((long)t);", "size"),
        ("atomic_fetch_add_explicit((device atomic_int*)&cells[0], 1, memory_order_relaxed);", "address spaces"),
        ("atomic_fetch_add_explicit(&out[0], 1, memory_order_relaxed);", "no matching function"),
        (
            f"threadgroup int more[8192]; more[out[t]] = t; {BARRIER} out[t] = cells[t] + more[t]; cells[t] = 1;",
            "exceeds",
        ),
        (f"if (t == 9) return; {BARRIER}", "barrier on line 8"),
        (f"if (t < 9) {BARRIER}\nelse {BARRIER}", "barrier on line"),
    ],
)
def test_mistakes_in_a_kernel(body, complaint):
    assert complaint in outcome(body)


def test_a_written_buffer_that_was_declared_only_for_reading():
    assert "useResource" in outcome("out[t] = t;", Metal.MTLResourceUsageRead)


def test_threads_see_each_other_only_after_a_barrier():
    mirrored = list(range(THREADS))[::-1]
    assert outcome(f"cells[t] = t; {BARRIER} out[t] = cells[63 - t];") == mirrored
    unordered = outcome("cells[t] = t; out[t] = cells[63 - t];")
    assert isinstance(unordered, list) and unordered != mirrored


def test_threadgroup_memory_does_not_start_as_zeros():
    assert 0 not in outcome("out[t] = cells[t]; cells[t] = t;")


def test_a_weak_compare_and_swap_sometimes_fails():
    swap = "(device atomic_int*)&out[t], &expected, 1, memory_order_relaxed, memory_order_relaxed"
    assert set(outcome(f"int expected = 0; atomic_compare_exchange_weak_explicit({swap});")) == {0, 1}
