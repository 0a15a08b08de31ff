"""`grapharc go`: admit a saved plan again, under today's registry and policy, and execute it."""

import os
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from grapharc._execution.context import RunContext
from grapharc.cli import config, loop_setup
from grapharc.cli.output import Answer, CommandError, indented, rows
from grapharc.cli.plan import plan
from grapharc.cli.plan_files import PLAN_NAME, SavedPlan
from grapharc.cli.policy import policy_of, refuse_policy_documents
from grapharc.cli.project import Project
from grapharc.cli.run_trace import TRACE_NAME, RunTrace
from grapharc.cli.stages import executing, setting_up
from grapharc.planner.loop import LoopLimits
from grapharc.planner.proposal import PlanningOutcome, Subgraph
from grapharc.planner.proposal.outcome import record_outcome
from grapharc.testing import ScriptedChatModel

_FOR_GOALS_ONLY = ("registry", "trace", "max_rounds", "max_planning_failures")


def go(arguments: Namespace) -> Answer:
    target = arguments.target
    if target is None:
        return _execute(SavedPlan.newest_unexecuted(), arguments)
    for path in (Path(target), Path(target, PLAN_NAME)):
        # Unlike `Path.is_file`, this is false for a goal that is too long to be a path.
        if path.name == PLAN_NAME and os.path.isfile(path):
            return _execute(SavedPlan.read(path), arguments)
    return plan(Namespace(**vars(arguments), goal=target, scripted=False, go=True))


@dataclass(frozen=True)
class _Replay:
    """Proposes the saved plan itself, which keeps its fingerprint and costs no tokens."""

    proposal: Subgraph
    trace: RunTrace

    def propose(self, task: str, ctx: RunContext | None = None, *, feedback: str = "") -> PlanningOutcome:
        outcome = PlanningOutcome(proposal=self.proposal)
        if ctx is not None:
            record_outcome(self.trace, ctx, "saved", outcome)
        return outcome


def _execute(saved: SavedPlan, arguments: Namespace) -> Answer:
    about = {"goal": saved.goal, "plan": str(saved.path)}
    if not arguments.again:
        _refuse_repeat(saved)
    with setting_up("could not build the plan", **about):
        settings = config.load(arguments.config)
        refuse_policy_documents(settings, arguments)
        spec = settings.resolve("model", arguments.model, saved.document.get("model"))
        max_tokens = settings.resolve_limit("max_tokens", arguments.max_tokens, loop_setup.DEFAULT_MAX_TOKENS)
        trace = RunTrace(saved.path.with_name(TRACE_NAME), arguments.run_id, as_json=arguments.json)

        project = Project.load(saved.document["registry"])
        registry = project.registry(loop_setup.real_model(spec, arguments), arguments.workspace)
        policy = policy_of(project)
        reply = saved.proposal.model_dump_json(include={"nodes", "edges", "rationale"})
        loop = loop_setup.build_loop(
            project,
            arguments,
            model=ScriptedChatModel(responses=[reply]),
            registry=registry,
            policy=policy,
            trace=trace,
            max_tokens=max_tokens,
            limits=LoopLimits(max_rounds=1),
        )
        loop.planner = _Replay(saved.proposal, trace)
        state = project.initial_state(saved.goal)
        trace.create()

    with executing(**about, run_id=trace.run_id, trace=str(trace.path)):
        result = loop.run(saved.goal, state, run_id=trace.run_id)

    executed = bool(result.executed_rounds)
    model_name = spec or "none (deterministic bodies only)"
    data = {
        "ok": executed,
        **about,
        "registry": project.target,
        "model": model_name,
        **policy.data(),
        "stop": result.stop.value,
        "detail": result.detail,
        **loop_setup.failure_data(result),
        "executed": executed,
        "run_id": result.run_id,
        "trace": str(trace.path),
        "watch_url": None,
        "state": result.state.model_dump(),
    }
    text = rows(
        [
            ("plan", saved.path),
            ("goal", saved.goal),
            ("model", model_name),
            ("registry", project.target),
            ("policy", policy),
            loop_setup.stopped_row(result),
            ("state", result.state),
            *loop_setup.trace_rows(trace),
        ]
    )
    answer = Answer(text, data, 0 if executed else 1, _unused_flags(arguments))
    if executed:
        _mark_executed(saved, result.run_id, answer)
    elif rejections := result.rejections():
        data["error"] = "the plan is no longer admitted"
        data["rejections"] = [each.model_dump(exclude={"check"}) for each in rejections]
        answer.notes += [
            f"error: {data['error']}",
            *indented([each.render() for each in rejections]),
        ]
    else:
        data["error"] = "".join(record.error for record in result.rounds) or result.detail
        if advice := loop_setup.advice(result, spec):
            data["error"] = advice
        answer.notes.append(f"error: {data['error']}")
    return answer


def _refuse_repeat(saved: SavedPlan) -> None:
    if saved.executions:
        latest, when = saved.document["executed_run_id"], saved.document.get("executed_at", "an unknown time")
        raise CommandError(
            f"{saved.path} has already been executed, as run {latest} at {when}; --again repeats it",
            plan=str(saved.path),
            executed_run_id=latest,
            executed_run_ids=saved.executions,
        )


def _mark_executed(saved: SavedPlan, run_id: str, answer: Answer) -> None:
    try:
        saved.mark_executed(run_id)
    except OSError as error:
        # The work is done, so this must not read as a failure that invites a retry.
        warning = f"could not mark {saved.path} as executed, so `go` would run it again: {error}"
        answer.data["warnings"] = [warning]
        answer.notes.append(f"warning: {warning}")


def _unused_flags(arguments: Namespace) -> list[str]:
    given = [name.replace("_", "-") for name in _FOR_GOALS_ONLY if getattr(arguments, name) is not None]
    return [f"warning: --{flag} has no effect on a saved plan" for flag in given]
