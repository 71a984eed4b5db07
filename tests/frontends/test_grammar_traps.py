"""Where the grammars disagree with the languages, the languages win."""

import ast
import random

import pytest
from support.frontends.reading import (
    body,
    codes,
    diagnostics,
    python,
    python_kernel,
    read,
    typescript,
    typescript_kernel,
)

_AST_NAMES = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "true_div", ast.FloorDiv: "floor_div",
    ast.Mod: "floor_mod", ast.Pow: "pow", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor", ast.LShift: "shl",
    ast.RShift: "shr", ast.USub: "neg", ast.Invert: "not", ast.Not: "logical_not", ast.Lt: "lt", ast.Eq: "eq",
    ast.And: "and", ast.Or: "or",
}  # fmt: skip


def as_cpython_reads(node):
    def each(nodes):
        return ", ".join(_AST_NAMES.get(type(part)) or as_cpython_reads(part) for part in nodes)

    match node:
        case ast.BinOp():
            return f"{each([node.op])}({each([node.left, node.right])})"
        case ast.UnaryOp():
            return f"{each([node.op])}({each([node.operand])})"
        case ast.BoolOp():
            return f"Logical({each([node.op])}, [{each(node.values)}])"
        case ast.Compare():
            return f"Compare([{each(node.ops)}], [{each([node.left, *node.comparators])}])"
        case ast.IfExp():
            return f"Conditional({each([node.test, node.body, node.orelse])})"
    return node.id


def test_python_operators_group_as_in_cpython():
    generator = random.Random(1)
    operators = "+,-,*,/,//,%,**,**,&,|,^,<<,>>,<,==,and,or,and not,or not,if t else,if not t else not"
    for _ in range(600):
        operands = [generator.choice(["", "", "", "-", "~"]) + generator.choice("abc") for _ in range(5)]
        text = operands[0] + "".join(f" {generator.choice(operators.split(','))} {each}" for each in operands[1:])
        assert body(python_kernel(text)) == as_cpython_reads(ast.parse(text, mode="eval").body), text


@pytest.mark.parametrize(
    ("source", "plain"),
    [
        ("a + t[b]! * c", "a + (t[b] * c)"),
        ("a - b! - c! * a!", "(a - b) - (c * a)"),
        ("a * t[b]![c]! + a", "(a * t[b][c]) + a"),
        ("a + t!.shape[0]! /* ! */ ! * c", "a + (t.shape[0] * c)"),
        ("-a! * !b!", "(-a) * (!b)"),
        ("a! ** b! ** c", "a ** (b ** c)"),
        ("a + b as number * c", "(a + b) * c"),
        ("a == b as number * c", "a == (b * c)"),
        ("a & b satisfies number + c", "a & (b + c)"),
        ("a ^ b & c | a", "(a ^ (b & c)) | a"),
        ("a < b >> (c + 1)", "a < (b >> (c + 1))"),
        ("a < b > -c", "(a < b) > (-c)"),
    ],
)
def test_typescript_operators_group_as_in_tsc(source, plain):
    assert body(typescript_kernel(f"c = {source};")) == body(typescript_kernel(f"c = {plain};"))


@pytest.mark.parametrize(
    "lines",
    [
        "    if a:\n        c = (a +\n  b)\n        c = 1",
        "    if a:\n        c = (a +  # ) '\n\n# more\nb\n)\n        c = 1",
        "    if a:\n        c = a + \\\nb\n        c = 1",
        "\tif a:\n\t\tc = a + b\n# comment\n   \n\t\tc = 1",
        " if a:\n\f  c = a + b;\n  c = 1  # no newline",
        "    if a:\n        '''text\nif b:\n'''\n        c = a + b\n        c = 1",
    ],
)
def test_python_layouts_mean_the_same(lines):
    assert body(read("python", f"from lanewise import kernel\n@kernel\ndef k(a, b, c):\n{lines}")) == (
        "If([[a, [c = add(a, b), c = 1]]])"
    )


@pytest.mark.parametrize(
    "source",
    [
        "if a:\nc = 1",
        "c = 1\n    c = 2",
        "if a: c = 1\n    c = 2",
        "if a:\n    c = 1\n  c = 2",
        "if a:\n        c = 1\n\tc = 2",
        "c = a +\nb",
        "c =\n1",
        "if a\n: c = 1",
        "c = 1; if a: c = 2",
        "else: c = 1",
        "c = return",
        "c = (a",
        "c = a)",
        "c = [a)",
        "c = 'a",
        "c = a \\ + b",
        "c = 010",
        "c = 1L",
        "c = 1_",
        "c = a <> b",
        "c = a += 1",
        "c += a = 1",
        "a, b += 1",
        "a, b: int = 1",
        "c = a as b",
        "print a",
        "print(f'}')",
        "f(a=1, b)",
        "f(a=1, a=2)",
        "assert a, b, c",
        "break",
    ],
)
def test_invalid_python_is_a_syntax_error(source):
    with pytest.raises(SyntaxError):
        compile("def k():\n" + "".join(f"    {line}\n" for line in source.split("\n")), "k", "exec")
    assert "syntax" in codes(python_kernel(source))


@pytest.mark.parametrize(
    "source",
    [
        "c = -a ** 2",
        "c = 010",
        "const x",
        "let x = 1; let x = 2",
        "let a = 1",
        "{ let x; { var x } }",
        "if (a) let x = 1",
        "let class = 1",
        "else\nc = 1",
        "continue",
        "while (a) break outer",
        "c = (a + ",
        "c = a b",
    ],
)
def test_invalid_typescript_is_a_syntax_error(source):
    assert "syntax" in codes(typescript_kernel(source))


def test_repeated_and_misordered_parameters_are_syntax_errors():
    assert codes(python_kernel("pass", parameters="a, a")) == ["syntax"]
    assert codes(python_kernel("pass", parameters="a=1, b")) == ["syntax"]
    assert codes(python_kernel("pass", parameters="a=1, *, b")) == []
    assert codes(typescript_kernel("", parameters="a, a")) == ["syntax"]


def test_a_syntax_error_in_host_code_leaves_no_kernel():
    for module in python_kernel("pass", above="def host(:\n    pass"), typescript_kernel("", above="function host( {"):
        assert set(codes(module)) == {"syntax"}
        assert module.bindings == {}


def test_columns_count_characters():
    [in_python] = diagnostics(python("@kernel\ndef k():\n    print('é中😀'); é = lambda: 1\n"))
    [in_typescript] = diagnostics(typescript("const k = kernel(() => {\n/* é中😀 */ new X() })"))
    assert (in_python.span.line, in_python.span.column, in_python.span.end_column) == (4, 23, 32)
    assert (in_typescript.span.line, in_typescript.span.column, in_typescript.span.end_column) == (3, 11, 18)


def test_host_code_may_have_slices_in_its_annotations():
    above = "def host(a: float32[:, ::1], b: list[int32[:]]) -> float32[:]: return {a: b[1:]}"
    assert body(python_kernel("c = a", above, "a: Tensor[float32, 2], c")) == "c = a"


@pytest.mark.parametrize("starred", ["*(x for x in y)", "*[1] * 2", "* {1}", "*f'{y}'", "*-y", "*(y)"])
@pytest.mark.parametrize("statement", ["x = 1, {}", "x = {}, 1", "return {}, 1", "for x in {}, 1: pass", "y[1, {}]"])
def test_host_code_may_unpack_anything_in_a_bare_tuple(statement, starred):
    host = f"def host(y):\n    {statement.format(starred)}"
    assert body(python_kernel("t[0] = a", above=host)) == body(python_kernel("t[0] = a"))


def test_a_star_is_never_taken_for_a_sign():
    assert [each.message for each in diagnostics(python_kernel("x, y = a, *(b)"))] == [
        "a kernel cannot unpack with `*`"
    ]
    for name in ("margin", "çin", "t.shape[0]"):
        assert "mul(" in body(python_kernel(f"margin = çin = 1\nt[0] = {name} * (b)"))
