"""The `spikegate` command, which converts exceptions into one-line error messages."""

import os
import re
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import typer

from spikegate.cli.commands import (
    board,
    build,
    evaluate,
    export,
    install,
    run,
    segment,
    simulate,
    sweep,
    train,
)
from spikegate.cli.console import log_to_stderr
from spikegate.support.errors import UserError

_TORCH_ALLOCATION_FAILURE = re.compile(
    r"can't allocate memory|not enough memory|out of memory|bad_alloc|_ALLOC_FAILED"
)

COMMANDS: dict[str, Callable[..., None]] = {
    "simulate": simulate.simulate,
    "segment": segment.segment,
    "train": train.train,
    "evaluate": evaluate.evaluate,
    "sweep": sweep.sweep,
    "export": export.export,
    "run": run.run,
    "board": board.board,
    "build": build.build,
    "install": install.install,
}


def create_application(command_name: str | None = None) -> typer.Typer:
    """Return an application with every command, or with `command_name` alone."""
    app = typer.Typer(
        help="From a trained spiking network to bit-exact, multiplier-free gateware.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name, command in COMMANDS.items():
        if command_name in (None, name):
            app.command(name)(command)
    return app


def main(command_name: str | None = None) -> None:
    """Run `spikegate COMMAND`, or `command_name` for a `python -m` entry point."""
    # With the default policy, torch's threads mostly spin-wait whenever a CPU core is busy.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as after Ctrl-C
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    _ignore_user_modules()
    try:
        with log_to_stderr():
            sys.exit(create_application(command_name)(standalone_mode=False) or 0)
    except typer.TyperException as error:  # a usage error, or the help for no arguments
        message = error.format_message()
        print(_format_error(message) if sys.argv[1:] else message, file=sys.stderr)
        sys.exit(error.exit_code)
    except typer.Abort:
        sys.exit(_format_error("aborted"))
    except UserError as error:
        sys.exit(_format_error(str(error)))
    except MemoryError as error:
        sys.exit(_format_error(f"out of memory. {error}"))
    except OSError as error:
        location = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        sys.exit(_format_error(f"{location}{error.strerror or error}"))
    except RuntimeError as error:  # includes torch.OutOfMemoryError
        if not _TORCH_ALLOCATION_FAILURE.search(str(error)):
            raise
        size = re.search(r"ried to allocate ([\d.]+ \w+)", str(error))
        sys.exit(
            _format_error(
                f"out of memory: PyTorch could not allocate {size[1] if size else 'a tensor'}; "
                "in training, reduce --batch, --hidden or --windows"
            )
        )


def _format_error(message: str) -> str:
    return "error: " + " ".join(line.strip() for line in message.splitlines())


def _ignore_user_modules() -> None:
    """Make imports resolve to spikegate's modules, whatever the working directory contains."""
    install_directory = Path(__file__).resolve().parents[2]
    # `python -m` searches the working directory first, and worker processes inherit that.
    if Path.cwd() != install_directory:
        sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != Path.cwd()]
    # `model` is a namespace package, so that a user's own model/ directory stays importable.
    package = sys.modules.setdefault("model", ModuleType("model"))
    package.__path__ = [str(install_directory / "model")]
