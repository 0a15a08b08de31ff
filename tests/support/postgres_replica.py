"""One replica of a service, as a program: starts thread 't', and prints the questions that it pauses on.

Every node first adds its name to the file `ran`. Those named by `--hang-in` then never return.
"""

import argparse
import asyncio
import json
import threading
from pathlib import Path

from langgraph.types import interrupt

from grapharc import Budget, GraphARC
from grapharc.runtime.graph import START
from tests.support.drivers import Driver
from tests.support.graphs import State, chain, fan_out
from tests.support.postgres_savers import open_saver

STEPS = list("abcd")
WORKERS = [f"worker{number}" for number in range(12)]
WIDTH = 3


def build(shape, work):
    if shape == "fan_out":
        return fan_out(work, WORKERS)
    if shape == "approval":
        return chain(lambda state: work("draft"), lambda state: work(interrupt("Ship it?")))
    steps = chain(*(lambda state, *, name=name: work(name) for name in STEPS))
    if shape == "steps":
        return steps
    parent = GraphARC(State, name="parent").add_edge(START, "child")
    return parent.add_subgraph("child", steps.compile(), writes={"log"})


def main():
    parser = argparse.ArgumentParser()
    for name in ("url", "ran", "shape"):
        parser.add_argument(name)
    parser.add_argument("--async-saver", action="store_true")
    parser.add_argument("--hang-in", nargs="*", default=())
    options = parser.parse_args()

    def work(name):
        with Path(options.ran).open("a") as ran:
            ran.write(f"{name}\n")
        if name in options.hang_in:
            threading.Event().wait()
        return {"log": [name]}

    with asyncio.Runner() as runner:
        driver = Driver(runner if options.async_saver else None)
        with open_saver(driver, options.url) as saver:
            graph = build(options.shape, work).compile(saver)
            result = driver.invoke(graph, {}, thread_id="t", budget=Budget(max_concurrency=WIDTH))
    print(json.dumps([question.value for question in result.get("__interrupt__", ())]))


if __name__ == "__main__":
    main()
