"""Tells LangChain's callback handlers of the graph, its tasks and their branches, as LangGraph does."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from typing import Any, cast
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.callbacks.manager import ahandle_event, handle_event
from langchain_core.tracers.langchain import LangChainTracer
from langchain_core.utils.uuid import uuid7
from langgraph.constants import START, TAG_HIDDEN
from langgraph.types import Command

from grapharc._engines.direct.inherited_config import InheritedConfig, foreign_handlers
from grapharc._engines.direct.listener import Pending, TaskListener
from grapharc._engines.direct.scheduler import Scheduler
from grapharc._engines.direct.task import Task
from grapharc._execution.returned import Returned, returned_value
from grapharc._graph.branches import Branch
from grapharc._graph.routes import Route
from grapharc._langgraph.streams import as_each_sees_it, output_taps
from grapharc._state.isolation import detach, detach_fields
from grapharc._state.revalidation import whole_of
from grapharc._waits import Wait, Waits

_EVENTS = ("on_chain_start", "on_chain_end", "on_chain_error")


class ChainRun:
    """A task or a branch as the handlers know it."""

    __slots__ = ("id", "metadata", "output", "parent", "tags")

    def __init__(self, parent: "ChainRun | None", tags: list[str], metadata: dict[str, Any]) -> None:
        self.id: UUID = uuid7()
        self.parent = parent
        self.tags = tags
        self.metadata = metadata
        self.output: Any = None


class RunTree(TaskListener):
    def __init__(
        self,
        scheduler: Scheduler,
        inherited: InheritedConfig,
        manager: CallbackManager,
        streaming: Sequence[BaseCallbackHandler],
        given: Any,
        output: Callable[[], Any],
        *,
        is_async: bool,
    ) -> None:
        """The `streaming` handlers see what happens within the graph, but not the graph itself."""
        self._scheduler = scheduler
        self._inherited = inherited
        self._manager = manager
        self._given = given
        self._output = output
        self._id: UUID = inherited.config.get("run_id") or uuid7()
        self._inheritable = [*manager.inheritable_handlers, *streaming]
        self._graph_handlers = foreign_handlers(manager.handlers)
        self._handlers = foreign_handlers(self._inheritable)
        self._taps = output_taps(self._handlers) if is_async else []
        self.streams_outputs = bool(self._taps)
        self.needs_loop = is_async and bool(self._taps or any(map(_must_be_awaited, self._graph_handlers)))
        self.has_langsmith = any(isinstance(handler, LangChainTracer) for handler in self._handlers)
        self._has_started = False
        # What LangGraph calls a router that has no name.
        self._lambda_name = "Unnamed" if is_async else "RunnableCallable"

    def _send(self, handlers: list[BaseCallbackHandler], event: str, *args: Any, **details: Any) -> Pending:
        if not self.needs_loop:
            handle_event(handlers, event, "ignore_chain", *args, **details)
            return None
        sending = ahandle_event(handlers, event, "ignore_chain", *args, **details)
        # A run that is cancelled still has to end.
        return sending if event == "on_chain_start" else asyncio.shield(sending)

    def _graph_event(self, event: str, *args: Any, **details: Any) -> Wait:
        manager = self._manager

        def send() -> Pending:
            place = {"run_id": self._id, "parent_run_id": manager.parent_run_id, "tags": manager.tags}
            return self._send(self._graph_handlers, event, *args, **place, **details)

        async def awaitable() -> None:
            if sending := send():
                await sending

        return Wait(send, awaitable)

    def before_run(self) -> Wait:
        self._has_started, name = True, self._inherited.config.get("run_name", self._scheduler.plan.name)
        return self._graph_event(
            "on_chain_start", None, self._given, metadata=self._manager.metadata, name=name
        )

    def on_exit(self, error: BaseException | None) -> Waits[None]:
        if self._has_started and self._graph_handlers:
            yield (
                self._graph_event("on_chain_error", error)
                if error
                else self._graph_event("on_chain_end", self._output())
            )

    def on_task_start(self, task: Task) -> Pending:
        node = task.node
        if node.name == START and not node.branches:
            return None
        # A handler may look at the input after the node has edited it.
        task.unshared = False
        given = self._start_input() if node.name == START else whole_of(task.given)
        return self._start_under_graph(task, given)

    def _start_under_graph(self, task: Task, given: Any) -> Pending:
        tags = [f"graph:step:{self._scheduler.state.step}", *self._inherited_tags(task)]
        metadata = self._manager.inheritable_metadata | self._inherited.metadata_for(task, self._scheduler)
        return self._start(task, tags, metadata, task.node.name, given)

    def _start_input(self) -> Any:
        """A resume or a replay may have found it in its checkpoint."""
        if (
            not (self._given is None or isinstance(self._given, Command))
            or (stored := self._scheduler.state.input) is None
        ):
            return self._given
        update, routes = detach((returned_value(stored[0]), stored[1]))
        return [Command(update=update, goto=cast(Any, routes))] if routes else update

    def on_branch_start(self, task: Task, branch: Branch, place: int, values: dict[str, Any]) -> Pending:
        run, node = task.chain_run, task.node
        if type(task.update) is Returned and task.update.raised is not None:
            # A child's command has ended the task's run. LangGraph then routes in another of that name.
            ending = run and self._end(task, "on_chain_error", task.update.raised)
            if not branch.is_traced:
                return ending
            start = self._start_under_graph(task, branch.shown_input(task.update, values))
            return self._all([ending, start])
        if place == 0:
            run.output = self._output_of(task)
        if not branch.is_traced:
            return None
        # In LangGraph the body, its writes and each of its edges come first.
        step = (node.spec.body_steps if node.spec else 0) + 1 + len(set(node.edge_writes)) + place + 1
        name = self._lambda_name if branch.name == "condition" else branch.name
        return self._start(
            task,
            [f"seq:step:{step}", *self._inherited_tags(task)],
            run.metadata,
            name,
            branch.shown_input(task.update, values),
        )

    def _inherited_tags(self, task: Task) -> list[str]:
        tags = self._manager.inheritable_tags
        return [*tags, TAG_HIDDEN] if task.node.name == START else tags

    def _start(self, task: Task, tags: list[str], metadata: dict[str, Any], name: str, given: Any) -> Pending:
        run = task.chain_run = ChainRun(task.chain_run, tags, metadata)
        parent = self._id if run.parent is None else run.parent.id
        place = {"run_id": run.id, "parent_run_id": parent, "tags": tags, "name": name}
        if run.parent is None and (policy := _trace_policy(task)):
            groups = as_each_sees_it(self._handlers, given, policy.process_inputs)
            return self._all(
                self._send(group, "on_chain_start", None, seen, metadata=metadata.copy(), **place)
                for group, seen in groups
            )
        return self._send(self._handlers, "on_chain_start", None, given, metadata=metadata.copy(), **place)

    def _all(self, sendings: Iterable[Pending]) -> Pending:
        begun = list(sendings)
        return _in_turn(begun) if self.needs_loop else None

    def on_branch_end(self, task: Task, branch: Branch, routes: list[Route]) -> Pending:
        return self._end(task, "on_chain_end", branch.choices(routes)) if branch.is_traced else None

    def on_task_exit(self, task: Task, error: BaseException | None) -> Pending:
        if (run := task.chain_run) is None:
            return None
        if error is None and type(task.update) is Returned:
            error = task.update.raised
        if error is not None:
            depth = 1 if run.parent is None else 2
            return self._all(self._end(task, "on_chain_error", error) for _ in range(depth))
        output = run.output if task.node.branches else self._output_of(task)
        return self._tap_and_end(task, output) if self._taps else self._end(task, "on_chain_end", output)

    def _output_of(self, task: Task) -> Any:
        if task.node.name == START:
            return self._start_input()
        if task.node.spec is not None and task.node.spec.runner_class is not None:
            return self._scheduler.plan.schema.isolation.detach(returned_value(task.update))
        # The `messages` mode hands its messages to the reader.
        update = task.update and detach_fields(task.update)
        return Command(update=update, goto=list(task.routes)) if task.routes else update

    async def _tap_and_end(self, task: Task, output: Any) -> None:
        chunks = _once(output)
        for tap in self._taps:
            chunks = tap.tap_output_aiter(task.chain_run.id, chunks)
        async for _ in chunks:
            pass
        await _in_turn([self._end(task, "on_chain_end", output)])

    def _end(self, task: Task, event: str, value: Any) -> Pending:
        run = task.chain_run
        task.chain_run = run.parent
        parent = self._id if run.parent is None else run.parent.id
        place = {"run_id": run.id, "parent_run_id": parent, "tags": run.tags}
        if run.parent is None and event == "on_chain_end" and (policy := _trace_policy(task)):
            groups = as_each_sees_it(self._handlers, value, policy.process_outputs)
            return self._all(self._send(group, event, seen, **place) for group, seen in groups)
        return self._send(self._handlers, event, value, **place)

    def callbacks_within(self, task: Task, run: ChainRun) -> CallbackManager:
        """For the runs that a body or a branch starts."""
        tags = self._inherited_tags(task)
        return CallbackManager(
            self._inheritable.copy(),
            self._inheritable.copy(),
            run.id,
            tags=[*tags, "seq:step:1"] if run.parent is None and not task.has_outcome else tags.copy(),
            inheritable_tags=tags.copy(),
            metadata=run.metadata.copy(),
            inheritable_metadata=run.metadata.copy(),
        )


def _trace_policy(task: Task) -> Any:
    return task.node.spec and task.node.spec.trace_policy


def _must_be_awaited(handler: BaseCallbackHandler) -> bool:
    """LangChain gives a sync handler a thread, unless it says that it never blocks."""
    return not handler.run_inline or any(
        inspect.iscoroutinefunction(getattr(handler, event)) for event in _EVENTS
    )


async def _in_turn(sendings: list[Awaitable[None] | None]) -> None:
    for sending in filter(None, sendings):
        await sending


async def _once(value: Any) -> AsyncIterator[Any]:
    yield value
