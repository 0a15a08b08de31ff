"""Builds a workload's graph on LangGraph alone: no copies, write checks, budgets or traces."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import StateGraph
from langgraph.types import Send
from pydantic import BaseModel

from grapharc.bench.workloads import Node

# Is given a `StateGraph` and its checkpointer.
Compile = Callable[[Any, Any], Any]


class PlainBuilder:
    def __init__(self, schema: type[BaseModel], *, name: str, compile: Compile = StateGraph.compile) -> None:
        self._compile = compile
        self._graph: Any = StateGraph(schema)
        self.add_edge = self._graph.add_edge
        self.add_conditional_edge = self._graph.add_conditional_edges

    def add_node(
        self, name: str, node: Node, *, writes: set[str], input_schema: type[BaseModel] | None = None
    ) -> None:
        self._graph.add_node(name, node, input_schema=input_schema)

    def add_fanout_edge(self, source: str, dispatcher: Callable[[Any], list[tuple[str, Any]]]) -> None:
        self._graph.add_conditional_edges(source, lambda state: [Send(*task) for task in dispatcher(state)])

    def compile(self, checkpointer: BaseCheckpointSaver[Any] | None = None) -> Any:
        graph = self._compile(self._graph, checkpointer)
        return graph if checkpointer is None else _OnAThread(graph)


class _OnAThread:
    """GraphARC starts a new thread for a run that names none."""

    def __init__(self, graph: Any) -> None:
        self.inner = graph
        self.astream = graph.astream

    @property
    def last_run(self) -> Any:
        return self.inner.last_run

    def invoke(self, given: Any, config: Any = None) -> Any:
        return self.inner.invoke(given, config or _new_thread())

    def ainvoke(self, given: Any, config: Any = None) -> Any:
        return self.inner.ainvoke(given, config or _new_thread())


def _new_thread() -> dict[str, Any]:
    return {"configurable": {"thread_id": uuid4().hex}}
