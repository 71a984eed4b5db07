"""Finds which of a backend's helper functions some generated source needs."""

import re
from collections.abc import Mapping

from lanewise.core.graphs import reachable


def definitions_for(source: str, definitions: Mapping[str, str]) -> list[str]:
    """Those whose names the source mentions, itself or through others, in the order given."""

    def mentioned(text: str) -> set[str]:
        return definitions.keys() & re.findall(r"\w+", text)

    needed = reachable(mentioned(source), lambda name: mentioned(definitions[name]))
    return [definition for name, definition in definitions.items() if name in needed]
