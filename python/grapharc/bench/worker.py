"""One contender's process. It answers each line of JSON on stdin with one on stdout."""

import asyncio
import gc
import json
import signal
import sys
from contextlib import ExitStack
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from grapharc.bench import services, streams
from grapharc.bench.copy_clock import copy_share
from grapharc.bench.names import BASELINE, ENGINES, GOVERNED, MODEL_ALONE, PLAIN_LANGGRAPH
from grapharc.bench.plain_langgraph import PlainBuilder
from grapharc.bench.workloads import WORKLOADS, Job, Setting


class Worker:
    """Each public method is a request."""

    def __init__(self, contender: str) -> None:
        self._contender = contender
        self._resources = ExitStack()

    def versions(self) -> dict[str, str]:
        return {package.name: package.version for package in distributions()}

    def prepare(self, workload: str, loop: str | None) -> None:
        self._resources.close()
        keep = self._resources.enter_context
        scratch = Path(keep(TemporaryDirectory()))
        runner = keep(asyncio.Runner(loop_factory=lambda: self._new_loop(loop))) if loop else None
        # `Runner.run` would add the time that it takes to swap the SIGINT handler.
        run_async = runner.get_loop().run_until_complete if runner else None
        self._setting = Setting(scratch, run_async, resources=self._resources)
        self._job = self._build(workload, self._setting)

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

    def _new_loop(self, name: str) -> asyncio.AbstractEventLoop:
        return asyncio.SelectorEventLoop()

    def _build(self, workload: str, setting: Setting) -> Job:
        graphs = WORKLOADS | services.WORKLOADS | streams.WORKLOADS
        if self._contender in GOVERNED:
            return graphs[workload](setting)
        if self._contender == PLAIN_LANGGRAPH:
            return graphs[workload](replace(setting, builder=PlainBuilder))
        if self._contender == MODEL_ALONE:
            return streams.model_alone(setting)
        # Late, because the baseline has no core.
        from grapharc.bench import primitives

        return primitives.build(workload, self._contender)

    def _verify(self, result: Any) -> None:
        if not self._job.check(result):
            raise SystemExit(f"{self._contender} gave a wrong result")
        if self._contender in ENGINES and (engine := self._job.graph.last_run.engine) != self._contender:
            raise SystemExit(f"the run was meant for the {self._contender} engine, but {engine} served it")

    def serve(self) -> None:
        # After Ctrl-C the parent closes stdin, which is the signal to tidy up.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        if self._contender == BASELINE:
            # It is run as a black box.
            sys.tracebacklimit = 0
        with self._resources:
            for line in sys.stdin:
                request, *arguments = json.loads(line)
                print(json.dumps(getattr(self, request)(*arguments)), flush=True)


if __name__ == "__main__":
    Worker(sys.argv[1]).serve()
