"""Decides when an overdue block of sync code is interrupted: not inside a lock, and not in its clean-up.

A timer may never catch a loop that logs outside `logging`. So an interrupt that is put off is also
tried when the frame that may hold the lock has returned, at the next call that the thread makes.
"""

import dis
import sys
from collections.abc import Callable
from threading import Condition, Thread
from types import CodeType, FrameType
from typing import Any, Protocol

from grapharc._core import Guard, LockRules
from grapharc._errors import NodeDeadlineExceeded
from grapharc._limits import greenlets

# The grace for clean-up. Code that is still running this long after an interrupt gets another.
REPEAT_SECONDS = 1.0
# How often an overdue block is looked at.
POLL_SECONDS = 0.05
# Raised on entry, an interrupt would keep these from releasing something, or be dropped.
_RELEASING = ("__exit__", "__del__", "release")
# Their callbacks drop an interrupt too, and are often the first code to run after a long collection.
_WEAK = ("weakref", "_weakrefset")

thread_id: Callable[[], int] = greenlets.unpatched("_thread", "get_ident")


def _lines_calling(fn: Any, method: str, after: str | None = None) -> list[tuple[CodeType, int]]:
    """The lines of `fn` that call `method`, from its first mention of `after` on."""
    lines, is_past = [], after is None
    for instruction in dis.get_instructions(fn) if fn else ():
        is_past = is_past or instruction.argval == after
        if is_past and instruction.argval == method and instruction.positions:
            lines.append((fn.__code__, instruction.positions.lineno or 0))
    return lines


_RULES = LockRules(
    # This module is here so that no interrupt lands in the delivery of another.
    always=["logging", "importlib._bootstrap", "importlib._bootstrap_external", __name__],
    unless_waiting=["threading", "queue"],
    # These run the caller's code too, and with no lock held.
    innermost=["concurrent.futures", "gevent", *_WEAK],
    # Every wait of `threading`, `queue` and futures blocks on one of these lines, and unwinds safely.
    waits=[
        *_lines_calling(Condition.wait, "acquire", after="_release_save"),
        *_lines_calling(getattr(Thread, "_wait_for_tstate_lock", None), "acquire"),
        *_lines_calling(Thread.join, "join"),
    ],
    # It waits only for a moment, and a pool would lose track of the new thread.
    never_waiting=[Thread.start.__code__],
)


class Limit(Protocol):
    def seconds_left(self) -> float: ...

    def error(self) -> Exception: ...


# Those whose block is running, on any thread.
running: set["Interrupter"] = set()


class Interrupter(Guard):
    """A subclass sets the timers that call the `_on_*` methods."""

    __slots__ = ("_base", "_deadline", "_finished", "_fired", "_greenlet", "_raised", "_thread")

    # The frames that were there before the block. Their locks are none of its business.
    _base: tuple[FrameType, ...]
    _greenlet: Any
    _thread: int

    def __init__(self, deadline: Limit) -> None:
        self._deadline = deadline
        self._base = ()
        self._fired = self._finished = False
        self._raised: Exception | None = None

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._is_current() and self._is_due() and self._is_safe_at(frame):
            raise self._interrupt()

    def _on_watchdog(self) -> float | None:
        if self._finished:
            return None
        if (left := self._deadline.seconds_left()) > 0:
            return left
        self._fired = True
        shares_thread = self._greenlet is not None
        holder = self.throw(_Thrown, _RULES, self._base, grace=REPEAT_SECONDS, shares_thread=shares_thread)
        if holder is not None:
            self._try_again_after(holder)
        return POLL_SECONDS

    def _on_hub_timer(self) -> None:
        if self._is_due() and self._is_safe_at(greenlets.waiting_frame(self._greenlet)):
            self._greenlet.throw(self._interrupt())

    def _on_call(self, frame: FrameType) -> None:
        if self._is_current() and self._is_due():
            if frame.f_code.co_name in _RELEASING or frame.f_globals.get("__name__") in _WEAK:
                self._try_again_after(frame)
            elif self._is_safe_at(frame.f_back):
                raise self._interrupt()

    def _is_current(self) -> bool:
        return self._thread == thread_id() and self._greenlet in (None, greenlets.current_greenlet())

    def _is_due(self) -> bool:
        return self.may_interrupt(REPEAT_SECONDS) and self._deadline.seconds_left() <= 0

    def _is_safe_at(self, top: FrameType | None) -> bool:
        """If not, another try is arranged."""
        if (holder := _RULES.holder(top, self._base)) is not None:
            self._try_again_after(holder)
        # The watchdog may have thrown in the meantime.
        return holder is None and self.may_interrupt(REPEAT_SECONDS)

    def _try_again_after(self, frame: FrameType) -> None:
        if not isinstance(frame.f_trace, _ReturnWatch):
            frame.f_trace = _ReturnWatch(self, frame.f_trace)

    def _interrupt(self) -> Exception:
        self._fired = True
        self.begin_grace()
        _begin_grace(self._thread, self._greenlet)
        self._raised = self._deadline.error()
        return self._raised


def is_enclosing_interrupt(error: BaseException) -> bool:
    """Whether `error` is on its way out of an overdue block, such as a subgraph's, that is still running."""
    return any(each._raised is error for each in running.copy())


def _begin_grace(thread: int, greenlet: Any) -> None:
    """For each overdue block there. Nested ones often share a deadline, and one interrupt ends them all."""
    for each in running.copy():
        if (
            each._thread == thread
            and each._greenlet in (None, greenlet)
            and each._deadline.seconds_left() <= 0
        ):
            each._fired = True
            each.begin_grace()


class _Thrown(NodeDeadlineExceeded):
    """A thread makes an instance when the throw lands, which is when a blocking call has returned."""

    def __new__(cls, *_: object) -> Any:
        _begin_grace(thread_id(), greenlets.current_greenlet())
        return NodeDeadlineExceeded()


class _ReturnWatch:
    """Kept as a frame's trace function, it is freed with that frame, and on the frame's own thread.

    That is the only way to run code there which neither raises nor needs a signal.
    """

    def __init__(self, interrupter: Interrupter, trace: Any) -> None:
        self._interrupter = interrupter
        self._trace = trace

    def __call__(self, *event: object) -> None:
        """A debugger still gets the frame's events."""
        if self._trace is not None:
            self._trace = self._trace(*event) or self._trace

    def __del__(self) -> None:
        if self._interrupter.armed and self._interrupter._is_current():
            _at_next_call(self._interrupter._on_call)


def _at_next_call(callback: Callable[[FrameType], None]) -> None:
    """Through a hook of this thread that no profiler or debugger is using, if there is one."""
    install: Callable[[Any], None] = sys.setprofile if sys.getprofile() is None else sys.settrace

    def hook(frame: FrameType, event: str, argument: object) -> None:
        if event == "call":
            install(None)
            # Another watch sets a hook of its own. To wait for its return would make watches without end.
            if frame.f_code is not _ReturnWatch.__del__.__code__:
                callback(frame)

    if sys.getprofile() is None or sys.gettrace() is None:
        install(hook)
