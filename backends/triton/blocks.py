"""The tile of a cooperative kernel is its block. What is left to choose is how many warps carry it."""

import math

from lanewise.backends.triton.demands import largest, slots_of
from lanewise.backends.triton.registers import peak_words
from lanewise.core import ir
from lanewise.core.launch.specialisation import power_of_two_above
from lanewise.core.lift import form
from lanewise.core.lift.form import Program

_LANES_PER_THREAD = 4  # fewer warps make barriers cheaper, and give each hardware thread loads to overlap
_WORDS_PER_THREAD = 64


def tile_block(program: Program, sizes: dict[int, int]) -> int:
    """Widens `sizes`, and gives the number of warps."""
    sizes.update(enumerate(map(power_of_two_above, form.thread_lengths(program.kernel))))
    lanes = math.prod(sizes.values())
    slots = sum(slots_of(step.array) for step in form.walk(program.body) if isinstance(step, ir.Allocate))
    words = largest(peak_words(program).items(), sizes) + slots * lanes
    threads = max(lanes // _LANES_PER_THREAD, power_of_two_above(words // _WORDS_PER_THREAD))
    return min(max(threads, ir.WARP), ir.MAX_BLOCK_THREADS) // ir.WARP
