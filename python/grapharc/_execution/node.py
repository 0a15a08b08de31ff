"""One execution of a node: copy, admit, run, check, record. Sync and async differ only in the call."""

import operator
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from functools import reduce
from time import perf_counter
from typing import Any, Protocol, cast

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphInterrupt, InvalidUpdateError, ParentCommand
from langgraph.types import Command

from grapharc._core import validate_writes
from grapharc._errors import (
    BudgetExceeded,
    StateTypeError,
    WritePermissionError,
    describe,
    safe_repr,
)
from grapharc._execution.run import Run
from grapharc._execution.run_trace import ABANDONED
from grapharc._execution.spans import NodeSpan
from grapharc._execution.write_series import WriteSeries
from grapharc._graph.bodies import Body
from grapharc._graph.nodes import GraphNode
from grapharc._graph.routes import Route
from grapharc._langgraph.config import CheckedWrites, send_writes
from grapharc._limits.budget import UsageScope, current_scope
from grapharc._limits.cancellation import TaskSkipped
from grapharc._limits.deadline import Deadline, TaskDeadline, TaskDeadlines, ThreadDeadline
from grapharc._limits.timeout import Timeout
from grapharc._state.fields import MessagesField, ReducedField, Stored
from grapharc._state.reducers import EMPTY
from grapharc._state.schema import StateSchema
from grapharc._stopwatch import timed

# A node's checked writes, which nothing else refers to, and where it routed besides its edges.
Outcome = tuple[dict[str, Any] | None, Sequence[Route]]


class NodeRunner(Protocol):
    """What an engine calls, in a `contextvars` context of the task's own.

    An input that is proven `unshared` is as good as a copy, and may be handed over itself.
    """

    def call(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome: ...

    def acall(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Awaitable[Outcome]: ...


def checked_pushes(
    node: GraphNode, schema: StateSchema, stored: Stored, pushes: Sequence[tuple[str, Any]]
) -> Sequence[tuple[str, Any]]:
    """The writes to fields that a body makes through LangGraph's config, as `push_message` does."""
    if isinstance(pushes, CheckedWrites):
        return pushes
    return [
        (name, schema.storable(schema.checked({name: value}, node.who, node.writes, stored))[name])
        for name, value in pushes
        if not name.startswith("__")
    ]


class Node:
    def __init__(self, node: GraphNode, schema: StateSchema, handler: Body | None = None) -> None:
        """A `handler` takes the body's place. It is checked and traced alike, but costs no iteration."""
        body = handler or node.body
        self.name = node.name
        self.who = node.who
        self.writes = node.writes
        self._fn: Any = body.call
        self._afn: Any = body.acall
        self._is_subgraph = body.is_subgraph
        self._is_runnable = body.is_runnable
        self._takes_context = body.takes_context
        self._reads = None if handler else node.reads
        self._timeout = None if handler else node.timeout
        self._costs_an_iteration = handler is None
        self._schema = schema
        self._shapes = schema.shapes_of(node.writes)
        self._must_copy_writes = schema.must_copy(node.writes)

    def call(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        span, own = self._begin(run, given, unshared)
        try:
            fn = self._timed(self._fn) if run.is_profiled else self._fn
            if run.timed or self._timeout is not None:
                around = ThreadDeadline(self._deadline(run)).around
                returned = around(fn, own, run.ctx) if self._takes_context else around(fn, own)
            else:
                returned = fn(own, run.ctx) if self._takes_context else fn(own)
        except BaseException as error:
            if (returned := self._on_raised(run, span, error)) is None:
                raise
        if not unshared:
            run.copies.take_back(own)
        return self._finish(run, span, returned, stored)

    async def acall(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        span, own = self._begin(run, given, unshared)
        del given
        try:
            fn = self._timed(self._afn) if run.is_profiled else self._afn
            if run.timed or self._timeout is not None:
                with self._task_deadline(run):
                    returned = await (fn(own, run.ctx) if self._takes_context else fn(own))
            else:
                returned = await (fn(own, run.ctx) if self._takes_context else fn(own))
        except BaseException as error:
            if (returned := self._on_raised(run, span, error)) is None:
                raise
        if not unshared:
            run.copies.take_back(own)
        return self._finish(run, span, returned, stored)

    def _timed(self, fn: Any) -> Any:
        """A subgraph's own nodes are the bodies, and not the run around them."""
        return fn if self._is_subgraph else timed("bodies", fn)

    def _deadline(self, run: Run) -> Deadline:
        if self._timeout is None:
            return Deadline(run.meter, self.who)
        return Timeout(run.meter, self.name, self._timeout)

    def _task_deadline(self, run: Run) -> TaskDeadline:
        deadline = self._deadline(run)
        shared = run.task_deadlines if self._timeout is None else None
        return TaskDeadline(shared or TaskDeadlines(deadline), deadline)

    def _begin(self, run: Run, given: Any, unshared: bool) -> tuple[NodeSpan | None, Any]:
        if run.holder is not None and (lost := run.holder.reason_to_stop()):
            run.stop(lost)
            raise TaskSkipped
        step = run.ctx.next_step()
        try:
            own = given if unshared else run.copies.lend(self.who, given, self._reads)
        except StateTypeError as error:
            run.trace_error(self.name, str(error), step)
            raise
        if self._costs_an_iteration and (reason := run.meter.claim_iteration()):
            run.trace_error(self.name, f"budget: {reason}", step)
            raise BudgetExceeded(reason)
        span = None if run.trace is None else NodeSpan(run.trace, run.handler, self.name, step)
        current_scope.set(span or UsageScope(run.meter, run.handler))
        return span, own

    def _on_raised(self, run: Run, span: NodeSpan | None, error: BaseException) -> Command[Any] | None:
        """Record the ending, unless `error` only carries a child graph's command for this graph."""
        if isinstance(error, ParentCommand):
            return replace(error.args[0], graph=None)
        if (
            run.holder is not None
            and isinstance(error, GraphInterrupt)
            and not isinstance(error, TaskSkipped)
        ):
            run.holder.note_pause(error.args[0])
        if span and isinstance(error, TaskSkipped):
            span.end("error", error=ABANDONED)
        elif span and isinstance(error, GraphInterrupt):
            span.pause(error)
        elif span:
            span.end("error", error=safe_repr(error))
        return None

    def _finish(self, run: Run, span: NodeSpan | None, returned: object, stored: Stored) -> Outcome:
        if run.holder is not None and run.holder.is_evicted:
            self._on_raised(run, span, skipped := TaskSkipped())
            raise skipped
        left = perf_counter() if span else 0
        try:
            update, routes = self._interpret(run, returned, stored)
        except BaseException as error:
            if span:
                span.end("error", None, left, error=describe(error))
            raise
        if reason := run.meter.tokens_exceeded():
            if span:
                span.end("error", None, left, error=f"budget: {reason}")
            raise BudgetExceeded(reason)
        if span:
            span.end("end", update, left)
        return self._hand_over(returned, update), routes

    def _interpret(self, run: Run, returned: object, stored: Stored) -> Outcome:
        """The checked update as the trace shows it, and the routes."""
        if (update := validate_writes(returned, self._shapes)) is not None:
            return update, ()
        if isinstance(returned, dict):
            return self._schema.checked(returned, self.who, self.writes, stored), ()
        return self._check_command(run, returned, stored)

    def _hand_over(self, returned: object, update: dict[str, Any] | None) -> dict[str, Any] | None:
        """The update as it is stored."""
        if type(returned) is WriteSeries:
            return returned.send(self._schema)
        return self._schema.storable(update) if update and self._must_copy_writes else update

    def _check_command(self, run: Run, returned: object, stored: Stored) -> Outcome:
        who = self.who
        if returned is None:
            return None, ()
        if type(returned) is WriteSeries:
            return returned.check(self._schema, who, self.writes, stored), ()
        if not isinstance(returned, Command):
            if isinstance(returned, list) and self._is_from_tools(returned):
                return self._check_tool_results(run, returned, stored)
            kind = type(returned).__name__
            raise WritePermissionError(f"{who} must return a dict update or None, or a Command; got {kind}")
        if returned.graph is not None:
            raise WritePermissionError(f"{who} may return a Command for the current graph only")
        if not isinstance(returned.update, dict | None):
            kind = type(returned.update).__name__
            raise WritePermissionError(f"{who} returned a Command whose update requires a dict; got {kind}")
        update = returned.update
        update = None if update is None else self._schema.checked(update, who, self.writes, stored)
        return update, run.destinations.check_goto(returned.goto, who)

    def _is_from_tools(self, results: list[Any]) -> bool:
        """A `ToolNode` returns a list, with an item for each call, if one of its tools gave a `Command`."""
        return any(isinstance(result, Command) for result in results) and (
            self._is_runnable or any(map(_answers_a_tool_call, results))
        )

    def _check_tool_results(self, run: Run, results: list[Any], stored: Stored) -> Outcome:
        writes: dict[str, list[Any]] = {}
        unchecked: dict[str, list[Any]] = {}
        routes: list[Route] = []
        for result in results:
            command = result if isinstance(result, Command) else Command(update=result)
            checked, goto = self._check_command(run, command, stored)
            routes += goto
            for name, value in (checked or {}).items():
                writes.setdefault(name, []).append(value)
                unchecked.setdefault(name, []).append(cast(Any, command.update)[name])

        update = {name: self._as_one_write(name, values) for name, values in writes.items()}
        # An update has one write for a field, so any others go ahead of it, and are checked on their way.
        apart = [name for name, value in update.items() if value is EMPTY]
        # A node that is about to fail for its spend must leave nothing behind.
        if apart and not run.meter.tokens_exceeded():
            send_writes([(name, value) for name in apart for value in unchecked[name][:-1]])
        return update | {name: writes[name][-1] for name in apart}, routes

    def _as_one_write(self, name: str, writes: list[Any]) -> Any:
        """A write with the effect of all `writes`, or `EMPTY` if their reducer is not known to have one."""
        if len(writes) == 1:
            return writes[0]
        if not isinstance(field := self._schema.fields[name], ReducedField):
            raise InvalidUpdateError(f"several tools of {self.who} wrote {name!r}, which has no reducer")
        join = operator.add if isinstance(field, MessagesField) else field.reducer
        kind = type(writes[0])
        is_associative = join in (operator.add, operator.or_) and kind in (list, tuple, dict, set, str, int)
        return reduce(join, writes) if is_associative and all(type(one) is kind for one in writes) else EMPTY


def _answers_a_tool_call(result: object) -> bool:
    update = result.update if isinstance(result, Command) else result
    return isinstance(update, dict) and any(
        isinstance(item, ToolMessage) or (isinstance(item, dict) and "tool_call_id" in item)
        for value in update.values()
        if isinstance(value, list | tuple)
        for item in value
    )
