"""Whether some multiples of a few steps add up to a given distance, which is what an overlap comes down to.

`numpy.shares_memory` gives up on some plain slices of a long array, since it tries the shortest steps first.
"""

import math
from collections.abc import Mapping

from lanewise.core.sizes import rounded_up

# The question is NP-complete. This many partial sums take about a fifth of a second.
_MAX_WORK = 200_000


class TooIntricate(Exception):
    pass


def can_reach(counts: Mapping[int, int], low: int, high: int) -> bool:
    """Whether a sum from `low` to `high` can be made of positive steps, each taken up to its count of times."""
    steps = sorted(counts, reverse=True)
    places = range(len(steps))
    beyond = [sum(step * counts[step] for step in steps[place + 1 :]) for place in places]
    # Neighbouring steps add up to whole rows. If the later ones span less than two, they have few sums to try,
    # however many rows there are.
    runs = [[(last, math.gcd(*steps[first : last + 1])) for last in reversed(places[first + 1 :])] for first in places]
    rows = [[(last, row) for last, row in run if beyond[last] < 2 * row] for run in runs]
    work = 0

    def search(first: int, low: int, high: int) -> bool:
        nonlocal work
        if first == len(steps):
            return low <= 0 <= high
        if (work := work + 1) > _MAX_WORK:
            raise TooIntricate
        for last, row in rows[first]:
            if not completes(last, range(rounded_up(low - beyond[last], row), high + 1, row), low, high):
                return False
        step = steps[first]
        least = max(rounded_up(low - beyond[first], step), 0)
        return completes(first, range(least, min(high, step * counts[step]) + 1, step), low, high)

    def completes(last: int, sums: range, low: int, high: int) -> bool:
        """Whether the steps after `last` make up the rest, for one of these sums."""
        return any(search(last + 1, low - taken, high - taken) for taken in sums)

    return search(0, low, high)
