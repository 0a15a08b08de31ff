"""One contender's process. It answers each line of JSON on stdin with one on stdout."""

import asyncio
import gc
import json
import mmap
import sys
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import uvloop

from bench import executors, memory, traces
from bench.copy_clock import copy_share
from bench.names import BASELINE, ENGINES, PLAIN_LANGGRAPH, PYDANTIC_GRAPH
from bench.peers.plain_langgraph import PlainBuilder
from bench.workloads import WORKLOADS, Job, Setting

LOOPS = {"asyncio": asyncio.SelectorEventLoop, "uvloop": uvloop.new_event_loop}


def build_job(contender: str, workload: str, setting: Setting, resources: ExitStack) -> Job:
    if workload in executors.WORKLOADS:
        return executors.WORKLOADS[workload](contender, resources)
    if workload in traces.WORKLOADS:
        return traces.WORKLOADS[workload](setting)
    if contender in (*ENGINES, BASELINE):
        return WORKLOADS[workload](setting)
    if contender == PLAIN_LANGGRAPH:
        return WORKLOADS[workload](replace(setting, builder=PlainBuilder))
    # These are imported late because the baseline's environment cannot load them.
    if contender == PYDANTIC_GRAPH:
        from bench.peers import on_pydantic_graph

        return on_pydantic_graph.WORKLOADS[workload](setting)
    from bench import primitives

    return primitives.WORKLOADS[workload](contender)


class Worker:
    """Each public method is a request."""

    def __init__(self, contender: str, resources: ExitStack) -> None:
        self._contender = contender
        self._resources = resources

    def versions(self) -> dict[str, str]:
        return {package.name: package.version for package in distributions()}

    def prepare(self, workload: str, loop: str | None) -> None:
        self._resources.close()
        scratch = Path(self._resources.enter_context(TemporaryDirectory()))
        runner = self._resources.enter_context(asyncio.Runner(loop_factory=LOOPS[loop])) if loop else None
        # `Runner.run` would add the time that it takes to swap the SIGINT handler.
        run_async = runner.get_loop().run_until_complete if runner else None
        self._job = build_job(self._contender, workload, Setting(scratch, run_async), self._resources)

    def time(self) -> float:
        gc.collect()
        began = perf_counter()
        result = self._job.run()
        seconds = perf_counter() - began
        self._verify(result)
        return seconds

    def copy_share(self) -> float:
        gc.collect()
        share, result = copy_share(self._contender, self._job.run)
        self._verify(result)
        return share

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

    def _verify(self, result: Any) -> None:
        if not self._job.check(result):
            raise SystemExit(f"{self._contender} gave a wrong result")
        if self._contender in ENGINES and (engine := self._job.graph.last_run.engine) != self._contender:
            raise SystemExit(f"the run was meant for the {self._contender} engine, but {engine} served it")


def serve(contender: str) -> None:
    if contender == BASELINE:
        # It is run as a black box.
        sys.tracebacklimit = 0
    with ExitStack() as resources:
        worker = Worker(contender, resources)
        for line in sys.stdin:
            request, *arguments = json.loads(line)
            print(json.dumps(getattr(worker, request)(*arguments)), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
