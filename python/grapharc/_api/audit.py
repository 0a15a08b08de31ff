"""What the trace says of a call itself: who made it, its input, its answers and its edits."""

from collections.abc import Iterator, Sequence
from functools import partial
from os import urandom
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.errors import InvalidUpdateError
from langgraph.types import Command, Send, StateUpdate

from grapharc._engines.base import RunOptions
from grapharc._execution.context import RunContext
from grapharc._execution.resumption import Resumption, names_questions
from grapharc._execution.run_trace import RunTrace
from grapharc._langgraph.config import answers_passed_down, namespace_of
from grapharc._langgraph.pregel import ROOT, commands_in, writes_in
from grapharc._limits.budget import Budget, BudgetMeter
from grapharc._savers.run_names import run_named_in
from grapharc._stategraph.node import as_traced
from grapharc.observe._audit import EDIT
from grapharc.observe.trace import TraceRecorder

# As this node, an update copies a checkpoint, and its values are the updates to apply to the copy.
FORK = "__copy__"

# The updates of each step.
Edits = Sequence[Sequence[StateUpdate]]


def checked_actor(actor: object) -> str | None:
    if actor is None or isinstance(actor, str):
        return actor
    raise TypeError(f"actor must be a string, such as a user's name; got {type(actor).__name__}")


def actor_of(keyword: object, config: RunnableConfig | None) -> str | None:
    """The keyword, or else the config's `actor`, unless a program keeps something other than text there."""
    if keyword is not None:
        return checked_actor(keyword)
    actor = (config.get("configurable") or {}).get("actor") if config else None
    return actor if isinstance(actor, str) else None


def trace_of_call(ctx: RunContext, recorder: TraceRecorder, options: RunOptions, given: Any) -> RunTrace:
    trace = RunTrace(ctx, recorder)
    trace.actor = actor_of(options.actor, options.config)
    if isinstance(given, Command):
        named, bare = (given.resume, None) if names_questions(given.resume) else ({}, given.resume)
        write_edit = partial(_write_command, trace, given) if given.update or given.goto else None
        trace.resumption = Resumption(named or {}, bare, write_edit, is_own=True)
    elif options.config:
        trace.resumption = inherited_resumption(options.config)
    return trace


def inherited_resumption(task: RunnableConfig | None) -> Resumption | None:
    """For a subgraph of the task with this config."""
    answers = answers_passed_down(task) if task else None
    return None if answers is None else Resumption(*answers, is_own=False)


def write_start(trace: RunTrace, given: Any, saved: CheckpointTuple | None) -> None:
    """`saved` is the checkpoint that the run goes on from. A run that resumes it has no input."""
    resumes = given is None or (isinstance(given, Command) and saved is not None)
    details = {
        "checkpoint_id": saved and saved.checkpoint["id"],
        "goto": None if resumes else _destinations(given),
    }
    trace.start_run(None if resumes else _delta(given), details)


def _write_command(trace: RunTrace, command: Command[Any]) -> None:
    details = {"actor": trace.actor, "goto": _destinations(command)}
    trace.emit("Command", EDIT, 0, _delta(command), details=details)


def write_edits(
    recorder: TraceRecorder, graph: str, run_id: str, actor: str | None, edits: Edits, made: RunnableConfig
) -> None:
    """Once they are stored. `made` is the address of their last checkpoint.

    An edit is no run. It takes no step and is attempt 0, so that the thread's next run counts on as before.
    """
    address = made["configurable"]
    ctx = RunContext(
        run_id=run_id,
        graph=graph,
        meter=BudgetMeter(Budget()),
        thread_id=str(address["thread_id"]),
        attempt=0,
    )
    trace = RunTrace(ctx, recorder)
    details = {
        "actor": actor,
        "checkpoint_id": address["checkpoint_id"],
        "checkpoint_ns": namespace_of(made) or None,
    }
    for values, as_node in _flattened([edit for step in edits for edit in step]):
        node = "update_state" if as_node is None else as_node
        trace.emit(node, EDIT, 0, _delta(values), details=details | {"goto": _destinations(values)})


def run_of_edit(saved: CheckpointTuple | None) -> str:
    """The run that wrote the checkpoint which is edited, or a new id if none is named."""
    return (saved and run_named_in(saved.metadata)) or urandom(6).hex()


def _flattened(edits: Sequence[Sequence[Any]]) -> Iterator[tuple[Any, str | None]]:
    for values, *rest in edits:
        as_node = rest[0] if rest else None
        if as_node == FORK and isinstance(values, list):
            yield None, FORK
            yield from _flattened(values)
        else:
            yield values, as_node


def _delta(given: Any) -> dict[str, Any]:
    """The writes in an input or an edit, in the form of a node's."""
    try:
        return dict(as_traced(writes_in(given, None)))
    except InvalidUpdateError:
        # The state of a `StateGraph` may be one value, and have no fields.
        return {ROOT: given}


def _destinations(given: Any) -> list[str] | None:
    routes = [
        route
        for command in commands_in(given)
        for route in (command.goto if isinstance(command.goto, list | tuple) else [command.goto])
    ]
    return [route.node if isinstance(route, Send) else format(route) for route in routes if route] or None
