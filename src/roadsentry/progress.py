"""Progress, on standard error. Users' text is printed as it is, never read as markup."""

from collections.abc import Iterable, Iterator
from operator import length_hint
from threading import Event, Thread
from typing import TypeVar

from rich import progress
from rich.console import Console

T = TypeVar("T")

LINE_SECONDS = 15  # between two lines of progress, where no bar can be drawn

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str, style: str | None = None) -> None:
    console.print(message, style=style)


def say_warning(message: object) -> None:
    say(f"Warning: {message}", "yellow")


class Progress(progress.Progress):
    """A bar on a terminal, which is gone when the work is done. In a pipe, a line now and then."""

    def __init__(self) -> None:
        super().__init__(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        self._ended = Event()

    def start(self) -> None:
        super().start()
        if not console.is_terminal:
            Thread(target=self._say_lines, daemon=True).start()

    def stop(self) -> None:
        self._ended.set()
        super().stop()

    def _say_lines(self) -> None:
        while not self._ended.wait(LINE_SECONDS):
            for task in self.tasks:
                done = f": {task.completed:,.0f} of {task.total:,.0f} steps" if task.total else ""
                say(f"{task.description}{done}, after {task.elapsed or 0:,.0f} s")


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with Progress() as bar:
        task = bar.add_task(description, total=total or length_hint(items) or None)
        for item in items:
            yield item
            bar.advance(task)
