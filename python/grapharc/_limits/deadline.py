"""Stops running code when `max_seconds` is up: by signal, by a thrown exception, or by cancellation."""

import asyncio
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from threading import get_ident, main_thread
from types import FrameType
from typing import Any, TypeVar
from weakref import WeakSet

from grapharc._errors import NodeDeadlineExceeded
from grapharc._limits import greenlets
from grapharc._limits.budget import BudgetMeter
from grapharc._limits.interrupter import POLL_SECONDS, REPEAT_SECONDS, Interrupter, running, thread_id
from grapharc._limits.watchdog import watchdog

# After the deadline, a node that can be interrupted gets this long to end by itself.
GRACE_SECONDS = 0.05
# Timers overflow on far longer waits, and no process would see one fire.
_LONGEST_WAIT_SECONDS = 1e8

_T = TypeVar("_T")


def deadline_guard(meter: BudgetMeter, *, what: str) -> AbstractContextManager[None]:
    """Raise `NodeDeadlineExceeded` in the block once the meter's `max_seconds` is used up.

    On the main thread this breaks blocking calls too. Elsewhere, or when the program uses the
    real-time alarm itself, a blocking C call is stopped only when it returns. The interrupt
    waits while the block logs or imports, and is repeated after a second.

    These rules hold for `max_seconds` and for a node's `timeout` too.

    - Clean-up gets one second, from the moment that the interrupt or the cancellation arrives.
    - An interrupt waits while the code may hold a lock of `logging`, `threading`, `queue`,
      `concurrent.futures` or the import system. Code that only waits there, as in `Queue.get`, `Event.wait`,
      `Future.result` or `Thread.join`, is interrupted at once.
    - So a log handler or an import that never returns is never interrupted, and nor is the wait to enter
      `with condition:`.
    - The direct engine gives control back within 50 ms of `max_seconds`, and leaves a blocked node behind.
      LangGraph waits for it.
    - Under gevent, only the node's own greenlet is ended. Call `monkey.patch_all()` before importing
      `grapharc`.
    - An exception from a program's own `SIGALRM` handler counts as the failure of the node in which it lands,
      since a node may time itself that way. That of any other signal handler stops the run.
    """
    return nullcontext() if meter.remaining_seconds() is None else ThreadDeadline(Deadline(meter, what))


def alarm_is_free() -> bool:
    """Whether this thread can be interrupted by `SIGALRM`."""
    return (
        sys.platform != "win32"
        and get_ident() == main_thread().ident
        and signal.getitimer(signal.ITIMER_REAL)[0] == 0
        # A handler that was not set from Python could not be put back.
        and signal.getsignal(signal.SIGALRM) is not None
    )


class Deadline:
    """The end of a meter's time, for one piece of work."""

    __slots__ = ("_meter", "_what")

    def __init__(self, meter: BudgetMeter, what: str) -> None:
        self._meter = meter
        self._what = what

    def seconds_left(self) -> float:
        """Asked anew at each expiry, because `credit_seconds` can move a deadline."""
        left = self._meter.remaining_seconds()
        return _LONGEST_WAIT_SECONDS if left is None or left > _LONGEST_WAIT_SECONDS else left

    def error(self) -> Exception:
        reading = self._meter.clock_reading()
        return NodeDeadlineExceeded(f"max_seconds reached while {self._what} was running {reading}")


class ThreadDeadline(Interrupter):
    """Interrupts the thread, or gevent's greenlet, that entered it."""

    __slots__ = ("_hub_timer", "_previous_handler")

    def __init__(self, deadline: Deadline) -> None:
        super().__init__(deadline)
        self._hub_timer: Any = None
        self._previous_handler: Any = None

    def around(self, fn: Callable[..., _T], *args: Any) -> _T:
        """Like `with`, but it also cleans up after an interrupt that lands in `_enter` or `_leave`."""
        try:
            self._base = (sys._getframe(),)
            with self:
                return fn(*args)
        finally:
            if not self._finished:
                self._release()

    def _enter(self) -> int:
        left = self._deadline.seconds_left()
        if left <= 0:
            raise self._deadline.error()
        # Entered through an `ExitStack` or a generator, a block outlasts the frame that entered it.
        self._base = self._base or tuple(_stack(sys._getframe(1)))
        self._thread, self._greenlet = thread_id(), greenlets.current_greenlet()
        running.add(self)
        if self._greenlet is not None:
            # This reaches a greenlet that waits. The timers below reach one that runs.
            self._hub_timer = greenlets.start_hub_timer(self._on_hub_timer, left, POLL_SECONDS)
        if sys.platform != "win32" and alarm_is_free():
            # Noted first, because an interrupt would lose what `signal` returns.
            self._previous_handler = signal.getsignal(signal.SIGALRM)
            signal.signal(signal.SIGALRM, self._on_signal)
            signal.setitimer(signal.ITIMER_REAL, left, POLL_SECONDS)
        else:
            watchdog.watch(self._on_watchdog, left)
        return self._thread

    def _settle(self) -> None:
        """Where an exception that is still on its way lands."""

    def _release(self) -> None:
        if sys.platform == "win32" or self._previous_handler is None:
            watchdog.forget(self._on_watchdog)
        else:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, self._previous_handler)
        if self._hub_timer is not None:
            self._hub_timer.close()
            self._hub_timer = None
        running.discard(self)
        self._base, self._raised = (), None
        self._finished = True

    def _leave(self, error: BaseException | None) -> None:
        self._release()
        if error is None:
            if self._fired or self._deadline.seconds_left() <= 0:
                raise self._deadline.error()
        elif self._fired and _is_unattributed(error):
            # Only a class can be thrown at a thread, so the reason is added here.
            raise self._deadline.error().with_traceback(error.__traceback__) from None


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _is_unattributed(error: BaseException) -> bool:
    return isinstance(error, NodeDeadlineExceeded) and error.reason == NodeDeadlineExceeded.UNATTRIBUTED


# A second cancellation would cut a task's clean-up short. So a deadline and a stopping run each note theirs.
overdue_tasks: set[asyncio.Future[Any]] = set()
_stopped_tasks: WeakSet[asyncio.Future[Any]] = WeakSet()


def cancel_unless_overdue(task: asyncio.Future[Any]) -> None:
    """One that its deadline has cancelled is left to that, which cancels it again after the grace."""
    if task not in overdue_tasks and task.cancel():
        _stopped_tasks.add(task)


class TaskDeadlines:
    """One timer for all the tasks that share a deadline. It is set only while one of them is guarded."""

    def __init__(self, clock: Deadline) -> None:
        self._clock = clock
        self.guards: set[TaskDeadline] = set()
        self.timer: asyncio.TimerHandle | None = None

    def on_due(self) -> None:
        wait = self._clock.seconds_left()
        if wait <= 0:
            for guard in self.guards:
                guard.cancel()
            wait = REPEAT_SECONDS
        self.timer = asyncio.get_running_loop().call_later(wait, self.on_due)


class TaskDeadline:
    """Cancels the task that entered it, and turns that cancellation into the deadline's error."""

    __slots__ = ("_cancels", "_deadline", "_earlier_cancels", "_shared", "_task")

    def __init__(self, shared: TaskDeadlines, deadline: Deadline) -> None:
        self._deadline = deadline
        self._shared = shared
        self._cancels = 0

    def __enter__(self) -> None:
        left, shared = self._deadline.seconds_left(), self._shared
        if left <= 0:
            raise self._deadline.error()
        task = asyncio.current_task()
        assert task is not None
        self._task = task
        self._earlier_cancels = task.cancelling()
        shared.guards.add(self)
        if shared.timer is None:
            shared.timer = task.get_loop().call_later(left, shared.on_due)

    def cancel(self) -> None:
        if self._task in _stopped_tasks:
            _stopped_tasks.discard(self._task)
            return
        overdue_tasks.add(self._task)
        self._cancels += 1
        self._task.cancel()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        shared = self._shared
        shared.guards.remove(self)
        if not shared.guards and shared.timer is not None:
            shared.timer.cancel()
            shared.timer = None
        if self._cancels:
            overdue_tasks.discard(self._task)
            for _ in range(self._cancels):
                self._task.uncancel()
            cancelled_by_caller = self._task.cancelling() > self._earlier_cancels
            if error is None or (isinstance(error, asyncio.CancelledError) and not cancelled_by_caller):
                raise self._deadline.error() from error
        elif error is None and self._deadline.seconds_left() <= 0:
            raise self._deadline.error()
