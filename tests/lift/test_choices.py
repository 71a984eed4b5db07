import numpy as np
import pytest
from lift.rows import arguments, assert_engines_agree, kernel_of, loops_of, outcome

from lanewise.core.lift import form
from lanewise.core.lift.pipeline import lift

REPLAYED = "or+choice serial"
TAKE = "best, at = v, k"


def loop(*lines, over="range(n)"):
    return "\n    ".join([f"for k in {over}:", "v = x[i, k]", *lines])


@pytest.mark.parametrize("order", ["<", "<=", ">", ">="])
@pytest.mark.parametrize(
    ("lines", "kinds"),
    [
        ([f"if v @ best: {TAKE}"], "choice"),
        ([f"if best @ v: {TAKE}"], "choice"),
        ([f"if not v @ best: {TAKE}"], REPLAYED),
        (["if v @ best: continue", TAKE], REPLAYED),
        (["if not v @ best: continue", TAKE], "choice"),
        (["if y[i, k] @ low: continue", "low, at = y[i, k], k"], "choice"),
        (["if v @ best: best = v"], "choice"),
        (["best = best if best @ v else v"], REPLAYED),
    ],
)
def test_every_comparison_keeps_its_ties_and_its_nan(order, lines, kinds):
    kernel = kernel_of(loop(*lines).replace("@", order))
    assert loops_of(kernel, exact=True) == kinds
    assert_engines_agree(kernel, exact=True)


@pytest.mark.parametrize(
    ("body", "kinds"),
    [
        (loop(f"if y[i, k] > 0 and v < best and k != 2: {TAKE}"), "choice"),
        (loop("if y[i, k] == 0: continue", f"if v > best: {TAKE}"), "choice"),
        (loop("if y[i, k] == 0 or v >= best: continue", TAKE), REPLAYED),
        (loop("if v < best: best, at, low, other, seen = v, 3 * k + i, y[i, k], v * 2.0, True"), "choice"),
        (loop("if v < best: best, seen = v, y[i, k] > 0"), "choice"),
        (loop(f"if v <= best: {TAKE}", over="range(counts[i])"), "choice"),
        (loop(f"if v < best: {TAKE}", over="range(n - 1, -1, -2)"), "choice"),
        (loop(f"if v < best: {TAKE}", "tally += y[i, k]", "if v > other: other, low = v, k"), "add+choice+choice"),
        (loop("at = k if v < best else at", "best = v if v < best else best"), "choice"),
        (loop("if abs(v) > abs(best): best = v"), "choice"),
        (loop("if y[i, k] < low: at = k", "low = min(low, y[i, k])"), "min+choice"),
        (loop("if v < best: best, at = v, y[i, k]"), "choice"),
        (loop("if v < best and y[i, k] > 0: best, at = v, k"), "choice"),
        (loop("if v < best: best, at = v, labels[k]"), REPLAYED),
        (loop("if v < best: best, at = v, k // counts[i]"), REPLAYED),
        (loop("if v < best: best, at = v, k // (counts[i] + 1)"), REPLAYED),
        (loop("if v < best: best, ints[i, 3] = v, k"), "choice"),
        (loop("if v > floats[i, 2]: floats[i, 2] = v"), "choice"),
        (loop(f"if v < best: {TAKE}", "wide[i, k] = k"), "choice"),
        ("at = 0\n" + loop("if v > x[i, at]: at = k"), "choice"),
        ("at = 0\n" + loop("if y[i, k] and abs(v) >= abs(x[i, at]): at = k", over="range(1, n)"), "choice"),
        ("at = counts[i]\n" + loop("if v > x[i, at]: at = k"), "choice"),
        ("at = counts[i] // 2\n" + loop("if v > x[i, at]: at = k"), "choice"),
        (loop("for m in range(k):", "    if v + y[i, m] < best: best, at, low = v + y[i, m], k, m"), "choice choice"),
        (loop("for m in range(3):", "    if v * m >= best: best, at = v * m, k * 3 + m"), "choice choice"),
        (loop("if y[i, k] > 0: at = k"), "max"),
        (loop("if y[i, k] > 0: at, best = k, v"), "choice"),
        (loop("if v > 1: at = 1", "elif v < 0: at = y[i, k]"), "choice"),
        (loop("if v > 1: ints[i, 3] = k"), "or+max"),
        (loop(f"if v < best - 1.0: {TAKE}"), "serial"),
        (loop(f"if v + k < best + k: {TAKE}"), "serial"),
        (loop("if v < best: best, at = -v, k"), "serial"),
        (loop("if v < best: best, other = v, best"), "serial"),
        (loop("if v < best: best, tally = v, tally + 1"), "serial"),
        (loop("if v < best: best = v", "elif v > other: other = v"), "serial"),
        (loop(f"if v < best: {TAKE}; wide[i, k] = 1"), "serial"),
        (loop(f"if not v < best: {TAKE}", "wide[i, k] = 1"), "serial"),
        (loop("if v < best: at = k", "if y[i, k]: best = min(best, v)"), "serial"),
        (loop("if v < best: at = k", "best = max(best, v)"), "serial"),
        ("at = 0\n" + loop("if v > x[i, at]: at = n - 1 - k"), "serial"),
    ],
)
def test_a_choice_gives_the_bits_of_the_serial_loop(body, kinds):
    kernel = kernel_of(body)
    assert loops_of(kernel, exact=True) == kinds
    assert_engines_agree(kernel, exact=True, signs="min(" not in body and "max(" not in body)


@pytest.mark.parametrize(
    "lines",
    [
        ["if v < best: at = k", "best = min(best, v)"],
        ["if y[i, k] == 0: continue", "if best <= v: at = k", "best = max(v, best)"],
        ["if not v >= best: at = k", "best = min(best, v)"],
        ["if v != v: continue", "if not v < best: at = k", "best = max(best, v)"],
    ],
)
def test_a_place_beside_a_running_extreme_stops_at_the_first_nan(lines):
    kernel = kernel_of(loop(*lines))
    assert loops_of(kernel).endswith(REPLAYED)
    assert_engines_agree(kernel, signs=False)


@pytest.mark.parametrize("order", ["<", ">="])
def test_a_choice_spans_the_chunks_of_a_long_row(order):
    kernel = kernel_of(loop(f"if y[i, k] != 1 and v {order} best: {TAKE}; low = y[i, k]"))
    given = arguments(3, 150_000)
    given["first"][:] = np.inf if order == "<" else -np.inf
    given["x"][:] = np.random.default_rng(0).integers(0, 20_000, (3, 150_000))
    kernel.compile("simulator")(**given)
    keys = np.where(given["y"] != 1, given["x"], given["first"][:, None])
    places = keys.argmin(1) if order == "<" else keys.shape[1] - 1 - keys[:, ::-1].argmax(1)
    assert given["ints"][:, :2].tolist() == [[place, given["y"][row, place]] for row, place in enumerate(places)]


@pytest.mark.parametrize(("row", "fault"), [([3, 2, 5, 5], False), ([3, 2, 1, 0], True), ([3, 2, 1, 5], True)])
def test_a_load_under_the_comparison_faults_only_if_the_loop_reaches_it(row, fault):
    given = arguments(1, 4, labels=2)
    given["x"][0], given["first"][0] = row, 9
    found = outcome(kernel_of(loop("if v < best: best, at = v, labels[k]")).compile("simulator"), given, signs=True)
    assert (found == "out-of-bounds") if fault else (given["ints"][0, 0] == given["labels"][1])


def test_what_follows_from_the_counter_is_not_kept():
    program = lift(kernel_of(loop("if v < best: best, at, low = v, 2 * k + i, n", over="range(3, n)")).ir, exact=False)
    ((choice,),) = (step.choices for step in program.body if isinstance(step, form.Sweep))
    assert [value for _, value in choice.kept] == [choice.key]
