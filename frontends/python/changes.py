"""Finding where host code may change a top-level list."""

from collections.abc import Iterator, Set

from tree_sitter import Node

from lanewise.frontends.python.parsing import SEQUENCES, identifier
from lanewise.frontends.syntax import Document

_READERS = frozenset(
    {"len", "print", "tuple", "list", "sum", "min", "max", "sorted", "reversed", "enumerate", "zip"}
    | {"array", "asarray", "tensor"}
)
_READING_PLACES = frozenset({"binary_operator", "comparison_operator", "interpolation", "list_splat"})
_LOOPS = frozenset({"for_statement", "for_in_clause"})
_ASSIGNMENTS = _LOOPS | {"assignment", "augmented_assignment"}


def changes_in(document: Document, root: Node, watched: Set[str], ignored: Set[Node]) -> Iterator[Node]:
    """The uses of a watched name that are not plainly reads, outside the `ignored` nodes."""
    # Each node goes with whether its value is only read, and whether it is assigned to or has a method called.
    pending = [(root, False, False)] if watched else []
    while pending:
        node, is_read, is_changed = pending.pop()
        if node.type == "identifier" and not is_read and identifier(document, node) in watched:
            yield node
        for position, child in reversed(list(enumerate(node.children))) if node not in ignored else ():
            pending.append((child, *_use(document, node, position, is_read, is_changed)))


def _use(document: Document, parent: Node, position: int, is_read: bool, is_changed: bool) -> tuple[bool, bool]:
    place = parent.field_name_for_child(position)
    match parent.type:
        case kind if (kind in _ASSIGNMENTS and place == "left") or kind == "delete_statement":
            return True, True  # binding the name itself is not a change to the list
        case "subscript" if place == "value":
            return not is_changed, is_changed
        case "attribute":
            return place == "attribute", True
        case "call" if place == "arguments":
            callee = parent.children[0]
            return document.text(callee.child_by_field_name("attribute") or callee) in _READERS, False
        case "keyword_argument":
            return is_read or place == "name", False
        case kind if kind in SEQUENCES or kind in ("argument_list", "parenthesized_expression"):
            return is_read, is_changed
    return parent.type in _READING_PLACES or parent.type in _LOOPS, False
