"""`grapharc plan`: a model proposes graphs until one is admitted, which is then saved or executed."""

import os
import shlex
from argparse import Namespace
from typing import Any

from grapharc.cli import config, loop_setup
from grapharc.cli.output import Answer, CommandError, indented, rows
from grapharc.cli.plan_files import PLAN_NAME, save_plan
from grapharc.cli.policy import policy_of, refuse_policy_documents
from grapharc.cli.project import DEFAULT_REGISTRY, Project
from grapharc.cli.run_trace import RunTrace
from grapharc.cli.stages import executing, setting_up
from grapharc.planner.loop import LoopLimits, LoopResult, LoopStop, RoundRecord
from grapharc.planner.proposal import Subgraph
from grapharc.testing import ScriptedChatModel

__all__ = ["DEFAULT_REGISTRY", "plan"]

_DEFAULTS = LoopLimits()


def plan(arguments: Namespace) -> Answer:
    goal = arguments.goal
    with setting_up("could not build the plan", goal=goal):
        settings = config.load(arguments.config)
        spec = _model_spec(settings, arguments)
        target = settings.resolve("registry", arguments.registry)
        refuse_policy_documents(settings, arguments)
        max_rounds = settings.resolve_limit("max_rounds", arguments.max_rounds, _DEFAULTS.max_rounds)
        max_tokens = settings.resolve_limit("max_tokens", arguments.max_tokens, loop_setup.DEFAULT_MAX_TOKENS)
        max_failures = settings.resolve_limit(
            "max_planning_failures",
            arguments.max_planning_failures,
            _DEFAULTS.max_consecutive_planning_failures,
        )
        trace = RunTrace(arguments.trace, arguments.run_id, as_json=arguments.json)

        model = loop_setup.real_model(spec, arguments)
        project = Project.load(target or _default_target(scripted=arguments.scripted))
        if model is None:
            model = ScriptedChatModel(responses=project.own_or_example("scripted_planner_replies")())
        registry, policy = project.registry(model, arguments.workspace), policy_of(project)
        loop = loop_setup.build_loop(
            project,
            arguments,
            model=model,
            registry=registry,
            policy=policy,
            trace=trace,
            max_tokens=max_tokens,
            limits=LoopLimits(max_rounds=max_rounds, max_consecutive_planning_failures=max_failures),
        )
        loop.plan_only = not arguments.go
        state = project.initial_state(goal)
        trace.create()

    model_name = spec or "scripted stand-in (--scripted)"
    plan_file = trace.path.with_name(PLAN_NAME)
    trace.announce(f"planning with {model_name}")
    with executing(goal=goal, trace=str(trace.path)):
        result = loop.run(goal, state, run_id=trace.run_id)
        admitted = next((record.proposal for record in reversed(result.rounds) if record.admitted), None)
        mutating = project.is_mutating(admitted)
        planned = result.stop is LoopStop.PLANNED
        if planned and admitted is not None:
            save_plan(plan_file, admitted, goal=goal, registry=project.target, model=spec, mutating=mutating)

    ok = planned or result.succeeded
    data = {
        "ok": ok,
        "goal": goal,
        "model": model_name,
        "registry": project.target,
        "kinds": registry.names(),
        **policy.data(),
        "trace": str(trace.path),
        "run_dir": str(trace.path.parent),
        **settings.provenance(policy_source=policy.source),
        "stop": result.stop.value,
        "detail": result.detail,
        **loop_setup.failure_data(result),
        "rounds": [_round_data(record) for record in result.rounds],
        "rejections": [rejection.code for rejection in result.rejections()],
        "mutating": mutating,
        "state": result.state.model_dump(),
        **_proposal_data(admitted),
        "watch_url": None,
    }
    above = [
        ("goal", goal),
        ("model", model_name),
        ("registry", project.target),
        ("kinds", ", ".join(registry.names())),
        ("policy", policy),
        ("config", settings.describe()),
        loop_setup.stopped_row(result),
        ("rounds", f"{len(result.rounds)} of max {max_rounds}"),
    ]
    below = [("state", result.state), *loop_setup.trace_rows(trace)]
    if planned:
        data["plan_file"] = str(plan_file)
        below.append(("execute", shlex.join(["grapharc", "go", str(plan_file.parent)])))
    notes = []
    if not ok and (cause := _cause(result, spec)):
        data["error"] = cause
        notes.append(f"error: {cause}")
    round_lines = indented([_round_line(record) for record in result.rounds])
    return Answer("\n".join([rows(above), *round_lines, rows(below)]), data, 0 if ok else 1, notes)


def _model_spec(settings: config.Settings, arguments: Namespace) -> str | None:
    spec: str | None = settings.resolve("model", arguments.model) or None
    if spec and arguments.scripted:
        source = settings.sources["model"]
        raise CommandError(f"give --scripted or --model, not both: the model {spec} is set (from {source})")
    if not spec and not arguments.scripted:
        raise CommandError(
            "planning needs a model: pass --model PROVIDER/NAME, or try `grapharc plan --scripted`. "
            "There is no `models --check` step: the first call tests the model"
        )
    return spec


def _default_target(*, scripted: bool) -> str:
    if os.path.isfile("registry.py"):
        return "registry.py:build_registry"
    if scripted:
        return DEFAULT_REGISTRY
    raise CommandError("there is no registry to plan with: run `grapharc init`, or pass --registry")


def _cause(result: LoopResult, spec: str | None) -> str:
    return loop_setup.advice(result, spec) or (result.rounds[-1].error if result.rounds else "")


def _round_data(record: RoundRecord) -> dict[str, Any]:
    return {
        "round": record.round,
        "status": record.status,
        "nodes": record.node_count,
        "executed": record.executed,
        "rejections": [rejection.code for rejection in record.rejections],
        **loop_setup.failure_data(record),
    }


def _round_line(record: RoundRecord) -> str:
    data = _round_data(record)
    line = "round {round}: {status:<9} nodes={nodes} executed={executed}".format_map(data)
    if record.failure:
        return f"{line}  model call failed: {record.failure}"
    codes = ", ".join(dict.fromkeys(data["rejections"]))
    return f"{line}  rejected: {codes}" if codes else line


def _proposal_data(proposal: Subgraph | None) -> dict[str, Any]:
    if proposal is None:
        return {}
    hidden: Any = {"proposal_id": True, "origin": True, "nodes": {"__all__": {"subgraph"}}}
    return {
        "fingerprint": proposal.fingerprint(),
        "proposal": proposal.model_dump(mode="json", exclude=hidden),
    }
