"""The tile of a cooperative kernel is its block. What is left to choose is how many warps carry it."""

import math

from lanewise.backends.triton.demands import largest, slots_of
from lanewise.backends.triton.registers import peak_words
from lanewise.core import ir
from lanewise.core.launch.specialisation import Assumptions, power_of_two_above
from lanewise.core.lift import form
from lanewise.core.lift.form import BLOCKS, Effect, Program, Repeat, Sweep

_LANES_PER_THREAD = 4  # fewer warps make barriers cheaper, and give each hardware thread loads to overlap
_STREAMED = 8  # iterations of a long loop whose loads are all made at once
_WORDS_PER_THREAD = 64
_BUSY_THREADS = 1 << 18  # that a large GPU holds at once


def tile_block(program: Program, assumptions: Assumptions, sizes: dict[int, int]) -> int:
    """Widens `sizes`, and gives the number of warps."""
    sizes.update(enumerate(map(power_of_two_above, form.thread_lengths(program.kernel))))
    lanes, steps = math.prod(sizes.values()), list(form.walk(program.body))
    sweeps = [step for step in steps if isinstance(step, Sweep)]
    long = {sweep.axis for sweep in sweeps if (assumptions.axes[sweep.axis].at_most or _STREAMED) >= _STREAMED}
    streamed = long - {sweep.axis for sweep in sweeps if not _streams(program.kernel, sweep)}
    sizes.update(dict.fromkeys(streamed, _STREAMED))

    slots = sum(slots_of(step.array) for step in steps if isinstance(step, ir.Allocate))
    words = largest(peak_words(program).items(), sizes) + slots * lanes
    blocks = math.prod(assumptions.axes[axis].at_most or _BUSY_THREADS for axis in BLOCKS)
    wanted = lanes if streamed else max(lanes // _LANES_PER_THREAD, min(lanes, _BUSY_THREADS // blocks))
    threads = max(wanted, power_of_two_above(words // _WORDS_PER_THREAD))
    return min(max(threads, ir.WARP), ir.MAX_BLOCK_THREADS) // ir.WARP


def _streams(kernel: ir.Kernel, sweep: Sweep) -> bool:
    """Whether a loop is an innermost one that reads tensors, and does nothing that a wider tile makes harder."""
    tensors, shared = ({array.name for array in arrays} for arrays in (kernel.tensors, kernel.shared))
    statements = [step.statement for step in sweep.body if isinstance(step, Effect)]
    loaded = {each.array for each in statements if isinstance(each, ir.Load)}
    return (
        not any(isinstance(step, Sweep | Repeat) for step in sweep.body)
        and not any(isinstance(each, ir.Atomic) and each.array in shared for each in statements)
        and not loaded.isdisjoint(tensors)
        and loaded <= tensors | shared
    )
