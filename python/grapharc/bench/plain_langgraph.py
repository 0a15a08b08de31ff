"""Builds a workload's graph on LangGraph alone: no copies, write checks, budgets or traces."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from uuid import uuid4

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import StateGraph
from langgraph.types import Send
from pydantic import BaseModel

from grapharc.bench.workloads import Node


class PlainBuilder:
    def __init__(self, schema: type[BaseModel], *, name: str) -> None:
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
        graph = self._graph.compile(checkpointer)
        if checkpointer is None:
            return graph

        # GraphARC starts a new thread for a run that names none.
        def on_a_thread(call: Callable[..., Any]) -> Callable[..., Any]:
            return lambda given, config=None: call(
                given, config or {"configurable": {"thread_id": uuid4().hex}}
            )

        return SimpleNamespace(
            invoke=on_a_thread(graph.invoke),
            ainvoke=on_a_thread(graph.ainvoke),
            astream=graph.astream,
            inner=graph,
        )
