"""Takes a task's writes from the graph's cache, or puts them there, in the form that LangGraph has."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langgraph.cache.base import BaseCache, FullKey
from langgraph.constants import END
from langgraph.types import CachePolicy

from grapharc._engines.direct.listener import Listener
from grapharc._engines.direct.plan import ExecutionPlan
from grapharc._engines.direct.storage.pending import split_writes
from grapharc._engines.direct.task import Task
from grapharc._execution.caching import detach_writes, record_hit
from grapharc._execution.run import Run
from grapharc._graph.routes import as_send
from grapharc._langgraph.cache import cache_key, function_namespace, node_namespace
from grapharc._langgraph.checkpoints import NO_WRITES, RETURN, TASKS, Write, edge_channel
from grapharc._state.revalidation import whole_of
from grapharc._waits import Wait, Waits, adrive, drive, either

# Where a task's writes belong, and for how many seconds.
Slot = tuple[FullKey, int | None]


class TaskCache(Listener):
    """It comes after the checkpointer, which gives the messages in an update their ids."""

    def __init__(self, cache: BaseCache[Any], plan: ExecutionPlan, run: Run) -> None:
        self._cache = cache
        self._plan = plan
        self._run = run
        self._missed: dict[Task, Slot] = {}
        self._unstored: dict[FullKey, tuple[list[Write], int | None]] = {}

    def look_up(self, tasks: Sequence[Task]) -> Wait | None:
        """After it, each task that was found `is_cached`."""
        # As in LangGraph, only the last of a step's tasks with one key is looked up.
        wanted: dict[FullKey, Task] = {}
        for task in tasks:
            if (spec := task.node.spec) and (policy := spec.cache_policy):
                key = cache_key(node_namespace(spec.cache_name, task.node.name), policy, whole_of(task.given))
                self._missed[task] = key, policy.ttl
                if not task.has_outcome:
                    wanted[key] = task
        return _as_one_wait(self._take_hits(wanted)) if wanted else None

    def _take_hits(self, wanted: Mapping[FullKey, Task]) -> Waits[None]:
        found = yield either(self._cache.get, self._cache.aget, tuple(wanted))
        for key, cached in found.items():
            task, writes = wanted[key], detach_writes(cached)
            del self._missed[task]
            # The plan supplies the static edges.
            for edge in task.node.edge_writes:
                if edge in writes:
                    writes.remove(edge)
            task.pushed, task.routes = split_writes(self._plan, writes)
            task.has_outcome = task.is_cached = True
            assert task.node.spec is not None
            record_hit(self._run, task.node.spec, task.pushed)

    def on_task_end(self, task: Task) -> None:
        if (slot := self._missed.pop(task, None)) is None:
            return
        routes = [
            (edge_channel(route), None) if isinstance(route, str) else (TASKS, as_send(route))
            for route in task.routes
            if route != END
        ]
        writes = detach_writes([*task.writes(), *routes, *task.node.edge_writes])
        self._unstored[slot[0]] = writes or [(NO_WRITES, None)], slot[1]

    def between_steps(self) -> Wait | None:
        entries, self._unstored = self._unstored, {}
        return either(self._cache.set, self._cache.aset, entries) if entries else None

    def on_exit(self, error: BaseException | None) -> Waits[None]:
        """The tasks that finished beside a pause or a failure are cached too."""
        if wait := self.between_steps():
            try:
                yield wait
            except Exception:
                if error is None:
                    raise

    def slot_of_call(self, func: Callable[..., Any], arguments: Any, policy: CachePolicy[Any]) -> Slot:
        return cache_key(function_namespace(func), policy, *arguments[0], **arguments[1]), policy.ttl

    def look_up_call(self, task: Task, slot: Slot) -> Waits[None]:
        found = yield either(self._cache.get, self._cache.aget, (slot[0],))
        if slot[0] in found:
            task.pushed = [(RETURN, dict(detach_writes(found[slot[0]])).get(RETURN))]
            task.is_cached = True

    def store_call(self, slot: Slot, result: Any) -> Waits[None]:
        """At once, since its caller may make the same call next."""
        entry = detach_writes([(RETURN, result)]), slot[1]
        yield either(self._cache.set, self._cache.aset, {slot[0]: entry})


def _as_one_wait(waits: Waits[None]) -> Wait:
    return either(drive, adrive, waits)
