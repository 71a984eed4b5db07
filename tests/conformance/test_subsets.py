"""A backend with a subset has its arithmetic checked in a form that it admits, and the rest is skipped."""

import dataclasses

import pytest
from conformance import broken
from support.sources import python_kernel, refusals

from lanewise.core import ir
from lanewise.core.plugins import registry
from lanewise.core.plugins.capabilities import subset_id
from lanewise.core.plugins.contract import Need
from lanewise.testing import conform


def vectors(kernel, exact):
    return [Need(subset_id("rank"), "matrices", each.span) for each in kernel.tensors if len(each.dimensions) > 1]


def float_vectors(kernel, exact):
    others = [Need(subset_id("dtype"), "these", each.span) for each in kernel.tensors if not each.dtype.is_float]
    return vectors(kernel, exact) + others


def no_loops(kernel, exact):
    return [Need(subset_id("loop"), "loops", each.span) for each in ir.walk(kernel.body) if isinstance(each, ir.Loop)]


def results(outside, *only, **settings):
    def factory():
        backend = broken.Rewriting(**settings)
        backend.capabilities = dataclasses.replace(backend.capabilities, outside_subset=outside)
        return backend

    with registry.registered(broken.plugin(factory)):
        return {each.name: (each.status, each.detail) for each in conform("broken", only=only).results}


@pytest.mark.parametrize("outside", [vectors, float_vectors])
def test_arithmetic_runs_and_the_rest_is_skipped(outside):
    found = results(outside, "op.sub.*int64", "op.lt.float64", "op.select.bool", "op.cast.float32.int32", "rank2.int32")
    assert found.pop("memory.rank2.int32") == ("skipped", "it needs gpu.subset.rank")
    assert {"op.sub.uint64/constants", "op.lt.float64/arguments", "claim.gpu.op.select.bool"} <= set(found)
    assert set(found.values()) == {("passed", "")}


@pytest.mark.parametrize("outside", [vectors, float_vectors])
def test_a_flaw_is_found_in_every_form(outside):
    found = results(outside, "op.floor_mod.int32/", flaw=broken.remainder_as_in_c)
    assert {status for status, _ in found.values()} == {"failed"}
    assert "b = 2, int32, an argument\nexpected 1\n   found -1\n" in found["op.floor_mod.int32/arguments"][1]


def test_a_claim_that_the_subset_makes_empty():
    detail = "no check of it is inside the backend's subset, which leaves out gpu.subset.loop"
    assert results(no_loops, "claim.gpu.control.for") == {"claim.gpu.control.for": ("failed", detail)}


def test_a_subset_hides_no_missing_capability():
    found = results(float_vectors, "refusal.gpu.op", without=["gpu.op.popcount.int32"])
    assert found == {"refusal.gpu.op.popcount.int32": ("passed", "")}


@pytest.mark.parametrize(
    ("backend", "body", "expected"),
    [
        ("onnx", "print(i)\nfor k in range(i):\n    y[i] = y[i] * y[i] + x[k]", ["debug.print", "subset.serial-loop"]),
        ("onnx", "while y[i] < x[i]:\n    y[i] *= 2", ["control.while"]),
        ("faust", "print(i)\ny[i] = x[i + 1]", ["debug.print", "subset.look-ahead"]),
        ("faust", "y[i] = x[gpu.popcount(gpu.global_id(1))]", ["op.popcount.int32", "subset.axis"]),
    ],
)
def test_one_run_reports_every_construct_once(backend, body, expected):
    kernel = python_kernel("x: Tensor[float32, N], y: Tensor[float32, N], i: Index", body).ir
    assert [each.capability.removeprefix("gpu.") for each in refusals(kernel, backend)] == expected
