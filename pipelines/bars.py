"""Progress bars for a terminal. Steps that run at the same time share one display."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    ProgressColumn,
    Task,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Column
from rich.text import Text


class _Counts(ProgressColumn):
    """How much is done and how long the rest will take, once the total is known."""

    _remaining = TimeRemainingColumn(compact=True)

    def render(self, task: Task) -> Text:
        if not task.total:
            return Text()
        left = Text.assemble(", ", self._remaining.render(task), " left")
        return Text.assemble(task.fields["counts"], left if task.time_remaining else "")


_lock = threading.Lock()
_display = Progress(
    TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, max_width=48)),
    BarColumn(bar_width=20),
    TimeElapsedColumn(),
    _Counts(),
    console=Console(stderr=True),
    transient=True,
    redirect_stdout=False,
    refresh_per_second=4,
)


@contextmanager
def bar(message: str) -> Iterator[Callable[[int, int, str], None]]:
    """Show a bar. What it yields takes the amount done, the total, and the two in words."""
    with _lock:
        task = _display.add_task(message, total=None, counts="")
        _display.start()
    try:
        yield lambda done, total, said: _display.update(
            task, completed=done, total=total, counts=said
        )
    finally:
        with _lock:
            _display.remove_task(task)
            if not _display.tasks:
                _display.stop()
