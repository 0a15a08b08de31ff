"""What `plan` and `go` share: the model, the project's loop, and the account of its rounds."""

import json
import shlex
from argparse import Namespace
from collections.abc import Callable
from typing import Any

from grapharc._limits.budget import Budget
from grapharc.cli.output import CommandError, harmless
from grapharc.cli.policy import Policy
from grapharc.cli.project import Project
from grapharc.cli.run_trace import RunTrace
from grapharc.planner.admission import AdmissionResult, NodeRegistry
from grapharc.planner.approval_file import file_approval
from grapharc.planner.failures import KINDS
from grapharc.planner.loop import GovernedLoop, LoopLimits, LoopResult, RoundRecord
from grapharc.planner.models import ModelUnavailable, advice_on, load_model
from grapharc.planner.proposal import Subgraph

DEFAULT_MAX_TOKENS = 100_000


def real_model(spec: str | None, arguments: Namespace) -> Any:
    if not spec:
        if arguments.model_arg:
            raise CommandError("--model-arg needs a model: add --model")
        return None
    try:
        return load_model(spec, dict(map(_model_argument, arguments.model_arg)))
    except ModelUnavailable as error:
        raise CommandError(str(error)) from error


def _model_argument(pair: str) -> tuple[str, object]:
    """The value is JSON where it can be, so that `temperature=0` is a number."""
    key, equals, text = pair.partition("=")
    if not key or not equals:
        # The argument is not quoted, as it may be an API key.
        raise CommandError("--model-arg takes KEY=VALUE, such as temperature=0")
    try:
        return key, json.loads(text)
    except ValueError:
        return key, text


def build_loop(
    project: Project,
    arguments: Namespace,
    *,
    model: Any,
    registry: NodeRegistry,
    policy: Policy,
    trace: RunTrace,
    max_tokens: int,
    limits: LoopLimits,
) -> GovernedLoop:
    loop = project.own_or_example("build_loop")(
        model,
        edge_policy=policy.edges,
        node_policy=None,
        trace=trace,
        budget=Budget(max_tokens=max_tokens),
        limits=limits,
        registry=registry,
        state_schema=project.state_schema,
        writes=project.writes,
        approval=_approval_gate(trace, arguments) if arguments.approve else None,
    )
    if not isinstance(loop, GovernedLoop):
        raise CommandError(
            f"--registry {project.target}: build_loop must return a GovernedLoop, got {type(loop).__name__}"
        )
    if arguments.approve and loop.approval is None:
        raise CommandError(f"--registry {project.target}: build_loop drops `approval`, which --approve needs")
    return loop


def _approval_gate(trace: RunTrace, arguments: Namespace) -> Callable[..., str]:
    timeout = arguments.approval_timeout
    if not timeout >= 0:
        raise CommandError(f"--approval-timeout must be 0 or more, got {timeout}")

    def announce(text: str) -> None:
        if not arguments.json:
            print(harmless(text), flush=True)

    def gate(
        proposal: Subgraph, verdict: AdmissionResult, should_stop: Callable[[], bool] | None = None
    ) -> str:
        # The run directory is settled only once the trace has been created.
        ask = file_approval(trace.path.parent, timeout_seconds=timeout, announce=announce)
        return ask(proposal, verdict, should_stop=should_stop)

    return gate


def stopped_row(result: LoopResult) -> tuple[str, str]:
    return "stopped", f"{result.stop}  ({result.detail})"


def failure_data(ended: LoopResult | RoundRecord) -> dict[str, str]:
    return {"failure": ended.failure} if ended.failure else {}


def advice(result: LoopResult, spec: str | None) -> str:
    """What to do if a call to a model ended the last round, or else an empty string."""
    if not (spec and result.failure):
        return ""
    last = result.rounds[-1]
    if last.planner_error:
        return advice_on(spec, result.failure)
    # A node may call another model than the planner's, so the provider goes unnamed.
    return f"a node's call to a model failed ({KINDS[result.failure].summary}): {last.execution_error}"


def trace_rows(trace: RunTrace) -> list[tuple[str, object]]:
    return [
        ("trace", trace.path),
        ("watch", shlex.join(["grapharc", "report", str(trace.path), trace.run_id])),
    ]
