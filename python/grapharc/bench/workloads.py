"""The graphs that are timed. They use only the API of 0.1.7, so that both products run the same code."""

import asyncio
import inspect
import json
import operator
from collections import Counter, deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage
from langgraph.graph import END, START
from langgraph.graph.message import add_messages
from pydantic import BaseModel, Field

from grapharc import Budget, GraphARC, GraphARCState
from grapharc.bench.storage import RunAsync, Storage, Thread, in_sqlite
from grapharc.observe.trace import TraceRecorder

CONCURRENT_RUNS = 500
PIPELINE_NODES = 5

Node = Callable[[Any], Any]


@dataclass(frozen=True)
class Setting:
    scratch: Path
    # Runs a coroutine on the event loop under test. Without it, nodes are sync.
    run_async: RunAsync | None = None
    builder: Callable[..., Any] = GraphARC
    # Closed once the workload is done with.
    resources: ExitStack = field(default_factory=ExitStack)
    open_storage: Callable[[Path, ExitStack, Any], Storage] = in_sqlite

    def database(self) -> Storage:
        return self.open_storage(self.scratch, self.resources, self.run_async)


Stored = Callable[[Setting], Storage]


@dataclass(frozen=True)
class Job:
    """`run` is timed. `check` then says whether its result is right."""

    run: Callable[[], Any]
    check: Callable[[Any], bool]
    graph: Any = None


class Line(BaseModel):
    text: str
    score: float


class Section(BaseModel):
    title: str
    lines: list[Line]


class Document(BaseModel):
    id: int
    sections: list[Section]


class Record(BaseModel):
    fields: dict[str, Any]


class Batch(GraphARCState):
    results: Annotated[list[int], operator.add] = []


class Records(Batch):
    items: list[dict[str, Any]] = []


class Documents(Batch):
    items: list[Document] = []


class Turns(GraphARCState):
    turns: int = 0


class Chat(Turns):
    messages: Annotated[list[AnyMessage], add_messages] = []


class ChatWithDeque(Chat):
    recent: deque[int] = Field(default_factory=deque)


def nested_dict(number: int) -> dict[str, Any]:
    return {
        "id": number,
        "name": f"item {number}",
        "tags": ["a", "b"],
        "meta": {"score": 0.5, "path": [1, 2, 3]},
    }


def document(number: int) -> Document:
    """A tree of 100 models."""
    sections = [
        Section(title=f"section {s}", lines=[Line(text=f"line {n}", score=n / 10) for n in range(10)])
        for s in range(9)
    ]
    return Document(id=number, sections=sections)


def messages(count: int) -> list[AnyMessage]:
    return [(AIMessage if n % 2 else HumanMessage)(f"message number {n}", id=str(n)) for n in range(count)]


def as_node(setting: Setting, work: Node, wait: float = 0) -> Node:
    """`work` as a node. An async node really suspends, as one that does I/O would."""

    async def suspending(state: Any) -> Any:
        await asyncio.sleep(wait)
        return work(state)

    return suspending if setting.run_async else work


def _job(setting: Setting, graph: Any, given: dict[str, Any], check: Callable[[Any], bool]) -> Job:
    if run_async := setting.run_async:
        return Job(lambda: run_async(graph.ainvoke(given)), check, graph)
    return Job(lambda: graph.invoke(given), check, graph)


def _stored_job(
    setting: Setting,
    builder: Any,
    given: dict[str, Any],
    check: Callable[[Any], bool],
    stored: Stored | None,
    checkpoints: int,
) -> Job:
    if stored is None:
        return _job(setting, builder.compile(), given, check)
    storage = stored(setting)

    def check_with_thread(result: Any) -> bool:
        threads = [
            Thread(count, {name: values[name] for name in result})
            for count, values in storage.drain().values()
        ]
        return threads == [Thread(checkpoints, result)] and check(result)

    return _job(setting, builder.compile(storage.saver), given, check_with_thread)


def _fan_out(
    setting: Setting,
    graph: Any,
    items: list[Any],
    *,
    schema: type[BaseModel],
    payload: Node,
    work: Node,
    stored: Stored | None = None,
    router: Node | None = None,
) -> Job:
    graph.add_node("plan", as_node(setting, lambda state: None), writes=set())
    graph.add_node("work", as_node(setting, work), writes={"results"}, input_schema=schema)
    graph.add_edge(START, "plan")
    graph.add_fanout_edge("plan", lambda state: [("work", payload(item)) for item in state.items])
    if router is None:
        graph.add_edge("work", END)
    else:
        graph.add_conditional_edge("work", router, {"done": END})
    expected = list(range(len(items)))
    # The input, the start, the plan and the workers have a checkpoint each.
    return _stored_job(
        setting, graph, {"items": items}, lambda result: result["results"] == expected, stored, 4
    )


def dict_fan_out(
    setting: Setting, workers: int, stored: Stored | None = None, router: Node | None = None, **options: Any
) -> Job:
    return _fan_out(
        setting,
        setting.builder(Records, name="fan-out", **options),
        [nested_dict(number) for number in range(workers)],
        schema=Record,
        payload=lambda item: Record(fields=item),
        work=lambda record: {"results": [record.fields["id"]]},
        stored=stored,
        router=router,
    )


def routed_fan_out(setting: Setting, workers: int) -> Job:
    def route(state: Records) -> str:
        return "done" if state.results else "no result"

    return dict_fan_out(setting, workers, router=route)


def traced_fan_out(setting: Setting, workers: int) -> Job:
    trace = setting.scratch / "trace.jsonl"
    job = dict_fan_out(setting, workers, trace=TraceRecorder(trace), budget=Budget(max_seconds=600))

    def check(result: Any) -> bool:
        events = map(json.loads, trace.read_bytes().splitlines())
        phases = Counter(event["phase"] for event in events if event["node"] == "work")
        # So that no round has a longer file to deal with than the first.
        trace.unlink()
        return job.check(result) and phases["start"] == phases["end"] == workers

    return Job(job.run, check, job.graph)


def model_fan_out(setting: Setting, workers: int) -> Job:
    return _fan_out(
        setting,
        setting.builder(Documents, name="fan-out"),
        [document(number) for number in range(workers)],
        schema=Document,
        payload=lambda item: item,
        work=lambda item: {"results": [item.id]},
    )


def _take_turn(state: Any) -> dict[str, Any]:
    return {"turns": state.turns + 1}


def _reply(state: Any) -> dict[str, Any]:
    return {"turns": state.turns + 1, "messages": [AIMessage(f"reply to {len(state.messages)}")]}


def _loop(setting: Setting, schema: type[BaseModel], node: Node, turns: int) -> Any:
    def route(state: Any) -> str:
        return "again" if state.turns < turns else "done"

    graph = setting.builder(schema, name="loop")
    graph.add_node("turn", node, writes=set(schema.model_fields))
    graph.add_edge(START, "turn")
    graph.add_conditional_edge("turn", route, {"again": "turn", "done": END})
    return graph


def tiny_loop(setting: Setting, turns: int, *, stored: Stored | None = None) -> Job:
    loop = _loop(setting, Turns, as_node(setting, _take_turn), turns)
    # The input and the start have a checkpoint each, as every turn does.
    return _stored_job(
        setting, loop, {"turns": 0}, lambda result: result == {"turns": turns}, stored, turns + 2
    )


def chat_loop(
    setting: Setting, turns: int, history: int, *, wait: float = 0, stored: Stored | None = None
) -> Job:
    def check(result: Any) -> bool:
        replies = [message.content for message in result["messages"][history:]]
        return replies == [f"reply to {history + turn}" for turn in range(turns)]

    loop = _loop(setting, Chat, as_node(setting, _reply, wait), turns)
    return _stored_job(setting, loop, {"messages": messages(history)}, check, stored, turns + 2)


def chat_loop_with_deque(setting: Setting, turns: int, history: int) -> Job:
    """The node reads both fields, so both are copied for it."""

    def reply(state: Any) -> dict[str, Any]:
        state.recent.append(state.turns)
        answer = AIMessage(f"reply to {len(state.messages)}")
        return {"turns": state.turns + 1, "messages": [answer], "recent": state.recent}

    def check(result: Any) -> bool:
        is_answered = result["messages"][-1].content == f"reply to {history + turns - 1}"
        return is_answered and list(result["recent"]) == list(range(turns))[-5:]

    graph = _loop(setting, ChatWithDeque, as_node(setting, reply), turns).compile()
    return _job(setting, graph, {"messages": messages(history), "recent": deque(maxlen=5)}, check)


def concurrent_runs(setting: Setting) -> Job:
    run_async = setting.run_async
    assert run_async, "concurrent runs need an event loop"
    names = [f"stage {number}" for number in range(PIPELINE_NODES)]
    builder = setting.builder(Turns, name="pipeline")
    for name in names:
        builder.add_node(name, as_node(setting, _take_turn), writes={"turns"})
    for source, target in pairwise([START, *names, END]):
        builder.add_edge(source, target)
    graph = builder.compile()

    async def run_all() -> list[Any]:
        return await asyncio.gather(*(graph.ainvoke({"turns": run}) for run in range(CONCURRENT_RUNS)))

    expected = [{"turns": run + PIPELINE_NODES} for run in range(CONCURRENT_RUNS)]
    return Job(lambda: run_async(run_all()), lambda results: results == expected, graph)


def planned_chain(setting: Setting, nodes: int) -> Job:
    """Admitting and building are timed along with the run."""
    # Imported here, so that the planner adds nothing to the other workloads' processes.
    from grapharc.harness.permissions import Decision
    from grapharc.planner.admission import AdmissionChecker, EdgePolicy, NodeRegistry, NodeSpec
    from grapharc.planner.materialize import Materializer
    from grapharc.planner.proposal import ProposedEdge, ProposedNode, Subgraph

    names = [f"step{number}" for number in range(nodes)]
    proposal = Subgraph(
        nodes=tuple(ProposedNode(name=name, kind="turn") for name in names),
        edges=tuple(ProposedEdge(source=one, target=other) for one, other in pairwise([START, *names, END])),
    )
    registry = NodeRegistry([NodeSpec(name="turn", factory=lambda build: _take_turn)])
    checker = AdmissionChecker(registry=registry, edge_policy=EdgePolicy(default=Decision.ALLOW))
    materializer = Materializer(registry=registry, state_schema=Turns, writes={"turn": {"turns"}})
    # Stands in for the graph, which each run builds anew.
    latest = SimpleNamespace(last_run=None)

    def run() -> Any:
        verdict = checker.check(proposal)
        graph = materializer.materialize(verdict, proposal)
        result = graph.invoke({"turns": 0})
        latest.last_run = graph.last_run
        return verdict.worst_case.iterations, result

    return Job(run, lambda outcome: outcome == (nodes, {"turns": nodes}), latest)


def strictly(workload: Callable[[Setting], Job]) -> Callable[[Setting], Job]:
    """`workload` on strict state. 0.1.7 has none, and runs it as it is."""

    def job(setting: Setting) -> Job:
        if "strict" in inspect.signature(setting.builder).parameters:
            setting = replace(setting, builder=partial(setting.builder, strict=True))
        return workload(setting)

    return job


WORKLOADS: dict[str, Callable[[Setting], Job]] = {
    "fan_out_200": partial(dict_fan_out, workers=200),
    "fan_out_traced": partial(traced_fan_out, workers=200),
    "fan_out_models": partial(model_fan_out, workers=200),
    "fan_out_1k": partial(dict_fan_out, workers=1000),
    "fan_out_10k": partial(dict_fan_out, workers=10_000),
    "fan_out_routed": partial(routed_fan_out, workers=5000),
    "tiny_loop": partial(tiny_loop, turns=1000),
    "chat_loop": partial(chat_loop, turns=50, history=1000),
    "chat_loop_deque": partial(chat_loop_with_deque, turns=50, history=1000),
    "concurrent_runs": concurrent_runs,
    "model_wait": partial(chat_loop, turns=5, history=20, wait=0.05),
    "chat_loop_sqlite": partial(chat_loop, turns=50, history=1000, stored=Setting.database),
    "tiny_loop_sqlite": partial(tiny_loop, turns=200, stored=Setting.database),
    "planned_chain": partial(planned_chain, nodes=5000),
}
WORKLOADS |= {
    f"{name}_strict": strictly(WORKLOADS[name]) for name in ("fan_out_200", "tiny_loop", "chat_loop")
}
