"""The portable math routines, on real backends and on targets that take every liberty that WGSL allows."""

import dataclasses
import itertools
import math
from fractions import Fraction

import accuracy
import mpmath
import numpy as np
import pytest
from support import backends
from support.sources import python_kernel

import lanewise
from lanewise.backends.opencl.backend import OpenClBackend
from lanewise.backends.opencl.dialect import OPENCL, TARGET
from lanewise.backends.simt.maths import constants
from lanewise.backends.simt.numbers import F32
from lanewise.backends.simt.tables import rows
from lanewise.core.dtypes import DType
from lanewise.core.folding import nearest
from lanewise.core.ops import OPS
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import CONTRACT_VERSION, Plugin

COUNT = 1 << 16

_HELPERS = """
static inline float flushed(float x) {
  return as_uint(x) & 0x7f800000u ? x : as_float(as_uint(x) & 0x80000000u);
}

static inline float strayed(float x, int floats) {
  return flushed(isnormal(x) ? as_float(as_int(x) + (popcount(as_int(x)) & 1 ? floats : -floats)) : x);
}
"""
_SLOPPY = {
    "add": "flushed({0} + {1})",
    "sub": "flushed({0} - {1})",
    "mul": "flushed({0} * {1})",
    "div": "strayed({0} / {1}, 2)",
    "sqrt": "strayed(sqrt({0}), 4)",
}


def _imitation(name, pragma, templates, lacking):
    """OpenCL with other arithmetic, and without the operations that are `lacking`, so that routines stand in."""
    operations = {key: text for key, text in OPENCL.operations.items() if key[0] not in lacking}
    operations |= rows([F32], templates)

    class Imitation(OpenClBackend):
        dialect = dataclasses.replace(OPENCL, operations=operations, preamble=pragma, helpers=OPENCL.helpers + _HELPERS)
        target = dataclasses.replace(TARGET, operations=operations)

    return Plugin("backend", CONTRACT_VERSION, name, Imitation)


_PORTABLE = {"trunc_mod", "copysign", "isnan", "to_half", "from_half", "fma", "settle"}
IMITATIONS = {
    "unfused": _imitation("unfused", "#pragma OPENCL FP_CONTRACT OFF", {}, {*_PORTABLE, "mul_add", "rsqrt"}),
    "regrouping": _imitation("regrouping", "#pragma float_control(precise, off)", {}, _PORTABLE),
    "sloppy": _imitation("sloppy", "", _SLOPPY, {*_PORTABLE, "mul_add"}),
}


@dataclasses.dataclass(frozen=True)
class Subject:
    backend: str
    dtype: str

    @property
    def keeps_edges(self):
        """Whether infinities, NaN and subnormals come out right."""
        return self.backend in ("opencl", "unfused")

    def runner(self, op):
        return accuracy.runner(op, 2 if op == "fmod" else OPS[op].arity, self.backend, self.dtype)


def _subjects(*names):
    """Each is a backend, and may end in ":float64"."""

    def param(name):
        backend, _, dtype = name.partition(":")
        marks = [pytest.mark.needs("opencl" if backend in IMITATIONS else backend)]
        is_narrow = dtype and np.finfo(np.longdouble).nmant < 63
        marks.append(pytest.mark.skipif(bool(is_narrow), reason="NumPy has no float wider than float64 here"))
        return pytest.param(Subject(backend, dtype or "float32"), id=name, marks=marks)

    return pytest.mark.parametrize("subject", [param(name) for name in names])


@pytest.fixture(autouse=True, scope="module")
def imitations():
    with (
        registry.registered(IMITATIONS["unfused"]),
        registry.registered(IMITATIONS["regrouping"]),
        registry.registered(IMITATIONS["sloppy"]),
    ):
        yield


def edges(dtype, arity):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1 - info.epsneg, 1, 1 + info.eps, 2, 3, info.max, math.inf]
    values = np.array([math.nan, *sizes, *(-np.array(sizes))], dtype)
    return [np.array(column) for column in zip(*itertools.product(values, repeat=arity), strict=True)]


def assert_same(found, expected, *operands):
    """To the bit, but for NaN's."""
    wrong = ~(np.isnan(found) & np.isnan(expected)) & (
        (found != expected) | (np.signbit(found) != np.signbit(expected))
    )
    assert not wrong.any(), [each[wrong][:3] for each in (*operands, found, expected)]


@pytest.mark.parametrize("op", accuracy.BOUNDED)
@_subjects("opencl", "opencl:float64", "wgsl", "metal", *IMITATIONS)
def test_errors_are_within_the_bounds(subject, op):
    run, special = subject.runner(op), edges(subject.dtype, OPS[op].arity)
    drawn = accuracy.samples(op, subject.dtype, COUNT, np.random.default_rng(0))
    operands = [np.concatenate(parts) for parts in zip(special, drawn, strict=True)]
    worst, at = accuracy.measured(op, run, operands, ieee=subject.keeps_edges)
    assert worst <= OPS[op].ulps, at
    if subject.keeps_edges:
        true = accuracy.reference(op, *special)
        assert_same(run(*special)[true == 0], true[true == 0])


@_subjects("opencl", "opencl:float64", "wgsl", *IMITATIONS)
def test_expm1_has_room_for_any_compilers_fusing_where_it_cancels_most(subject):
    x = np.random.default_rng(0).uniform(0.34, 0.41, COUNT).astype(subject.dtype)
    assert accuracy.errors(subject.runner("expm1")(x), accuracy.reference("expm1", x)).max() < 0.8


def _nearest_to_quarter_turns(dtype):
    """For each exponent, mantissas that come very near a multiple of pi / 2, from continued fractions."""
    info = np.finfo(dtype)
    with mpmath.workprec(1500):
        for exponent in range(-info.nmant, info.maxexp - info.nmant):
            quarters = Fraction(int(mpmath.ldexp(2 / mpmath.pi, exponent + 300)), 1 << 300)
            yield math.ldexp(quarters.limit_denominator((2 << info.nmant) - 1).denominator, exponent)


@pytest.mark.parametrize("op", ["sin", "cos", "tan"])
@_subjects("opencl", "opencl:float64", "wgsl", "regrouping")
def test_angles_that_nearly_cancel_keep_their_digits(subject, op):
    modest = np.arange(1, 5000, dtype=np.longdouble) * np.arccos(np.longdouble(0))
    angles = np.array([*_nearest_to_quarter_turns(subject.dtype), *modest], subject.dtype)
    with mpmath.workprec(100):
        true = np.array([str(getattr(mpmath, op)(angle)) for angle in angles.tolist()], np.longdouble)
    assert accuracy.errors(subject.runner(op)(angles), true).max() < OPS[op].ulps


@_subjects("opencl", "opencl:float64", "wgsl", "sloppy")
def test_whole_answers_are_exact(subject):
    def of(values):
        return np.array(list(values), subject.dtype)

    bases, exponents = zip(*((x, n) for x in range(-99, 100) for n in range(24) if abs(x) ** n < 2**24), strict=True)
    powers = of(x**n for x, n in zip(bases, exponents, strict=True))
    assert_same(subject.runner("pow")(of(bases), of(exponents)), powers, of(bases), of(exponents))
    steps = range(-126, 128)
    assert_same(subject.runner("exp2")(of(steps)), of(2.0**n for n in steps))
    assert_same(subject.runner("log2")(of(2.0**n for n in steps)), of(steps))
    assert_same(subject.runner("log10")(of(10**n for n in range(11))), of(range(11)))


@_subjects("unfused", "unfused:float64", "wgsl", "metal", "sloppy")
def test_fmod_is_exact(subject):
    drawn = accuracy.samples("atan2", subject.dtype, COUNT, np.random.default_rng(0))
    x, y = (np.concatenate(parts) for parts in zip(edges(subject.dtype, 2), drawn, strict=True))
    with np.errstate(all="ignore"):
        expected = np.fmod(x, y)
    judged = subject.keeps_edges | np.all([accuracy.is_ordinary(each) for each in (x, y, expected)], axis=0)
    assert_same(subject.runner("fmod")(x, y)[judged], expected[judged], x[judged], y[judged])


@_subjects("wgsl", "regrouping", "sloppy")
def test_fma_rounds_once(subject):
    random = np.random.default_rng(0)

    def drawn(spread):
        """Short mantissas make ties."""
        digits = random.integers(1, 1 << random.choice([3, 13, 24], 1 << 13))
        return digits * random.choice([-1, 1], len(digits)) * 2.0 ** random.integers(-spread, spread, len(digits))

    x, y = drawn(20).astype(np.float32), drawn(20).astype(np.float32)
    z = np.choose(random.integers(3, size=len(x)), [drawn(90), drawn(30), -(x * y)]).astype(np.float32)
    terms = zip(*(map(Fraction, each.tolist()) for each in (x, y, z)), strict=True)
    expected = np.array([nearest(a * b + c, DType.FLOAT32) for a, b, c in terms], np.float32)
    assert_same(subject.runner("fma")(x, y, z), expected, x, y, z)


_COPY = """
from lanewise import Tensor, gpu, kernel

@kernel
def copy[S, T](source: Tensor[S, int], out: Tensor[T, int]) -> None:
    out[gpu.global_id(0)] = source[gpu.global_id(0)]
"""


@_subjects("opencl:float64", "wgsl", "unfused", "sloppy")
def test_every_half_and_every_tie_converts(subject):
    copy = lanewise.parse(_COPY, language="python").copy.compile(subject.backend)
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    copy(halves, wide := np.empty(len(halves), subject.dtype))
    assert_same(wide, halves.astype(subject.dtype))

    steps = np.append(wide[:0x7C00], wide.dtype.type(65536))
    ties = (steps[1:] + steps[:-1]) / 2
    sizes = np.concatenate([steps, ties, np.nextafter(ties, 0), np.nextafter(ties, math.inf), *edges(subject.dtype, 1)])
    values = np.concatenate([sizes, -sizes])
    copy(values, narrow := np.empty(len(values), np.float16))
    with np.errstate(over="ignore"):
        assert_same(narrow, values.astype(np.float16), values)


def test_the_references_agree_with_mpmath():
    """NumPy has no erf, and the routines' pi has more digits than any test of an angle could see."""
    x = np.linspace(-7, 7, 57)
    with mpmath.workprec(1500):
        assert abs(constants.PI.numerator / mpmath.mpf(constants.PI.denominator) - mpmath.pi) < mpmath.ldexp(1, -1380)
    true = [float(mpmath.erf(v)) for v in x]
    assert accuracy.reference("erf", x.astype(np.float32)) == pytest.approx(true, rel=1e-13, abs=0)


@backends.only("opencl", "wgsl", "metal", "spirv", "cuda")
def test_an_integer_that_a_compiler_knows_to_be_negative_becomes_a_half(backend):
    out = np.zeros(4, np.float16)
    backend.run(python_kernel("out: Tensor[float16, N], i: Index", "out[i] = (i & 3) - 4"), out)
    assert out.tolist() == [-4, -3, -2, -1]
