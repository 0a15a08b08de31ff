"""Stops runs at a random moment, and checks that the trace still adds up and nothing is left behind."""

import asyncio
import gc
import operator
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from grapharc import GraphARC, GraphARCState
from grapharc._api.compiled import CompiledGraphARC
from grapharc._engines.choice import EngineName
from grapharc._errors import BudgetExceeded
from grapharc._execution.context import RunContext
from grapharc._limits.budget import Budget
from grapharc.observe.trace import TraceRecorder
from grapharc.runtime.graph import END, START
from grapharc.testing import ScriptedChatModel
from stress.leftovers import lasting, signal_state, threads_besides
from stress.options import ENGINES, seeded_parser

# How a run is stopped, and what its nodes are. `threads` is sync nodes under `ainvoke`.
STOPS = [
    *(("sigint", nodes) for nodes in ("sync", "async", "threads")),
    # An exception that lands in its own bookkeeping can make asyncio lose a task.
    ("sigterm", "sync"),
    *(("deadline", nodes) for nodes in ("sync", "async", "threads")),
    *(("cancel", nodes) for nodes in ("async", "threads")),
]
_LATEST_STOP_SECONDS = 0.02
# A run that is still going by then has missed its stop.
_PATIENCE_SECONDS = 10.0


class State(GraphARCState):
    total: Annotated[int, operator.add] = 0


class Trial(NamedTuple):
    engine: EngineName
    stop: str
    nodes: str
    workers: int
    calls_model: bool
    timed: bool
    delay: float


def draw(engine: EngineName, seed: int) -> Trial:
    rng = random.Random(seed)
    stop, nodes = STOPS[seed % len(STOPS)]
    delay = rng.uniform(0.0005, _LATEST_STOP_SECONDS)
    return Trial(
        engine, stop, nodes, rng.choice([0, 0, 3, 40]), rng.random() < 0.3, rng.random() < 0.5, delay
    )


def endless_graph(trial: Trial, trace: TraceRecorder) -> CompiledGraphARC:
    model = ScriptedChatModel(responses=["a reply"], on_exhausted="repeat")

    def spend(state: State, ctx: RunContext) -> dict[str, int]:
        ctx.meter.charge_tokens(3)
        if trial.calls_model:
            model.invoke("hi")
        return {"total": 1}

    async def aspend(state: State, ctx: RunContext) -> dict[str, int]:
        ctx.meter.charge_tokens(3)
        await (model.ainvoke("hi") if trial.calls_model else asyncio.sleep(0))
        return {"total": 1}

    body = aspend if trial.nodes == "async" else spend
    graph = GraphARC(State, name="stops", trace=trace)
    graph.add_node("head", body, writes=["total"]).add_node("tail", body, writes=["total"])
    graph.add_edge(START, "head")
    if trial.workers:
        graph.add_node("worker", body, writes=["total"]).add_edge("worker", "tail")
        graph.add_fanout_edge("head", lambda state: [("worker", state)] * trial.workers)
    else:
        graph.add_edge("head", "tail")
    give_up = time.monotonic() + _PATIENCE_SECONDS
    graph.add_conditional_edge("tail", lambda _: time.monotonic() < give_up, {True: "head", False: END})
    return graph.compile(engine=trial.engine)


def run_until_stopped(trial: Trial, graph: CompiledGraphARC) -> str | None:
    """What was wrong with the way the run ended, if anything."""
    number = signal.SIGTERM if trial.stop == "sigterm" else signal.SIGINT
    sender = threading.Timer(trial.delay, os.kill, [os.getpid(), number])
    seconds = trial.delay if trial.stop == "deadline" else 60 if trial.timed else None
    options: dict[str, Any] = {"budget": Budget(max_seconds=seconds), "config": {"recursion_limit": 10**9}}
    if trial.stop in ("sigint", "sigterm"):
        options["on_start"] = lambda _: sender.start()

    async def run_async() -> None:
        task = asyncio.ensure_future(graph.ainvoke({}, **options))
        if trial.stop == "cancel":
            asyncio.get_running_loop().call_later(trial.delay, task.cancel)
        await task

    expected = {
        "sigint": KeyboardInterrupt,
        "sigterm": SystemExit,
        "deadline": BudgetExceeded,
        "cancel": asyncio.CancelledError,
    }
    try:
        if trial.nodes == "sync":
            graph.invoke({}, **options)
        else:
            asyncio.run(run_async())
    except BaseException as error:
        return None if isinstance(error, expected[trial.stop]) else f"the run raised {error!r}"
    return "the run missed its stop"


def ledger_fault(trace: TraceRecorder, ctx: RunContext | None) -> str | None:
    events = trace.read_events()
    endings = Counter(event.step for event in events if event.phase in ("end", "error", "interrupt"))
    for event in events:
        if event.phase == "start" and endings[event.step] != 1:
            return f"step {event.step} has {endings[event.step]} endings"
    traced, metered = sum(event.tokens or 0 for event in events), ctx.meter.tokens if ctx else 0
    return None if traced == metered else f"the trace has {traced} tokens and the meter {metered}"


def check(trial: Trial, path: Path) -> str | None:
    trace, before = TraceRecorder(path), signal_state()
    graph = endless_graph(trial, trace)
    if trial.engine == "langgraph":
        # Built now, so that the stop lands in the run.
        graph.get_graph()
    # CPython drops a Ctrl-C that lands in a finalizer, such as one of an earlier trial's garbage.
    gc.disable()
    try:
        fault = run_until_stopped(trial, graph)
    finally:
        gc.enable()
    if not fault and (after := signal_state()) != before:
        fault = f"a signal handler or a timer was left behind: {after}"
    return fault or lasting(lambda: ledger_fault(trace, graph.last_run), 1)


def search(seed: int, count: int) -> list[str]:
    faults = []
    threads = set(threading.enumerate())
    # A process that a shell starts in the background ignores SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    previous_term = signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    with tempfile.TemporaryDirectory() as directory:
        for engine in ENGINES:
            for number in range(seed, seed + count):
                trial, path = draw(engine, number), Path(directory, f"{engine}-{number}.jsonl")
                if fault := check(trial, path):
                    faults.append(f"seed {number}, {trial}: {fault}")
                    print(faults[-1], flush=True)
                with suppress(FileNotFoundError):
                    path.unlink()
            print(f"{engine}: {count} runs stopped", flush=True)
    signal.signal(signal.SIGINT, previous)
    signal.signal(signal.SIGTERM, previous_term)
    if fault := lasting(lambda: threads_besides(threads), 5):
        faults.append(f"seed {seed}: {fault}")
        print(faults[-1])
    return faults


def main() -> int:
    args = seeded_parser(__doc__, 200, "runs per engine").parse_args()
    # A signal is sent by a thread, which should not have to wait for a quiet moment.
    sys.setswitchinterval(1e-4)
    faults = search(args.seed, args.count)
    print(f"stops: {args.count} runs per engine from seed {args.seed}, {len(faults)} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
