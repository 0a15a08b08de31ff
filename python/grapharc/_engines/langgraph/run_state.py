"""What the tasks and channels of one run on LangGraph find in its config and its context."""

from typing import Any

from grapharc._engines.langgraph.task_gate import TaskGate
from grapharc._engines.progress import Progress
from grapharc._execution.refusal import Writer
from grapharc._execution.run import Run
from grapharc._state.stored_form import Keeps


class RunState:
    progress: Progress | None = None
    # For strict state: input that came from an instance of the state class, and the latest valid state.
    trusted: dict[str, Any] | None = None
    settled: dict[str, Any] | None = None
    keeps: Keeps = None

    def __init__(self, run: Run) -> None:
        self.run = run
        self.gate = TaskGate(run.cancel_scope)
        # For strict state: those of the current step.
        self.writers: list[Writer] = []
