from itertools import combinations

import networkx as nx
import pytest
from runtime.kernels import ADD, MATRICES, VECTORS, checked

from lanewise.core import ir
from lanewise.core.effects import CONFLICT, ORDER

ID = "i = gpu.global_id(0)"


def edges_of(graph, key):
    return nx.subgraph_view(graph, filter_edge=lambda source, target, kind: kind == key)


def labelled(graph, label):
    return [node for node, text in graph.nodes(data="label") if text == label]


def test_roles():
    signature = ", ".join(f"{name}: Tensor[float32, int]" for name in ("read", "set", "both", "summed", "idle"))
    lines = ID, "own = gpu.local(float32, 2)", "own[0] = read[i]", "set[i] = own[0]", "both[i] += 1.0"
    effects = checked(signature, *lines, "gpu.atomic_add(summed, 0, 1.0)").effects
    assert effects.roles == {"read": "input", "set": "output", "both": "inout", "summed": "inout", "idle": "input"}
    assert effects.written == {"set", "both", "summed"}


def test_text():
    assert str(checked(VECTORS, ID, "if x[i] > 0.0:", "    out[i] += 1.0").effects).splitlines() == [
        "x: input",
        "y: input",
        "out: inout",
        "x and out may be the same view",
        "y and out may be the same view",
        "#0 start",
        "#1 read x; after #0",
        "#2 read out; after #1",
        "#3 write out; after #2; conflicts with #2",
        "#4 end of branch; after #1, #3",
    ]


def test_order_follows_control_flow():
    lines = ID, "if i > 0:", "    x[i] = 1.0", "else:", "    y[i] = 1.0", "for k in range(i):", "    out[k] += 1.0"
    order = edges_of(checked(VECTORS, *lines).effects.graph, ORDER)
    (x,), (y,), (read,), (write,) = (labelled(order, text) for text in ("write x", "write y", "read out", "write out"))
    assert not nx.has_path(order, x, y) and not nx.has_path(order, y, x)
    assert nx.has_path(order, x, read) and nx.has_path(order, y, read)
    assert nx.has_path(order, read, write) and nx.has_path(order, write, read)
    assert not nx.has_path(order, write, x)


def test_a_path_of_conflicts_joins_every_conflicting_pair_and_no_two_arrays():
    lines = ID, "out[i] = x[i] + x[0]", "x[i] = out[i] + out[0]", "gpu.atomic_add(out, i, y[i] + y[0])", "out[1] = x[2]"
    graph = checked(VECTORS, *lines).effects.graph
    conflicts = edges_of(graph, CONFLICT)
    accesses = [(node, effect) for node, effect in graph.nodes(data="statement") if effect]
    assert len(accesses) == 11
    for (first, a), (second, b) in combinations(accesses, 2):
        if a.array != b.array or a.array == "y":
            assert not nx.has_path(conflicts, first, second)
        elif not (isinstance(a, ir.Load) and isinstance(b, ir.Load)):
            assert nx.has_path(conflicts, first, second)


def test_the_graph_is_linear_in_the_kernel():
    def size(count):
        steps = (line for k in range(count) for line in (f"if x[{k}] > 0.0:", f"    out[{k}] += x[i]"))
        return checked(VECTORS, ID, *steps).effects.graph.number_of_edges()

    assert size(200) < 11 * size(20)


@pytest.mark.parametrize(
    "lines",
    [
        ADD[1:],
        ("out[gpu.global_id(0)] = x[gpu.global_id(0)]",),
        (ID, "out[i + 1] = x[i + 1]"),
        (ID, "j = len(y) - 1 - i", "out[j] = x[j]"),
        (ID, "out[int64(i)] = x[int64(i)]"),
        (ID, "if x[i] > 0.0:", "    out[i] = x[i]", "else:", "    out[i] = -x[i]"),
        (ID, "if x[i] < 0.0:", "    out[i] = 0.0", "    return", "out[i] = x[i]"),
        (ID, "s = 0.0", "for k in range(3):", "    s += x[i]", "out[i] = s"),
        (ID, "gpu.atomic_add(out, i, x[i])"),
        (ID, "x[i], out[i] = out[i], x[i]"),
    ],
)
def test_the_same_view_is_allowed(lines):
    assert checked(VECTORS, *lines).effects.same_view["x", "out"] == {0}


@pytest.mark.parametrize(
    "lines",
    [
        (ID, "out[i] = x[i + 1]"),
        (ID, "out[i] = x[i] + x[0]"),
        (ID, "out[i // 2] = x[i // 2]"),
        (ID, "out[i - i] = x[i - i]"),
        (ID, "j = int32(int8(i))", "out[j] = x[j]"),
        (ID, "j = int32(y[i])", "out[j] = x[j]"),
        (ID, "out[i] = 1.0", "y[i] = x[i]"),
        (ID, "if i > 0:", "    out[i] = 1.0", "out[i] += x[i]"),
        (ID, "odd = i % 2 == 1", "if odd:", "    out[i] = 1.0", "if odd:", "    y[i] = x[i]"),
        (ID, "odd = i % 2 == 1", "if odd:", "    out[i] = 1.0", "if not odd:", "    y[i] = 1.0", "y[i] += x[i]"),
        (ID, "for k in range(2):", "    first = k == 0", "    if first:", "        out[i] = 1.0", "    if not first:",
         "        y[i] = x[i]"),
        (ID, "for k in range(3):", "    out[i] = x[i] + 1.0"),
        (ID, "for k in range(3):", "    for m in range(3):", "        y[i] = x[i]", "    while y[i] > 0.0:",
         "        out[i] = 1.0", "        y[i] -= 1.0"),
        ("for k in range(3):", "    out[k] = x[k]"),
    ],
)  # fmt: skip
def test_the_same_view_is_refused(lines):
    assert ("x", "out") not in checked(VECTORS, *lines).effects.same_view


def test_the_same_view_names_the_axes_that_tell_elements_apart():
    ids = "i, j = gpu.global_id(0), gpu.global_id(1)"
    assert checked(MATRICES, ids, "out[j, i] = x[j, i]").effects.same_view == {("x", "out"): {0, 1}}
    assert checked(MATRICES, ids, "out[0, j] = x[0, j]").effects.same_view == {("x", "out"): {1}}
    assert checked(MATRICES, ids, "out[j, i] = x[i, j]").effects.same_view == {}


def test_meetings_are_nodes_and_shared_arrays_have_no_role():
    lines = "cells = gpu.shared(float32, 8)", "t = gpu.local_id(0)", "cells[t] = gpu.block_scan_sum(x[t])"
    lines += "gpu.barrier()", "out[t] = gpu.warp_reduce_max(gpu.shuffle(cells[7 - t], 0))"
    assert str(checked(VECTORS, *lines, block=8).effects).splitlines() == [
        "x: input",
        "y: input",
        "out: output",
        "#0 start",
        "#1 read x; after #0",
        "#2 block scan add; after #1",
        "#3 write cells; after #2",
        "#4 barrier; after #3",
        "#5 read cells; after #4; conflicts with #3",
        "#6 shuffle; after #5",
        "#7 warp reduce max; after #6",
        "#8 write out; after #7",
    ]
