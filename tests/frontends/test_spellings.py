"""Each language's spelling, and the fact that it means."""

import math
from fractions import Fraction

import pytest
from support.frontends.reading import body, python_kernel, typescript_kernel

from lanewise.core.intrinsics import GPU


@pytest.mark.parametrize(
    ("source", "meaning"),
    [
        ("a / b, a // b, a % b, a ** b", "Tuple([true_div(a, b), floor_div(a, b), floor_mod(a, b), pow(a, b)])"),
        ("-a, +a, ~a, not a", "Tuple([neg(a), positive(a), not(a), logical_not(a)])"),
        ("0 < a <= b != c", "Compare([lt, le, ne], [0, a, b, c])"),
        ("a or b and c and t", "Logical(or, [a, Logical(and, [b, c, t])])"),
        ("a if b else c", "Conditional(b, a, c)"),
        ("0x_fF, 0b11, 0o17, 1_000, 00, 1., .5E-3, True", "Tuple([255, 3, 15, 1000, 0, 1., .5e-3, True])"),
        ("0x1e5", "485"),
        ("float('inf'), float(' -Infinity'), float('NaN'), math.inf, math.nan", "Tuple([inf, -inf, nan, inf, nan])"),
        ("float64('inf')", "Cast(float64, inf)"),
        (
            "int(a), float(a), bool(a), uint8(a)",
            "Tuple([Cast(int32, a), Cast(float32, a), Cast(bool, a), Cast(uint8, a)])",
        ),
        ("math.floor(a), math.ceil(a), math.trunc(a)", "Tuple([floor_to_int(a), ceil_to_int(a), trunc_to_int(a)])"),
        ("round(a), gpu.round(a), gpu.floor(a)", "Tuple([round_to_int(a), round(a), floor(a)])"),
        ("math.pow(a, b), pow(a, b), math.fmod(a, b)", "Tuple([float_pow(a, b), pow(a, b), fmod(a, b)])"),
        ("math.fabs(a), abs(a)", "Tuple([copysign(a, 1.0), abs(a)])"),
        ("math.isfinite(a)", "Compare([lt], [abs(a), inf])"),
        ("min(a, b, c), max((a, b))", "Tuple([min(a, b, c), max(Tuple([a, b]))])"),
        ("t.shape[1], len(t), t[a].shape", "Tuple([shape(t)[1], length(t), shape(t[a])])"),
        ("t[a, b,], t[(a, b)], t[a][b]", "Tuple([t[a, b], t[a, b], t[a][b]])"),
        ("gpu.local(float32, [2, 3])", "local(float32, Tuple([2, 3]))"),
        ("gpu.atomic_add(t, [a, b], 1)", "atomic_add(t, Tuple([a, b]), 1)"),
        ("gpu.meta('TILE', 4)", "meta('TILE', 4)"),
        ("helper(a, scale=SCALE.x)", "Invoke(@helper, [a], keywords=[[scale, @SCALE.x]])"),
        (r"""print(f"{{{a}}} {b = }\t" 'é\x41\N{DEGREE SIGN}' r'\n', c)""", r"print('{<a>} b = <b>\téA°\\n', c)"),
        ("""print(f"{t[a]!r}{f"{b}"}#")""", "print('<t[a]><b>#')"),
        ("print(a, 'x', b, sep=', ', flush=True)", "print('<a>, x, <b>')"),
        ("assert a, 'why'", "assert(a, 'why')"),
        ("a, (b, [c]) = t[0] = b, a", "Tuple([a, Tuple([b, Tuple([c])])]) = t[0] = Tuple([b, a])"),
        ("(a) = 1; t[a] //= 2", "a = 1; t[a] floor_div= 2"),
        (
            "x: float64\ny: Final = 1\nz: 'Final[int]' = 2",
            "Declare(x, type=float64); y = 1; Declare(z, type=int32); z = 2",
        ),
        ("'''doc\nstring'''\npass\n...\nreturn None", "Return()"),
        ("for i in range(a): break", "ForRange(i, 0, a, 1, [Break()])"),
        ("for i in range(a, b, -2): continue", "ForRange(i, a, b, neg(2), [Continue()])"),
        ("while a: a -= 1", "While(a, [a sub= 1])"),
        ("if a: c = 1\nelif b: c = 2\nelse: c = 3", "If([[a, [c = 1]], [b, [c = 2]]], otherwise=[c = 3])"),
        ("c = min\nmin = 1", "c = min; min = 1"),
        ("\N{MICRO SIGN} = 1; c = \N{GREEK SMALL LETTER MU}", "μ = 1; c = μ"),
    ],
)
def test_python(source, meaning):
    assert body(python_kernel(source)) == meaning


@pytest.mark.parametrize(
    ("source", "meaning"),
    [
        (
            "[a / b, a % b, a ** b, a >> b, a >>> 0]",
            "Tuple([true_div(a, b), trunc_mod(a, b), pow(a, b), shr(a, b), shr_unsigned(a, 0)])",
        ),
        (
            "[a / b | 0, 0 | a, ~~a, a | 1]",
            "Tuple([Cast(int32, true_div(a, b)), Cast(int32, a), Cast(int32, a), or(a, 1)])",
        ),
        ("a < b < c", "Compare([lt], [Compare([lt], [a, b]), c])"),
        (
            "a === b || !c && a != b",
            "Logical(or, [Compare([eq], [a, b]), Logical(and, [logical_not(c), Compare([ne], [a, b])])])",
        ),
        ("a ? b : c", "Conditional(a, b, c)"),
        ("[0xFF, 0b11, 0o17, 1_000, 12n, 0xFn, .5E3, false]", "Tuple([255, 3, 15, 1000, 12, 15, .5e3, False])"),
        ("[Infinity, NaN, Number.NEGATIVE_INFINITY, Number.NaN]", "Tuple([inf, nan, -inf, nan])"),
        ("[Number(a), Math.fround(a), int64(a)]", "Tuple([Cast(float32, a), Cast(float32, a), Cast(int64, a)])"),
        ("[Math.floor(a), Math.round(a), gpu.round(a)]", "Tuple([floor(a), round_half_up(a), round(a)])"),
        ("[Math.imul(a, b), Math.clz32(a)]", "Tuple([mul(Cast(int32, a), Cast(int32, b)), clz(Cast(int32, a))])"),
        ("[Number.isNaN(a), isNaN(a), isFinite(a)]", "Tuple([isnan(a), isnan(a), Compare([lt], [abs(a), inf])])"),
        (
            "[t.shape[1], t.length, t[a].length, W.length, W.at(0)]",
            "Tuple([shape(t)[1], length(t), length(t[a]), length(@W), @W[0]])",
        ),
        ("t.set(a, b, t.at(b, a))", "t[a, b] = t[b, a]"),
        ("gpu.local(float32, [4])", "local(float32, Tuple([4]))"),
        ("c = (a as int32) + <number>b + (c satisfies number)", "c = add(add(Ascribed(int32, a), b), c)"),
        (r"console.log(`${a}\t\u{41}\x42\q`, 'é\n', b)", r"print('<a>\tABq', 'é\n', b)"),
        ("console.log(a + b + ' and ' + a + b)", "print('<add(a, b)> and <a><b>')"),
        ("console.log('%d%% of %s, %f', a, 'b')", "print('<a>% of b, %f')"),
        ("gpu.assert(a, 'why'); console.assert(b)", "assert(a, 'why'); assert(b)"),
        ("a++\n--b\nt[a]! >>>= 1", "a add= 1; b sub= 1; t[a] shr_unsigned= 1"),
        ("[a, b] = [b, a]", "Tuple([a, b]) = Tuple([b, a])"),
        ("a |= 0; t[a] |= b", "a = Cast(int32, a); t[a] or= b"),
        ("a = t[a] = 0", "t[a] = a = 0"),
        ("'use strict';; return undefined", "Return()"),
        ("return\na", "Return(); a"),
        (
            "let x: int32, y = 0 as float64",
            "Declare(x, type=int32, fresh=True); Declare(y, type=float64, fresh=True); y = Ascribed(float64, 0)",
        ),
        ("const [x, y] = t.shape", "Declare(x, fresh=True); Declare(y, fresh=True); Tuple([x, y]) = shape(t)"),
        ("{ let a = b; c = a } c = a", "Declare(a#1, fresh=True); a#1 = b; c = a#1; c = a"),
        ("if (a) { var x = 1 } var x; c = x", "If([[a, [x = 1]]]); c = x"),
        ("{ const Math = t; c = Math.length }", "Declare(Math, fresh=True); Math = t; c = length(Math)"),
        (
            "for (let a = 0; a < b; a++, b--) continue; c = a",
            "Declare(a#1, fresh=True); a#1 = 0; While(Compare([lt], [a#1, b]), [Continue()], "
            "advance=[a#1 add= 1, b sub= 1]); c = a",
        ),
        ("for (a = 0, b = 1; ; ) break", "a = 0; b = 1; While(True, [Break()])"),
        ("do a--; while (a)", "While(a, [a sub= 1], test_first=False)"),
        ("if (a) c = 1; else /* or */ if (b) c = 2; else c = 3", "If([[a, [c = 1]], [b, [c = 2]]], otherwise=[c = 3])"),
    ],
)
def test_typescript(source, meaning):
    assert body(typescript_kernel(source)) == meaning


def test_every_member_of_gpu_is_spelled_in_both_cases():
    for name, arity in GPU.items():
        first, *rest = name.split("_")
        arguments = ", ".join("a" * arity.least)
        expected = f"{name}({arguments})"
        assert body(python_kernel("assert a" if name == "assert" else f"gpu.{name}({arguments})")) == expected
        assert body(typescript_kernel(f"gpu.{first}{''.join(map(str.title, rest))}({arguments})")) == expected


@pytest.mark.parametrize(
    ("reader", "name", "value"),
    [
        (python_kernel, "math.pi", math.pi),
        (python_kernel, "math.e", math.e),
        (python_kernel, "math.tau", math.tau),
        (typescript_kernel, "Math.PI", math.pi),
        (typescript_kernel, "Math.LN2", math.log(2)),
        (typescript_kernel, "Math.LN10", math.log(10)),
        (typescript_kernel, "Math.LOG2E", math.log2(math.e)),
        (typescript_kernel, "Math.LOG10E", math.log10(math.e)),
        (typescript_kernel, "Math.SQRT2", math.sqrt(2)),
        (typescript_kernel, "Math.SQRT1_2", math.sqrt(0.5)),
        (typescript_kernel, "Number.EPSILON", 2**-52),
        (typescript_kernel, "Number.MAX_SAFE_INTEGER", 2**53 - 1),
    ],
)
def test_named_numbers_round_to_the_nearest_double(reader, name, value):
    assert float(Fraction(body(reader(name)))) == value
