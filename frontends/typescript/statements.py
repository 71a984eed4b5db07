"""TypeScript's statements, and the block scopes of its variables."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from tree_sitter import Node

from lanewise.core import facts
from lanewise.core.catalogue import Problem
from lanewise.frontends.context import Context, Variable, refused
from lanewise.frontends.library import Refusal
from lanewise.frontends.references import loop_over
from lanewise.frontends.syntax import field, parts, token, walk
from lanewise.frontends.types import scalar_of, type_of
from lanewise.frontends.typescript.annotations import term
from lanewise.frontends.typescript.expressions import (
    asserted_type,
    binary,
    element,
    expression,
    method_call,
    target,
    update,
)
from lanewise.frontends.typescript.ordering import indices_first, with_updates
from lanewise.frontends.typescript.parsing import FUNCTIONS, bare, declared_by, leaves_of
from lanewise.frontends.typescript.spellings import BINARY, RESERVED_WORDS
from lanewise.frontends.typescript.switches import Case, switch

_CLASSES = ("class_declaration", "abstract_class_declaration", "enum_declaration")
_REFUSALS = {
    **dict.fromkeys(FUNCTIONS, Refusal(Problem.CLOSURE, "a function cannot be defined inside a kernel")),
    **dict.fromkeys(_CLASSES, Refusal(Problem.OBJECT, "a kernel cannot define a class or an enum")),
    **dict.fromkeys(
        ("type_alias_declaration", "interface_declaration", "import_statement", "export_statement"),
        Refusal(Problem.UNSUPPORTED_SYNTAX, "this cannot be inside a kernel", "Move it to the top level of the file."),
    ),
    "throw_statement": Refusal(
        Problem.EXCEPTION, "a kernel cannot `throw`", 'Write `gpu.assert(condition, "message")`.'
    ),
    "try_statement": Refusal(Problem.EXCEPTION, "a kernel has no exceptions to catch", "Test for the case with `if`."),
    "labeled_statement": Refusal(
        Problem.UNSUPPORTED_SYNTAX, "a kernel cannot use labels", "Set a flag, and test it in the outer loop."
    ),
    "for_in_statement": Refusal(
        Problem.UNSUPPORTED_SYNTAX,
        "a kernel cannot loop with `in` or `await`",
        "Write `for (let i = 0; i < t.length; i++)` and read `t[i]`.",
    ),
}
_UNKNOWN = Refusal(Problem.UNSUPPORTED_SYNTAX, "a kernel cannot use this statement")


def _holds_statements(node: Node) -> bool:
    return node.type.endswith(("_statement", "_clause", "_block")) or node.type.startswith("switch_")


def _hoisted(node: Node) -> Iterable[Node]:
    """The names that a `var` declares."""
    if node.type == "for_in_statement" and token(node, "var"):
        return leaves_of(field(node, "left"))
    return declared_by(node) if node.type == "variable_declaration" else ()


class BodyReader:
    """Each declaration gets a slot of its own, so that the facts need no scopes."""

    def __init__(self, context: Context, parameters: Iterable[str], *, is_kernel: bool) -> None:
        self._context = context
        self._is_kernel = is_kernel
        self._labels = 0
        context.slots.update(parameters)
        context.variables.update({name: Variable() for name in context.slots})

    def read(self, body: Node) -> facts.Body:
        context = self._context
        if body.type != "statement_block":
            return self._expression_body(body)
        for node in walk(body, _holds_statements):
            for name in _hoisted(node):
                if context.document.text(name) not in context.variables:
                    self._declare(name, Variable())
        self._declare_all(parts(body))
        return context.nested(body, lambda: self._statements(parts(body)))

    def _expression_body(self, node: Node) -> facts.Body:
        """An arrow function returns its expression, unless that is one of those that can only be statements."""
        statements = tuple(self._effects(node))
        match statements:
            case [*ahead, facts.Evaluate(span, value)] if not self._is_kernel and not _gives_nothing(value):
                return (*ahead, facts.Return(span, value))
        return statements

    def _declare(self, node: Node, variable: Variable) -> None:
        context, name = self._context, self._context.document.text(node)
        if name in context.variables.maps[0]:
            context.refuse(Problem.SYNTAX, node, f"`{name}` is already declared here", "Choose another name.")
        variable.slot = context.slots[name]
        context.slots[name] += 1
        context.variables[name] = variable

    def _declare_all(self, statements: Iterable[Node]) -> None:
        """A declaration covers its whole block, even the part above it."""
        for node in statements:
            if node.type == "lexical_declaration":
                for name in declared_by(node):
                    self._declare(name, Variable(declared=False))
            elif node.type in (*FUNCTIONS, *_CLASSES):
                self._declare_refused(field(node, "name"))

    def _declare_refused(self, pattern: Node | None) -> None:
        for name in leaves_of(pattern) if pattern else ():
            self._declare(name, Variable(refused=True))

    @contextmanager
    def _scope(self, statements: Iterable[Node] = ()) -> Iterator[None]:
        outer = self._context.variables
        self._context.variables = outer.new_child()
        self._declare_all(statements)
        yield
        self._context.variables = outer

    def _block(self, node: Node) -> facts.Body:
        if node.type == "lexical_declaration":
            self._context.refuse(Problem.SYNTAX, node, "a declaration must be inside a block", "Put braces around it.")
        return self._block_of(node, parts(node) if node.type == "statement_block" else [node])

    def _block_of(self, node: Node, statements: list[Node]) -> facts.Body:
        with self._scope(statements):
            return self._context.nested(node, lambda: self._statements(statements))

    def _loop_body(self, loop: Node) -> facts.Body:
        with self._context.in_loop():
            return self._block(field(loop, "body"))

    def _statements(self, nodes: list[Node]) -> facts.Body:
        return tuple([each for node in nodes for each in self._statement(node)])

    def _statement(self, node: Node) -> Iterator[facts.Statement]:
        context = self._context
        span = context.span(node)
        match node.type:
            case "empty_statement":
                pass
            case "expression_statement":
                if parts(node)[0].type != "string":  # a directive, such as "use strict"
                    yield from self._effects(parts(node)[0])
            case "lexical_declaration" | "variable_declaration":
                for declarator in parts(node):
                    yield from self._declarator(declarator, node.children[0].type)
            case "statement_block":
                yield from self._block(node)
            case "if_statement":
                yield from self._if(node)
            case "switch_statement":
                yield from self._switch(node)
            case "for_in_statement" if token(node, "of") and not token(node, "await"):
                yield from self._for_of(node)
            case "for_statement":
                yield from self._for(node)
            case "while_statement" | "do_statement":
                yield self._while(node)
            case "break_statement" | "continue_statement" if not parts(node):
                yield context.jump(node, node.children[0].type)
            case "break_statement" | "continue_statement":
                # Leaving the function keeps a loop that ends here from being called endless as well.
                yield facts.Return(span, facts.Invalid(span))
                if not self._labels:
                    context.refuse(Problem.SYNTAX, node, "there is no such label")
            case "return_statement":
                given = [each for each in parts(node) if each.type != "undefined"]
                ahead, value = self._value(given[0]) if given else ([], None)
                yield from ahead
                yield facts.Return(span, value)
            case _:
                yield from self._refuse(node)

    def _refuse(self, node: Node) -> Iterator[facts.Statement]:
        """The blocks of a refused statement are still read, so that one run reports what is wrong in them too."""
        context = self._context
        invalid = context.apply(_REFUSALS.get(node.type, _UNKNOWN), node.children[0] if node.child_count else node)
        yield refused(invalid)
        match node.type:
            case "labeled_statement":
                self._labels += 1
                yield from self._block(field(node, "body"))
                self._labels -= 1
            case "try_statement":
                for clause in [node, *parts(node)[1:]]:
                    with self._scope():
                        self._declare_refused(clause.child_by_field_name("parameter"))
                        body = self._block(field(clause, "body"))
                    yield facts.If(invalid.span, ((invalid, body),))
            case "for_in_statement":
                with self._scope():
                    self._declare_refused(field(node, "left"))
                    yield facts.While(invalid.span, invalid, self._loop_body(node))

    def _declarator(self, node: Node, keyword: str) -> Iterator[facts.Statement]:
        context, span = self._context, self._context.span(node)
        pattern, initial = field(node, "name"), node.child_by_field_name("value")
        ahead, value = self._value(initial) if initial else ([], None)
        yield from ahead
        if initial is None and (keyword == "const" or pattern.type != "identifier"):
            value = context.refuse(Problem.SYNTAX, node, "this declaration needs a value")
        declared = self._declared_type(node)
        leaves = [(context.document.text(leaf), leaf) for leaf in leaves_of(pattern)]
        variables = [(name, leaf, context.variables[name]) for name, leaf in leaves if name in context.variables]
        for name, leaf, variable in variables:
            variable.declared = True
            if name in RESERVED_WORDS or (keyword == "var" and variable is not context.variables.maps[-1][name]):
                context.refuse(Problem.SYNTAX, leaf, f"`{name}` cannot be declared here", "Choose another name.")
                variable.refused = True
        place = target(context, pattern)
        for local, local_type in _typed_locals(place, declared):
            if keyword != "var" or local_type:
                yield facts.Declare(span, local, local_type, fresh=keyword != "var")
        if value:
            yield facts.Assign(span, (place,), value)
        for _, _, variable in variables:
            variable.constant = keyword == "const"
            variable.refused |= isinstance(place, facts.Invalid) or (initial is not None and initial.type in FUNCTIONS)

    def _declared_type(self, declarator: Node) -> facts.Type | None:
        """As in TypeScript, `let x = 0 as float64` declares a type too."""
        context = self._context
        if annotation := declarator.child_by_field_name("type"):
            return type_of(context, term(context, annotation))
        initial = declarator.child_by_field_name("value")
        if initial is None or (asserted := asserted_type(context, initial)) is None:
            return None
        written = term(context, asserted)
        if isinstance(written, facts.TypeVariable):
            return written
        scalar = scalar_of(context, written)
        return facts.ScalarType(written.span, scalar.dtype) if scalar and not scalar.loose else None

    def _effects(self, node: Node) -> Iterator[facts.Statement]:
        """An expression whose value is not used, which may therefore assign."""
        pending = [node]
        while pending:
            node = bare(pending.pop())
            if node.type == "sequence_expression":
                pending += reversed(parts(node))
            else:
                ahead, effect = with_updates(self._context, partial(self._effect, node))
                yield from ahead
                yield from indices_first(self._context, effect)

    def _effect(self, node: Node) -> facts.Statement:
        context, span = self._context, self._context.span(node)
        match node.type:
            case "assignment_expression" if not token(node, "using"):
                targets = []
                while node.type == "assignment_expression":
                    targets.append(target(context, field(node, "left")))
                    node = bare(field(node, "right"))
                # Elements come first, because `t[i] = i = 0` finds its element before it changes `i`.
                ordered = sorted(targets, key=lambda each: not isinstance(each, facts.Subscript))
                return facts.Assign(span, tuple(ordered), expression(context, node))
            case "augmented_assignment_expression":
                place, value = target(context, field(node, "left")), expression(context, field(node, "right"))
                operator = field(node, "operator").type.removesuffix("=")
                if operator == "|" and isinstance(place, facts.Local):  # `x |= 0` is a cast
                    return facts.Assign(span, (place,), binary(span, operator, place, value))
                if operator in BINARY:
                    return facts.Assign(span, (place,), value, BINARY[operator])
                help = f"Write `x = x {operator} y`." if operator != "??" else "Remove it."
                return refused(context.refuse(Problem.UNSUPPORTED_SYNTAX, node, f"a kernel has no `{operator}=`", help))
            case "update_expression":
                return update(context, node)
        if found := method_call(context, node, "set"):
            array, arguments = found
            place = element(context, node, array, arguments[:-1])
            return facts.Assign(span, (place,), expression(context, arguments[-1]) if arguments else place)
        return facts.Evaluate(span, expression(context, node))

    def _value(self, node: Node) -> tuple[list[facts.Statement], facts.Expression]:
        """An expression, after the statements that must run ahead of it."""
        return with_updates(self._context, partial(expression, self._context, node))

    def _if(self, node: Node) -> Iterator[facts.Statement]:
        ahead, first = self._value(field(node, "condition"))
        branches = []
        rest: Node | None = node
        while rest is not None and rest.type == "if_statement":
            condition = first if rest is node else expression(self._context, field(rest, "condition"))
            branches.append((condition, self._block(field(rest, "consequence"))))
            clause = rest.child_by_field_name("alternative")
            rest = clause and parts(clause)[0]
        yield from ahead
        yield facts.If(self._context.span(node), tuple(branches), () if rest is None else self._block(rest))

    def _switch(self, node: Node) -> Iterator[facts.Statement]:
        context = self._context
        ahead, value = self._value(field(node, "value"))
        subject, clauses = context.temporary(value.span, "subject"), parts(field(node, "body"))
        bodies = [[each for each in clause.children_by_field_name("body") if not each.is_extra] for clause in clauses]
        cases = []
        with self._scope(each for body in bodies for each in body), context.in_loop():
            for clause, body in zip(clauses, bodies, strict=True):
                label = clause.child_by_field_name("value")
                read = label and expression(context, label), context.nested(clause, partial(self._statements, body))
                cases.append(Case(context.span(label or clause.children[0]), *read))
        yield from ahead
        yield facts.Assign(value.span, (subject,), value)
        yield switch(context, context.span(node), subject, cases)

    def _for(self, node: Node) -> Iterator[facts.Statement]:
        start, step = field(node, "initializer"), node.child_by_field_name("increment")
        with self._scope([start]):
            yield from (
                self._statement(start) if start.type.endswith(("_declaration", "_statement")) else self._effects(start)
            )
            yield self._while(node, step)

    def _while(self, node: Node, step: Node | None = None) -> facts.While:
        span, test = self._context.span(node), field(node, "condition")
        always = facts.Boolean(span, True)
        ahead, condition = ([], always) if test.type == "empty_statement" else self._value(test)
        advance, body = () if step is None else tuple(self._effects(step)), self._loop_body(node)
        if node.type == "do_statement":
            return facts.While(span, condition, body, tuple(ahead), test_first=False)
        if not ahead:
            return facts.While(span, condition, body, advance)
        leave = facts.If(span, ((condition, ()),), (facts.Break(span),))
        return facts.While(span, always, (*ahead, leave, *body), advance)

    def _for_of(self, node: Node) -> facts.Body:
        context, pattern, keyword = self._context, field(node, "left"), node.child_by_field_name("kind")
        sequence = expression(context, field(node, "right"))
        with self._scope():
            names = list(leaves_of(pattern)) if keyword and keyword.type != "var" else []
            for name in names:
                self._declare(name, Variable())
            item = target(context, pattern)
            for variable in context.variables.maps[0].values():
                variable.constant = keyword is not None and keyword.type == "const"
            return loop_over(context, context.span(node), sequence, item, self._loop_body(node))


def _typed_locals(
    place: facts.Expression, declared: facts.Type | None
) -> Iterator[tuple[facts.Local, facts.Type | None]]:
    if isinstance(place, facts.Local):
        yield place, declared
    elif isinstance(place, facts.Tuple):
        types = iter(declared.items if isinstance(declared, facts.TupleType) else ())
        for item in place.items:
            yield from _typed_locals(item, next(types, None))


def _gives_nothing(value: facts.Expression) -> bool:
    return isinstance(value, facts.Call) and value.intrinsic in ("print", "assert", "require", "launch", "barrier")
