"""A node of a `StateGraph`. It has the contract of any node, but its result is read by LangGraph's rules."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from langgraph.config import get_config
from langgraph.constants import END
from langgraph.errors import ParentCommand
from langgraph.types import Command, Send

from grapharc._execution.handler import trace_goto
from grapharc._execution.node import Node, Outcome
from grapharc._execution.returned import Returned
from grapharc._execution.run import Run
from grapharc._execution.spans import NodeSpan
from grapharc._graph.nodes import GraphNode
from grapharc._graph.routes import Route
from grapharc._langgraph.checkpoints import Write
from grapharc._langgraph.config import CheckedWrites, send_writes
from grapharc._langgraph.pregel import ROOT, addresses, commands_in, parent_namespace, writes_in
from grapharc._state.fields import Stored
from grapharc._state.schema import StateSchema
from grapharc.observe._values import SERIES_KEY

_logger = logging.getLogger("langgraph")


class _FromChild(NamedTuple):
    command: Command[Any]
    raised: ParentCommand


class StateGraphNode(Node):
    """On the direct engine."""

    def __init__(self, node: GraphNode, schema: StateSchema) -> None:
        super().__init__(node, schema)
        self._keys = schema.view.channels.keys()
        self._is_plain = node.writes is None and not schema.isolation.copies

    def _on_raised(self, run: Run, span: NodeSpan | None, error: BaseException) -> Any:
        if not isinstance(error, ParentCommand):
            return super()._on_raised(run, span, error)
        command, namespace = error.args[0], _own_namespace()
        if addresses(command, namespace, self.name):
            return _FromChild(replace(command, graph=None), error)
        if command.graph == Command.PARENT:
            error.args = (replace(command, graph=parent_namespace(namespace)),)
        if span:
            span.end("end")
        return None

    def _interpret(self, run: Run, returned: Any, stored: Stored) -> Outcome:
        if type(returned) is dict and self._is_plain and returned.keys() <= self._keys:
            return returned.copy(), ()
        raised = None
        if type(returned) is _FromChild:
            returned, raised = returned
        returned = self._own(returned, stored)
        update = Returned(as_traced(writes_in(returned, self._keys)), returned)
        update.raised = raised
        return update, known_routes(_routes_in(returned), run.destinations.names)

    def _own(self, returned: Any, stored: Stored) -> Any:
        """What the node has returned, once it is checked and copied as far as the graph asks for that."""
        if self.writes is not None:
            returned = self._checked(returned, stored)
        if not self._schema.isolation.copies:
            return returned
        for write in writes_in(returned, self._keys):
            self._schema.name_messages(dict([write]))
        return (
            self._schema.storable(returned)
            if type(returned) is dict
            else self._schema.isolation.detach(returned)
        )

    def _checked(self, returned: Any, stored: Stored) -> Any:
        if isinstance(returned, list | tuple) and commands_in(returned):
            return [self._checked(item, stored) for item in returned]
        if not (writes := writes_in(returned, None)):
            return returned
        checked = [
            (name, self._schema.checked({name: value}, self.who, self.writes, stored)[name])
            for name, value in writes
        ]
        update = dict(checked) if len(dict(checked)) == len(checked) else checked
        return replace(returned, update=update) if isinstance(returned, Command) else update

    def _hand_over(self, returned: object, update: dict[str, Any] | None) -> dict[str, Any] | None:
        if type(update) is Returned:
            for command in commands_in(update.value):
                if command.graph == Command.PARENT:
                    raise ParentCommand(replace(command, graph=parent_namespace(_own_namespace())))
            if len(writes := writes_in(update.value, self._keys)) > len(update):
                # An update has one write for a field, and their order has to stay.
                update.clear()
                send_writes(CheckedWrites(writes))
        if update:
            self._schema.name_messages(update)
        return update


class FallbackNode(StateGraphNode):
    """On LangGraph, which reads what it returns, and sees to its retries and its timeout."""

    def __init__(self, node: GraphNode, schema: StateSchema) -> None:
        super().__init__(node, schema)
        self._timeout = None
        self._is_handler = node.handles_with is not None

    def _on_raised(self, run: Run, span: NodeSpan | None, error: BaseException) -> None:
        if not isinstance(error, ParentCommand):
            super()._on_raised(run, span, error)
        elif span:
            span.end("end")

    def _interpret(self, run: Run, returned: Any, stored: Stored) -> Outcome:
        if self._is_handler:
            trace_goto(run, _routes_in(returned))
        if list(self._keys) == [ROOT]:
            return Returned({ROOT: returned}.items(), self._schema.isolation.detach(returned)), ()
        returned = self._own(returned, stored)
        return Returned(as_traced(writes_in(returned, self._keys)), returned), ()

    def _hand_over(self, returned: object, update: dict[str, Any] | None) -> dict[str, Any] | None:
        return update


def _own_namespace() -> str:
    namespace: str = get_config()["configurable"]["checkpoint_ns"]
    return namespace


def as_traced(writes: list[Write]) -> Iterable[Write]:
    by_field: dict[str, list[Any]] = {}
    for name, value in writes:
        by_field.setdefault(name, []).append(value)
    return (
        (name, values[0] if len(values) == 1 else {SERIES_KEY: values}) for name, values in by_field.items()
    )


def _routes_in(returned: object) -> list[Any]:
    if isinstance(returned, Send):
        return [returned]
    return [
        route
        for command in commands_in(returned)
        if command.graph != Command.PARENT
        for route in ([command.goto] if isinstance(command.goto, str | Send) else command.goto)
        if isinstance(route, str | Send)
    ]


def known_routes(routes: Sequence[Any], nodes: Collection[str]) -> list[Route]:
    """LangGraph passes over a route to a node that it does not have."""
    known: list[Route] = []
    for route in routes:
        name = route.node if isinstance(route, Send) else format(route)
        if name in nodes:
            known.append(route if isinstance(route, Send) else name)
        elif name != END:
            _logger.warning("Ignoring a route to the unknown node %r", name)
    return known
