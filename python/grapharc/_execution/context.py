"""What a node may know about the run that it is part of."""

from itertools import count
from typing import NoReturn

from grapharc._limits.budget import BudgetMeter
from grapharc._names import public_module


@public_module("grapharc.runtime.graph")
class RunContext:
    """One run's identity, meter and step counter. A node with a second parameter receives it.

    `run_id`, `thread_id` and `graph` name the run, and `meter` counts what it spends.
    `engine` is `"direct"` or `"langgraph"`, and `engine_reason` says why it is the latter. `attempt` counts
    the runs of the thread on the trace.
    """

    def __init__(
        self,
        *,
        run_id: str,
        graph: str,
        meter: BudgetMeter,
        thread_id: str | None = None,
        attempt: int = 1,
        step_seed: int = 0,
    ) -> None:
        self.run_id = run_id
        self.graph = graph
        self.meter = meter
        self.thread_id = thread_id
        self.attempt = attempt
        # "direct" or "langgraph", once a graph runs under this context.
        self.engine: str | None = None
        # Why it is "langgraph", if it is.
        self.engine_reason: str | None = None
        self._steps = count(step_seed + 1)

    def __getitem__(self, key: object) -> NoReturn:
        raise TypeError(
            "a node's second parameter is its RunContext; for LangGraph's config, call get_config()"
        )

    # Without this, `__getitem__` would make it look like a sequence.
    __iter__ = None

    def nested(self, graph: str, meter: BudgetMeter) -> "RunContext":
        """The context of a subgraph: the same run, numbered by the same counter."""
        inner = RunContext(
            run_id=self.run_id, graph=graph, meter=meter, thread_id=self.thread_id, attempt=self.attempt
        )
        inner._steps = self._steps
        return inner

    def next_step(self) -> int:
        """Draw the next step number of the trace. Safe from any thread."""
        return next(self._steps)
