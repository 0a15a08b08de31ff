"""`grapharc run`: admit a graph that a person wrote, and execute it within the given limits."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from grapharc._execution.context import RunContext
from grapharc._limits.budget import Budget, BudgetMeter
from grapharc._state.construction import constructed
from grapharc.cli import config
from grapharc.cli.output import Answer, CommandError, indented, rows
from grapharc.cli.plan_files import read_topology
from grapharc.cli.policy import policy_of, refuse_policy_documents
from grapharc.cli.project import DEFAULT_REGISTRY, Project
from grapharc.cli.run_trace import RunTrace
from grapharc.cli.stages import executing, setting_up
from grapharc.planner.admission import AdmissionChecker, RemainingBudget, write_conflicts
from grapharc.planner.execute import run_graph
from grapharc.planner.materialize import MaterializationError, Materializer

_LIMITS = ("max_tokens", "max_iterations", "max_seconds", "max_concurrency")
_EXAMPLE_NAMES = {*(f"stage{number}" for number in range(7)), "capstone"}


def run(arguments: Namespace) -> Answer:
    with setting_up("could not set up the run", graph=arguments.graph):
        _refuse_example_name(arguments.graph)
        settings = config.load(arguments.config)
        target = settings.resolve("registry", arguments.registry, DEFAULT_REGISTRY)
        refuse_policy_documents(settings, arguments)
        limits = {key: settings.resolve_limit(key, getattr(arguments, key)) for key in _LIMITS}
        budget = Budget(**limits)
        proposal = read_topology(Path(arguments.graph))
        trace = RunTrace(arguments.trace, arguments.run_id, as_json=arguments.json)

        project = Project.load(target)
        registry, policy = project.registry(), policy_of(project)
        schema, writes = project.state_schema, project.writes or {}
        strict = project.refuses_write_conflicts
        opt_in: dict[str, Any] = {"state_schema": schema, "writes": writes} if strict else {}
        checker = AdmissionChecker(registry=registry, edge_policy=policy.edges, trace=trace, **opt_in)
        materializer = Materializer(
            registry=registry, state_schema=schema, writes=writes, budget=budget, trace=trace
        )
        state = None if arguments.check_only else schema()
        trace.create(temporary=True)

        verdict = checker.check(
            proposal,
            remaining=RemainingBudget(
                tokens=budget.max_tokens, iterations=budget.max_iterations, seconds=budget.max_seconds
            ),
            ctx=RunContext(run_id=trace.run_id, graph="cli-run", meter=BudgetMeter(budget)),
        )
        conflicts = write_conflicts(proposal, schema, writes) if verdict.admitted and not strict else ()

    data = {
        "graph": arguments.graph,
        "registry": target,
        **policy.data(),
        "nodes": verdict.node_count,
        "admitted": verdict.admitted,
        "fingerprint": verdict.fingerprint,
        "rejections": [rejection.model_dump(exclude={"check"}) for rejection in verdict.rejections],
        "run_id": trace.run_id,
        **limits,
        "trace": str(trace.path),
        **settings.provenance(policy_source=policy.source),
    }
    warnings = [conflict.render() for conflict in conflicts]
    if warnings:
        data["warnings"] = warnings
    notes = [f"warning: {warning}" for warning in warnings]
    heading = rows(
        [("graph", arguments.graph), ("registry", target), ("policy", policy), ("nodes", verdict.node_count)]
    )

    def answer(*lines: str, ok: bool, **extra: Any) -> Answer:
        return Answer("\n".join([heading, "", *lines]), {"ok": ok, **data, **extra}, 0 if ok else 1, notes)

    if not verdict.admitted:
        reasons = indented(rejection.render() for rejection in verdict.rejections)
        return answer(f"REFUSED: {len(reasons)} rejection(s)", *reasons, ok=False)
    try:
        compiled = materializer.materialize(verdict, proposal)
    except MaterializationError as error:
        [reason] = indented([str(error)])
        return answer("ADMITTED, BUT CANNOT BE BUILT", reason, ok=False, buildable=False, error=str(error))
    if state is None:
        fingerprint = f"fingerprint: {verdict.fingerprint}"
        return answer(
            "ADMITTED. Nothing was executed.", fingerprint, ok=True, checked_only=True, buildable=True
        )

    try:
        with executing(**data, checked_only=False):
            output = run_graph(compiled, state, run_id=trace.run_id)
            final = constructed(schema, output)
    except CommandError as error:
        error.notes += notes
        raise
    outcome = rows([("state", final), ("trace", trace.path)])
    return answer("ADMITTED and executed.", outcome, ok=True, checked_only=False, state=output)


def _refuse_example_name(name: str) -> None:
    if name in _EXAMPLE_NAMES and not os.path.isfile(name):
        raise CommandError(
            f"`run` takes a topology file, and there is no `grapharc demo {name}` in this package; "
            "`grapharc demo` runs its own example"
        )
