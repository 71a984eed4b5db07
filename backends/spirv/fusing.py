"""Fuses products with sums.

Vulkan lets a driver regroup any arithmetic that it may fuse, so that `(x + 1) - x` could be 1. The writer forbids
both, and so the fusing is done here.
"""

from collections import Counter
from collections.abc import Iterable

from lanewise.backends.simt import code
from lanewise.backends.simt.builder import Builder, Library
from lanewise.backends.simt.code import Body, Let
from lanewise.backends.spirv.rewriting import library_for, rewrite
from lanewise.core.ir import Operand


def fuse(module: code.Module) -> None:
    library = library_for(module, {})
    for function in module.functions:
        _fuse(library, function.body, [function.result])
    _fuse(library, module.body, [])


def _fuse(library: Library, body: Body, results: Iterable[Operand]) -> None:
    variables, uses = set(code.assigned(body)), Counter([*results, *code.uses(body)])
    lets = [each for each in code.walk(body) if isinstance(each, Let) and each.result.dtype.is_float]
    products: dict[Operand, Let] = {let.result: let for let in lets if let.op == "mul" and uses[let.result] == 1}
    sums = {let: products[x] for let in lets if let.op in ("add", "sub") for x in let.operands if x in products}
    # A variable may have changed by the time of the sum, so a factor is a copy of it.
    factors: dict[Let, list[Operand]] = {}
    copies: dict[Let, Body] = {}
    for product in sums.values():
        b = Builder(library)
        factors[product] = [b.variable(x) if x in variables else x for x in product.operands]
        copies[product] = b.body

    def rule(let: Let) -> Body:
        if let not in sums:
            return copies.get(let, [let])
        b, (x, y), (first, second) = Builder(library), factors[sums[let]], let.operands
        if sums[let].result == first:
            operands = x, y, b("neg", second) if let.op == "sub" else second
        else:
            operands = b("neg", x) if let.op == "sub" else x, y, first
        return [*b.body, Let(let.result, "mul_add", operands)]

    rewrite(body, rule)
