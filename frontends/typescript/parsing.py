"""Parsing TypeScript, and small questions about its tree."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from lanewise.frontends.syntax import MAX_DOTTED_NAMES, Document, field, parse, parts, require_well_formed, walk

STRINGS = frozenset({"string", "template_string"})
FUNCTIONS = frozenset(
    {
        "function_expression",
        "function_declaration",
        "arrow_function",
        "generator_function",
        "generator_function_declaration",
    }
)
ASSERTIONS = frozenset({"as_expression", "satisfies_expression"})

_CONTINUES_A_COMPARISON = re.compile(rb"[>+-]|\s+[+-]")
_MEMBERS = frozenset({"member_expression", "nested_type_identifier", "nested_identifier"})
_PATTERNS = frozenset({"array_pattern", "object_pattern", "rest_pattern", "parenthesized_expression"})
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v", "0": "\0", "\n": ""}


def parse_module(document: Document) -> Node:
    """Where the grammar goes astray, the text is parsed again with one byte changed."""
    root = parse(document, "typescript", document.data)
    require_well_formed(document, root)
    data = bytearray(document.data)
    for node in walk(root):
        if node.type == "non_null_expression":
            # It reads `a + b! * c` as `(a + b)! * c`, and a postfix `!` means nothing anyway.
            data[node.end_byte - 1] = ord(" ")
        elif node.type == "instantiation_expression" and _CONTINUES_A_COMPARISON.match(document.data, node.end_byte):
            # It reads `i < n >> (k)` as `i<n> > (k)`. A `>` binds as the `<` does, and readers see the original.
            data[field(node, "type_arguments").start_byte] = ord(">")
    if data != document.data:
        root = parse(document, "typescript", bytes(data))
        require_well_formed(document, root)
    return root


def bare(node: Node) -> Node:
    """The node inside any parentheses."""
    while node.type in ("parenthesized_expression", "parenthesized_type") and len(inner := parts(node)) == 1:
        node = inner[0]
    return node


def unasserted(node: Node) -> Node:
    """The node inside any parentheses and `as`, for a reader that needs only to recognise it."""
    while (node := bare(node)).type in ASSERTIONS:
        node = parts(node)[0]
    return node


def dotted(document: Document, node: Node) -> tuple[str, ...] | None:
    """The names of `a.b.c`, or None for any other expression."""
    names: list[str] = []
    while (node := bare(node)).type in _MEMBERS and len(names) < MAX_DOTTED_NAMES:
        node, *_, member = parts(node)
        names.append(document.text(member))
    is_name = node.type in ("identifier", "type_identifier", "predefined_type", "shorthand_property_identifier")
    return (document.text(node), *reversed(names)) if is_name else None


def leaves_of(pattern: Node) -> Iterator[Node]:
    """The names, and any elements or members, that a declaration's or an assignment's left side sets."""
    pending = [pattern]
    while pending:
        node = pending.pop()
        if node.type in _PATTERNS:
            pending += reversed(parts(node))
        elif node.type == "pair_pattern":
            pending.append(field(node, "value"))
        elif node.type in ("assignment_pattern", "object_assignment_pattern"):
            pending.append(field(node, "left"))
        else:
            yield node


def declared_by(declaration: Node) -> Iterator[Node]:
    """The names of a `const`, `let` or `var`."""
    return (name for declarator in parts(declaration) for name in leaves_of(field(declarator, "name")))


def pieces(document: Document, string: Node) -> Iterator[str | Node]:
    """A string's literal text and its substituted expressions, in order."""
    for part in parts(string):
        if part.type == "template_substitution":
            yield parts(part)[0]
        else:
            yield _unescape(document.text(part)) if part.type == "escape_sequence" else document.text(part)


def name_or_string(document: Document, node: Node) -> str:
    """The text of a module's name, a property's key or an exported name."""
    return "".join(map(str, pieces(document, node))) if node.type == "string" else document.text(node)


def _unescape(escape: str) -> str:
    """An escape that names no character stays as it was written."""
    if escape[1] not in "xu" or len(escape) == 2:
        return _CONTROLS.get(escape[1:], escape[1:])
    code = int(escape[2:].strip("{}"), 16)
    return escape if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF else chr(code)
