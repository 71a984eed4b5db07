"""Times every command as a whole process, on small and large inputs, and prints Markdown.

    python benchmarks/commands.py

`compiler.py commands` varies the length of the source, and gives the method. This varies all the rest.
"""

import os
from pathlib import Path

from compilation.sources import PYTHON
from compiler import command, print_table, workplace, write_sources

SHORT, LONG = "kernels_30.py", "kernels_many.py"
FILES = 500
HOST_CODE = "".join(f"def f{number}(x):\n    return [each + {number} for each in x]\n\n" for number in range(100))
HOSTS = {"python": "triton", "typescript": "wgsl", "c": "cuda"}
TENSORS = "--size M=4 N=8", "--size M=4096 N=4096"


def write_project(name: str, kernel_files: int) -> list[str]:
    """Files of 30 lines with a kernel, and others of 300 lines without one."""
    os.mkdir(name)
    files = [Path(name, f"m{number}.py") for number in range(FILES)]
    for number, file in enumerate(files):
        file.write_text(PYTHON.text(1, 1) if number < kernel_files else HOST_CODE)
    return list(map(str, files))


def cases() -> list[tuple[str, str, str, str]]:
    """The command, what is large, and the small and large command lines."""
    write_project("dense", FILES)
    sparse = write_project("sparse", 10)
    rows = [
        ("check", f"a folder of {FILES} files of kernels", SHORT, "dense"),
        ("check", f"a folder of {FILES} files, 10 with kernels", SHORT, "sparse"),
        ("check --changed", "those files, each named", SHORT, " ".join(sparse)),
        ("check --backend triton", "3,000 lines", SHORT, LONG),
        ("ir", "3,000 lines, all printed", SHORT, LONG),
        ("ir --effects", "3,000 lines, all printed", SHORT, LONG),
        ("run --backend simulator", "4,096 x 4,096 elements", *(f"{SHORT} {size}" for size in TENSORS)),
        ("profile", "4,096 x 4,096 elements", *(f"{SHORT} {size}" for size in TENSORS)),
    ]
    Path("ten.py").write_text(PYTHON.text(10, 1))
    for host, backend in HOSTS.items():
        sources = (f"{file} --out {file}.{host}" for file in (SHORT, "ten.py"))
        rows.append((f"build --backend {backend} --host {host}", "10 kernels", *sources))
    rows.append(("conform --backend simulator --jobs 1", "every check, against one", "--only op.add.int32/loaded", ""))
    return rows


def main() -> None:
    with workplace():
        write_sources()
        fixed = ("--version", "--help", "check --help", "run --help", "conform --help", "types", "backends")
        print_table(["", "ms (peak MiB)"], ([f"`{line}`", command(line)] for line in fixed))
        rows = (
            [f"`{start}`", large, *(command(f"{start} {rest}") for rest in rests)] for start, large, *rests in cases()
        )
        print_table(["ms (peak MiB)", "Large is", "Small", "Large"], rows)


if __name__ == "__main__":
    main()
