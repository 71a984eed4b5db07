"""Measures work in calls, which are the same on every machine."""

import cProfile
import gc
import pstats


def counted(function, *arguments, **options):
    """How many calls the function makes, and what it returns."""
    gc.disable()  # a collection calls finalisers, and the callback that JAX adds when it is imported
    try:
        with cProfile.Profile() as profile:
            result = function(*arguments, **options)
    finally:
        gc.enable()
    return pstats.Stats(profile).total_calls, result
