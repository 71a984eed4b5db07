"""Past a limit there is one refusal, up to it there is none, and host code has no limit that parsing does not need."""

import pytest
from support.frontends.reading import codes, diagnostics, marked, python, python_kernel, read, typescript_kernel

from lanewise.core.source import MAX_BLOCK_DEPTH, MAX_EXPRESSION_DEPTH, MAX_SOURCE_BYTES

both = pytest.mark.parametrize("reader", [python_kernel, typescript_kernel])


def python_blocks(depth, inner="c = 1"):
    return "".join(f"{' ' * level}if a:\n" for level in range(depth)) + " " * depth + inner


def typescript_blocks(depth, inner="c = 1"):
    return "for (;;) {" * depth + inner + "}" * depth


@pytest.mark.parametrize("language", ["python", "typescript"])
def test_size(language):
    assert codes(read(language, " " * MAX_SOURCE_BYTES)) == []
    assert codes(read(language, " " * (MAX_SOURCE_BYTES - 1) + "é")) == ["source-limit"]


@both
@pytest.mark.parametrize("shape", ["{} + a", "- {}", "t[{}]", "gpu.abs({})", "{}[a]"])
def test_expression_depth(reader, shape):
    text = "a"
    for _ in range(MAX_EXPRESSION_DEPTH):
        text = shape.format(text)
    assert codes(reader(f"c = {text}")) == []
    assert codes(reader(f"c = {shape.format(text)}")) == ["source-limit"]


@both
def test_a_long_chain_is_told_how_to_split(reader):
    [refusal] = diagnostics(reader("c = a" + " + a" * 5000))
    assert "`s += c`" in refusal.help


@pytest.mark.parametrize(("reader", "blocks"), [(python_kernel, python_blocks), (typescript_kernel, typescript_blocks)])
def test_block_depth(reader, blocks):
    deepest = "c = " + "gpu.abs(" * MAX_EXPRESSION_DEPTH + "a" + ")" * MAX_EXPRESSION_DEPTH
    assert codes(reader(blocks(MAX_BLOCK_DEPTH, deepest))) == []
    assert codes(reader(blocks(MAX_BLOCK_DEPTH + 1))) == ["source-limit"]
    assert codes(reader(blocks(600))) == ["source-limit"]


def test_flat_chains_add_no_depth():
    assert codes(python_kernel("if a: pass\n" + "elif a and b: pass\n" * 500 + "c = a" + " or (b)" * 500)) == []
    assert codes(typescript_kernel("if (a) {}" + " else if (b) {}" * 500 + " c = a" + " || (b)" * 500)) == []


def test_deep_host_code_is_ignored():
    chain = "x = 1" + " + 1" * 3000
    for module in (
        python_kernel("pass", above=f"{python_blocks(250)}\n{chain}\ny = {'[' * 3000}{']' * 3000}"),
        typescript_kernel("", above=f"{typescript_blocks(3000)}\nlet {chain}\ntype T = {'[' * 3000}{']' * 3000}"),
    ):
        assert (codes(module), marked(module)) == ([], {"k": "kernel"})


@pytest.mark.parametrize("depth", [510, 511, 512])
def test_indentation_that_would_crash_the_parser_never_reaches_it(depth):
    assert codes(python(python_blocks(depth))) == ["source-limit"]
    assert codes(python(f"x = '''\n{python_blocks(depth)}'''")) == []


@both
@pytest.mark.parametrize("literal", ["9" * 5000, "0x" + "f" * 5000, "1e999999999", "1e-999999999"], ids=len)
def test_huge_numbers(reader, literal):
    assert codes(reader(f"c = {literal}")) == ["bad-constant"]


def test_a_type_alias_that_never_ends():
    assert codes(python_kernel("pass", above="type A = B\ntype B = A", parameters="a: A")) == ["bad-type"]
    assert codes(typescript_kernel("", above="type A<T> = A<[T, T]>", parameters="a: A<1>")) == ["bad-type"]
