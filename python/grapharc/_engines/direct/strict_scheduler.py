"""Supersteps over strict state."""

from collections.abc import Sequence
from typing import Any

from grapharc._engines.direct.scheduler import ExecutionPlan, Scheduler, Task
from grapharc._execution.run import Run
from grapharc._state.strict import InvalidState, StrictSchema
from grapharc._state.views import View


class StrictScheduler(Scheduler):
    def __init__(
        self, network: ExecutionPlan, given: dict[str, Any], limit: int, run: Run, schema: StrictSchema
    ) -> None:
        super().__init__(network, given, limit)
        self.values = {}
        self.was_written = True
        self._run = run
        self._schema = schema
        self._valid_preview: dict[str, Any] | None = None

    def state_for(self, view: View, values: dict[str, Any]) -> Any:
        return view.build(values) if view is self._schema.view else super().state_for(view, values)

    def merged(self, tasks: Sequence[Task]) -> dict[str, Any]:
        writes = self._writes(tasks)
        try:
            self._valid_preview = preview = self._settled(writes)
        except InvalidState:
            return self._schema.unvalidated(self.values, writes)
        return preview

    def _settled(self, writes: dict[str, list[Any]]) -> dict[str, Any]:
        if self.values and not writes:
            return self.values
        return self._schema.settle(self.values, writes, self._run.trusted)

    def commit(self) -> bool:
        tasks, writes = self.tasks, self._writes(self.tasks)
        if len(tasks) == 1 and (preview := tasks[0].preview) is not None and preview is self._valid_preview:
            self.values = preview
            return bool(writes)
        try:
            self.values = self._settled(writes)
        except InvalidState as invalid:
            self._run.writers += [
                (task.station.name, dict(task.pushed) | (task.update or {})) for task in tasks
            ]
            raise self._run.refuse_step(invalid) from invalid.__cause__
        return bool(writes)
