"""The files of a generated package."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from importlib.resources import files

from lanewise.core.errors import PluginError
from lanewise.core.launch.manifest import unpacked
from lanewise.core.plugins import registry
from lanewise.core.plugins.contract import Export, Precompiling
from lanewise.hosts import sites
from lanewise.hosts.c import spelling
from lanewise.hosts.c.functions import functions_of
from lanewise.hosts.c.initializers import braced
from lanewise.hosts.c.plans import kernel_data
from lanewise.hosts.names import file_stems
from lanewise.hosts.wording import NOTICE

_BACKEND = "cuda"

# Each uses only those before it. All their names are static, so that any number of packages link into one program.
_LIBRARY = (
    "plan.h",
    "numbers.c",
    "errors.c",
    "formulas.c",
    "checks.c",
    "grid.c",
    "overlap.c",
    "log.c",
    "contexts.c",
    "launch.c",
)

_HEADER = """\
/* {notice} */
#ifndef LANEWISE_PACKAGE_{prefix}
#define LANEWISE_PACKAGE_{prefix}

{types}
#ifdef __cplusplus
extern "C" {{
#endif

{declarations}

#ifdef __cplusplus
}}
#endif

#endif
"""

_SOURCE = """\
/* {notice} */
#include "{prefix}.h"

{layout}

{library}
/* The kernels. Their compiled images come last. */

{image_declarations}

static const lw_kernel lw_kernels[] = {kernels};

static const lw_package lw_this_package = {{{count}, lw_kernels}};

{definitions}

{images}
"""

_WORDS_IN_A_LINE = 6


class CHost:
    def package(self, name: str, exports: Sequence[Export]) -> Mapping[str, bytes]:
        for other in {export.artifacts.backend for export in exports} - {_BACKEND}:
            raise PluginError(
                f"a C package launches through the CUDA driver, so it cannot run {other} kernels; "
                f"use --backend {_BACKEND}"
            )
        prefix = spelling.prefix(name)
        functions = functions_of(prefix, [export.kernel.plan for export in exports])
        kernels, images = _kernels(exports)
        header = _HEADER.format(
            notice=NOTICE,
            prefix=prefix,
            types=_support("types.h"),
            declarations="\n\n".join(function.declaration for function in functions),
        )
        source = _SOURCE.format(
            notice=NOTICE,
            prefix=prefix,
            layout="\n".join(f"#define LW_LOG_{name.upper()} {value}" for name, value in sites.LAYOUT.items()),
            library="\n".join(map(_support, _LIBRARY)),
            image_declarations="\n".join(f"{_array(name, words)};" for name, words in images.items()),
            kernels=braced(kernels),
            count=len(kernels),
            definitions="\n\n".join(function.definition for function in functions),
            images="\n\n".join("\n".join(_image_lines(name, words)) for name, words in images.items()),
        )
        stems = file_stems(export.kernel.ir.name for export in exports)
        readable = {f"cuda/{stem}.cu": x.artifacts.modules[0].content for stem, x in zip(stems, exports, strict=True)}
        return {f"{prefix}.h": header.encode(), f"{prefix}.c": source.encode(), **readable}


def _support(name: str) -> str:
    return (files("lanewise.hosts.c") / "support" / name).read_text("ascii")


def _kernels(exports: Sequence[Export]) -> tuple[list[str], dict[str, Sequence[int]]]:
    """The data of each kernel, and the images that it names."""
    backend = registry.backend(_BACKEND)
    assert isinstance(backend, Precompiling)
    kernels, images = [], dict[str, Sequence[int]]()
    for number, export in enumerate(exports):
        own = {f"lw_image_{number}_{n}": _words(image) for n, image in enumerate(backend.images(export.artifacts))}
        kernels.append(kernel_data(export.kernel.plan, unpacked(export.artifacts)[1], list(own)))
        images |= own
    return kernels, images


def _words(image: bytes) -> Sequence[int]:
    """Words are aligned as the driver needs, and compile faster than bytes. At least one zero byte ends them."""
    count = len(image) // 8 + 1
    return struct.unpack(f"<{count}Q", image.ljust(8 * count, b"\0"))


def _array(name: str, words: Sequence[int]) -> str:
    return f"static const uint64_t {name}[{len(words)}]"


def _image_lines(name: str, words: Sequence[int]) -> Iterator[str]:
    yield f"{_array(name, words)} = {{"
    for start in range(0, len(words), _WORDS_IN_A_LINE):
        yield "".join(f"{word:#x}," for word in words[start : start + _WORDS_IN_A_LINE])
    yield "};"
