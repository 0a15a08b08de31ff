"""The stopwatch of one profiled run.

Wall time would not do. With many tasks in flight some body is always waiting, and a thread that waits
for the GIL would be charged for another's work. So each thread's CPU time goes to what it is doing.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from time import perf_counter, thread_time
from typing import Any, Self

from pydantic import BaseModel

from grapharc._callables import is_async
from grapharc._stopwatch import Activity, current_stopwatch
from grapharc.profiling._coroutines import Stepwise, TaskFactory, current_body
from grapharc.profiling._fields import FieldCosts
from grapharc.profiling._report import Profile


class _ThreadAccount:
    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.activity = "scheduling"
        self._since = thread_time()

    def switch(self, activity: str) -> float:
        """Close the current activity's lap, and give its length."""
        now = thread_time()
        lap = now - self._since
        self.seconds[self.activity] += lap
        self.activity, self._since = activity, now
        return lap


class Clock:
    def __init__(self, schema: type[BaseModel]) -> None:
        self._accounts: defaultdict[threading.Thread, _ThreadAccount] = defaultdict(_ThreadAccount)
        self._fields = FieldCosts(schema)
        self._factories: dict[asyncio.AbstractEventLoop, TaskFactory] = {}
        # An entry for each body that begins or ends: when, and 1 or -1.
        self._flights: list[tuple[float, int]] = []
        self._is_running = False

    def __enter__(self) -> Self:
        self._token = current_stopwatch.set(self._timed)
        self._is_running = True
        self._began = perf_counter()
        self._account().switch("scheduling")
        return self

    def __exit__(self, *exception: object) -> None:
        self._account().switch("scheduling")
        self._ended = perf_counter()
        self._is_running = False
        current_stopwatch.reset(self._token)
        for factory in self._factories.values():
            factory.leave()

    def _account(self) -> _ThreadAccount:
        return self._accounts[threading.current_thread()]

    def _timed(self, activity: Activity, fn: Callable[..., Any]) -> Callable[..., Any]:
        # A task that a body left behind may go on to run graphs.
        if not self._is_running:
            return fn
        if activity == "bodies":
            return partial(self._async_body if is_async(fn) else self._body, fn)
        return partial(self._copy if activity == "copying" else partial(self._within, activity), fn)

    def _within(self, activity: str, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        account = self._account()
        outer = account.activity
        account.switch(activity)
        try:
            return fn(*args, **kwargs)
        finally:
            account.switch(outer)

    def _copy(self, copier: Callable[..., Any], value: Any, /, *args: Any, **kwargs: Any) -> Any:
        spent = self._account().seconds
        before = spent["copying"]
        try:
            return self._within("copying", copier, value, *args, **kwargs)
        finally:
            self._fields.note(value, spent["copying"] - before)

    def _body(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._flights.append((perf_counter(), 1))
        try:
            return self._within("bodies", fn, *args, **kwargs)
        finally:
            self._flights.append((perf_counter(), -1))

    async def _async_body(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Not before now, because the direct engine starts its tasks more slowly on a loop with a factory.
        if (loop := asyncio.get_running_loop()) not in self._factories and self._is_running:
            self._factories[loop] = TaskFactory.join(loop)
        within = partial(self._within, "bodies")
        token = current_body.set(within)
        self._flights.append((perf_counter(), 1))
        try:
            return await Stepwise(fn(*args, **kwargs), within)
        finally:
            self._flights.append((perf_counter(), -1))
            current_body.reset(token)

    def _seconds_without_a_body(self) -> float:
        seconds, since, in_flight = 0.0, self._began, 0
        for moment, change in [*sorted(self._flights), (self._ended, 0)]:
            if not in_flight:
                seconds += min(moment, self._ended) - since
            since, in_flight = min(moment, self._ended), in_flight + change
        return seconds

    def profile(self, result: Any) -> Profile:
        accounts = list(self._accounts.values())
        copying, merging, scheduling = (
            sum(account.seconds[activity] for account in accounts)
            for activity in ("copying", "merging", "scheduling")
        )
        # The runtime also waits, as for a database, and that is seen when no body is in flight.
        runtime = max(copying + merging + scheduling, self._seconds_without_a_body())
        # Threads that do not hold the GIL can use more than one core.
        seconds = max(self._ended - self._began, runtime)
        scheduling, bodies = runtime - copying - merging, seconds - runtime
        return Profile(seconds, copying, merging, scheduling, bodies, self._fields.by_field(), result)
