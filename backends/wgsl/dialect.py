"""WGSL, with no extension. A 64-bit integer is a `vec2u`, low word first, and `helpers.wgsl` has its arithmetic.

In group 0, the tensors and then the log have the bindings from 0. Group 1 has one uniform buffer, with the rest.
"""

from importlib.resources import files

from lanewise.backends.cfamily.dialect import ARITHMETIC, BITWISE, COMPARISONS, UNCHECKED, Dialect, calls, infix
from lanewise.backends.simt.numbers import BOOL, F32, I32, I64, LONGS, U32, U64, WORDS
from lanewise.backends.simt.tables import Operations, conversions, rows
from lanewise.backends.simt.target import Target

_KERNEL = """\
struct Arguments {{
{values}
}}

{pointers}
@group(1) @binding(0) var<uniform> arguments: Arguments;
{shared}
@compute @workgroup_size({threads})
fn {name}(
  @builtin(local_invocation_index) place: u32,
  @builtin(workgroup_id) block: vec3u,
  @builtin(num_workgroups) blocks: vec3u,
)"""

_FUNCTIONS = {op: op.title() for op in ("add", "min", "max", "and", "or", "xor", "exchange")}

# It may fail for no reason, and then reports the expected value.
_COMPARE_AND_SWAP = """\
var {name}: {type};
loop {{
  let attempt = atomicCompareExchangeWeak(&{element}, {0}, {1});
  {name} = attempt.old_value;
  if (attempt.exchanged || attempt.old_value != {0}) {{ break; }}
}}"""

_LESS = {I64: "less_signed", U64: "less_unsigned"}

_LONG_OPERATIONS: Operations = {
    **rows(LONGS, {**infix(BITWISE), "not": "~{0}", "eq": "all({0} == {1})", "ne": "any({0} != {1})"}),
    **rows(LONGS, {f"{op}{how}": f"{op}_long({{0}}, {{1}})" for op in ARITHMETIC for how in ("", "_within")}),
    **rows(LONGS, {**calls(["popcount", "clz"], "{}_long"), "shl_within": "shl_long({0}, {1}.x)"}),
    **rows([U64], {"shr_within": "shr_unsigned({0}, {1}.x)"}),
    **rows([I64], {"shr_within": "shr_signed({0}, {1}.x)"}),
    **rows([U64], {"quotient": "divide_unsigned({0}, {1}).xy", "remainder": "divide_unsigned({0}, {1}).zw"}),
    **rows([I64], {"quotient": "divide_signed({0}, {1}).xy", "remainder": "divide_signed({0}, {1}).zw"}),
    **conversions("cast", LONGS, LONGS, "{0}"),
    **conversions("cast", LONGS, WORDS, "bitcast<{type}>({0}.x)"),
    **conversions("cast", [I32], LONGS, "bitcast<vec2u>(vec2i({0}, {0} >> 31u))"),
    **conversions("cast", [U32], LONGS, "vec2u({0}, 0u)"),
    **conversions("truncate", [F32], LONGS, "long_of_float({0})"),
    ("cast", I64, F32): "float_of_signed({0})",
    ("cast", U64, F32): "float_of_unsigned({0})",
}
for _dtype, _less in _LESS.items():
    _orderings = {
        "lt": "{}({{0}}, {{1}})",
        "gt": "{}({{1}}, {{0}})",
        "le": "!{}({{1}}, {{0}})",
        "ge": "!{}({{0}}, {{1}})",
    }
    _orderings |= {"min": "select({{1}}, {{0}}, {}({{0}}, {{1}}))", "max": "select({{0}}, {{1}}, {}({{0}}, {{1}}))"}
    _LONG_OPERATIONS |= rows([_dtype], {op: template.format(_less) for op, template in _orderings.items()})

WGSL = Dialect(
    suffix=".wgsl",
    types={BOOL: "bool", I32: "i32", U32: "u32", I64: "vec2u", U64: "vec2u", F32: "f32"},
    literals={I32: "{value}i", U32: "{value}u", F32: "{value}f", **dict.fromkeys(LONGS, "vec2u({low}u, {high}u)")},
    patterns={I32: "i32(-2147483648)", I64: "vec2u({low}u, {high}u)", F32: "float_of_bits({bits}u)"},
    operations={
        **_LONG_OPERATIONS,
        **rows((*WORDS, F32), {**infix(COMPARISONS | ARITHMETIC), **calls(["min", "max"])}),
        **rows((BOOL, *WORDS, *LONGS, F32), {"select": "select({2}, {1}, {0})"}),
        **rows([BOOL], {**infix({"and": "&", "or": "|", "xor": "!=", "eq": "==", "ne": "!="}), "not": "!{0}"}),
        **rows(WORDS, {**infix(BITWISE | UNCHECKED), "not": "~{0}"}),
        # wgpu hands `%` to Vulkan, where it is undefined on a negative operand.
        **rows([I32], {"remainder": "{0} - {0} / {1} * {1}"}),
        **rows(WORDS, {"shl_within": "{0} << u32({1})", "shr_within": "{0} >> u32({1})"}),
        **rows(WORDS, {"popcount": "countOneBits({0})", "clz": "countLeadingZeros({0})"}),
        **rows([F32], {"rough_div": "{0} / {1}", "neg": "-{0}", **calls(["abs", "floor", "ceil", "trunc", "round"])}),
        # Its `fma` need not be fused, and all its other functions may stray far past Lanewise's bounds.
        **rows([F32], {"rough_sqrt": "sqrt({0})", "rsqrt": "inverseSqrt({0})", "mul_add": "fma({0}, {1}, {2})"}),
        **conversions("cast", WORDS, WORDS, "bitcast<{type}>({0})"),
        **conversions("cast", WORDS, [F32], "f32({0})"),
        **conversions("truncate", [F32], WORDS, "{type}({0})"),
        **conversions("bitcast", WORDS, [F32], "bitcast<f32>({0})"),
        **conversions("bitcast", [F32], WORDS, "bitcast<{type}>({0})"),
    },
    atomics={
        **{
            (op, dtype): f"let {{name}} = atomic{name}(&{{element}}, {{0}});"
            for op, name in _FUNCTIONS.items()
            for dtype in WORDS
        },
        **{("cas", dtype): _COMPARE_AND_SWAP for dtype in WORDS},
    },
    places={"thread": "i32(place)", "block": "i32(block.{letter})", "blocks": "i32(blocks.{letter})"},
    helpers=files(__package__).joinpath("helpers.wgsl").read_text("utf-8"),
    kernel=_KERNEL,
    pointer="@group(0) @binding({number}) var<storage, {access}> {name}: array<{type}>;",
    access=("read", "read_write"),
    value="@size(8) {name}: {type},",
    separator="\n",
    unpacked="let {name} = arguments.{name};",
    # A binding that nothing mentions would be missing from the layout that WebGPU derives.
    unpacked_pointer="_ = arrayLength(&{name});",
    shared="var<workgroup> {name}: array<{type}, {size}>;",
    hoisted=True,
    private="var {name}: array<{type}, {size}>;",
    function="fn {name}({parameters}) -> {type}",
    parameter="{name}: {type}",
    constant="let {name}: {type} = {0};",
    variable="var {name}: {type} = {0};",
    forever="loop",
    counted="for (var {name}: {type} = 0; {name} < {0}; {name}++)",
    unroll="",
    atomic_type="atomic<{type}>",
    atomic_read="atomicLoad(&{element})",
    atomic_write="atomicStore(&{element}, {0});",
    uniform_read="workgroupUniformLoad(&{element})",
    barrier="workgroupBarrier();",
    full_barrier="storageBarrier(); workgroupBarrier();",
)

TARGET = Target(WGSL.operations, WGSL.atomics, narrow_memory=False, wide_offsets=False)
