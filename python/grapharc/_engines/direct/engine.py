"""The direct engine's entry points. They put one run's loop together and hand it to a driver."""

from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing
from typing import Any

from langgraph.errors import EmptyInputError

from grapharc._engines.base import RunOptions
from grapharc._engines.direct.async_driver import AsyncDriver
from grapharc._engines.direct.functional_tasks import FunctionalTasks
from grapharc._engines.direct.inherited_config import InheritedConfig
from grapharc._engines.direct.listener import Listener, ProgressListener
from grapharc._engines.direct.loop import StepLoop
from grapharc._engines.direct.plan import ExecutionPlan
from grapharc._engines.direct.scheduler import Scheduler, SchedulerState
from grapharc._engines.direct.stream import StreamListener
from grapharc._engines.direct.strict_scheduler import StrictScheduler
from grapharc._engines.direct.task_config import TaskConfigs
from grapharc._engines.direct.task_runner import TaskRunner
from grapharc._engines.direct.thread_driver import ThreadDriver
from grapharc._engines.progress import Progress
from grapharc._execution.inputs import Input, trusted_part
from grapharc._execution.run import Run


class DirectEngine:
    name = "direct"

    def __init__(self, plan: ExecutionPlan, inherited: InheritedConfig, options: RunOptions) -> None:
        self._plan = plan
        self._inherited = inherited
        self._options = options

    def invoke(self, run: Run, given: Input) -> Any:
        driver = ThreadDriver(())
        for _ in driver.drive(loop := self._loop(run, given, driver)):
            pass
        return loop.result()

    async def ainvoke(self, run: Run, given: Input) -> Any:
        driver = AsyncDriver(())
        async for _ in driver.drive(loop := self._loop(run, given, driver)):
            pass
        return loop.result()

    def stream(self, run: Run, given: Input) -> Generator[Any, None, None]:
        modes, labelled = self._modes()
        driver = ThreadDriver(modes)
        with closing(driver.drive(self._loop(run, given, driver))) as chunks:
            for chunk in chunks:
                yield chunk if labelled else chunk[1]

    async def astream(self, run: Run, given: Input) -> AsyncGenerator[Any, None]:
        modes, labelled = self._modes()
        driver = AsyncDriver(modes)
        async with aclosing(driver.drive(self._loop(run, given, driver))) as chunks:
            async for chunk in chunks:
                yield chunk if labelled else chunk[1]

    def astream_events(self, run: Run, given: Input) -> AsyncGenerator[Any, None]:
        raise NotImplementedError("astream_events is never given to the direct engine")

    def _modes(self) -> tuple[frozenset[str], bool]:
        """Only a list of modes labels its chunks. A tuple does not."""
        asked = self._options.streaming.get("stream_mode")
        return frozenset(asked if isinstance(asked, list | tuple) else [asked or "updates"]), isinstance(
            asked, list
        )

    def _loop(self, run: Run, given: Input, driver: ThreadDriver | AsyncDriver) -> StepLoop:
        plan, inherited = self._plan, self._inherited
        if not isinstance(given, dict):
            raise EmptyInputError("Received no input for __start__")
        if (limit := inherited.config["recursion_limit"]) < 1:
            raise ValueError("recursion_limit must be at least 1")
        state = SchedulerState(plan.start_values(), input=(given, ()))
        if plan.schema.is_strict:
            scheduler: Scheduler = StrictScheduler(plan, state, "", run, trusted_part(given))
        else:
            scheduler = Scheduler(plan, state, "")
        stream = StreamListener(scheduler, driver.modes, driver.deliver)
        listeners: list[Listener] = [stream] if driver.modes else []
        if self._options.progress:
            listeners.append(ProgressListener(Progress(run.ctx.graph)))
        configs = TaskConfigs(
            run, scheduler, inherited, stream.emit, FunctionalTasks(stream.emit, driver.event_loop)
        )
        return StepLoop(scheduler, TaskRunner(run, scheduler, configs, listeners), listeners, limit)
