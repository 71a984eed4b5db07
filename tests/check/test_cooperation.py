"""Blocks, shared arrays and collectives, from source to IR. Results come from the reference engine."""

import numpy as np
import pytest
from check.sources import codes, diagnostics, kernel, launch, python, spanned, typescript

from lanewise import CompileError, KernelFault
from lanewise.core import ir

OUT = "out: Tensor[int32, N]"
BOTH = "x: Tensor[int32, int, int], out: Tensor[int32, N], n: int"


def per_thread(expression, block=40, before="", dtype="int64", **inputs):
    """What each thread of one block computes, as a list."""
    tensors = [f"{name}: Tensor[{x.dtype.name}, {', '.join(['int'] * x.ndim)}]" for name, x in inputs.items()]
    body = f"t = gpu.local_id(0)\nout[t] = {expression}"
    out = np.zeros(block, dtype)
    source = python(", ".join([*tensors, f"out: Tensor[{dtype}, N]"]), body, before, block=block)
    launch(source, *inputs.values(), out, blocks=1)
    return out.tolist()


def count(kind, source):
    return sum(isinstance(statement, kind) for statement in ir.walk(kernel(source).ir.body))


# Blocks


@pytest.mark.parametrize(
    ("parameters", "index", "block"),
    [
        (OUT, "gpu.lane_id()", (256, 1, 1)),
        (OUT, "gpu.local_id(0) + gpu.global_id(1)", (16, 16, 1)),
        (f"{OUT}, i: Index, j: Index", "gpu.block_id(0)", (16, 16, 1)),
        (OUT, "gpu.block_count(0) + gpu.grid_size(1) + gpu.block_size(2)", (8, 8, 4)),
        (OUT, "gpu.local_id(1)", (1, 256, 1)),
        (OUT, "gpu.local_id(2)", (1, 1, 64)),
    ],
)
def test_the_default_block_follows_the_axes_used(parameters, index, block):
    checked = kernel(python(parameters, f"out[{index}] = 1")).ir
    assert (checked.cooperative, checked.block) == (True, block)


def test_a_default_block_size_is_a_constant_before_the_other_axes_are_seen():
    body = "s = gpu.shared(float64, (gpu.block_size(0), 100))\ns[0, 0] = 1\nout[gpu.local_id(1)] = 1"
    assert kernel(python(OUT, body)).ir.shared[0].dimensions == (16, 100)


def test_meta_values_decide_the_block_and_whether_there_is_one():
    body = """
        if gpu.meta("MODE", 0) == 1:
            gpu.shared(int32, 100 * gpu.block_size(0))[0] = gpu.local_id(1)
        elif gpu.meta("MODE") == 2:
            gpu.barrier()
        out[gpu.global_id(0)] = 1
    """
    modes = [kernel(python(OUT, body)).ir_for(meta={"MODE": mode}) for mode in range(3)]
    assert [(each.cooperative, each.block) for each in modes] == [
        (False, None),
        (True, (16, 16, 1)),
        (True, (256, 1, 1)),
    ]


@pytest.mark.parametrize(
    "source",
    [
        python(OUT, "out[0] = gpu.block_size(1)", 'S = gpu.meta("S", 3)\nROWS = 2', block="(ROWS, S + 1)"),
        typescript(
            "out: Tensor<int32, [N]>",
            "out[0] = gpu.blockSize(1);",
            'const S = gpu.meta("S", 3), ROWS = 2;',
            block="[ROWS, S + 1]",
        ),
    ],
    ids=["python", "typescript"],
)
def test_a_block_is_any_constant(source):
    assert kernel(source).ir.block == (2, 4, 1)
    assert "store out[0], 8" in str(kernel(source).ir_for(meta={"S": 7}))
    assert codes(source, meta={"S": 512}) == ["block-limit"]


def test_a_declared_block_alone_leaves_a_kernel_free():
    checked = kernel(python(f"{OUT}, i: Index", "out[i] = 1", block=64)).ir
    assert (checked.cooperative, checked.block) == (False, (64, 1, 1))


@pytest.mark.parametrize(
    ("block", "code"),
    [
        ("1025", "block-limit"),
        ("(32, 32, 2)", "block-limit"),
        ("(1, 1, 65)", "block-limit"),
        ("2 ** 4000", "block-limit"),
        ("(4, 0)", "bad-marker"),
        ("(1, 1, 1, 1)", "bad-marker"),
        ("()", "bad-marker"),
        ("64 / 2", "needs-cast"),
        ("((2, 2), 2)", "type-mismatch"),
        ("gpu.global_id(0)", "not-constant"),
        ("gpu.block_size(0)", "not-constant"),
        ('gpu.meta("SIZE")', "missing-meta"),
    ],
)
def test_a_bad_block_is_one_diagnostic(block, code):
    body = "s = gpu.shared(int32, gpu.block_size(0))\ns[0] = gpu.lane_id()\nout[0] = s[0]"
    assert codes(python(OUT, body, block=block)) == [code]


def test_positions_in_a_block_of_three_axes():
    out = np.zeros((10, 3, 6, 4), np.int32)
    body = """
        cell = out[gpu.global_id(0), gpu.global_id(1), gpu.global_id(2)]
        cell[0], cell[1], cell[2], cell[3] = gpu.lane_id(), gpu.local_id(2), gpu.block_id(0), gpu.block_count(2)
    """
    launch(python("out: Tensor[int32, int, int, int, 4]", body, block="(5, 3, 3)"), out)
    x, y, z = np.indices(out.shape[:3])
    expected = [(x % 5 + 5 * y + 15 * (z % 3)) % 32, z % 3, x // 5, np.full_like(x, 2)]
    assert out.tolist() == np.stack(expected, -1).tolist()


@pytest.mark.parametrize("value", ["gpu.local_id(0)", "gpu.block_count(0)", "gpu.lane_id()", "gpu.warp_reduce_sum(n)"])
@pytest.mark.parametrize("formula", ["gpu.launch({})", "gpu.require({} > 0)"])
def test_a_launch_formula_cannot_ask_a_thread(formula, value):
    assert codes(python(BOTH, f"{formula.format(value)}\nout[0] = 1")) == ["bad-launch-formula"]


def test_a_launch_formula_can_use_the_size_of_the_block():
    out = np.zeros(1, np.int32)
    body = "gpu.launch(n * gpu.block_size(0))\ngpu.atomic_add(out, 0, 1)"
    launch(python(f"{OUT}, n: int", body, block=5), out, 3)
    assert out[0] == 15


def test_a_private_array_is_limited_by_the_size_of_the_block():
    body = "p = gpu.local(int32, {})\np[0] = 1\nout[{}] = p[0]"
    assert kernel(python(OUT, body.format(1024, "gpu.local_id(0)"))).ir.cooperative
    assert not kernel(python(OUT, body.format(1025, 0), block=256)).ir.cooperative
    assert codes(python(OUT, body.format(1025, "gpu.local_id(0)"))) == ["kernel-limit"]


# Shared arrays


@pytest.mark.parametrize(
    ("source", "size"),
    [
        (python(BOTH, "s = gpu.shared(int32, n)\nfor j in range(len(s)):\n    s[j] = j\nout[0] = s[0]"), "n"),
        (python(BOTH, "out[0] = f(n) + f(n + 1)", "@device\ndef f(m):\n    return gpu.shared(int32, m)[0]"), "m"),
        (typescript("out: Tensor<int32, [N]>", "out[0] = gpu.shared(int32, out.length)[0];"), "out.length"),
    ],
)
def test_a_size_from_run_time_is_one_diagnostic(source, size):
    (found,) = diagnostics(source)
    assert (found.code, spanned(source, found.span)) == ("not-constant", size)
    assert "gpu.meta" in found.help


def test_shared_memory_is_counted_in_sixteens_of_bytes():
    body = "a, b = gpu.shared(int8, 1), gpu.shared(int8, {})\nout[0] = a[0] + b[0]"
    assert [array.name for array in kernel(python(OUT, body.format(49_136))).ir.shared] == ["a", "b"]
    for size in (49_137, 2**40):
        assert codes(python(OUT, body.format(size))) == ["shared-limit"]


def test_shared_memory_is_counted_for_the_dtypes_and_meta_that_are_chosen():
    body = """
        if gpu.meta("FIRST", 1):
            out[0] = gpu.shared(T, 10_000)[0]
        else:
            out[0] = gpu.shared(float32, 10_000)[0] + gpu.shared(int8, 10)[0]
    """
    generic = kernel(python("out: Tensor[T, N]", body, generics="T, N"))
    assert len(generic.ir_for(dtypes={"T": "float64"}, meta={"FIRST": 0}).shared) == 2
    with pytest.raises(CompileError, match="shared-limit"):
        generic.ir_for(dtypes={"T": "float64"})


def test_a_shared_array_is_one_for_each_place_and_goes_if_unused():
    helper = """
        @device
        def swapped(v, size):
            cells = gpu.shared(int32, (2, size))
            fill(cells[1], v)
            v = cells[1, 3 - gpu.local_id(0)]
            gpu.barrier()
            return v
        @device
        def fill(row: Tensor[int32, int], v: int):
            unused = gpu.shared(int32, 4)
            row[gpu.local_id(0)] = v
            gpu.barrier()
    """
    twice = "swapped(swapped(t, 4) * 10, 4) + swapped(t, 5)"
    assert per_thread(twice, 4, helper) == [3, 12, 21, 30]
    checked = kernel(python(OUT, f"t = gpu.local_id(0)\nout[t] = {twice}", helper, block=4)).ir
    assert [(array.name, array.dimensions) for array in checked.shared] == [("cells", (2, 4)), ("cells_2", (2, 5))]


def test_writing_only_to_shared_memory_is_no_effect():
    body = "s = gpu.shared(int32, 2)\ns[0] = 1\ngpu.barrier()\ngpu.atomic_add(s, 0, 1)"
    assert codes(python(OUT, body)) == ["no-effect"]


# Collectives


@pytest.mark.parametrize(
    ("expression", "lane_of"),
    [
        ("gpu.shuffle(t, 9)", lambda lane: 9),
        ("gpu.shuffle(t, -1)", lambda lane: -1),
        ("gpu.shuffle(t, int64(t % 2) * 2**32 + 1)", lambda lane: lane % 2 * 2**32 + 1),
        ("gpu.shuffle_xor(t, 12)", lambda lane: lane ^ 12),
        ("gpu.shuffle_xor(t, int64(t) - 2**32)", lambda lane: -1),
        ("gpu.shuffle_up(t, 3)", lambda lane: lane - 3),
        ("gpu.shuffle_down(t, uint32(3))", lambda lane: lane + 3),
        ("gpu.shuffle_down(t, uint32(-1))", lambda lane: 2**32),
    ],
)
def test_a_shuffle_from_outside_the_warp_gives_the_own_value(expression, lane_of):
    warps = [range(32), range(32, 40)]
    expected = [w[lane_of(n)] if 0 <= lane_of(n) < len(w) else w[n] for w in warps for n in range(len(w))]
    assert per_thread(expression) == expected


def test_votes():
    assert per_thread("gpu.ballot(t % 2)") == [0xAAAAAAAA] * 32 + [0xAA] * 8
    assert per_thread("gpu.warp_any(t == 39)", dtype="bool") == [False] * 32 + [True] * 8
    assert per_thread("gpu.warp_all(t > 0)", dtype="bool") == [False] * 32 + [True] * 8


def test_booleans_are_counted_by_sums_and_stay_booleans_otherwise():
    assert per_thread("gpu.block_reduce_sum(t > 9)") == [30] * 40
    assert per_thread("gpu.block_scan_sum(t % 2 == 1)") == [(t + 1) // 2 for t in range(40)]
    assert per_thread("gpu.shuffle_xor(t % 2 == 1, 1)", dtype="bool") == [True, False] * 20
    assert per_thread("gpu.warp_reduce_min(t > 0)", dtype="bool") == [False] * 32 + [True] * 8
    flags = np.array([True, False, True])
    assert per_thread("gpu.block_reduce_sum(flags)", flags=flags) == [2] * 40
    assert per_thread("gpu.block_reduce_min(flags)", dtype="bool", flags=flags[:1]) == [True] * 40
    assert per_thread("gpu.block_reduce_max(flags)", dtype="bool", flags=flags[1:2]) == [False] * 40


def test_a_variable_takes_its_type_through_a_collective():
    body = "v = 0\nv = gpu.shuffle_down(v, 1) + gpu.block_reduce_sum(v)\nv += out[0]\nout[0] = v"
    checked = kernel(python("out: Tensor[uint32, N]", body)).ir
    assert {s.result.dtype for s in ir.walk(checked.body) if isinstance(s, ir.Meeting)} == {"uint32"}


@pytest.mark.parametrize("shape", [(0,), (7,), (100,), (3, 0), (5, 3, 7)])
@pytest.mark.parametrize("scope", ["block", "warp"])
def test_a_whole_tensor_is_reduced(scope, shape):
    x = np.random.default_rng(0).integers(-99, 99, shape[::-1], np.int8).T
    assert per_thread(f"gpu.{scope}_reduce_sum(x)", x=x) == [x.sum()] * 40
    assert per_thread(f"gpu.{scope}_reduce_max(x)", x=x) == [x.astype(int).max(initial=-(2**31))] * 40


def test_each_warp_can_reduce_a_row_of_its_own():
    x = np.arange(1, 101, dtype=np.int64).reshape(2, 50)
    assert per_thread("gpu.warp_reduce_sum(x[t // 32])", x=x) == [x[0].sum()] * 32 + [x[1].sum()] * 8
    assert per_thread("gpu.block_reduce_prod(x[0])", x=x[:, :5]) == [120] * 40


def test_threads_that_give_different_rows_are_stopped():
    x = np.ones((40, 3), np.int32)
    with pytest.raises(KernelFault, match=r"assertion: .* must all give the same row"):
        per_thread("gpu.block_reduce_sum(x[t // 32])", x=x)
    for scope in ("block", "warp"):
        assert codes(python(BOTH, f"out[0] = gpu.{scope}_reduce_sum(x[gpu.global_id(0)])")) == ["bad-index"]
    assert count(ir.Check, python(BOTH, "out[0] = gpu.block_reduce_sum(x[gpu.block_id(0) * 2 + n])")) == 0


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("gpu.block_reduce_sum(gpu.local(int32, 4))", "type-mismatch"),
        ("gpu.block_scan_sum(out)", "type-mismatch"),
        ("gpu.shuffle(out, 0)", "type-mismatch"),
        ("gpu.shuffle(n, 0.5)", "needs-cast"),
        ("gpu.barrier()", "type-mismatch"),
        ("gpu.lane_id(0)", "bad-arguments"),
        ("gpu.local_id(3)", "bad-arguments"),
        ("gpu.block_size(n)", "not-constant"),
    ],
)
def test_a_misused_operation(call, code):
    assert codes(python(BOTH, f"out[0] = {call}")) == [code]


# Where and how often meetings run

COUNTED = "@device\ndef met(v):\n    print('met')\n    return gpu.block_reduce_max(v)"


@pytest.mark.parametrize(
    ("body", "times"),
    [
        ("j = 0\nwhile j < met(n):\n    j += 1", 4),
        ("j = 0\nwhile j < 6:\n    j += met(2)", 3),
        ("for j in range(met(n)):\n    pass", 1),
        ("out[0] = n > 5 and met(n) > 0", 0),
        ("out[0] = 1 if n > 5 else met(1) * 0", 1),
        ("out[0] = 5 < n < met(n)", 0),
    ],
)
def test_a_meeting_runs_as_often_as_the_source_says(body, times, capsys):
    launch(python(f"{OUT}, n: int", body, COUNTED, block=1), np.zeros(1, np.int32), 3, blocks=1)
    assert capsys.readouterr().out.count("met") == times


def test_a_bound_that_is_a_meeting_is_not_hoisted_and_an_unused_result_stays():
    source = python(BOTH, "j = 0\nwhile j < gpu.block_reduce_max(n):\n    j += 1\nout[0] = 1")
    (loop,) = (s for s in ir.walk(kernel(source).ir.body) if isinstance(s, ir.Loop))
    assert any(isinstance(s, ir.Combine) for s in ir.walk(loop.body))


def test_a_bound_in_memory_is_read_again_after_a_barrier():
    loop = "j = 0\nwhile j < x[0, 0]:\n    {}\n    j += 1\nout[0] = j"
    assert [count(ir.Load, python(BOTH, loop.format(body))) for body in ("gpu.warp_any(j)", "gpu.barrier()")] == [1, 2]


def test_a_loop_over_blocks_is_the_same_in_both_languages():
    py = "for b in range(gpu.block_id(0), len(out), gpu.block_count(0)):\n    out[b] = 1"
    ts = "for (let b = gpu.blockId(0); b < out.length; b += gpu.blockCount(0)) out[b] = 1;"
    assert str(kernel(python(OUT, py)).ir) == str(kernel(typescript("out: Tensor<int32, [N]>", ts)).ir)
