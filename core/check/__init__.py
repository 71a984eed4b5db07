"""The checker: facts in, verified IR or diagnostics out.

Types are checked and IR is emitted in one walk of each function, once `inference` has found its variables' types.
`signatures` starts the walk; `statements`, `loops` and `paths` carry it through control flow; `expressions`, `calls`
and `library` through the rest. `conversions` and `arithmetic` hold the rules for numbers, and `blocks` and
`collectives` those for threads that cooperate. `tracing` adds a trace on the way, and `divergence` reads the result.
"""

from lanewise.core.check.kernels import Survey, check_kernel, survey

__all__ = ["Survey", "check_kernel", "survey"]
