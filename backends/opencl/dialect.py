"""OpenCL C 1.2."""

from lanewise.backends.cfamily.dialect import C_OPERATIONS, Dialect, calls
from lanewise.backends.simt.numbers import BOOL, F32, F64, FLOATS, I32, I64, INTEGERS, U32, U64, WORDS
from lanewise.backends.simt.tables import bitcasts, conversions, rows
from lanewise.backends.simt.target import Target
from lanewise.core.dtypes import DType

_PREAMBLE = """\
#ifdef cl_khr_int64_extended_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif"""

_HELPERS = """
// PoCL's own are slow, and have undefined behaviour on a NaN that is known when the kernel is built.
#ifdef POCL_DEVICE_ADDRESS_BITS
#define ROUNDING(name, suffix) __builtin_##name##suffix
#else
#define ROUNDING(name, suffix) name
#endif

static inline uint to_half(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
}

static inline float from_half(ushort bits) {
  return vload_half(0, (half*)&bits);
}
"""

_FUNCTIONS = {op: op for op in ("add", "min", "max", "and", "or", "xor")} | {"exchange": "xchg", "cas": "cmpxchg"}
_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "trunc": "trunc", "round": "rint"}

OPENCL = Dialect(
    suffix=".cl",
    types={
        BOOL: "bool",
        DType.UINT8: "uchar",
        DType.UINT16: "ushort",
        I32: "int",
        U32: "uint",
        I64: "long",
        U64: "ulong",
        F32: "float",
        F64: "double",
    },
    literals={I32: "{value}", U32: "{value}u", I64: "{value}l", U64: "{value}ul", F32: "{value}f", F64: "{value}"},
    patterns={I32: "as_int({bits}u)", I64: "as_long({bits}ul)", F32: "as_float({bits}u)", F64: "as_double({bits}ul)"},
    operations={
        **C_OPERATIONS,
        # The specification lets every other function stray past Lanewise's bound. It forbids regrouping.
        **rows(FLOATS, {**calls(["rsqrt"]), "settle": "{0}"}),
        **{
            (op, dtype, dtype): f"ROUNDING({name}, {suffix})({{0}})"
            for op, name in _ROUNDINGS.items()
            for dtype, suffix in ((F32, "f"), (F64, ""))
        },
        **rows(INTEGERS, calls(["popcount", "clz"])),
        **conversions("cast", INTEGERS, FLOATS, "convert_{type}_rte({0})"),
        **bitcasts("as_{type}({0})"),
        ("to_half", F32, U32): "to_half({0})",
        ("from_half", U32, F32): "from_half({0})",
    },
    atomics={
        (op, dtype): f"const {{type}} {{name}} = {'atomic' if dtype in WORDS else 'atom'}_{name}(&{{element}}, "
        + ("{0}, {1});" if op == "cas" else "{0});")
        for op, name in _FUNCTIONS.items()
        for dtype in INTEGERS
    },
    places={"thread": "get_local_id(0)", "block": "get_group_id({0})", "blocks": "get_num_groups({0})"},
    preamble=_PREAMBLE,
    unfused="#pragma OPENCL FP_CONTRACT OFF",
    helpers=_HELPERS,
    kernel="__kernel __attribute__((reqd_work_group_size({threads}, 1, 1))) void {name}(\n{parameters}\n)",
    pointer="__global {access}{type}* {exclusive}{name}",
    exclusive="restrict ",
    shared="__local {type} {name}[{size}] __attribute__((aligned(16)));",
    # PoCL sends all threads the way of the first at a branch that lies between a conditional barrier and the end.
    closing_barrier=True,
    barrier="barrier(CLK_LOCAL_MEM_FENCE);",
    full_barrier="barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);",
)

TARGET = Target(OPENCL.operations, OPENCL.atomics)
