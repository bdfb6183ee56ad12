"""One display for a whole sweep: a bar on a terminal, plain lines elsewhere."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, TaskID, TextColumn
from rich.progress import Progress as Bar

from moebench.core.messages import duration

_SECONDS_BETWEEN_LINES = 15


class Progress:
    """Workers report from any thread; the main thread calls `refresh`."""

    def __init__(self, costs: Mapping[str, float], console: Console) -> None:
        """`costs` has the estimated seconds of each run, by its id."""
        self.costs = {run_id: cost + 0.02 for run_id, cost in costs.items()}
        self.shares = dict.fromkeys(costs, 0.0)
        self.finished: set[str] = set()
        self.console = console
        self.started = self.last_line = time.monotonic()
        columns = BarColumn(), TextColumn("{task.description}")
        self.bar = Bar(*columns, console=console, transient=True, auto_refresh=False)
        self.task = TaskID(0)

    @contextmanager
    def shown(self) -> Iterator["Progress"]:
        if not (self.console.is_terminal and self.costs):
            yield self
            return
        with self.bar:
            self.task = self.bar.add_task("", total=1)
            yield self

    def advance(self, run_id: str, share: float) -> None:
        self.shares[run_id] = min(1.0, self.shares[run_id] + share)

    def finish(self, run_id: str) -> None:
        self.shares[run_id] = 1.0
        self.finished.add(run_id)

    def refresh(self, tally: str = "") -> None:
        now, total = time.monotonic(), sum(self.costs.values())
        done = sum(self.costs[run_id] * share for run_id, share in self.shares.items()) / total
        text = f"{tally or f'{len(self.finished)}/{len(self.costs)} runs'}, {done:.0%}"
        if 0 < done < 1:
            text += f", about {duration((now - self.started) * (1 - done) / done)} left"
        if self.bar.tasks:
            self.bar.update(self.task, completed=done, description=text, refresh=True)
        elif now - self.last_line >= _SECONDS_BETWEEN_LINES:
            self.last_line = now
            self.console.print(text)
