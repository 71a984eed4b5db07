import copy
from typing import TypeVar

import ml_dtypes
import numpy as np
import pytest
from driver.samples import X, mapped

import lanewise
from lanewise import CompileError, Index, LaunchError, PluginError, Tensor, device, float32, gpu, kernel
from lanewise.core.plugins import registry
from lanewise.driver import compiling
from lanewise.testing import fake_backend

N = TypeVar("N")
T = TypeVar("T")


@device
def twice(v: float) -> float:
    return v + v


@kernel
def tiled(x: Tensor[float32, N], y: Tensor[float32, N], i: Index):
    y[i] = x[i] * gpu.meta("TILE", 4)


@kernel
def open_ended(x: Tensor[T, N], y: Tensor[T, N], i: Index):
    y[i] = x[i] * gpu.meta("TILE")


@kernel
def scale(x: Tensor[T, N], factor: T, y: Tensor[T, N], i: Index):
    y[i] = x[i] * factor


@kernel
def halve(y: Tensor[float32, N], value: T, i: Index):
    y[i] = float32((value + value) // 4)


def test_meta_has_a_default_and_can_be_set():
    assert mapped(tiled) == [4, 8, 12, 16]
    assert mapped(tiled, meta={"TILE": np.int64(2)}) == [2, 4, 6, 8]
    assert mapped(open_ended, meta={"TILE": 3}) == [3, 6, 9, 12]


@pytest.mark.parametrize("value", [2.0, "2", True, None, np.array([2]), np.array(2.5), np.True_])
def test_a_meta_must_be_an_integer(value):
    with pytest.raises(PluginError, match="must be an integer"):
        tiled.compile("simulator", meta={"TILE": value})


@pytest.mark.parametrize("each", [tiled, open_ended])
def test_mistakes_in_compile_are_refused_before_any_call(each):
    with pytest.raises(PluginError, match="Did you mean `TILE`"):
        each.compile("simulator", meta={"TILES": 2})
    with pytest.raises(PluginError, match="Did you mean `simulator`"):
        each.compile("simulater", meta={"TILE": 2})
    with pytest.raises(PluginError, match="chek"):
        each.compile("simulator", meta={"TILE": 2}, chek=False)


def test_a_meta_with_no_default_must_be_set():
    with pytest.raises(CompileError, match="needs a value for the meta TILE") as raised:
        open_ended.compile("simulator")
    assert raised.value.diagnostics[0].source_line


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.uint8, ml_dtypes.bfloat16])
def test_a_generic_kernel_follows_its_tensors(dtype):
    x, y = X.astype(dtype), np.zeros(4, dtype)
    scale.compile("simulator")(x, y=y, factor=3)
    assert y.tolist() == [3, 6, 9, 12]


def test_each_choice_of_dtypes_is_compiled_once(monkeypatch):
    made, real = [], compiling.CompiledKernel
    monkeypatch.setattr(compiling, "CompiledKernel", lambda *a, **k: made.append(a[0].ir) or real(*a, **k))
    run = scale.compile("simulator")
    for dtype, factor in [(np.float32, 2), (np.int32, 2), (np.float32, 2.0), (np.float32, np.float64(2))]:
        y = np.zeros(4, dtype)
        run(X.astype(dtype), factor, y)
        assert y.tolist() == [2, 4, 6, 8]
    assert [each.tensors[0].dtype for each in made] == ["float32", "int32"]


def test_a_scalar_alone_chooses_its_dtype():
    run, y = halve.compile("simulator"), np.zeros(1, np.float32)
    for value, expected in [(2**30, -(2**29)), (np.int64(2**30), 2**29), (2.0**30, 2**29)]:
        run(y, value)
        assert y[0] == expected


def test_dtypes_that_conflict_or_are_missing_are_launch_errors():
    run = scale.compile("simulator")
    with pytest.raises(LaunchError, match="`x` is float32, `y` is float64"):
        run(X, 2, np.zeros(4))
    with pytest.raises(LaunchError, match="missing `y`"):
        run(X, 2)
    with pytest.raises(LaunchError, match="`x` must be a tensor"):
        run([1.0], 2, [0.0])
    with pytest.raises(LaunchError, match="`x` needs a tensor or a number, to choose T"):
        run()


def test_a_dtype_that_does_not_suit_the_body_is_a_compile_error_at_the_call():
    @kernel
    def root(x: Tensor[T, N], i: Index):
        x[i] = x[i] * 0.5

    run = root.compile("simulator")
    with pytest.raises(CompileError) as raised:
        run(np.zeros(2, np.int32))
    assert raised.value.diagnostics[0].source_line.strip() == "x[i] = x[i] * 0.5"


def test_ir_says_what_is_left_open():
    with pytest.raises(CompileError, match="each call chooses the dtype T"):
        _ = scale.ir
    assert scale.ir_for(dtypes={"T": lanewise.float16}).tensors[0].dtype == "float16"
    with pytest.raises(CompileError, match="`TILE` has no default"):
        open_ended.ir_for(dtypes={"T": "int32"})
    with pytest.raises(PluginError, match="not a dtype"):
        scale.ir_for(dtypes={"T": "float"})
    with pytest.raises(PluginError, match="it has T"):
        scale.ir_for(dtypes={"U": "int32"})


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tiled(X, X), r'tiled.compile\("simulator"\)'),
        (lambda: tiled[1, 4](X, X), "grid="),
        (lambda: twice(1.0), "only a kernel"),
        (lambda: gpu.global_id(0), "gpu.global_id can only be called inside a kernel"),
        (lambda: Tensor[float32, 3](), "only an annotation"),
        (lambda: kernel(tiled), "only a function"),
    ],
)
def test_host_code_cannot_call_device_code(call, words):
    with pytest.raises(lanewise.Error, match=words):
        call()


def test_a_generic_kernel_refuses_at_once_a_backend_that_cannot_run():
    with registry.registered(fake_backend), pytest.raises(PluginError, match="only emits code"):
        open_ended.compile("fake", meta={"TILE": 1})


def test_meta_must_be_a_mapping():
    with pytest.raises(PluginError, match="names with their integers"):
        tiled.compile("simulator", meta=32)


def test_a_model_that_holds_kernels_can_be_copied():
    model = [tiled, tiled.compile("simulator"), open_ended.compile("simulator", meta={"TILE": 1})]
    assert copy.deepcopy(model) == model
