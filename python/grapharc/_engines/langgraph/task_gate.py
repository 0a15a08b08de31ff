"""Keeps queued tasks from starting once a run is stopping.

LangGraph drains its thread pool before the caller sees a failure or a signal's exception. So each
task asks here first, and one that is turned away stays pending in the checkpoint, for a resume.
"""

import asyncio
import math
import signal
from collections.abc import Awaitable, Callable, Iterator
from itertools import count
from threading import Condition, current_thread, main_thread
from time import monotonic
from types import FrameType
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp

from grapharc._limits.bounded import cancel_all
from grapharc._limits.cancellation import NAP_SECONDS, CancelScope, TaskSkipped, thread_width
from grapharc._limits.deadline import Deadline, overdue_tasks
from grapharc._limits.interrupter import REPEAT_SECONDS
from grapharc._limits.signals import STOP_SIGNALS, TIMER_SIGNALS, python_handlers

_T = TypeVar("_T")


class _Tally(list[None]):
    """Has an item for each `with` block under way. Unlike a counter, a list is safe across threads."""

    def __enter__(self) -> None:
        self.append(None)

    def __exit__(self, *exception: object) -> None:
        self.pop()


class TaskGate:
    def __init__(self, scope: CancelScope) -> None:
        self._scope = scope
        self._heard_signal = False
        self._is_task_on_main_thread = False
        self._positions: dict[int, Iterator[int]] = {}
        self._running: set[asyncio.Task[Any] | None] = set()
        self.nodes_at_work = _Tally()
        # Whether a cancellation is on its way to the tasks, which takes some turns of the loop.
        self.is_cancelling = False

    def admit(self, config: RunnableConfig, *, is_async: bool) -> None:
        limit = config.get("max_concurrency")
        width = (limit or math.inf) if is_async else thread_width(limit)
        step = config["metadata"]["langgraph_step"]
        position = next(self._positions.setdefault(step, count()))
        self._positions.pop(step - 1, None)
        if not self._scope.lets_start(position, width):
            raise TaskSkipped

    def __enter__(self) -> None:
        if current_thread() is main_thread():
            self._is_task_on_main_thread = True

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """Around a task's own code."""
        if is_main := current_thread() is main_thread():
            self._is_task_on_main_thread = False
        if error is not None and not isinstance(error, GraphBubbleUp):
            self._scope.fail(error)
        elif self._heard_signal and is_main:
            # It was raised in this very code, which has dealt with it.
            self._heard_signal = False
            self._scope.go_on()

    async def tracking(self, node: Awaitable[_T]) -> _T:
        self._running.add(task := asyncio.current_task())
        try:
            return await node
        except Exception as error:
            if overdue_tasks and not isinstance(error, GraphBubbleUp):
                self._scope.fail(error)
                await self._until_cleaned_up()
            raise
        finally:
            self._running.discard(task)

    async def _until_cleaned_up(self) -> None:
        """At a failure LangGraph cancels the other nodes, even those that are cleaning up."""
        ends = monotonic() + REPEAT_SECONDS
        while not overdue_tasks.isdisjoint(self._running) and monotonic() < ends:
            await asyncio.sleep(NAP_SECONDS)

    def wind_down(self, deadline: Deadline) -> bool:
        """Halt a run that is past a node and in no other, and tell whether it was. It then ends by itself.

        Cancelled there, LangGraph would drop the node's writes or its routes, or not wait for its last saves.
        Async nodes past their `deadline` end by themselves too, and it would cut their clean-up short.
        """
        is_between_nodes = bool(self._positions) and not self.nodes_at_work
        if ends_by_itself := is_between_nodes or (bool(self._running) and deadline.seconds_left() <= 0):
            self._scope.halt()
        else:
            self.is_cancelling = True
        return ends_by_itself

    async def cancel_orphans(self) -> None:
        """LangGraph cancels a failed node's siblings twice, and a subgraph then leaves its own running."""
        self._scope.halt()
        await cancel_all([task for task in self._running if task is not None])

    def hearing_signals(self, fn: Callable[..., Any], *args: Any) -> Any:
        """Call `fn`. This is no context manager, because Ctrl-C can keep an `__exit__` from running."""
        if current_thread() is not main_thread():
            return fn(*args)

        previous = python_handlers((*STOP_SIGNALS, *TIMER_SIGNALS))
        deferred: list[BaseException] = []

        def halt_if_it_raises(number: int, frame: FrameType | None) -> None:
            try:
                previous[number](number, frame)
            except BaseException as interrupt:
                self._scope.halt()
                if deferred or self._is_task_on_main_thread or not _may_hold_a_lock(frame):
                    self._heard_signal = True
                    raise
                # The halted run winds down by itself.
                deferred.append(interrupt)

        def on_timer(number: int, frame: FrameType | None) -> None:
            (previous[number] if self._is_task_on_main_thread else halt_if_it_raises)(number, frame)

        def restore() -> None:
            for number, handler in previous.items():
                if signal.getsignal(number) in (halt_if_it_raises, on_timer):
                    signal.signal(number, handler)

        try:
            for number in previous:
                signal.signal(number, on_timer if number in TIMER_SIGNALS else halt_if_it_raises)
            return fn(*args)
        finally:
            try:
                restore()
            except BaseException:
                restore()
                raise
            if deferred:
                raise deferred[0]


def _may_hold_a_lock(frame: FrameType | None) -> bool:
    """Raised in the bookkeeping of futures, an interrupt can leave one locked, and its worker stuck."""
    if frame is None or frame.f_code is Condition.wait.__code__:
        return False
    return str(frame.f_globals.get("__name__")).startswith(("threading", "concurrent.futures"))
