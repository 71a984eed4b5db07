"""The `lanewise` command. Each subcommand is a module, imported only when it runs."""

import io
import os
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from lanewise import __version__

FAILED = 1
MISUSED = 2
_INTERNAL_ERROR = 70
_INTERRUPTED = 130
_PIPE_CLOSED = 141

# The summaries are here so that listing the commands imports none of them.
_COMMANDS = {
    "run": "Run a kernel once, and summarise its outputs.",
    "profile": "Count a kernel's work by line, with no GPU.",
    "check": "Report every mistake in the kernels of files and folders.",
    "ir": "Print the checked IR, or what a backend's passes make of it.",
    "build": "Write a file's kernels as a package for a host language.",
    "backends": "List the backends, and say whether each can run here.",
    "conform": "Check that a backend gives the language's answers.",
    "types": "Print the folder of the TypeScript declarations.",
}


def examples(*lines: str) -> str:
    """The end of a command's help. `\\b` keeps click from rewrapping it."""
    return "\n  ".join(["\b\nExamples:", *lines])


class _Lanewise(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"lanewise.cli.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        """Turns each way of failing into a message and an exit status."""
        from lanewise.core.errors import CompileError, Error, KernelFault

        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (CompileError, KernelFault) as error:
            _exit(FAILED, str(error))
        except Error as error:
            _exit(MISUSED, f"error: {error}")
        except KeyboardInterrupt:
            _exit(_INTERRUPTED, "interrupted")
        except MemoryError:
            _exit(MISUSED, "error: there is not enough memory")
        except OSError as error:
            _exit_for(error)
        except Exception as error:
            _exit(_INTERNAL_ERROR, _bug_report(error))


@click.group(
    cls=_Lanewise,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples("lanewise check src", "lanewise run kernels.py --backend simulator", "lanewise run --help"),
)
@click.version_option(__version__, prog_name="lanewise", message="%(prog)s %(version)s")
def cli() -> None:
    """Check, run and package GPU kernels written in TypeScript or Python."""


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        cli(prog_name="lanewise")
    except OSError as error:  # while printing help or the version
        _exit_for(error)


def _bug_report(error: Exception) -> str:
    """The place tells a plugin's bug from Lanewise's."""
    from traceback import extract_tb

    place = extract_tb(error.__traceback__)[-1]
    return (
        f"internal error (lanewise {__version__}) at {place.filename}:{place.lineno}: {type(error).__name__}: {error}"
    )


def _exit_for(error: OSError) -> NoReturn:
    if error.filename is None and sys.__stdout__:
        # Standard output may be what failed, and then the interpreter's last flush would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.__stdout__.fileno())
    if isinstance(error, BrokenPipeError):
        sys.exit(_PIPE_CLOSED)
    _exit(MISUSED, f"error: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")


def _exit(status: int, message: str) -> NoReturn:
    click.echo(message, err=True)
    sys.exit(status)
