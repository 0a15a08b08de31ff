"""A loop's entry points."""

from typing import Any

from pydantic import BaseModel

from grapharc._names import public_module
from grapharc._waits import adrive, drive
from grapharc.planner.loop.handover import validated
from grapharc.planner.loop.parts import LoopParts
from grapharc.planner.loop.records import LoopResult
from grapharc.planner.loop.rounds import Rounds


@public_module("grapharc.planner.loop")
class GovernedLoop(LoopParts):
    """Asks a planner for graphs and runs those that the checker admits, under one budget.

    - `goal_reached(state)` says when to stop.
    - `observe(state)` is what the planner is told of the state.
    - `progress(state)` is compared across a round. By default it is the whole state.
    - `approval(proposal, verdict)` must answer `"approved"` before a plan runs. If it takes
      `should_stop`, that function tells it when to give up waiting.
    - `trace` gets the loop's own events. Each part needs to be given the recorder too.

    With the attribute `plan_only` set, a run stops at the first plan that it would have executed.

    A round starts from exactly the loop's state, and a failed one leaves that as it was. It runs with what is
    left of the budget, on the thread `THREAD/rROUND`. Planning costs tokens but no iterations, and the wait
    for an approval does not count toward `max_seconds`. A node's `interrupt()` fails its round, since nobody
    can resume it. An error in `goal_reached`, `observe` or `progress` is raised.

    `run` gives async bodies an event loop that lasts for one round, so use `arun` if they share a client that
    is bound to a loop.
    """

    def run(
        self, goal: str, state: Any = None, *, run_id: str | None = None, thread_id: str | None = None
    ) -> LoopResult:
        """Play rounds until a stop. `state` is an instance of the schema, a dict, or `None` for defaults.

        A failure of the model or of a node becomes a round record, and is not raised.
        """
        return drive(Rounds(self, goal, self._initial(state), run_id, thread_id).play())

    async def arun(
        self, goal: str, state: Any = None, *, run_id: str | None = None, thread_id: str | None = None
    ) -> LoopResult:
        """`run`, on the caller's event loop. A synchronous planner or approval waits in a thread."""
        return await adrive(Rounds(self, goal, self._initial(state), run_id, thread_id).play())

    def _initial(self, state: Any) -> BaseModel:
        if isinstance(state, self.state_schema):
            return state
        return validated(self.state_schema, {} if state is None else state)
