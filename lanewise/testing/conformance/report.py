"""What the checks found."""

from collections import Counter
from textwrap import indent
from typing import Literal

from msgspec import Struct

Status = Literal["passed", "failed", "skipped", "not-run"]
"""A check is skipped if it needs a capability that the backend does not claim."""

_MOST_SHOWN = 40


class Result(Struct, frozen=True, omit_defaults=True):
    name: str
    status: Status
    detail: str = ""


class Report(Struct, frozen=True):
    backend: str
    seed: int
    results: tuple[Result, ...]

    @property
    def failures(self) -> tuple[Result, ...]:
        return tuple(result for result in self.results if result.status == "failed")

    @property
    def passed(self) -> bool:
        return not self.failures

    @property
    def counts(self) -> dict[Status, int]:
        return dict(Counter(result.status for result in self.results))

    def __str__(self) -> str:
        failures = self.failures
        lines = [f"FAILED {failure.name}\n{indent(failure.detail, '  ')}" for failure in failures[:_MOST_SHOWN]]
        if len(failures) > _MOST_SHOWN:
            lines.append(f"... and {len(failures) - _MOST_SHOWN} more failures")
        left_out = Counter((each.status, each.detail) for each in self.results if each.status in ("skipped", "not-run"))
        lines += [f"{count} {_spoken(status)}: {reason}" for (status, reason), count in left_out.items()]
        counts = ", ".join(f"{count} {_spoken(status)}" for status, count in sorted(self.counts.items()))
        return "\n".join([*lines, f"{self.backend}: {counts} (seed {self.seed})"])


def _spoken(status: Status) -> str:
    return status.replace("-", " ")
