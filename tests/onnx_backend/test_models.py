"""The models themselves, as someone who has only ONNX gets them, and the refusals."""

import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from support.examples import EXAMPLES, float32_ir
from support.onnx_graphs import graph_text, model_of
from support.sources import python_kernel, refusals

import lanewise
from lanewise.cli import cli

VECTORS = "i: Index, x: Tensor[float32, N], y: Tensor[float32, N]"
ROWS = "i: Index, x: Tensor[float32, M, K], y: Tensor[float32, M]"
MATRICES = "i: Index, j: Index, a: Tensor[float32, M, K], b: Tensor[float32, K, N], c: Tensor[float32, M, N]"

KERNELS = {
    "saxpy": (f"{VECTORS}, scale: float", "y[i] += scale * x[i]"),
    "outer": (
        "j: Index, i: Index, x: Tensor[int32, M], y: Tensor[int32, N], z: Tensor[int32, M, N]",
        "z[i, j] = x[i] * y[j]",
    ),
    "row_sums": (ROWS, "total = 0.0\nfor k in range(x.shape[1]):\n    total += x[i, k]\ny[i] = total"),
    "matmul": (MATRICES, "t = 0.0\nfor k in range(len(b)):\n    t += a[i, k] * b[k, j]\nc[i, j] = t"),
    "lookup": ("i: Index, at: Tensor[int32, N], x: Tensor[float32, K], y: Tensor[float32, N]", "y[i] = x[at[i]]"),
    "min_plus": (MATRICES, "t = math.inf\nfor k in range(len(b)):\n    t = min(t, a[i, k] + b[k, j])\nc[i, j] = t"),
}

REFUSED = {
    "recurrence": (ROWS, "t = 0.0\nfor k in range(x.shape[1]):\n    t = 0.5 * t + x[i, k]\ny[i] = t", False),
    "exact": (*KERNELS["row_sums"], True),
    "replay": (
        ROWS,
        "t = 9.0\nfor k in range(x.shape[1]):\n    if x[i, k] >= t:\n        continue\n    t = x[i, k]\ny[i] = t",
        False,
    ),
    "atomic": (VECTORS, "y[i] = gpu.atomic_add(x, 0, 1)", False),
    "bits": (VECTORS, "y[i] = gpu.bitcast(x[i], int32)", False),
}

needs_onnx = pytest.mark.needs("onnx")


def checked(content):
    """The model, and a session with onnxruntime's default options."""
    import onnx

    from lanewise.backends.onnx.connection import onnxruntime

    onnx.checker.check_model(model := onnx.load_model_from_string(content), full_check=True)
    assert [(each.domain, each.version) for each in model.opset_import] == [("", 21)]
    return model, onnxruntime.InferenceSession(content)


def taken_away(parameters, body):
    return checked(model_of(python_kernel(parameters, body).ir))


def ports(session):
    return [{each.name: each.shape for each in side} for side in (session.get_inputs(), session.get_outputs())]


@pytest.mark.parametrize("name", KERNELS)
def test_a_graph(name, snapshot):
    assert graph_text(python_kernel(*KERNELS[name], name=name)) == snapshot


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal(name, snapshot):
    *source, exact = REFUSED[name]
    (refusal,) = refusals(python_kernel(*source).ir, "onnx", exact=exact)
    assert f"{refusal.capability}\n{refusal}" == snapshot


def test_a_graph_grows_in_proportion_to_its_kernel():
    def lines(count):
        body = "".join(f"for k in range(i):\n    y[i] += x[i - {n}, k]\n" for n in range(count))
        return graph_text(python_kernel(ROWS, body)).count("\n")

    assert lines(24) - lines(16) <= lines(16) - lines(8)


@needs_onnx
def test_a_built_matmul_is_one_node_and_runs_at_any_size(tmp_path):
    words = ["build", str(EXAMPLES / "matmul.ts"), "--backend", "onnx", "--host", "python", "--out", str(tmp_path)]
    assert CliRunner().invoke(cli, words).exit_code == 0
    (file,) = tmp_path.rglob("*.onnx")
    model, session = checked(file.read_bytes())
    assert (model.graph.name, [node.op_type for node in model.graph.node]) == ("matmul", ["MatMul"])
    assert ports(session) == [{"a": ["M", "K"], "b": ["K", "N"]}, {"c": ["M", "N"]}]
    for m, k, n in [(3, 4, 5), (70, 1, 9), (0, 2, 2)]:
        a, b = np.arange(m * k, dtype=np.float32).reshape(m, k), np.ones((k, n), np.float32)
        assert_array_equal(session.run(None, {"a": a, "b": b})[0], a @ b)


@needs_onnx
def test_every_example_that_is_claimed_passes_the_checker():
    kernels = (float32_ir(each) for file in EXAMPLES.glob("*.py") for each in lanewise.load(file).kernels.values())
    claimed = [each for each in kernels if not refusals(each, "onnx")]
    assert len(claimed) >= 21
    for kernel in claimed:
        checked(model_of(kernel))


@needs_onnx
def test_old_contents_are_an_input_only_where_they_matter():
    assert ports(taken_away(*KERNELS["saxpy"])[1]) == [{"x": ["N"], "y": ["N"], "scale": []}, {"y_out": ["N"]}]
    assert ports(taken_away(VECTORS, "if x[i] > 0:\n    y[i] = 1")[1]) == [{"x": ["N"], "y": ["N"]}, {"y_out": ["N"]}]
    _, session = taken_away("i: Index, j: Index, y: Tensor[int32, N, int]", "y[i, j] = 10 * i + j")
    assert ports(session) == [{"N": [], "y_1": []}, {"y": ["N", "y_1"]}]
    assert session.run(None, {"N": np.array(2), "y_1": np.array(3)})[0].tolist() == [[0, 1, 2], [10, 11, 12]]


@needs_onnx
def test_a_model_reports_its_faults():
    model, session = taken_away(*KERNELS["lookup"])
    x = np.float32([5, 6, 7])
    y, faults = session.run(["y", "faults"], {"at": np.int32([2, 0]), "x": x})
    assert (y.tolist(), faults.tolist()) == ([7, 5], [])
    ((row,),) = session.run(["faults"], {"at": np.int32([2, 0, -1, 1]), "x": x})
    words = {each.key: each.value for each in model.metadata_props}[f"fault.{row[0]}"].format(*row)
    assert words.endswith(":7:12: out-of-bounds: thread (2,) reads x[-1], but x has shape (K,)")


@needs_onnx
def test_braces_in_a_message_are_no_columns():
    _, session = taken_away("i: Index, y: Tensor[float32, 2]", "assert i < 1, 'not in {0}, {é'\ny[i] = y[i + 1]")
    rows = session.run(["faults"], {"y": np.zeros(2, np.float32)})[0]
    assertion, read = (session.get_modelmeta().custom_metadata_map[f"fault.{x[0]}"].format(*x) for x in rows)
    assert assertion.endswith("assertion: thread (1,): not in {0}, {é")
    assert read.endswith("reads y[2], but y has shape (2,)")


@needs_onnx
def test_a_model_computes_the_grid_that_its_kernel_states():
    _, session = taken_away(VECTORS, "gpu.launch(len(x) // 2)\ny[2 * i] = x[i]")
    feeds = {"x": np.float32([1, 2, 3, 4, 5]), "y": np.zeros(5, np.float32)}
    assert session.run(["y_out"], feeds)[0].tolist() == [1, 0, 2, 0, 0]


@needs_onnx
def test_an_axis_with_no_default_is_an_input():
    _, session = taken_away("i: Index, y: Tensor[int32, N]", "y[2 * i] = 7")
    assert session.run(["y_out"], {"y": np.zeros(5, np.int32), "grid_0": np.array(2)})[0].tolist() == [7, 0, 7, 0, 0]


@needs_onnx
def test_a_model_that_works_in_parts_runs_alone():
    a, b = np.random.default_rng(0).normal(size=(2, 130, 130)).astype(np.float32)
    model, session = taken_away(*KERNELS["min_plus"])
    assert "Loop" in [node.op_type for node in model.graph.node]
    assert_allclose(session.run(None, {"a": a, "b": b})[0], (a[:, :, None] + b).min(1))


@needs_onnx
def test_names_are_kept_and_never_collide():
    parameters = "i: Index, faults: Tensor[float32, K], é: Tensor[float32, N], é_out: float, constant: float"
    _, session = taken_away(parameters, "add = é[i] + constant\né[i] = add * é_out + faults[i] + 1")
    inputs, outputs = ports(session)
    assert (list(inputs), len({*outputs} - {*inputs})) == (["faults", "é", "é_out", "constant"], 2)


@needs_onnx
@pytest.mark.parametrize("term", ["a[k, i] * v[k]", "v[k] * a[k, i]", "a[i, k] * v[k]"])
def test_a_product_with_a_vector_survives_the_optimiser(term):
    parameters = "i: Index, a: Tensor[float32, N, N], v: Tensor[float32, N], y: Tensor[float32, N]"
    _, session = taken_away(parameters, f"t = 0.0\nfor k in range(len(v)):\n    t += {term}\ny[i] = t")
    a, v = np.arange(25, dtype=np.float32).reshape(5, 5), np.arange(5, dtype=np.float32)
    assert_array_equal(session.run(["y"], {"a": a, "v": v})[0], v @ a if "a[k, i]" in term else a @ v)
