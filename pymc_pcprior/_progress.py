"""Progress bars for long runs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

#: Seconds before a run counts as long.
DELAY = 2.0


@contextmanager
def progress_bar(
    label: str, total: float | None, *, show: bool = True, delay: float = 0.0
) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances a bar. The bar appears once ``delay`` seconds have passed."""
    start, done = time.monotonic(), 0.0
    bar: Progress | None = None

    def advance(amount: float) -> None:
        nonlocal bar, done
        done += amount
        if bar is None and show and time.monotonic() - start >= delay:
            # Bars in several threads would put each other's redirected streams back for good.
            bar = Progress(
                console=Console(stderr=True),
                transient=delay > 0,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            bar.add_task(label, total=total)
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    try:
        advance(0)
        yield advance
    finally:
        if bar is not None:
            bar.stop()
