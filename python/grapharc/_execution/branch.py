"""One call of a router or a dispatcher: it reads a copy of the state, under the run's deadline."""

from collections.abc import Mapping
from typing import Any

from grapharc._errors import StateTypeError
from grapharc._execution.run import Run
from grapharc._graph.branches import Branch
from grapharc._graph.routes import Route
from grapharc._limits.deadline import Deadline, TaskDeadline, ThreadDeadline
from grapharc._state.isolation import detach_fields
from grapharc._state.revalidation import Snapshot, StateReader
from grapharc._state.views import Reads
from grapharc._stopwatch import timed

# The reader of the class that a branch asked for, the values that it sees, and which of them it reads.
BranchInput = tuple[StateReader, dict[str, Any], Reads | None]


def call_branch(
    branch: Branch, run: Run, given: BranchInput | Snapshot, extras: Mapping[str, Any]
) -> list[Route]:
    span = None if run.trace is None else run.routing_span(run.trace, branch.source)
    try:
        state = _own_state(branch, run, given)
        fn = timed("bodies", branch.fn) if run.is_profiled else branch.fn
        if not run.timed:
            return branch.routes(run.destinations, fn(state, **extras))
        # A dispatcher may be a generator, whose body runs while its routes are read.
        guard = ThreadDeadline(Deadline(run.meter, branch.who))
        return guard.around(lambda: branch.routes(run.destinations, fn(state, **extras)))
    except BaseException as error:
        if span:
            span.fail(error)
        raise
    finally:
        if span:
            span.leave()


async def acall_branch(
    branch: Branch, run: Run, given: BranchInput | Snapshot, extras: Mapping[str, Any]
) -> list[Route]:
    span = None if run.trace is None else run.routing_span(run.trace, branch.source)
    try:
        state = _own_state(branch, run, given)
        fn = timed("bodies", branch.fn) if run.is_profiled else branch.fn
        if run.task_deadlines is None:
            return branch.routes(run.destinations, await fn(state, **extras))
        with TaskDeadline(run.task_deadlines, Deadline(run.meter, branch.who)):
            return branch.routes(run.destinations, await fn(state, **extras))
    except BaseException as error:
        if span:
            span.fail(error)
        raise
    finally:
        if span:
            span.leave()


def _own_state(branch: Branch, run: Run, given: BranchInput | Snapshot) -> Any:
    if isinstance(given, Snapshot):
        return run.isolation.detach(given.whole())
    reader, values, reads = given
    if not run.isolation.copies:
        return reader.view.build(values)
    snapshot = reader.snapshot(values, reads)
    try:
        own = run.copies.lend(branch.who, snapshot, reads)
    except StateTypeError:
        # Unlike a node, a branch gets a field that cannot be copied by reference.
        return reader.view.build(detach_fields(values))
    if branch.gives_its_copy_back:
        # Early, but nothing is reused while the branch still refers to it.
        run.copies.take_back(own)
    return own
