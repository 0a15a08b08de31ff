"""Counts primes on a Dask cluster, with the thread in PostgreSQL. Another process approves the result.

It needs the `dask` and `postgres` extras, and the URL of a database:

    python cluster_with_postgres.py postgresql://... count
    python cluster_with_postgres.py postgresql://... approve
"""

import argparse
import operator
from concurrent.futures import Executor
from math import isqrt
from typing import Annotated

from distributed import Client

from grapharc import START, Budget, Command, GraphARC, GraphARCState, RetryPolicy, interrupt
from grapharc.checkpoint import open_saver

SLICE = 25_000


class Census(GraphARCState):
    limit: int
    counts: Annotated[list[int], operator.add] = []
    published: int | None = None


def slices(census: Census) -> list[tuple[str, int]]:
    return [("count", start) for start in range(0, census.limit, SLICE)]


def count(start: int) -> dict[str, object]:
    numbers = range(max(start, 2), start + SLICE)
    return {"counts": [sum(all(n % divisor for divisor in range(2, isqrt(n) + 1)) for n in numbers)]}


def publish(census: Census) -> dict[str, object]:
    total = sum(census.counts)
    return {"published": total if interrupt(f"Publish {total} primes below {census.limit}?") else None}


def build(executor: Executor | None = None) -> GraphARC:
    graph = GraphARC(Census, name="census", budget=Budget(max_concurrency=4))
    graph.add_node(
        "count", count, writes={"counts"}, input_schema=int, executor=executor, retry_policy=RetryPolicy()
    )
    graph.add_node("publish", publish, writes={"published"})
    return graph.add_fanout_edge(START, slices).add_edge("count", "publish")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("database")
    parser.add_argument("step", choices=["count", "approve"])
    parser.add_argument("--thread", default="census", help="give each census a name of its own")
    parser.add_argument("--scheduler", help="the address of a Dask cluster; by default a local one starts")
    options = parser.parse_args()

    with open_saver(options.database) as saver:
        if options.step == "approve":
            # The counts are saved, so this process needs no cluster.
            result = build().compile(saver).invoke(Command(resume=True), thread_id=options.thread)
            print(f"published: {result['published']}")
            return
        if build().compile(saver).get_state(options.thread).values:
            parser.error(f"the thread {options.thread!r} exists already; choose another with --thread")
        local = {} if options.scheduler else {"n_workers": 2, "dashboard_address": None}
        with Client(options.scheduler, **local) as client:
            graph = build(client.get_executor()).compile(saver)
            result = graph.invoke({"limit": 200_000}, thread_id=options.thread)
        print(f"paused: {result['__interrupt__'][0].value}")


if __name__ == "__main__":
    main()
