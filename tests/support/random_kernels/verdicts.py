"""Launches kernels that may have slips, and holds the simulator's reports against the oracle's findings."""

import dataclasses
import functools
import random
import re

import numpy as np
from support.backends import Backend
from support.random_kernels import LANGUAGES, kernel_of
from support.random_kernels.block_hazards import BlockHazards
from support.random_kernels.hazards import FreeHazards
from support.random_kernels.oracle import examine
from support.random_kernels.printing import source
from support.random_kernels.tree import Parameter, Program

import lanewise


def is_large(seed):
    """Whether its grid has more threads than either engine runs at once."""
    return seed % 25 == 24


def hazardous_program(seed):
    """A program, and the name of its slip if it has one."""
    choices = random.Random(f"launch {seed}")
    kind, rank = choices.choice([FreeHazards, BlockHazards, BlockHazards]), choices.choice([1, 1, 1, 2, 2, 3])

    def written(slip):
        generator = kind(seed, rank, large=is_large(seed), slip=slip)
        generator.write()
        return generator

    generator = written(None)
    if generator.places and choices.random() < 0.97:
        generator = written(choices.randrange(len(generator.places)))

    def values():
        rng = np.random.default_rng(seed)
        distinct = rng.permutation(generator.total).astype(np.int32)
        repeated = np.append(distinct[:-1], distinct[0])
        tensors = {name: np.zeros(shape, np.int32) for name, shape in generator.shapes.items()}
        return tensors | {"distinct": distinct, "repeated": repeated, "out": 0 * distinct, "s": int(rng.integers(2))}

    offered = {name: Parameter("int32", (None,) * np.ndim(value)) for name, value in values().items()}
    return Program(seed, generator.tree(), offered, values, generator.grid, generator.block), generator.slipped


def findings_of(program):
    arguments = dict(zip(program.parameters, program.arguments(), strict=True))
    return examine(source(program, "python"), arguments, program.grid, program.block)


def misjudgement(program):
    """What an engine gets wrong, or None. Where a launch has several faults, it may report any one.

    A small kernel is launched again with another `s`, since what was safe in one launch need not be in the next.
    """
    again = dataclasses.replace(program, values=lambda: (values := program.values()) | {"s": 1 - values["s"]})
    launches = [(each, findings_of(each)) for each in ([program] if is_large(program.seed) else [program, again])]

    @functools.cache
    def compiled(engine, language):
        return Backend(engine).compile(kernel_of(program, language))

    for engine, language in zip(("reference", "simulator"), LANGUAGES[:: 1 if program.seed % 2 else -1], strict=True):
        for number, (launch, findings) in enumerate(launches, 1):
            if mistake := _mistake(functools.partial(compiled, engine, language), launch, findings):
                return f"{engine}, {language}, launch {number}, {mistake}"
    return None


def _mistake(compiled, launch, findings):
    try:
        compiled()(*launch.arguments(), grid=launch.grid)
    except lanewise.CompileError as error:
        if any(diagnostic.code != "barrier-divergence" for diagnostic in error.diagnostics):
            raise
        lines = {line for line, _, _ in findings.missed_meetings()}
        return None if {each.span.line for each in error.diagnostics} <= lines else f"wrongly refused: {error}"
    except lanewise.KernelFault as fault:
        if fault.kind not in findings.kinds:
            return f"false alarm: {fault}"
        return None if _is_among(fault, findings) else f"wrong details: {fault}"
    return f"missed: {', '.join(sorted(findings.kinds))}" if findings.kinds else None


def _numbers(text):
    return tuple(map(int, re.findall(r"-?\d+", text)))


def _is_among(fault, findings):
    threads = [_numbers(text) for text in re.findall(r"[Tt]hread \(([\d, ]+)\)", fault.message)]
    if fault.kind == "barrier-divergence":
        meetings = findings.missed_meetings()
        return any(at == fault.span.line and threads[0] in came and threads[1] in away for at, came, away in meetings)

    array, index = re.search(r"(\w+)\[([\d, ]+)\]", fault.message).groups()
    elements = [element for element in findings.accesses if element[:2] == (array, _numbers(index))]
    lines = [int(line) for line in re.findall(r"<source>:(\d+)", fault.message)]
    if fault.kind == "uninitialized":
        reads = (read for element in elements for read in findings.unset_reads(element))
        return lines[0] == fault.span.line and any((read.thread, read.line) == (threads[0], lines[0]) for read in reads)
    named = set(zip(threads, lines[:2], strict=True))
    pairs = (pair for element in elements for pair in findings.races(element))
    return fault.span.line in lines[:2] and any({(a.thread, a.line), (b.thread, b.line)} == named for a, b in pairs)
