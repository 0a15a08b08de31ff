"""A user's program for `mypy --strict`, which also fails if a `type: ignore` here has nothing to hide."""

import operator
from concurrent.futures import Executor
from typing import Annotated, Literal, assert_type

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import RetryPolicy, StateSnapshot

from grapharc import (
    END,
    START,
    Budget,
    BudgetExceeded,
    Command,
    CompiledGraphARC,
    GraphARC,
    GraphARCState,
    RunContext,
    isolated,
)
from grapharc.observe.metrics import summarize
from grapharc.observe.trace import TraceRecorder
from grapharc.profiling import aprofile


class Review(GraphARCState):
    files: list[str]
    notes: Annotated[list[str], operator.add] = []


async def read(file: str, ctx: RunContext) -> dict[str, list[str]]:
    assert_type(ctx.meter.remaining_seconds(), float | None)
    return {"notes": [file]}


def judge(review: Review) -> Command[Literal["again"]]:
    return Command(update={"notes": ["judged"]}, goto="again")


def route(review: Review) -> Literal["more", "done"]:
    return "done" if review.notes else "more"


def build(trace: TraceRecorder, child: CompiledGraphARC, pool: Executor) -> CompiledGraphARC:
    graph = GraphARC(Review, name="review", strict=True, budget=Budget(max_tokens=10), trace=trace)
    graph.add_node("read", read, writes={"notes"}, input_schema=str, executor=pool, timeout=5)
    graph.add_node(
        "judge", judge, writes=["notes"], retry_policy=RetryPolicy(), error_handler=lambda *_: None
    )
    graph.add_subgraph("again", isolated(child), writes={"notes"}, output=lambda result: {"notes": []})
    graph.add_fanout_edge(START, lambda review: [("read", file) for file in review.files])
    graph.add_edge(["read"], "judge").add_conditional_edge("again", route, {"more": "judge", "done": END})
    return graph.compile(InMemorySaver(), engine="langgraph")


async def run(graph: CompiledGraphARC, trace: TraceRecorder) -> list[str]:
    try:
        notes: list[str] = (await graph.ainvoke(Review(files=["a"]), thread_id="t", run_id="r"))["notes"]
    except BudgetExceeded as stop:
        return [stop.reason]
    async for chunk in graph.astream(None, thread_id="t", stream_mode="values"):
        notes += chunk["notes"]
    assert_type(graph.get_state("t"), StateSnapshot)
    assert_type((await aprofile(graph, {"files": []})).fields, dict[str, float])
    if metrics := summarize(trace, "r"):
        assert_type(metrics.tokens, int)
    return notes


class Order(GraphARCState):
    total: int = 0


def pay(order: Order) -> None: ...


async def refund(order: Order, ctx: RunContext) -> None: ...


def states() -> None:
    orders, reviews = GraphARC(Order, name="orders"), GraphARC(Review, name="reviews")
    assert_type(orders.add_node("pay", pay, writes=()).add_node("refund", refund, writes=()), GraphARC[Order])
    orders.add_node("double", lambda order: {"total": 2 * order.total}, writes={"total"})
    reviews.add_node("pay", pay, writes=(), input_schema=Order)
    reviews.add_node("either", pay, writes=(), input_schema=Order | None)
    reviews.add_node("pay", pay, writes=())  # type: ignore[arg-type]
    reviews.add_node("refund", refund, writes=())  # type: ignore[arg-type]
    orders.add_node("both", lambda order, ctx: None, writes=())


def mistakes(graph: GraphARC) -> None:
    GraphARC(dict, name="g")  # type: ignore[type-var]
    Budget(max_token=1)  # type: ignore[call-arg]
    graph.add_node("read", read)  # type: ignore[call-overload]
    graph.compile(engine="fast")  # type: ignore[arg-type]
    graph.compile().invoke({}, thread_id=1)  # type: ignore[arg-type]
