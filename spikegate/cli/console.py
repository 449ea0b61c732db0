"""Terminal output that the commands share: log records, progress displays and tables."""

import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from rich.console import Console

if TYPE_CHECKING:
    from rich.table import Table


_LOGGER_NAMES = ("spikegate", "sim", "model", "rtl", "boards", "quant", "sensing", "bench")


def get_console(*, stderr: bool = False) -> Console:
    """Return a console that prints labels and file names verbatim, never as markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def show_progress[T](items: Sequence[T], description: str) -> Iterable[T]:
    """Iterate over `items`, with a progress bar if stderr is a terminal."""
    from rich.progress import track

    console = get_console(stderr=True)
    return track(
        items, description, console=console, transient=True, disable=not console.is_terminal
    )


@contextmanager
def log_to_stderr() -> Iterator[None]:
    """Within the block, print our packages' records of level INFO and above as plain lines."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, _LOGGER_NAMES):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.INFO)
        stack.enter_context(_attach_handler(_StderrHandler()))
        yield


@contextmanager
def show_stages() -> Iterator[None]:
    """On a terminal, show a spinner and the time since the last log record."""
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    console = get_console(stderr=True)
    progress = Progress(
        SpinnerColumn(),
        TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task = progress.add_task("", total=None)

    class TimerResetHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            progress.reset(task)

    with progress, _attach_handler(TimerResetHandler()):
        yield


class _StderrHandler(logging.Handler):
    """Resolves `sys.stderr` per record: a live display replaces it, to print above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def _attach_handler(handler: logging.Handler) -> Iterator[None]:
    with ExitStack() as stack:
        for logger in map(logging.getLogger, _LOGGER_NAMES):
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        yield


def make_number_table(text_headings: Sequence[str], number_headings: Sequence[str]) -> Table:
    """Return an empty table of left-aligned text columns, then right-aligned number columns."""
    from rich import box
    from rich.table import Column, Table

    text_columns = (Column(heading, no_wrap=True) for heading in text_headings)
    number_columns = (Column(heading, justify="right") for heading in number_headings)
    return Table(*text_columns, *number_columns, box=box.SIMPLE_HEAD)


def print_table(table: Table) -> None:
    """Print `table` without truncating a cell, even if it is wider than the terminal."""
    console = get_console()
    unbounded_options = console.options.update_width(sys.maxsize)
    console.width = max(console.width, console.measure(table, options=unbounded_options).maximum)
    console.print(table)
