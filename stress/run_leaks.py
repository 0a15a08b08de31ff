"""Makes many tiny runs, and checks that memory stays flat and that nothing outlives them."""

import asyncio
import gc
import operator
import os
import random
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

from grapharc import GraphARC, GraphARCState
from grapharc._api.compiled import CompiledGraphARC
from grapharc._engines.choice import EngineName
from grapharc._errors import BudgetExceeded
from grapharc._execution.context import RunContext
from grapharc._limits.budget import Budget
from grapharc.observe.trace import TraceRecorder
from grapharc.runtime.graph import END, START
from stress.leftovers import lasting, signal_state, threads_besides
from stress.options import ENGINES, seeded_parser

_WARM_UP_RUNS = 200
# Caches of the interpreter and the libraries move the counts a little, however many runs there are.
_SPARE_OBJECTS = 100
_SPARE_BLOCKS = 1000
_SPARE_RESIDENT_KIB = 8192
_BUDGETS = [None] * 14 + [Budget(max_seconds=60)] * 5 + [Budget(max_seconds=0.0003)]


class State(GraphARCState):
    fails: bool = False
    log: Annotated[list[str], operator.add] = []


class PlannedFailure(Exception):
    pass


class Usage(NamedTuple):
    objects: int
    blocks: int
    resident_kib: int
    descriptors: int

    @classmethod
    def now(cls) -> "Usage":
        gc.collect()
        statm = Path("/proc/self/statm")
        pages = int(statm.read_bytes().split()[1]) if statm.exists() else 0
        resident = pages * os.sysconf("SC_PAGE_SIZE") // 1024
        return cls(len(gc.get_objects()), sys.getallocatedblocks(), resident, len(os.listdir("/dev/fd")))


def _work(state: State, ctx: RunContext) -> dict[str, list[str]]:
    ctx.meter.charge_tokens(1)
    if state.fails:
        raise PlannedFailure
    return {"log": ["done"]}


async def _awork(state: State, ctx: RunContext) -> dict[str, list[str]]:
    await asyncio.sleep(0)
    return _work(state, ctx)


def _graph(engine: EngineName, trace: TraceRecorder | None, is_async: bool, wide: bool) -> CompiledGraphARC:
    graph = GraphARC(State, name="leaks", trace=trace)
    graph.add_node("work", _awork if is_async else _work, writes=["log"]).add_edge("work", END)
    if wide:
        graph.add_node("split", lambda state: None, writes=()).add_edge(START, "split")
        graph.add_fanout_edge("split", lambda state: [("work", state)] * 2)
    else:
        graph.add_edge(START, "work")
    return graph.compile(engine=engine)


class Workload:
    def __init__(self, engine: EngineName, seed: int, path: Path) -> None:
        self._rng = random.Random(seed)
        shapes = [(trace, wide) for trace in (None, TraceRecorder(path)) for wide in (False, True)]
        self._graphs = [_graph(engine, t, is_async, wide) for t, wide in shapes for is_async in (False, True)]
        self._weights = [(1 if wide else 5) * weight for _, wide in shapes for weight in (3, 1)]
        self.faults: list[str] = []

    def run(self, count: int) -> None:
        with asyncio.Runner() as runner:
            for done in range(1, count + 1):
                with suppress(PlannedFailure, BudgetExceeded):
                    self._run_one(runner)
                if done % 10_000 == 0:
                    print(f"{done} runs", flush=True)
            runner.run(asyncio.sleep(0.01))
            loop = runner.get_loop()
            timers = [timer for timer in vars(loop)["_scheduled"] if not timer.cancelled()]
            if left := [*asyncio.all_tasks(loop), *timers]:
                self.faults.append(f"left on the event loop: {left}")

    def _run_one(self, runner: asyncio.Runner) -> None:
        rng = self._rng
        [graph] = rng.choices(self._graphs, self._weights)
        given, budget = {"fails": rng.random() < 0.15}, rng.choice(_BUDGETS)
        if graph.is_async or rng.random() < 0.1:
            runner.get_loop().run_until_complete(graph.ainvoke(given, budget=budget))
        elif rng.random() < 0.1:
            # A stream that is dropped after its first chunk.
            next(graph.stream(given, budget=budget))
        else:
            graph.invoke(given, budget=budget)


def measure(engine: EngineName, seed: int, count: int) -> tuple[list[str], str]:
    """The faults, and the figures."""
    threads, signals = set(threading.enumerate()), signal_state()
    with tempfile.TemporaryDirectory() as directory:
        workload = Workload(engine, seed, Path(directory, "trace.jsonl"))
        workload.run(_WARM_UP_RUNS)
        lasting(lambda: threads_besides(threads), 5)
        before = Usage.now()
        workload.run(count)
        ended = time.monotonic()
        stray_threads = lasting(lambda: threads_besides(threads), 5)
        lingered = time.monotonic() - ended
        growth = Usage(*map(operator.sub, Usage.now(), before))
    allowed = Usage(_SPARE_OBJECTS, _SPARE_BLOCKS, _SPARE_RESIDENT_KIB, 0)
    faults = workload.faults + [
        f"{name} grew by {grown}"
        for name, grown, most in zip(Usage._fields, growth, allowed, strict=True)
        if grown > most
    ]
    if stray_threads:
        faults.append(stray_threads)
    if signal_state() != signals:
        faults.append(f"a signal handler or a timer was left behind: {signal_state()}")
    changes = ", ".join(f"{grown:+} {name}" for name, grown in growth._asdict().items())
    figures = f"{engine} {changes}, threads gone after {lingered:.1f} s"
    return [f"seed {seed}, {engine}: {fault}" for fault in faults], figures


def main() -> int:
    args = seeded_parser(__doc__, 50_000, "runs per engine").parse_args()
    faults, figures = [], []
    for engine in ENGINES:
        found, measured = measure(engine, args.seed, args.count)
        print(*found, measured, sep="\n", flush=True)
        faults += found
        figures.append(measured)
    print(f"run_leaks: {args.count} runs per engine; {'; '.join(figures)}; {len(faults)} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
