"""The direct engine's entry points."""

from collections.abc import AsyncGenerator, Generator, Mapping
from contextlib import aclosing, closing
from typing import Any

from grapharc._engines.direct.async_driver import AsyncDriver
from grapharc._engines.direct.inherited_config import InheritedConfig
from grapharc._engines.direct.scheduler import ExecutionPlan
from grapharc._engines.direct.task_runner import TaskRunner
from grapharc._engines.direct.thread_driver import ThreadedDriver
from grapharc._execution.inputs import Input
from grapharc._execution.run import Run


class DirectEngine:
    name = "direct"

    def __init__(self, network: ExecutionPlan, surroundings: InheritedConfig) -> None:
        self._network = network
        self._surroundings = surroundings

    def invoke(self, run: Run, given: Input) -> Any:
        work = TaskRunner(self._network, self._surroundings, run, given, ())
        for _ in ThreadedDriver(work).chunks():
            pass
        return work.result()

    async def ainvoke(self, run: Run, given: Input) -> Any:
        work = TaskRunner(self._network, self._surroundings, run, given, ())
        await AsyncDriver(work).run()
        return work.result()

    def stream(self, run: Run, given: Input, options: Mapping[str, Any]) -> Generator[Any, None, None]:
        work, labelled = self._streaming(run, given, options)
        with closing(ThreadedDriver(work).chunks()) as chunks:
            for chunk in chunks:
                yield chunk if labelled else chunk[1]

    async def astream(self, run: Run, given: Input, options: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        work, labelled = self._streaming(run, given, options)
        async with aclosing(AsyncDriver(work).chunks()) as chunks:
            async for chunk in chunks:
                yield chunk if labelled else chunk[1]

    def _streaming(self, run: Run, given: Input, options: Mapping[str, Any]) -> tuple[TaskRunner, bool]:
        """Only a list of modes labels its chunks. A tuple does not."""
        asked = options.get("stream_mode")
        modes = asked if isinstance(asked, list | tuple) else [asked or "updates"]
        return TaskRunner(self._network, self._surroundings, run, given, frozenset(modes)), isinstance(
            asked, list
        )
