"""Supersteps over strict state."""

from collections.abc import Sequence
from typing import Any

from grapharc._engines.direct.plan import ExecutionPlan
from grapharc._engines.direct.scheduler import Scheduler, SchedulerState, Writes, writes_of
from grapharc._engines.direct.task import Task
from grapharc._execution.refusal import refuse_step
from grapharc._execution.run import Run
from grapharc._state.strict import InvalidState, StrictSchema


class StrictScheduler(Scheduler):
    def __init__(
        self,
        plan: ExecutionPlan,
        state: SchedulerState,
        namespace: str,
        run: Run,
        trusted: dict[str, Any] | None,
    ) -> None:
        super().__init__(plan, state, namespace)
        assert isinstance(plan.schema, StrictSchema)
        self._schema = plan.schema
        self._run = run
        self._trusted = trusted
        self._valid_preview: dict[str, Any] | None = None

    def merged(self, tasks: Sequence[Task]) -> dict[str, Any]:
        writes = writes_of(tasks)
        try:
            self._valid_preview = preview = self._settled(writes)
        except InvalidState:
            # What a router then sees may be the last valid preview itself.
            self._valid_preview = None
            return self._schema.unvalidated(self.state.values, writes)
        return preview

    def _settled(self, writes: Writes) -> dict[str, Any]:
        values = self.state.values
        return values if values and not writes else self._schema.settle(values, writes, self._trusted)

    def apply_writes(self, tasks: Sequence[Task]) -> bool:
        writes = writes_of(tasks)
        if len(tasks) == 1 and (preview := tasks[0].preview) is not None and preview is self._valid_preview:
            self.state.values = preview
            return bool(writes)
        try:
            self.state.values = self._settled(writes)
        except InvalidState as invalid:
            writers = [(task.node.name, dict(task.writes())) for task in tasks]
            raise refuse_step(self._run, invalid, writers) from invalid.__cause__
        return bool(writes)
