"""The verifier refuses each kind of malformed IR, and JSON carries only what it accepts."""

import json

import pytest

from lanewise.core import facts, ir
from lanewise.core.dtypes import DType
from lanewise.core.ir.verify import MAX_DEPTH, MalformedIR, verify
from lanewise.core.serialise import UnreadableDocument, dump_facts, dump_ir, load_facts, load_ir
from lanewise.core.source import Span

AT = Span("k", 1, 1, 1, 2)
INT, FLOAT, BOOL = DType.INT32, DType.FLOAT32, DType.BOOL
ONE, HALF = ir.Const("1", INT), ir.Const("0.5", FLOAT)
N, X, Y, F = ir.Var(0, INT), ir.Var(1, INT), ir.Var(2, INT), ir.Var(3, FLOAT)
PARAMETERS = ir.Array("t", FLOAT, ("N",), AT), ir.Scalar("n", N, AT)
EMPTY = ir.Block(())
PRIVATE = ir.Allocate(ir.Array("p", INT, (2,), AT, "private"), AT)


def kernel(*statements, parameters=PARAMETERS, **fields):
    return ir.Kernel("k", parameters, ir.Block(statements), AT, **fields)


def cooperative(*statements, block=(32, 1, 1), **fields):
    return kernel(*statements, cooperative=True, block=block, **fields)


def shared(name, *dimensions):
    return ir.Array(name, DType.INT8, dimensions, AT, "shared")


def apply(result, op, *operands):
    return ir.Apply(result, op, operands, AT)


def when(*statements):
    return ir.If((), ir.TRUE, ir.Block(statements), EMPTY, AT)


def nested(depth):
    statement = when()
    for _ in range(depth - 1):
        statement = when(statement)
    return kernel(statement)


def formula(*statements, yields):
    return ir.Formula(ir.Block(statements, yields), "", AT)


MALFORMED = [
    ("in scope", kernel(apply(X, "neg", Y))),
    ("in scope", kernel(apply(X, "neg", X))),
    ("in scope", kernel(when(apply(X, "neg", N)), apply(Y, "neg", X))),
    ("in scope", kernel(apply(F, "neg", ir.Var(0, FLOAT)))),
    ("in scope", kernel(when(PRIVATE), ir.Load(X, "p", (ONE,), AT))),
    ("in scope", kernel(ir.Loop((), ir.Counter(X, ONE, X, ONE), (), (), EMPTY, None, AT))),
    ("defined twice", kernel(when(apply(X, "neg", N)), apply(X, "neg", N))),
    ("used twice", kernel(when(PRIVATE), PRIVATE)),
    ("used twice", kernel(parameters=(PARAMETERS[0], ir.Scalar("t", N, AT)))),
    ("no operation", kernel(apply(X, "frobnicate", N))),
    ("takes 2", kernel(apply(X, "add", N))),
    ("share one dtype", kernel(apply(F, "add", N, HALF))),
    ("does not take int32", kernel(apply(X, "sqrt", N))),
    ("narrow", kernel(apply(ir.Var(1, DType.INT8), "neg", ir.Const("1", DType.INT8)))),
    ("does not give", kernel(apply(X, "lt", N, N))),
    ("does not give", kernel(apply(ir.Var(1, DType.INT64), "bitcast", N))),
    ("must be bool", kernel(apply(X, "select", N, N, N))),
    ("not a value", kernel(apply(F, "neg", ir.Const("0.1", FLOAT)))),
    ("not a value", kernel(apply(X, "neg", ir.Const("2147483648", INT)))),
    ("not a value", kernel(apply(X, "neg", ir.Const("__import__('os')", INT)))),
    ("no axis", kernel(ir.Position(X, "global_id", 3, AT))),
    ("no dimension", kernel(ir.Extent(X, "t", 1, AT))),
    ("one index for each", kernel(ir.Load(F, "t", (N, N), AT))),
    ("an index must", kernel(ir.Load(F, "t", (HALF,), AT))),
    ("a load must", kernel(ir.Load(X, "t", (N,), AT))),
    ("a stored value", kernel(ir.Store("t", (N,), ONE, AT))),
    ("no atomic", kernel(ir.Atomic(F, "xor", "t", (N,), (HALF,), AT))),
    ("atomic's operands", kernel(ir.Atomic(F, "cas", "t", (N,), (HALF,), AT))),
    ("a tensor or shared", kernel(PRIVATE, ir.Atomic(X, "add", "p", (N,), (N,), AT))),
    ("fixed extents", kernel(ir.Allocate(ir.Array("p", INT, ("N",), AT, "private"), AT))),
    ("rank 1 to 6", kernel(parameters=(ir.Array("t", INT, (), AT),))),
    ("yields", kernel(ir.If((X,), ir.TRUE, ir.Block((), (N,)), EMPTY, AT))),
    ("a condition", kernel(ir.Check("assertion", N, "", AT))),
    ("counter or", kernel(ir.Loop((), None, (), (), EMPTY, None, AT))),
    ("initial values", kernel(ir.Loop((Y,), None, (X,), (HALF,), ir.Block((), (X,)), ir.TRUE, AT))),
    ("only Apply and Extent", kernel(grid=formula(ir.Position(X, "global_id", 0, AT), yields=(X,)))),
    ("one to three", kernel(grid=formula(yields=(HALF,)))),
    ("one boolean", kernel(requirements=(formula(yields=(N,)),))),
    ("must have a block", cooperative(block=None)),
    ("cannot have the shape", cooperative(block=(64, 32, 1))),
    ("cannot have the shape", cooperative(block=(1, 1, 65))),
    ("cannot have the shape", kernel(block=(0, 1, 1))),
    ("has meetings", kernel(ir.Barrier(AT), block=(32, 1, 1))),
    ("has meetings", kernel(ir.Shuffle(X, N, N, AT))),
    ("has `local_id`", kernel(ir.Position(X, "local_id", 0, AT))),
    ("has shared arrays", kernel(shared=(shared("s", 4),))),
    ("must be shared", cooperative(shared=(PRIVATE.array,))),
    ("must be private", cooperative(ir.Allocate(shared("s", 4), AT))),
    ("fixed extents", cooperative(shared=(shared("s", "N"),))),
    ("1 to 256", cooperative(ir.Allocate(ir.Array("p", INT, (257,), AT, "private"), AT), block=(1024, 1, 1))),
    ("an element", cooperative(shared=(shared("s", 0),))),
    ("must fit in", cooperative(shared=(shared("s", 1), shared("r", ir.MAX_SHARED_BYTES - 15)))),
    ("tensor parameter", cooperative(ir.Extent(X, "s", 0, AT), shared=(shared("s", 4),))),
    ("a thread brings", cooperative(ir.Combine(F, "block", "add", N, AT))),
    ("cannot exchange", cooperative(ir.Combine(ir.Var(1, DType.BOOL), "warp", "or", ir.TRUE, AT))),
    ("cannot combine", cooperative(ir.Combine(F, "warp", "or", HALF, AT))),
    ("cannot combine", cooperative(ir.Combine(X, "warp", "sub", N, AT))),
    ("a scan must", cooperative(ir.Combine(X, "warp", "add", N, AT, scan=True))),
    ("a lane", cooperative(ir.Shuffle(X, N, HALF, AT))),
    ("needs a traced thread", kernel(ir.Print(("line",), AT, traces=True))),
    ("no grid has", kernel(traced=(-1, 0, 0))),
    ("nest more than", nested(MAX_DEPTH + 1)),
]


@pytest.mark.parametrize(("rule", "malformed"), MALFORMED, ids=[rule for rule, _ in MALFORMED])
def test_malformed_ir_is_refused(rule, malformed):
    with pytest.raises(MalformedIR, match=rule):
        verify(malformed)
    with pytest.raises(MalformedIR, match=rule):
        load_ir(dump_ir(malformed))


def test_the_deepest_ir_round_trips():
    assert load_ir(dump_ir(nested(MAX_DEPTH))) == nested(MAX_DEPTH)


def test_special_floats_round_trip():
    special = kernel(*(ir.Store("t", (N,), ir.Const(text, FLOAT), AT) for text in ("nan", "-inf", "-0.0")))
    assert load_ir(dump_ir(special)) == special


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not a valid"),
        (b"\xff\xfe", "not a valid"),
        (dump_ir(kernel())[:-5], "not a valid"),
        (dump_ir(kernel()).replace(b"float32", b"float128"), "float128"),
        (json.dumps({"format": "lanewise-ir", "version": 99, "content": 0}), "version 99"),
        (dump_facts(facts.Module("k", {})), "found 'lanewise-facts'"),
        (b'{"format":"lanewise-ir","version":1,"content":' + b"[" * 200_000, "nests too deeply"),
    ],
    ids=["empty", "not text", "cut short", "bad dtype", "version", "other format", "deep"],
)
def test_a_bad_document_names_its_fault(data, cause):
    with pytest.raises(UnreadableDocument, match=cause):
        load_ir(data)


def test_facts_of_another_version_are_refused():
    with pytest.raises(UnreadableDocument, match="version 2"):
        load_facts(dump_facts(facts.Module("k", {})).replace(b'"version":1', b'"version":2'))
