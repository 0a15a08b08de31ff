"""How a call gets its thread: whom it waits for, whom it stops, and when it gives up."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from threading import main_thread
from time import monotonic
from typing import Literal, get_args

from langgraph.checkpoint.base import CheckpointTuple

from grapharc import _pool
from grapharc._errors import BudgetExceeded, ThreadBusyError, ThreadLostError, quote
from grapharc._limits.budget import BudgetMeter
from grapharc._locks.holder import Holder, enclosing_holders, queues
from grapharc._locks.leasing import LeasingSaver
from grapharc._locks.stores import is_same_store, sees_thread
from grapharc._waits import Signal, Waits

OnBusy = Literal["wait", "reject", "cancel"]
Purpose = Literal["run", "edit", "outside edit", "maintenance"]

BUSY_TIMEOUT = 60.0
_log = logging.getLogger("grapharc")
_POLICIES = get_args(OnBusy)
# Between two requests for a lease that another process has.
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.004, 0.1


class _OutOfTime(ThreadBusyError, BudgetExceeded):
    """`max_seconds` ran out before the thread was free."""


def check_keywords(on_busy: object, busy_timeout: object) -> None:
    if on_busy not in _POLICIES:
        raise ValueError(f"on_busy must be 'wait', 'reject' or 'cancel', got {quote(on_busy)}")
    if not (isinstance(busy_timeout, int | float) and busy_timeout >= 0):
        raise ValueError(f"busy_timeout must be a number of seconds, got {quote(busy_timeout)}")


class Acquisition:
    # If the call had to wait, and has a `read`: the thread's latest checkpoint before that.
    has_waited = False
    seen: CheckpointTuple | None = None
    # Whether another process was among those that it waited for.
    has_waited_for_lease = False

    def __init__(
        self,
        holder: Holder,
        on_busy: OnBusy = "wait",
        busy_timeout: float = BUSY_TIMEOUT,
        meter: BudgetMeter | None = None,
        read: Callable[[], Waits[CheckpointTuple | None]] | None = None,
    ) -> None:
        self.holder = holder
        self.on_busy = on_busy
        # Those that it has waited for, and how many questions any had asked at the call and after the read.
        self.awaited: list[Holder] = []
        self.asked: dict[Holder, tuple[int, int]] = {}
        # The earlier calls on this thread, and the first of those numbers for any that had begun to run.
        self._rivals: list[Holder] = []
        self._asked_at_call: dict[Holder, int] = {}
        self._timeout = busy_timeout
        self._started = monotonic()
        self._meter = meter
        self._read = read

    def acquire(self, purpose: Purpose) -> Waits[bool]:
        """False if the call is a part of the run that has the thread, and goes on beside it."""
        holder = self.holder
        try:
            if earlier := queues.join(holder):
                self._asked_at_call = {other: len(other.asked) for other in earlier if other.asked}
                yield from self._find_rivals(earlier)
                if any(self._is_part_of(other, purpose) for other in self._rivals if other.is_running):
                    holder.leave()
                    return False
                yield from self._outlast_rivals()
            if issubclass(type(holder.saver), LeasingSaver):
                yield from self._take_lease()
        except BaseException:
            holder.leave()
            raise
        return True

    def _find_rivals(self, earlier: list[Holder]) -> Waits[None]:
        verdicts = {}
        for key, other in {id(other.saver): other for other in earlier}.items():
            if (verdict := is_same_store(self.holder.saver, other.saver)) is None:
                answer, done = _pool.start(partial(self._shares_store, other)), Signal()
                answer.add_done_callback(done.set)
                yield from self._wait_for(done, is_patient=True)
                verdict = answer.result()
            verdicts[key] = verdict
        self._rivals = [other for other in earlier if verdicts[id(other.saver)]]

    def _shares_store(self, other: Holder) -> bool:
        """When in doubt, two savers of one class do."""
        saver, sees = self.holder.saver, None
        # The other call may have ended, and closed its saver.
        with suppress(Exception):
            sees = sees_thread(saver, other.saver, other.thread_id, lambda: other.left.is_set)
        return type(saver) is type(other.saver) if sees is None else sees

    def _is_part_of(self, other: Holder, purpose: Purpose) -> bool:
        holder = self.holder
        if purpose == "maintenance" or other.left.is_set:
            return False
        is_on_its_thread = holder.os_thread is other.os_thread
        if purpose == "run":
            # As from a callback. Nothing else can run on the thread of a sync call.
            return is_on_its_thread and not other.is_async and not other.is_suspended
        if other.is_suspended or self._would_block(other):
            return True
        if purpose == "outside edit" or is_on_its_thread or holder.os_thread is main_thread():
            return False
        # Any other thread may be one that a node has started, and is waiting for.
        _log.warning(
            "update_state goes on beside the run that has thread %s, which may overwrite the edit; "
            "if no node is waiting for this call, pass on_busy='wait' to it",
            quote(holder.thread_id),
        )
        return True

    def _would_block(self, other: Holder) -> bool:
        holder = self.holder
        return holder.os_thread is other.os_thread and not (holder.is_async and holder.loop is other.loop)

    def _is_reader_of(self, other: Holder) -> bool:
        holder = self.holder
        is_other_task = other.loop is not None and other.loop is holder.loop and other.task is not holder.task
        return other.os_thread is holder.os_thread and not is_other_task

    def _outlast_rivals(self) -> Waits[None]:
        """Thousands may be waiting, so each must cost little."""
        rivals = [other for other in self._rivals if not other.left.is_set]
        taken_over = [other for other in rivals if other.is_suspended and self._is_reader_of(other)]
        others = [other for other in rivals if other not in taken_over] if taken_over else rivals
        if others and self.on_busy == "reject":
            raise self._busy("another run has it")
        if any(one in others for one in enclosing_holders.get()):
            raise self._busy("this call comes from within the run that has it")
        for other in others:
            if self._would_block(other):
                self._refuse_to_block(other)
        if others and self._read:
            self.has_waited = True
            self.seen = yield from self._read()
            self.awaited = others
            self.asked = {
                one: (self._asked_at_call.get(one, 0), len(one.asked)) for one in others if one.asked
            }
        for other in taken_over:
            self._stop(other, "a later call from the stream's own reader has taken over")
        if self.on_busy == "cancel" and any(self.holder.repeats(other) for other in others):
            # A double click, which must not have the node act again.
            self.on_busy = "wait"
        for other in others if self.on_busy == "cancel" else ():
            self._stop(other, "a later call has cancelled it")
        for other in reversed(rivals):
            if not other.left.is_set:
                yield from self._wait_for(other.left, is_patient=other in taken_over)

    def _refuse_to_block(self, other: Holder) -> None:
        if not (self.on_busy == "cancel" and other.is_suspended):
            raise self._busy(
                "waiting would block the event loop or the thread that its run is on; "
                "on an event loop, use the async form of this call"
            )

    def _stop(self, other: Holder, reason: str) -> None:
        other.stop(ThreadLostError(f"this run has lost thread {quote(other.thread_id)}: {reason}"))
        # An async stream can only be closed on its loop.
        if other.is_async and other.is_evicted and self._would_block(other):
            other.leave()

    def _take_lease(self) -> Waits[None]:
        holder, pause = self.holder, _FIRST_PAUSE_SECONDS
        lease = holder.lease = holder.saver.new_lease(holder.thread_id, holder.stop)
        while True:
            lease.submit_request(stops_holder=self.on_busy == "cancel")
            # The database has a timeout of its own.
            while not (yield lease.settled(self._budget_left())):
                self._check_budget()
            is_granted = lease.is_granted()
            if self._read and not (self.has_waited or self._rivals) and lease.was_overtaken(self._started):
                # The wait was for the database, and what the thread held at the call is not known.
                self.has_waited = self.has_waited_for_lease = True
            if is_granted:
                return
            if self.on_busy == "reject":
                raise self._busy("a run in another process has it")
            self.has_waited_for_lease = True
            if not self.has_waited:
                self.has_waited = True
                self.seen = (yield from lease.seen_checkpoint()) if self._read else None
            yield Signal().wait(min(pause, self._seconds_left(self._timeout)))
            pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)

    def _wait_for(self, signal: Signal, *, is_patient: bool) -> Waits[None]:
        """A call that would not wait for another run still `is_patient` with what is no such wait."""
        woken = Signal()
        self.holder.on_stop = woken.set
        signal.add_callback(woken.set)
        timeout = max(self._timeout, BUSY_TIMEOUT) if is_patient else self._timeout
        while not signal.is_set:
            yield woken.wait(self._seconds_left(timeout))

    def _seconds_left(self, timeout: float) -> float:
        """It raises if there are none."""
        if self.holder.error is not None:
            raise self.holder.error
        self._check_budget()
        if (left := self._started + timeout - monotonic()) <= 0:
            raise self._busy(f"another run still has it after {timeout:g} s; busy_timeout= sets that limit")
        budget = self._budget_left()
        return left if budget is None else min(left, budget)

    def _budget_left(self) -> float | None:
        return None if self._meter is None else self._meter.remaining_seconds()

    def _check_budget(self) -> None:
        if self._meter is not None and (left := self._budget_left()) is not None and left <= 0:
            thread, reading = quote(self.holder.thread_id), self._meter.clock_reading()
            raise _OutOfTime(f"max_seconds reached while waiting for thread {thread} {reading}")

    def _busy(self, reason: str) -> ThreadBusyError:
        return ThreadBusyError(f"thread {quote(self.holder.thread_id)} is busy: {reason}")
