"""Terminal output that the subcommands share."""

import contextlib
import time
from collections.abc import Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from gfnoma_baselines import training

console = Console(markup=False, highlight=False, emoji=False)
"""Markup is disabled, so that brackets in users' names and paths print literally."""

error_console = Console(markup=False, highlight=False, emoji=False, stderr=True)


@contextlib.contextmanager
def show_progress_bar(
    label: str, delay_s: float = 0, output: Console = console
) -> Iterator[training.Progress]:
    """Yield a function that updates a progress bar, and shows `throughput_bps` from its metrics.

    The bar appears on `output` at the first update after `delay_s` seconds, so that an input error
    is printed without it.
    """
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.percentage:3.0f}% {task.fields[status]}", markup=False),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    bar = Progress(*columns, console=output, refresh_per_second=4)
    task = bar.add_task(label, status="")
    start_s = time.monotonic() + delay_s

    def update_bar(completed: int, total: int, metrics: dict[str, float]) -> None:
        throughput_bps = metrics.get("throughput_bps")
        status = "" if throughput_bps is None else f"{throughput_bps / 1e3:7.1f} kbit/s"
        bar.update(task, completed=completed, total=total, status=status)
        if time.monotonic() >= start_s:
            bar.start()

    try:
        yield update_bar
    finally:
        if bar.live.is_started:
            bar.stop()
