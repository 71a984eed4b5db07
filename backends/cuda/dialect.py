"""CUDA C++, with no header: NVRTC has none of its own."""

from lanewise.backends.cfamily.dialect import C_OPERATIONS, Dialect, calls
from lanewise.backends.nvidia.threads import nvidia_target
from lanewise.backends.simt.numbers import BOOL, F32, F64, FLOATS, I32, I64, U32, U64, WORDS
from lanewise.backends.simt.tables import MATHS, bitcasts, rows
from lanewise.core.dtypes import DType

# Halves leave in 32-bit registers, since CUDA 13.0 stores the low byte of a 16-bit one by converting its value.
_HELPERS = """
template <typename To, typename From> __device__ inline To bit_cast(From value) {
  To result;
  memcpy(&result, &value, sizeof result);
  return result;
}

__device__ inline float least(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a < b || a != a ? a : b;
#endif
}

__device__ inline float greatest(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a > b || a != a ? a : b;
#endif
}

__device__ inline unsigned to_half(float value) {
  unsigned bits;
  asm("{ .reg .b16 h; cvt.rn.f16.f32 h, %1; cvt.u32.u16 %0, h; }" : "=r"(bits) : "f"(value));
  return bits;
}

__device__ inline unsigned double_to_half(double value) {
  unsigned bits;
  asm("{ .reg .b16 h; cvt.rn.f16.f64 h, %1; cvt.u32.u16 %0, h; }" : "=r"(bits) : "d"(value));
  return bits;
}

__device__ inline float from_half(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

template <typename Word> __device__ inline Word pin(Word value) {
  asm volatile("" :: "r"(bit_cast<unsigned>(value)));
  return value;
}

__device__ inline int atomic_add_half(unsigned short* element, unsigned short bits) {
  unsigned short old;
  asm volatile("atom.add.noftz.f16 %0, [%1], %2;" : "=h"(old) : "l"(element), "h"(bits) : "memory");
  return old;
}
"""

_FUNCTIONS = {"add": "Add", "and": "And", "or": "Or", "xor": "Xor", "exchange": "Exch", "min": "Min", "max": "Max"}
_RESULT = "[[maybe_unused]] const {type} {name} = "
_WIDE = "(unsigned long long*)&{element}"

_ATOMICS = {
    **{(op, dtype): f"atomic{name}(&{{element}}, {{0}})" for op, name in _FUNCTIONS.items() for dtype in (*WORDS, U64)},
    **{(op, I64): f"atomic{name}({_WIDE}, {{0}})" for op, name in _FUNCTIONS.items()},
    **{(op, I64): f"atomic{_FUNCTIONS[op]}(&{{element}}, {{0}})" for op in ("min", "max")},
    **{("cas", dtype): "atomicCAS(&{element}, {0}, {1})" for dtype in (*WORDS, U64)},
    ("cas", I64): f"atomicCAS({_WIDE}, {{0}}, {{1}})",
    **{("add", dtype): "atomicAdd(&{element}, {0})" for dtype in FLOATS},
    ("add", DType.FLOAT16): "atomic_add_half(&{element}, {0})",
}

CUDA = Dialect(
    suffix=".cu",
    types={
        BOOL: "bool",
        DType.UINT8: "unsigned char",
        DType.UINT16: "unsigned short",
        I32: "int",
        U32: "unsigned",
        I64: "long long",
        U64: "unsigned long long",
        F32: "float",
        F64: "double",
    },
    literals={I32: "{value}", U32: "{value}u", I64: "{value}ll", U64: "{value}ull", F32: "{value}f", F64: "{value}"},
    patterns={
        I32: "(int){bits}u",
        I64: "(long long){bits}ull",
        F32: "__uint_as_float({bits}u)",
        F64: "__longlong_as_double({bits}ull)",
    },
    operations={
        **C_OPERATIONS,
        **rows(FLOATS, calls(MATHS)),
        **rows([F32], {"min": "least({0}, {1})", "max": "greatest({0}, {1})"}),
        **rows(WORDS, {"popcount": "__popc({0})", "clz": "__clz({0})"}),
        **rows((I64, U64), {"popcount": "__popcll({0})", "clz": "__clzll({0})"}),
        **rows((*WORDS, F32), {"pin": "pin({0})"}),
        **bitcasts("bit_cast<{type}>({0})"),
        ("cast", F32, I32): "__float2int_rz({0})",
        ("cast", F32, U32): "__float2uint_rz({0})",
        ("to_half", F32, U32): "to_half({0})",
        ("to_half", F64, U32): "double_to_half({0})",
        ("from_half", U32, F32): "from_half({0})",
    },
    atomics={key: f"{_RESULT}{call};" for key, call in _ATOMICS.items()},
    places={"thread": "threadIdx.x", "block": "blockIdx.{letter}", "blocks": "gridDim.{letter}"},
    # Shared memory that a launch asks for may pass the 48 KiB that a kernel can declare.
    preamble="extern __shared__ __align__(16) unsigned char shared[];",
    shared="{type}* const {name} = ({type}*)(shared + {offset});",
    helpers=_HELPERS,
    kernel='extern "C" __global__ void __launch_bounds__({threads}) {name}(\n{parameters}\n)',
    pointer="{access}{type}* {exclusive}{name}",
    exclusive="__restrict__ ",
    function="__device__ inline {type} {name}({parameters})",
    barrier="__syncthreads();",
    full_barrier="__syncthreads();",
    shuffles=("__shfl_sync(0xffffffffu, {0}, {1})", "__shfl_xor_sync(0xffffffffu, {0}, {1})"),
    votes={"warp": "__any_sync(0xffffffffu, {0})", "block": "__syncthreads_or({0})"},
)

TARGET = nvidia_target(CUDA.operations, CUDA.atomics)
