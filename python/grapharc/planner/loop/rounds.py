"""One run of a loop: what each round does, and which stop follows from it."""

from collections import Counter
from os import urandom
from time import perf_counter
from typing import Any, NamedTuple

from langgraph.checkpoint.base import BaseCheckpointSaver
from pydantic import BaseModel

from grapharc._api.compiled import CompiledGraphARC
from grapharc._errors import BudgetExceeded
from grapharc._execution.context import RunContext
from grapharc._limits.budget import BudgetMeter
from grapharc._waits import Waits
from grapharc.planner.admission import AdmissionResult, RemainingBudget
from grapharc.planner.failures import KINDS, Failure, provider_failure_of
from grapharc.planner.loop import briefing, handover, waits
from grapharc.planner.loop.blank_thread import blank_thread
from grapharc.planner.loop.events import Events
from grapharc.planner.loop.parts import LoopParts
from grapharc.planner.loop.records import LoopResult, LoopStop, RoundRecord
from grapharc.planner.materialize import MaterializationError
from grapharc.planner.proposal import PlanningOutcome, Subgraph


class Ending(NamedTuple):
    stop: LoopStop
    detail: str


_GOAL_MET = Ending(LoopStop.GOAL_MET, "the goal check was satisfied")
_PLANNED = Ending(LoopStop.PLANNED, "awaiting `grapharc go`")


class Rounds:
    """Holds all that changes during a run, so one loop can serve several runs at once."""

    def __init__(
        self, loop: LoopParts, goal: str, state: BaseModel, run_id: str | None, thread_id: str | None
    ) -> None:
        run_id = run_id or urandom(6).hex()
        self._loop = loop
        self._goal = goal
        self._state = state
        self._meter = BudgetMeter(loop.budget)
        self._ctx = RunContext(
            run_id=run_id, graph=loop.name, meter=self._meter, thread_id=thread_id or run_id
        )
        self._events = Events(loop.trace, self._ctx, goal)
        self._records: list[RoundRecord] = []
        # The fields of the current round's record, filled in as the round goes.
        self._draft: dict[str, Any] = {}
        # Setbacks in a row, by the stop that they lead to.
        self._streaks: Counter[LoopStop] = Counter()
        # Calls to the planner's model that failed in a row. They are not counted as unusable replies.
        self._failed_calls = 0
        self._note = ""
        self._nudged_in: int | None = None
        self._over = False

    @property
    def _number(self) -> int:
        return len(self._records) + 1

    def play(self) -> Waits[LoopResult]:
        try:
            ending = self._halted() or self._goal_met()
            while ending is None:
                ending = self._out_of_rounds() or self._halted() or self._out_of_budget()
                ending = ending or (yield from self._recorded_round())
        finally:
            # If the run was cancelled, this releases an approval that still waits in its thread.
            self._over = True
        usage = self._meter.snapshot()
        result = LoopResult(
            stop=ending.stop,
            detail=ending.detail,
            goal=self._goal,
            run_id=self._ctx.run_id,
            rounds=tuple(self._records),
            state=self._state,
            usage=usage,
        )
        self._events.stop(result, usage)
        return result

    def _recorded_round(self) -> Waits[Ending | None]:
        started = perf_counter()
        self._draft = {}
        ending = yield from self._round()
        record = RoundRecord(round=self._number, duration_ms=(perf_counter() - started) * 1000, **self._draft)
        self._records.append(record)
        self._events.round(record, ending.stop if ending else None)
        return ending

    def _round(self) -> Waits[Ending | None]:
        loop = self._loop
        task = self._draft["task"] = self._next_task()
        spent = self._meter.tokens
        try:
            outcome = yield waits.for_proposal(
                loop.planner, task, self._ctx, briefing.feedback(self._records)
            )
        except BudgetExceeded as error:
            self._draft.update(planner_error=error.reason, tokens=self._meter.tokens - spent)
            return Ending(LoopStop.BUDGET_EXHAUSTED, error.reason)
        self._draft["tokens"] = outcome.tokens
        if outcome.failure:
            return self._call_failed(outcome.failure, outcome.error)
        self._note, self._failed_calls = "", 0
        if outcome.unreachable or outcome.proposal is None:
            return self._no_proposal(outcome)
        del self._streaks[LoopStop.PLANNING_FAILED]

        proposal = outcome.proposal
        verdict = loop.checker.check(
            proposal, meter=self._meter, parent_depth=loop.parent_depth, ctx=self._ctx
        )
        self._draft.update(proposal=proposal, admission=verdict)
        if not verdict.admitted:
            codes = ", ".join(dict.fromkeys(rejection.code for rejection in verdict.rejections))
            return self._setback(
                LoopStop.ADMISSION_REFUSED,
                loop.limits.max_consecutive_rejections,
                f"proposals were not admitted; the last for {codes}",
            )
        del self._streaks[LoopStop.ADMISSION_REFUSED]

        if not proposal.nodes:
            return self._empty_proposal()
        return self._out_of_budget() or (yield from self._carry_out(proposal, verdict))

    def _next_task(self) -> str:
        loop = self._loop
        observed = "" if loop.observe is None else str(loop.observe(self._state))
        left = RemainingBudget.from_meter(self._meter)
        return briefing.task(self._goal, observed, self._note, self._number, loop.limits.max_rounds, left)

    def _call_failed(self, failure: Failure, error: str) -> Ending | None:
        """The model is told nothing of this. If it is asked again, it is asked the same."""
        self._draft.update(planner_error=error, failure=failure)
        self._failed_calls += 1
        if self._nudged_in == self._number - 1:
            self._nudged_in = self._number
        kind, limits = KINDS[failure], self._loop.limits
        has_tries_left = self._failed_calls < limits.max_consecutive_planning_failures
        if kind.retried and has_tries_left and self._number < limits.max_rounds:
            return None
        what = "could not be reached" if kind.unreachable else "could not be called"
        tries = f", after {self._failed_calls} tries" if self._failed_calls > 1 else ""
        return Ending(LoopStop.PLANNING_FAILED, f"the model {what} ({kind.summary}{tries}): {error}")

    def _no_proposal(self, outcome: PlanningOutcome) -> Ending | None:
        self._draft["planner_error"] = outcome.error
        if outcome.unreachable:
            return Ending(LoopStop.PLANNING_FAILED, f"the model could not be reached: {outcome.error}")
        if self._nudged_in == self._number - 1:
            return Ending(LoopStop.NO_FURTHER_WORK, "the planner proposed no work, and then nothing usable")
        self._note = briefing.unusable_reply(outcome)
        return self._setback(
            LoopStop.PLANNING_FAILED,
            self._loop.limits.max_consecutive_planning_failures,
            f"replies held no usable proposal; the last: {outcome.error}",
        )

    def _empty_proposal(self) -> Ending | None:
        if ending := self._goal_met():
            return ending
        if self._loop.goal_reached is None:
            return Ending(LoopStop.NO_FURTHER_WORK, "the planner proposed no further work")
        if self._nudged_in is not None:
            return Ending(
                LoopStop.NO_FURTHER_WORK, "the planner confirmed no further work; the goal is unmet"
            )
        self._nudged_in, self._note = self._number, briefing.NUDGE
        return None

    def _carry_out(self, proposal: Subgraph, verdict: AdmissionResult) -> Waits[Ending | None]:
        loop = self._loop
        try:
            compiled = loop.materializer.materialize(verdict, proposal, checkpointer=loop.checkpointer)
        except MaterializationError as error:
            self._draft["materialization_error"] = str(error)
            return self._failed(str(error))
        self._events.topology(self._number, compiled.arc.name, proposal, verdict)
        withheld = yield from self._withheld_approval(proposal, verdict)
        if ending := withheld or (_PLANNED if loop.plan_only else None):
            self._draft["execution_error"] = ending.detail
            return ending

        before = self._progress_mark()
        try:
            self._state = yield from self._execute(compiled)
        except BudgetExceeded as error:
            self._draft["execution_error"] = error.reason
            return Ending(LoopStop.BUDGET_EXHAUSTED, error.reason)
        except Exception as error:
            self._draft["execution_error"] = repr(error)
            if failure := provider_failure_of(error):
                return self._provider_failed(failure, repr(error))
            return self._failed(repr(error))
        del self._streaks[LoopStop.EXECUTION_FAILED]

        progressed = bool(self._progress_mark() != before)
        self._draft.update(executed=True, progressed=progressed)
        if progressed:
            del self._streaks[LoopStop.NO_PROGRESS]
        else:
            self._streaks[LoopStop.NO_PROGRESS] += 1
        return self._goal_met() or self._tripped(
            LoopStop.NO_PROGRESS, loop.limits.max_stalled_rounds, "executed rounds changed nothing"
        )

    def _withheld_approval(self, proposal: Subgraph, verdict: AdmissionResult) -> Waits[Ending | None]:
        if self._loop.approval is None:
            return None
        self._events.approval_request(self._number, proposal, verdict)
        asked = perf_counter()
        try:
            answer = yield waits.for_approval(self._loop.approval, proposal, verdict, self._should_stop)
        except Exception as error:
            decision, detail = "denied", f"the approval callback raised {error!r}"
        else:
            understood = isinstance(answer, str) and answer in ("approved", "timeout")
            decision, detail = (answer, "") if understood else ("denied", str(answer))
        self._meter.credit_seconds(perf_counter() - asked)
        self._events.approval_response(self._number, proposal, decision, detail)

        if ending := self._halted():
            return ending
        if decision == "approved":
            return None
        if decision == "timeout":
            return Ending(LoopStop.APPROVAL_TIMEOUT, "the plan was not approved in time")
        return Ending(LoopStop.APPROVAL_DENIED, f"the plan was not approved: {detail}")

    def _execute(self, compiled: CompiledGraphARC) -> Waits[BaseModel]:
        schema, thread = self._loop.state_schema, f"{self._ctx.thread_id}/r{self._number}"
        if isinstance(self._loop.checkpointer, BaseCheckpointSaver):
            yield from blank_thread(self._loop.checkpointer, thread)
        started: list[RunContext] = []
        try:
            output = yield waits.for_graph(
                compiled,
                handover.graph_input(schema, self._state),
                run_id=self._ctx.run_id,
                thread_id=thread,
                budget=handover.budget_left(self._meter),
                on_start=started.append,
            )
        finally:
            for ctx in started:
                self._meter.charge_tokens(ctx.meter.tokens)
                self._meter.charge_iteration(ctx.meter.iterations)
                self._draft["iterations"] = ctx.meter.iterations
        return handover.next_state(schema, output)

    def _progress_mark(self) -> object:
        if self._loop.progress is not None:
            return self._loop.progress(self._state)
        try:
            return self._state.model_dump_json()
        except Exception:
            return repr(self._state)

    def _failed(self, failure: str) -> Ending | None:
        self._note = briefing.failed_plan(failure)
        return self._setback(
            LoopStop.EXECUTION_FAILED,
            self._loop.limits.max_consecutive_execution_failures,
            f"admitted plans did not run; the last: {failure}",
        )

    def _provider_failed(self, failure: Failure, error: str) -> Ending | None:
        self._draft["failure"], self._note = failure, briefing.PROVIDER_FAILED
        return self._setback(
            LoopStop.EXECUTION_FAILED,
            self._loop.limits.max_consecutive_execution_failures,
            f"admitted plans did not run; in the last, a node's model could not be reached "
            f"({KINDS[failure].summary}): {error}",
        )

    def _setback(self, stop: LoopStop, limit: int, what: str) -> Ending | None:
        self._streaks[stop] += 1
        return self._tripped(stop, limit, what)

    def _tripped(self, stop: LoopStop, limit: int, what: str) -> Ending | None:
        count = self._streaks[stop]
        return Ending(stop, f"{count} consecutive {what}") if count >= limit else None

    def _should_stop(self) -> bool:
        return self._over or self._halted() is not None

    def _halted(self) -> Ending | None:
        reason = self._loop.halt_reason
        return None if reason is None else Ending(LoopStop.HUMAN_STOPPED, reason)

    def _goal_met(self) -> Ending | None:
        reached = self._loop.goal_reached
        return _GOAL_MET if reached is not None and reached(self._state) else None

    def _out_of_rounds(self) -> Ending | None:
        limit = self._loop.limits.max_rounds
        if self._number <= limit:
            return None
        return Ending(LoopStop.MAX_ROUNDS, f"max_rounds reached ({len(self._records)}/{limit})")

    def _out_of_budget(self) -> Ending | None:
        reason = self._meter.exceeded()
        return Ending(LoopStop.BUDGET_EXHAUSTED, reason) if reason else None
