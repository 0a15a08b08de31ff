"""An error handler at work."""

from collections.abc import Iterable

from langgraph.constants import END

from grapharc._execution.node import Node, Outcome
from grapharc._execution.run import Run
from grapharc._execution.spans import NodeSpan
from grapharc._graph.routes import Route, as_send
from grapharc._limits.budget import current_scope
from grapharc._state.fields import Stored


class Handler(Node):
    def _interpret(self, run: Run, returned: object, stored: Stored) -> Outcome:
        update, routes = super()._interpret(run, returned, stored)
        trace_goto(run, routes)
        return update, routes


def trace_goto(run: Run, routes: Iterable[Route]) -> None:
    """Put a handler's routes on its ending. A drawing would otherwise take their targets for workers."""
    if isinstance(span := current_scope.get(), NodeSpan) and span.trace is run.trace:
        targets = (route if isinstance(route, str) else as_send(route).node for route in routes)
        span.goto = [name if name == END else span.trace.label(name) for name in targets]
