"""What a call asks of an engine, and what an engine offers."""

from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import All, Durability

from grapharc._execution.context import RunContext
from grapharc._execution.inputs import Input, ReadThread
from grapharc._execution.run import Run
from grapharc._langgraph.config import SubgraphConfig
from grapharc._limits.budget import Budget
from grapharc._locks.acquisition import OnBusy
from grapharc._subgraphs.journal import Journal
from grapharc._waits import Waits

Pauses = All | Sequence[str] | None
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
    context: Any = None
    checkpoint_id: str | None = None
    durability: Durability | None = None
    interrupt_before: Pauses = None
    interrupt_after: Pauses = None
    on_busy: OnBusy | None = None
    busy_timeout: float | None = None
    actor: str | None = None
    # For a subgraph whose writes are handed on.
    journal: Journal | None = None
    # Why the direct engine cannot serve this call, if its front end knows of a reason.
    obstacle: str | None = None
    # Whether only LangGraph could serve it on a thread with no checkpoint.
    needs_checkpoint: bool = False

    @property
    def is_async(self) -> bool:
        return self.entry not in ("invoke", "stream")

    @property
    def is_subgraph(self) -> bool:
        """Whether the run is stored, streamed and paused as a part of the task that calls it."""
        return isinstance(self.config, SubgraphConfig)

    def langgraph_keywords(self) -> dict[str, Any]:
        return {"context": self.context} | {
            name: value
            for name in ("durability", "interrupt_before", "interrupt_after")
            if (value := getattr(self, name))
        }


class Engine(Protocol):
    """Serves one run."""

    name: str
    # Why the run is not on the direct engine, if it is not.
    reason: str | None

    def stored_checkpoint(self) -> Waits[CheckpointTuple | None]:
        """The one that the run would go on from. A failure to read it is left for the run to raise."""

    def stored_values(self, read: ReadThread) -> Waits[dict[str, Any] | None]:
        """Those of the checkpoint that the run would go on from. `read` asks the saver for them."""

    def invoke(self, run: Run, given: Input) -> Any: ...

    async def ainvoke(self, run: Run, given: Input) -> Any: ...

    def stream(self, run: Run, given: Input) -> Generator[Any, None, None]: ...

    def astream(self, run: Run, given: Input) -> AsyncGenerator[Any, None]: ...

    def astream_events(self, run: Run, given: Input) -> AsyncGenerator[Any, None]: ...
