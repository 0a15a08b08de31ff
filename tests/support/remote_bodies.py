"""Bodies that a worker process can import. They leave marks in a folder, which every process sees."""

import asyncio
import os
import signal
import threading
import time
from pathlib import Path
from typing import NamedTuple
from uuid import uuid4

from langgraph.config import get_config, get_stream_writer
from langgraph.runtime import get_runtime
from langgraph.types import Command, interrupt
from opentelemetry.trace import get_current_span

from tests.support.graphs import chain, spend
from tests.support.waiting import wait_until


class Order(NamedTuple):
    number: int
    folder: Path

    def mark(self, what="ran"):
        """Leave a mark, and say how many of its kind this order has left."""
        (self.folder / f"{what}.{self.number}.{uuid4().hex}").touch()
        return marks(self.folder, what).count(self.number)


def orders(folder, count):
    return [Order(number, folder) for number in range(count)]


def marks(folder, what="ran"):
    return sorted(int(path.name.split(".")[1]) for path in folder.glob(f"{what}.*"))


def where(state):
    return {"box": (os.getpid(), threading.get_ident())}


async def where_async(state):
    await asyncio.sleep(0)
    return where(state)


def echo(payload):
    return {"log": [str(payload)]}


def returns_box(state):
    return state.box


def jumps(state):
    return Command(update={"n": 1}, goto="c")


def first_is_last(order):
    if order.number == 0:
        wait_until(lambda: 3 in marks(order.folder))
    order.mark()
    return {"log": [str(order.number)]}


def counts_company(order):
    order.mark("in")
    time.sleep(0.05)
    company = len(marks(order.folder, "in")) - len(marks(order.folder, "out"))
    order.mark("out")
    return {"log": [str(company)]}


def describes_surroundings(state, ctx):
    config = get_config()
    get_stream_writer()("halfway")
    seen = ctx.run_id, ctx.thread_id, ctx.graph, config["configurable"]["user"], config["tags"]
    return {"box": (*seen, config["metadata"]["langgraph_node"])}


def spends(state):
    spend(10, cost_usd=0.25, model_name="small")


def spends_and_fails(state):
    spends(state)
    raise ConnectionError("dropped")


def spends_and_returns_a_lock(state):
    spends(state)
    return {"box": threading.Lock()}


def spends_for_ever(state):
    while True:
        spends(state)


def spends_in_a_graph(state):
    chain(spends).compile().invoke({})


def spends_when_told(order):
    order.mark()
    wait_until(lambda: marks(order.folder, "go"))
    spends(order)


def charges_by_hand(state, ctx):
    ctx.meter.charge_tokens(7)
    ctx.meter.charge_iteration(2)
    ctx.meter.credit_seconds(1000)


def reads_the_budget(state, ctx):
    meter = ctx.meter
    left = meter.budget.max_tokens - meter.tokens, meter.budget.max_iterations - meter.iterations
    return {"box": (*left, meter.remaining_seconds())}


def waits_for_another(order):
    order.mark()
    wait_until(lambda: len(marks(order.folder)) == 2)


def occupy_two_workers(executor, folder):
    """It returns only if both are up and idle."""
    for future in [executor.submit(waits_for_another, order) for order in orders(folder, 2)]:
        future.result()


def lingers(order):
    order.mark()
    for _ in range(10_000):
        time.sleep(0.01)


async def lingers_async(order):
    order.mark()
    await asyncio.sleep(100)


def first_fails(order):
    """Whichever order is the first to run."""
    try:
        (order.folder / "failed").touch(exist_ok=False)
    except FileExistsError:
        return naps(order)
    order.mark()
    raise ValueError("first")


def first_fails_and_the_rest_wait(order):
    result = first_fails(order)
    wait_until(lambda: marks(order.folder, "go"))
    return result


def naps(order):
    order.mark()
    time.sleep(0.2)
    return {"log": [str(order.number)]}


def fails_twice(order):
    if order.mark() < 3:
        spends_and_fails(order)
    return {"log": ["through"]}


def third_dies_once(order):
    if order.mark() == 1 and order.number == 3:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
    return {"log": [str(order.number)]}


def asks(state):
    return {"box": interrupt("may I?")}


class QuotaError(Exception):
    def __init__(self, account, *, connection=None):
        super().__init__(f"{account} is over its quota")
        self.account = account
        self.connection = connection


def exceeds_quota(state):
    try:
        {}["plan"]
    except KeyError as cause:
        raise QuotaError("acme", connection=threading.Lock() if state.n else None) from cause


class Brittle:
    """It can be pickled and copied, but not unpickled."""

    def __deepcopy__(self, memo):
        return self

    def __reduce__(self):
        return int, ("brittle",)


class Unsendable(Brittle):
    def __reduce__(self):
        raise TypeError("it holds a socket")


class BrittleError(Brittle, Exception):
    pass


def returns_brittle(state):
    return {"box": Brittle()}


def raises_brittle(state):
    raise BrittleError("in pieces")


def stops_iterating(state):
    next(iter(()))


class SlottedError(OSError):
    __slots__ = ("host",)

    def __init__(self, host):
        super().__init__(111, "refused")
        self.host = host


class UnsendableError(Unsendable, Exception):
    pass


ODD_ERRORS = {
    "unicode": lambda: UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid start byte"),
    "syntax": lambda: SyntaxError("bad", ("f.py", 3, 1, "x y")),
    "file": lambda: FileNotFoundError(2, "missing", "f.txt"),
    "import": lambda: ImportError("no", name="numpy"),
    "slots": lambda: SlottedError("db"),
    "group": lambda: ExceptionGroup("two", [KeyError("a"), QuotaError("b")]),
}


def raises_odd(state):
    raise ODD_ERRORS[state.box]()


def raises_from_unsendable(state):
    raise ValueError("outer") from UnsendableError("inner")


def greet(state, *, runtime):
    return {"box": runtime.context["name"]}


async def greet_async(state, ctx, runtime):
    return greet(state, runtime=runtime)


def greet_by_look_up(state):
    return greet(state, runtime=get_runtime())


def has_store(state, *, store):
    return {"box": store is not None}


def calls_a_model_and_a_graph(state):
    spend(5, model_name="near")
    chain(lambda inner: spend(7, model_name="far") and None).compile().invoke({})
    if state.n:
        raise ValueError("late")
    return {"box": get_current_span().get_span_context().span_id}
