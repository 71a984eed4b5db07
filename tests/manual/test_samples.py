"""Runs every code block of README.md and docs/*.md: each page from its top, in an empty folder, as a reader would.

| Block | What happens to it |
|---|---|
| python | Runs in the page's one interpreter, so it sees the names of earlier blocks |
| sh | Runs in `bash -e`, in the page's folder |
| console | Each `$ command` runs, and must print the lines below it. It may fail only if they show an error |
| text, json | Is what the sample before it prints. For Python, an uncaught error ends that as `KernelFault: ...` |
| ts, js | Kernels go through `lanewise check` and tsc. Host code goes through tsc, and runs in Node with WebGPU |
| c | Is compiled, with every header in the folder on the path |
| html | Is opened in Chromium. What it prints is the page's text |

In output, `...` stands for any text, all runs of white space are alike, and paths are relative to the folder.

A block whose first line is a comment that holds just a file's name, such as `# src/sum.py`, is saved there, and may be
in any language. It is then run as above, a Python file as a script, unless a later command or html block names it.
If a sample mentions `examples/`, the folder has a copy of it. pip and npm are offline, and install for the page alone.

A comment directly above a block says more about it:

    <!-- needs: gpu -->             It runs only in the page's test with the marker `gpu`. That test also runs the
                                    blocks above it, but for those whose needs the machine lacks
    <!-- needs: wgsl node torch --> Backends, programs of support/needs.py, or modules. Without one the page is skipped
    <!-- file: data.json -->        Names a file that cannot name itself
    <!-- not run: a diagram -->     The only way to leave a block out. Give the reason

A block inside a comment is hidden set-up: `<!--`, the fenced block, `-->`. Prefer samples that a reader can paste.

To run one page: pytest tests/manual -k tutorial
"""

import pytest
from manual import pages
from manual.reader import Reader, missing


def named(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


@named(pages.ALL)
def test_the_samples_do_what_the_page_says(path, tmp_path):
    samples = [sample for sample in pages.samples(path) if "gpu" not in sample.needs]
    if reason := next(filter(None, map(missing, samples)), None):
        pytest.skip(reason)
    Reader(tmp_path).follow(samples)


@pytest.mark.gpu
@named([path for path in pages.ALL if pages.GPU.search(path.read_text("utf-8"))])
def test_the_samples_for_a_gpu_do_what_the_page_says(path, tmp_path):
    samples = pages.samples(path)
    while "gpu" not in samples[-1].needs:
        samples.pop()
    if reason := next(filter(None, (missing(sample) for sample in samples if "gpu" in sample.needs)), None):
        pytest.skip(reason)
    Reader(tmp_path).follow(samples)
