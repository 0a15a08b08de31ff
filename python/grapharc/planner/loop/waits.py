"""Everything that a round waits for, in a blocking and an awaitable form."""

import asyncio
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, Protocol, TypeVar, runtime_checkable

from grapharc._api.compiled import CompiledGraphARC
from grapharc._callables import is_async, parameters
from grapharc._execution.context import RunContext
from grapharc._names import public_module
from grapharc._waits import Wait
from grapharc.planner.admission import AdmissionResult
from grapharc.planner.execute import run_graph, run_to_end
from grapharc.planner.proposal import PlanningOutcome, Subgraph

_T = TypeVar("_T")


@public_module("grapharc.planner.loop")
@runtime_checkable
class Planner(Protocol):
    """What a loop needs of a planner. `arun` prefers an `apropose` with the same parameters."""

    def propose(self, task: str, ctx: RunContext | None = None, *, feedback: str = "") -> PlanningOutcome:
        """Propose a graph for `task`. `feedback` says why earlier ones were refused."""


def for_call(function: Callable[..., Any], *args: Any, **keywords: Any) -> Wait:
    """A call to a function of either kind."""
    call = partial(function, *args, **keywords)
    if is_async(function):
        return Wait(partial(run_to_end, call), call)
    return Wait(call, partial(_in_own_thread, call))


def for_proposal(planner: Planner, task: str, ctx: RunContext, feedback: str) -> Wait:
    wait = for_call(planner.propose, task, ctx, feedback=feedback)
    if apropose := _async_twin(planner):
        return Wait(wait.blocking, partial(apropose, task, ctx, feedback=feedback))
    return wait


def for_approval(
    approval: Callable[..., Any],
    proposal: Subgraph,
    verdict: AdmissionResult,
    should_stop: Callable[[], bool],
) -> Wait:
    takes_should_stop = any(
        parameter.kind is inspect.Parameter.VAR_KEYWORD or parameter.name == "should_stop"
        for parameter in parameters(approval)
    )
    if takes_should_stop:
        return for_call(approval, proposal, verdict, should_stop=should_stop)
    return for_call(approval, proposal, verdict)


def for_graph(compiled: CompiledGraphARC, input: Any, **options: Any) -> Wait:
    return Wait(partial(run_graph, compiled, input, **options), partial(compiled.ainvoke, input, **options))


def _async_twin(planner: Any) -> Any:
    """The planner's `apropose`, unless the instance or a subclass has since replaced `propose`."""
    for owner in (planner, *type(planner).__mro__):
        defined = getattr(owner, "__dict__", ())
        if "apropose" in defined:
            return planner.apropose
        if "propose" in defined:
            break
    return None


async def _in_own_thread(call: Callable[[], _T]) -> _T:
    # A few runs that wait for a person would fill the event loop's shared pool.
    thread = ThreadPoolExecutor(1, thread_name_prefix="grapharc-wait")
    try:
        return await asyncio.wrap_future(thread.submit(copy_context().run, call))
    finally:
        thread.shutdown(wait=False)
