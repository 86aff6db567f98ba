"""The ``bacdl`` command: its subcommands and its exit statuses."""

import atexit
import gc
import importlib
import os
import sys
from typing import Annotated

import typer

from bacdl_cli import __version__
from bacdl_cli.commands import console
from bacdl_cli.commands.console import tolerate_any_encoding
from bacdl_cli.commands.options import corrected, with_groups
from bacdl_cli.core.utils.errors import Ambiguous, InputError

COMMANDS = ("cluster", "sweep", "inspect", "preprocess", "evaluate", "predict", "impute", "report")

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for name in COMMANDS:
    app.command(name)(with_groups(getattr(importlib.import_module(f"bacdl_cli.commands.{name}"), name)))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bacdl {__version__}")
        raise typer.Exit


@app.callback()
def bacdl(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Cluster samples described by several views, when many samples lack some of them.

    \b
    bacdl cluster data.mat --lambda 1 --beta 0.1
    bacdl cluster rna.csv protein.csv -o run && bacdl report run
    bacdl cluster data.mat | bacdl evaluate - --truth data.mat
    """


def _flags_of(name: str) -> set[str]:
    command = typer.main.get_group(app).commands[name]
    return {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}


def _set_up_process() -> None:
    tolerate_any_encoding()
    # Imports and figures make many small objects and little garbage, and none needs collecting at the end.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # BLAS's own threads, which no stage uses, would spin on the other cores while they wait.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "16")


def main() -> None:
    """Run the command line, turning what the user can fix into one line and exit status 2."""
    _set_up_process()
    try:
        try:
            app(prog_name="bacdl")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except Ambiguous as error:
        line = corrected(sys.argv[1:], error.flags)
        console.error(f"{error.question}; run: {line}" if _flags_of(sys.argv[1]) >= error.flags.keys() else error.doubt)
        sys.exit(2)
    except InputError as error:
        console.error(str(error))
        sys.exit(2)
    except OSError as error:
        console.error(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(2)
    except MemoryError:
        console.error("out of memory; save the input as an uncompressed .npz, which is read from disk in blocks")
        sys.exit(2)
