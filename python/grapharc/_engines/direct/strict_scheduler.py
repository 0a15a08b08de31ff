"""Supersteps over strict state."""

from collections.abc import Sequence
from typing import Any

from grapharc._engines.direct.plan import ExecutionPlan
from grapharc._engines.direct.scheduler import Scheduler, SchedulerState, writes_of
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
        try:
            self._valid_preview = preview = self._settled(tasks)
        except InvalidState:
            # What a router then sees may be the last valid preview itself.
            self._valid_preview = None
            return self._schema.unvalidated(self.state.values, writes_of(tasks))
        return preview

    def _settled(self, tasks: Sequence[Task]) -> dict[str, Any]:
        values = self.state.values
        # The usual step, by the shortest way.
        if (
            len(tasks) == 1
            and (update := tasks[0].update)
            and not (tasks[0].pushed or self._trusted)
            and (settled := self._schema.settle_simply(values, update))
        ):
            return settled
        writes = writes_of(tasks)
        return values if values and not writes else self._schema.settle(values, writes, self._trusted)

    def apply_writes(self, tasks: Sequence[Task]) -> bool:
        state = self.state
        before, values = state.values, tasks[0].preview if len(tasks) == 1 else None
        if values is None or values is not self._valid_preview:
            try:
                values = self._settled(tasks)
            except InvalidState as invalid:
                writers = [(task.node.name, dict(task.writes())) for task in tasks]
                raise refuse_step(self._run, invalid, writers) from invalid.__cause__
        # The input is the first thing that a run applies.
        state.values, self._trusted = values, None
        return values is not before if before else bool(writes_of(tasks))
