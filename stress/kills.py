"""Kills checkpointed runs with SIGKILL at a random moment, and resumes them from their SQLite file.

They run on the direct engine. One in four is resumed on LangGraph.
"""

import multiprocessing
import operator
import random
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver

from grapharc import GraphARC, GraphARCState
from grapharc._api.compiled import CompiledGraphARC
from grapharc._engines.choice import EngineName
from grapharc.observe.trace import TraceRecorder
from grapharc.runtime.graph import END, START
from stress.options import seeded_parser

_ROUNDS = 5
_WORKERS = 4
_THREAD = "killed"


class State(GraphARCState):
    round: int = 0
    checksum: int = 0
    log: Annotated[list[str], operator.add] = []


class Job(TypedDict):
    round: int
    worker: int


def _plan(state: State) -> dict[str, Any]:
    return {"round": state.round + 1, "log": [f"plan {state.round + 1}"]}


def _dispatch(state: State) -> list[tuple[str, Job]]:
    return [("work", Job(round=state.round, worker=worker)) for worker in range(_WORKERS)]


def _work(job: Job) -> dict[str, Any]:
    # Staggered, so that a kill finds some of a step's writes stored and others not.
    time.sleep(0.001 * job["worker"])
    return {"log": [f"work {job['round']}.{job['worker']}"]}


def _gather(state: State) -> dict[str, Any]:
    return {"checksum": state.checksum * 31 + len(state.log)}


@contextmanager
def opened(directory: Path, engine: EngineName = "direct") -> Iterator[CompiledGraphARC]:
    graph = GraphARC(State, name="kills", trace=TraceRecorder(directory / "trace.jsonl"))
    graph.add_node("plan", _plan, writes=["round", "log"])
    graph.add_node("work", _work, writes=["log"], input_schema=Job)
    graph.add_node("gather", _gather, writes=["checksum"])
    graph.add_edge(START, "plan").add_fanout_edge("plan", _dispatch).add_edge("work", "gather")
    graph.add_conditional_edge("gather", lambda state: state.round < _ROUNDS, {True: "plan", False: END})
    with closing(sqlite3.connect(directory / "threads.db", check_same_thread=False)) as connection:
        yield graph.compile(checkpointer=SqliteSaver(connection), engine=engine)


def run_whole(directory: Path) -> Any:
    with opened(directory) as graph:
        return graph.invoke({"log": ["input"]}, thread_id=_THREAD)


def run_in_child(directory: Path, kill_after: float) -> float:
    """How long the child lived. It is forked, so none of that time goes on imports."""
    child = multiprocessing.get_context("fork").Process(target=run_whole, args=[directory])
    child.start()
    began = time.monotonic()
    child.join(kill_after)
    child.kill()
    child.join()
    return time.monotonic() - began


def resume(directory: Path, engine: EngineName) -> tuple[str, Any]:
    """How far the killed run had got, and the result of finishing it."""
    with opened(directory, engine) as graph:
        snapshot = graph.get_state(_THREAD)
        if snapshot.created_at is not None:
            result = graph.invoke(None, thread_id=_THREAD)
            return "mid-run" if snapshot.tasks else "after the last checkpoint", result
    return "before the first checkpoint", run_whole(directory)


def search(seed: int, count: int) -> tuple[list[str], Counter[str]]:
    """Goes on until `count` kills have landed mid-run. The others are checked too."""
    faults: list[str] = []
    moments: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as root:
        expected = run_whole(Path(root, "unbroken"))
        lifetime = run_in_child(Path(root, "timed"), 60)
        for number in range(seed, seed + 20 * count):
            directory = Path(root, str(number))
            run_in_child(directory, random.Random(number).uniform(0, lifetime))
            try:
                moment, result = resume(directory, "langgraph" if number % 4 == 0 else "direct")
                TraceRecorder(directory / "trace.jsonl").read_events()
            except Exception as error:
                moment, result = "mid-run", error
            moments[moment] += 1
            if result != expected:
                faults.append(f"seed {number}, killed {moment}: resuming gave {result!r}")
                print(faults[-1], flush=True)
            if moments.total() % 25 == 0:
                print(f"{moments.total()} runs killed", flush=True)
            if moments["mid-run"] == count:
                return faults, moments
    return [*faults, f"seed {seed}: too few kills landed mid-run"], moments


def main() -> int:
    args = seeded_parser(__doc__, 100, "kills that land mid-run").parse_args()
    faults, moments = search(args.seed, args.count)
    landed = ", ".join(f"{number} {moment}" for moment, number in moments.most_common())
    print(f"kills: {landed}, from seed {args.seed}, {len(faults)} faults")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
