"""A progress bar over a run's fan-out workers."""

from threading import Lock
from typing import Any


class Progress:
    def __init__(self, graph: str) -> None:
        self._graph = graph
        self._lock = Lock()
        self._bar: Any = None

    def expect(self, workers: int) -> None:
        if workers:
            with self._lock:
                self._shown().total += workers
                self._bar.refresh()

    def tick(self) -> None:
        with self._lock:
            bar = self._shown()
            # Workers that were sent before a resume were never announced.
            bar.total = max(bar.total, bar.n + 1)
            bar.update()

    def _shown(self) -> Any:
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(desc=self._graph, total=0, unit="worker")
        return self._bar

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
