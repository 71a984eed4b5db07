"""The Metal Shading Language. Arguments come in one buffer, which holds the tensors' addresses, as Metal 3 allows."""

from lanewise.backends.cfamily.dialect import C_OPERATIONS, Dialect, calls
from lanewise.backends.simt.numbers import BOOL, F32, F64, I32, I64, INTEGERS, U32, U64, WORDS
from lanewise.backends.simt.tables import bitcasts, rows
from lanewise.backends.simt.target import Target
from lanewise.core.dtypes import DType

_KERNEL = """\
struct Arguments {{
{parameters}
}};

[[max_total_threads_per_threadgroup({threads})]]
kernel void {name}(
  constant Arguments& arguments [[buffer(0)]],
  uint3 place [[thread_position_in_threadgroup]],
  uint3 block [[threadgroup_position_in_grid]],
  uint3 blocks [[threadgroups_per_grid]]
)"""

# Whoever builds the source may leave fast math on, as Metal does by default, and that breaks these.
_FRAGILE = {("isnan", F32), ("trunc_mod", F32)}

_ELEMENT = "({space} atomic_{type}*)&{element}"
_FUNCTIONS = {op: f"fetch_{op}" for op in ("add", "min", "max", "and", "or", "xor")} | {"exchange": "exchange"}

# It may fail for no reason, and then leaves the expected value as it was.
_COMPARE_AND_SWAP = f"""\
{{type}} {{name}} = {{0}};
while (!atomic_compare_exchange_weak_explicit(
  {_ELEMENT}, &{{name}}, {{1}}, memory_order_relaxed, memory_order_relaxed
) && {{name}} == {{0}}) {{{{}}}}"""

METAL = Dialect(
    suffix=".metal",
    types={
        BOOL: "bool",
        DType.UINT8: "uchar",
        DType.UINT16: "ushort",
        I32: "int",
        U32: "uint",
        I64: "long",
        U64: "ulong",
        F32: "float",
    },
    literals={I32: "{value}", U32: "{value}u", I64: "{value}l", U64: "{value}ul", F32: "{value}f"},
    patterns={I32: "as_type<int>({bits}u)", I64: "as_type<long>({bits}ul)", F32: "as_type<float>({bits}u)"},
    operations={
        **{key: template for key, template in C_OPERATIONS.items() if F64 not in key and key[:2] not in _FRAGILE},
        **rows([F32], {"settle": "{0} < 0x1p126f ? {0} : 0x1p126f"}),
        **rows(INTEGERS, calls(["popcount", "clz"])),
        **bitcasts("as_type<{type}>({0})", [F32]),
        ("to_half", F32, U32): "as_type<ushort>((half){0})",
        ("from_half", U32, F32): "as_type<half>((ushort){0})",
    },
    atomics={
        **{
            (op, dtype): f"const {{type}} {{name}} = atomic_{name}_explicit({_ELEMENT}, {{0}}, memory_order_relaxed);"
            for op, name in _FUNCTIONS.items()
            for dtype in WORDS
        },
        **{("cas", dtype): _COMPARE_AND_SWAP for dtype in WORDS},
    },
    spaces={"global": "device", "shared": "threadgroup"},
    places={"thread": "place.x", "block": "block.{letter}", "blocks": "blocks.{letter}"},
    preamble="#include <metal_stdlib>\nusing namespace metal;",
    kernel=_KERNEL,
    pointer="device {access}{type}* {name};",
    value="alignas(8) {type} {name};",
    separator="\n",
    unpacked="const {type} {name} = arguments.{name};",
    unpacked_pointer="device {access}{type}* const {name} = arguments.{name};",
    shared="threadgroup {type} {name}[{size}];",
    barrier="threadgroup_barrier(mem_flags::mem_threadgroup);",
    full_barrier="threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);",
)

TARGET = Target(METAL.operations, METAL.atomics)
