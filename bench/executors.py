"""One fan-out with its bodies on the run's own threads, on a process pool, and on a Dask cluster."""

import logging
import multiprocessing
from collections.abc import Callable
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import Any

from bench.names import DASK, PROCESSES
from grapharc import GraphARC
from grapharc.bench.workloads import Batch, Job
from grapharc.runtime.graph import START

WORKERS = 2
EMPTY_TASKS = 200


def _executor(contender: str, resources: ExitStack) -> Executor | None:
    if contender == PROCESSES:
        return resources.enter_context(ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn")))
    if contender == DASK:
        from distributed import Client

        client = Client(
            n_workers=WORKERS, threads_per_worker=1, dashboard_address=None, silence_logs=logging.ERROR
        )
        return resources.enter_context(client).get_executor()
    return None


def sum_of_squares(count: int) -> dict[str, Any]:
    return {"results": [sum(number * number for number in range(count))]}


def _fan_out(contender: str, resources: ExitStack, *, counts: range) -> Job:
    builder = GraphARC(Batch, name="squares")
    builder.add_node("sum", sum_of_squares, writes={"results"}, executor=_executor(contender, resources))
    graph = builder.add_fanout_edge(START, lambda state: [("sum", count) for count in counts]).compile()
    expected = [(count - 1) * count * (2 * count - 1) // 6 for count in counts]
    return Job(lambda: graph.invoke({}), lambda result: result["results"] == expected)


WORKLOADS: dict[str, Callable[[str, ExitStack], Job]] = {
    "cpu_fan_out": partial(_fan_out, counts=range(2_000_000, 2_000_016)),
    "empty_fan_out": partial(_fan_out, counts=range(EMPTY_TASKS)),
}
