"""A contender's process, with the workloads, the peers and the memory probe of the full suite."""

import asyncio
import gc
import mmap
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from time import perf_counter

import uvloop

from bench import baseline, executors, memory, traces
from bench.names import COPIUM, PYDANTIC_GRAPH
from grapharc.bench.contenders import Contender
from grapharc.bench.names import BASELINE
from grapharc.bench.worker import Worker
from grapharc.bench.workloads import Job, Setting


class FullWorker(Worker):
    _postgres_url: str | None = None

    def use_postgres(self, url: str | None) -> None:
        self._postgres_url = url

    def size_on_disk(self) -> int:
        """Of the database after one run, once its log is folded in as a close would."""
        result = self._job.run()
        with closing(sqlite3.connect(self._setting.scratch / "threads.db")) as connection:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        size = sum(
            file.stat().st_size
            for file in self._setting.scratch.glob("threads.db*")
            if "shm" not in file.suffix
        )
        self._verify(result)
        return size

    def first_run(self) -> dict[str, float]:
        """Its time, and its peak above the idle process. A peak never falls, so no later run can tell."""
        gc.collect()
        idle = memory.resident()
        began = perf_counter()
        result = self._job.run()
        seconds = perf_counter() - began
        peak = memory.peak_resident()
        self._verify(result)
        return {"seconds": seconds, "bytes": max(peak - idle, mmap.PAGESIZE)}

    def _new_loop(self, name: str) -> asyncio.AbstractEventLoop:
        return uvloop.new_event_loop() if name == "uvloop" else super()._new_loop(name)

    def _build(self, workload: str, setting: Setting) -> Job:
        if workload in executors.WORKLOADS:
            return executors.WORKLOADS[workload](self._contender, self._resources)
        if workload in traces.WORKLOADS:
            return traces.WORKLOADS[workload](setting)
        if self._contender == BASELINE and workload in baseline.WORKLOADS:
            return baseline.build(workload, setting)
        # These are imported late because the baseline's environment cannot load them.
        if workload.startswith("saver_"):
            from bench import savers

            return savers.build(workload, self._contender, setting, self._postgres_url)
        if workload.startswith("compile_"):
            from bench import state_graphs

            return state_graphs.build(workload, self._contender, setting)
        if self._contender == PYDANTIC_GRAPH:
            from bench import on_pydantic_graph

            return on_pydantic_graph.WORKLOADS[workload](setting)
        if self._contender == COPIUM:
            import copium

            from grapharc.bench import primitives

            return primitives.COPY_WORKLOADS[workload](copium.deepcopy)
        return super()._build(workload, setting)


def start(name: str, baseline_python: str) -> Contender:
    return Contender(name, baseline_python, "bench.worker", Path(__file__).parent.parent)


if __name__ == "__main__":
    FullWorker(sys.argv[1]).serve()
