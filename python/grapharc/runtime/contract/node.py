"""One execution of a node: copy, admit, run, check, record. Sync and async differ only in the call."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any

from langgraph.errors import GraphInterrupt, ParentCommand
from langgraph.types import Command

from grapharc.runtime.callables import is_async, takes_two_arguments
from grapharc.runtime.contract.fields import Stored
from grapharc.runtime.contract.routes import Route
from grapharc.runtime.contract.run import Execution, Run
from grapharc.runtime.contract.schema import StateSchema
from grapharc.runtime.contract.views import View
from grapharc.runtime.deadline import Deadline, TaskDeadline, ThreadDeadline
from grapharc.runtime.errors import (
    BudgetExceeded,
    GraphRoutingError,
    StateTypeError,
    WritePermissionError,
    safe_repr,
)
from grapharc.runtime.meter import Scope, current_scope

# A node's checked writes, which nothing else refers to, and where it routed besides its edges.
Outcome = tuple[dict[str, Any] | None, Sequence[Route]]

CONTRACT_ERRORS = (WritePermissionError, StateTypeError, GraphRoutingError)


class Node:
    def __init__(
        self,
        name: str,
        fn: Callable[..., Any],
        *,
        schema: StateSchema,
        writes: frozenset[str],
        input_schema: Any,
        view: View,
    ) -> None:
        self.name = name
        self.writes = writes
        self.input_schema = input_schema
        self.view = view
        self.is_async = is_async(fn)
        self._fn = fn
        self._takes_context = takes_two_arguments(fn)
        self._schema = schema
        self._must_copy_writes = not all(schema.fields[field].is_flat for field in writes)
        self.who = f"node {name!r}"

    def call(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        """Execute the node, in a `contextvars` context of its own that the engine provides.

        An input that is proven `unshared` is as good as a copy, and is handed over itself.
        """
        execution, own = self._begin(run, given, unshared)
        try:
            if run.timed:
                with ThreadDeadline(Deadline(run.meter, self.who)):
                    returned = self._fn(own, run.ctx) if self._takes_context else self._fn(own)
            else:
                returned = self._fn(own, run.ctx) if self._takes_context else self._fn(own)
        except BaseException as error:
            if (returned := self._on_raised(execution, error)) is None:
                raise
        if not unshared:
            run.copies.take_back(own)
        return self._finish(run, execution, returned, stored)

    async def acall(self, run: Run, given: Any, stored: Stored, unshared: bool = False) -> Outcome:
        execution, own = self._begin(run, given, unshared)
        del given
        try:
            if run.task_deadlines is not None:
                with TaskDeadline(run.task_deadlines, self.who):
                    returned = await (self._fn(own, run.ctx) if self._takes_context else self._fn(own))
            else:
                returned = await (self._fn(own, run.ctx) if self._takes_context else self._fn(own))
        except BaseException as error:
            if (returned := self._on_raised(execution, error)) is None:
                raise
        if not unshared:
            run.copies.take_back(own)
        return self._finish(run, execution, returned, stored)

    def check_pushed(self, stored: Stored, name: str, value: Any) -> Any:
        """A write that the body makes through LangGraph's config, as `push_message` does."""
        return self._schema.storable(self._schema.checked({name: value}, self.who, self.writes, stored))[name]

    def _begin(self, run: Run, given: Any, unshared: bool) -> tuple[Execution | None, Any]:
        step = run.ctx.next_step()
        try:
            own = given if unshared else run.copies.lend(self.who, given)
        except StateTypeError as error:
            run.emit(self.name, "error", step, error=str(error))
            raise
        if reason := run.meter.claim_iteration():
            run.emit(self.name, "error", step, error=f"budget: {reason}")
            raise BudgetExceeded(reason)
        execution = None if run.trace is None else Execution(run, self.name, step)
        current_scope.set(execution or Scope(run.meter, run.handler))
        return execution, own

    def _on_raised(self, execution: Execution | None, error: BaseException) -> Command[Any] | None:
        """Record the ending, unless `error` only carries a child graph's command for this graph."""
        if isinstance(error, ParentCommand):
            return replace(error.args[0], graph=None)
        if execution and isinstance(error, GraphInterrupt):
            execution.end("interrupt")
        elif execution:
            execution.end("error", error=safe_repr(error))
        return None

    def _finish(self, run: Run, execution: Execution | None, returned: object, stored: Stored) -> Outcome:
        left = perf_counter() if execution else 0
        routes: Sequence[Route] = ()
        try:
            if isinstance(returned, dict):
                update: dict[str, Any] | None = self._schema.checked(returned, self.who, self.writes, stored)
            else:
                update, routes = self._check_command(run, returned, stored)
        except BaseException as error:
            if execution:
                execution.end("error", None, left, error=describe(error))
            raise
        if reason := run.meter.tokens_exceeded():
            if execution:
                execution.end("error", None, left, error=f"budget: {reason}")
            raise BudgetExceeded(reason)
        if execution:
            execution.end("end", update, left)
        return self._schema.storable(update) if update and self._must_copy_writes else update, routes

    def _check_command(self, run: Run, returned: object, stored: Stored) -> Outcome:
        who = self.who
        if returned is None:
            return None, ()
        if not isinstance(returned, Command):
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


def describe(error: BaseException) -> str:
    """An error as the trace gives it. The contract's own messages need no class name."""
    return str(error) if isinstance(error, CONTRACT_ERRORS) else safe_repr(error)
