"""Timing and table output that the benchmarks share."""

import time
from collections.abc import Callable, Iterable, Sequence

from rich import box
from rich.table import Table

from spikegate.cli.console import get_console


def measure_seconds(
    function: Callable[[], object],
    repeat_count: int = 3,
    clock: Callable[[], float] = time.perf_counter,
) -> float:
    """Return the minimum duration of `repeat_count` calls, which system load affects least."""
    durations = []
    for _ in range(repeat_count):
        start_time = clock()
        function()
        durations.append(clock() - start_time)
    return min(durations)


def print_table(title: str, headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*headers, title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    get_console().print(table)
