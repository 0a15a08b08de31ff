"""What a call asks of an engine, and what an engine offers."""

from collections.abc import AsyncGenerator, Callable, Generator, Mapping
from typing import Any, NamedTuple, Protocol

from langchain_core.runnables import RunnableConfig

from grapharc._execution.context import RunContext
from grapharc._execution.inputs import Input
from grapharc._execution.run import Run
from grapharc._limits.budget import Budget

OnStart = Callable[[RunContext], object]


class RunOptions(NamedTuple):
    """The keywords of one call of the entry point `entry`."""

    entry: str
    thread_id: str | None = None
    run_id: str | None = None
    budget: Budget | None = None
    config: RunnableConfig | None = None
    on_start: OnStart | None = None
    progress: bool = False
    # Those of LangGraph's `stream`.
    streaming: Mapping[str, Any] = {}


class Engine(Protocol):
    """Serves one run."""

    name: str

    def invoke(self, run: Run, given: Input) -> Any: ...

    async def ainvoke(self, run: Run, given: Input) -> Any: ...

    def stream(self, run: Run, given: Input) -> Generator[Any, None, None]: ...

    def astream(self, run: Run, given: Input) -> AsyncGenerator[Any, None]: ...

    def astream_events(self, run: Run, given: Input) -> AsyncGenerator[Any, None]: ...
