"""Cuts a failing program down to one from which nothing more can be taken."""

import ast
import copy
import dataclasses

import lanewise


def shrink(program, complaint):
    """A smaller program must draw the same complaint up to its first colon, or raise the same kind of error."""
    wanted = _symptom(program, complaint)
    while True:
        before, place = program, 0
        while place < len(edits := list(_edits(program.tree))):
            tree, (parent, field, replacement) = program.tree, edits[place]
            original = getattr(parent, field)
            setattr(parent, field, replacement)
            smaller = dataclasses.replace(program, tree=copy.deepcopy(tree))
            setattr(parent, field, original)
            if _symptom(smaller, complaint) == wanted:
                program = smaller
            else:
                place += 1
        if program is before:
            return program


def _symptom(program, complaint):
    try:
        return (complaint(program) or "").partition(":")[0]
    except lanewise.CompileError as error:
        return error.diagnostics[0].code
    except lanewise.KernelFault as fault:
        return fault.kind
    except Exception as error:
        return type(error)


def _edits(tree):
    """Each is a node, one of its fields, and a smaller value for that field. Those nearest the root come first."""
    for parent in ast.walk(tree):
        for field, value in ast.iter_fields(parent):
            if isinstance(value, ast.expr):
                yield from ((parent, field, part) for part in _parts(value))
            elif isinstance(value, list):
                for place in reversed(range(len(value))):
                    for others in _stand_ins(value[place], parent):
                        if (rest := [*value[:place], *others, *value[place + 1 :]]) or field == "orelse":
                            yield parent, field, rest


def _stand_ins(node, parent):
    match node:
        case ast.FunctionDef():
            return [[]] * (node is not parent.body[-1])
        case ast.If() | ast.For() | ast.While():
            return [[], node.body, *filter(None, [node.orelse])]
        case ast.stmt():
            return [[]]
    return [[part] for part in _parts(node)]


def _parts(node):
    match node:
        case ast.BinOp() | ast.UnaryOp() | ast.BoolOp() | ast.IfExp():
            return [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        case ast.Call(function, operands) if ast.unparse(function) != "range":
            return operands
        case ast.Subscript(ctx=ast.Load()):
            return [ast.Constant(1)]
    return []
