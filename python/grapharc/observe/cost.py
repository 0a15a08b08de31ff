"""Where the tokens and the money went. A recorded cost always wins over an estimate.

Tokens with neither a recorded cost nor a rate are `unpriced_tokens`, which make `cost_usd` a lower bound. A
node is priced call by call where the trace lists its calls, and otherwise at its first model's rate.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from grapharc.observe._calls import calls_of
from grapharc.observe._cost_records import ModelCallCost, NodeCost, RunCost, ThreadCost
from grapharc.observe._pairing import pair_events, split_runs
from grapharc.observe._rates import RateCard, TokenRates, listed_rate, price_at
from grapharc.observe._replay import (
    NodeExecution,
    ReplayedRun,
    ReplayError,
    Source,
    as_run,
    replay_events,
    replay_thread,
)
from grapharc.observe._values import known_total
from grapharc.observe.trace import TraceEvent, load_events

__all__ = [
    "ModelCallCost",
    "NodeCost",
    "RateCard",
    "RunCost",
    "ThreadCost",
    "TokenRates",
    "attribute",
    "attribute_thread",
    "by_node",
    "tokens_by_model",
]


def attribute(
    source: Source | ReplayedRun, run_id: str | None = None, *, rates: RateCard | None = None
) -> RunCost:
    """The cost of a run, by node and by model call."""
    run = as_run(source, run_id)
    rates = rates or RateCard()
    in_nodes = [_execution_cost(each, run.ending_of(each), rates) for each in run.executions]
    outside_nodes: list[NodeCost] = []
    for event in run.orphan_sub_events:
        (in_nodes if event.phase == "late" else outside_nodes).append(_orphan_cost(event, rates))
    totals = _totals(in_nodes + outside_nodes, duration_places=2)
    # A subgraph's time is part of its parent's.
    if any(each.parent_step is not None for each in run.executions):
        outermost = [each.duration_ms for each in run.executions if each.parent_step is None]
        orphans = [event.duration_ms for event in run.orphan_sub_events]
        totals["duration_ms"] = known_total(outermost + orphans, 2) or 0.0
    return RunCost(
        run_id=run.run_id,
        graph=run.graph,
        thread_id=run.thread_id,
        **totals,
        per_node=_merge_by_node(in_nodes, duration_places=2),
        model_calls=_model_calls(run, rates),
        tokens_before_error=sum(
            max(0, each.sub_tokens - each.tokens)
            for each in run.executions
            if not (each.ok or each.interrupted)
        ),
    )


def attribute_thread(source: Source, thread_id: str, *, rates: RateCard | None = None) -> ThreadCost:
    """The cost of every run on a thread. Raises `ReplayError` if there is none."""
    runs = [attribute(run, rates=rates) for run in replay_thread(source, thread_id)]
    if not runs:
        raise ReplayError(f"no events for thread_id {thread_id!r}")
    per_node = _merge_by_node((entry for run in runs for entry in run.per_node), duration_places=4)
    return ThreadCost(thread_id=thread_id, graph=runs[0].graph, runs=runs, per_node=per_node)


def by_node(source: Source, *, rates: RateCard | None = None) -> list[NodeCost]:
    """The cost of each node over all runs of a trace, the dearest first."""
    runs = (attribute(replay_events(*run), rates=rates) for run in split_runs(load_events(source)).items())
    merged = _merge_by_node((entry for run in runs for entry in run.per_node), duration_places=4)
    return sorted(merged, key=lambda entry: (entry.cost_usd or 0, entry.tokens), reverse=True)


def tokens_by_model(source: Source) -> dict[str, int]:
    """The tokens of each model over all runs of a trace. Tokens with no model are left out."""
    totals: Counter[str] = Counter()
    for events in split_runs(load_events(source)).values():
        for event in events:
            for model, tokens in _shares(event):
                if model:
                    totals[model] += tokens
        # An ending repeats the tokens of its sub-events.
        for visit in pair_events(events)[0]:
            counted = sum(event.tokens or 0 for event in visit.sub_events if event.model)
            for model, tokens in _shares(visit.ending) if visit.ending and counted else ():
                if model:
                    totals[model] -= (repeated := min(counted, tokens))
                    counted -= repeated
    return {model: tokens for model, tokens in totals.items() if tokens}


def _shares(event: TraceEvent) -> list[tuple[str | None, int]]:
    """The tokens of each of its calls, and then the rest, such as those that were charged by hand."""
    shares = [(call.get("model"), call["tokens"]) for call in calls_of(event)]
    return [*shares, (event.model, (event.tokens or 0) - sum(tokens for _, tokens in shares))]


def _execution_cost(execution: NodeExecution, ending: TraceEvent | None, rates: RateCard) -> NodeCost:
    cost = NodeCost(
        node=execution.node,
        executions=int(execution.ok),
        errors=int(execution.failed),
        tokens=execution.tokens,
        duration_ms=execution.duration_ms or 0.0,
        recorded_cost_usd=execution.cost_usd,
    )
    if not (execution.ok or execution.tokens or execution.cost_usd is not None):
        return cost
    calls = [event for event in execution.sub_events if event.phase == "model"]
    models = list(dict.fromkeys(call.model for call in calls if call.model))
    if not models and ending and calls_of(ending):
        return _priced_by_call(cost, ending, rates)
    if not models and ending and ending.model:
        models = [ending.model]
    cost.models = models
    if len(models) > 1 and sum(call.tokens or 0 for call in calls) == execution.tokens:
        _estimate(cost, [(call.tokens or 0, call.model) for call in calls], rates)
    else:
        _estimate(cost, [(execution.tokens, models[0] if models else None)], rates)
    return cost


def _orphan_cost(event: TraceEvent, rates: RateCard) -> NodeCost:
    cost = NodeCost(
        node=event.node,
        tokens=event.tokens or 0,
        duration_ms=event.duration_ms or 0.0,
        recorded_cost_usd=event.cost_usd,
        models=[event.model] if event.model else [],
    )
    if calls_of(event):
        return _priced_by_call(cost, event, rates)
    if event.tokens or event.phase == "model":
        _estimate(cost, [(cost.tokens, event.model)], rates)
    return cost


def _priced_by_call(cost: NodeCost, event: TraceEvent, rates: RateCard) -> NodeCost:
    """Each call with no recorded cost is priced at its own model's rates."""
    calls = calls_of(event)
    cost.models = list(dict.fromkeys(call["model"] for call in calls if call.get("model")))
    unpaid = [call for call in calls if call.get("cost_usd") is None and not call.get("cache_hit")]
    model, rest = _shares(event)[-1]
    if rest and cost.recorded_cost_usd is None:
        unpaid.append({"model": model, "tokens": rest})
    for call in unpaid:
        rate = listed_rate(rates, call.get("model"))
        if (rate := rates.default if rate is None else rate) is None:
            cost.unpriced_tokens += call["tokens"]
        else:
            cost.estimated_cost_usd = (cost.estimated_cost_usd or 0.0) + price_at(rate, call)
    return cost


def _estimate(cost: NodeCost, shares: Sequence[tuple[int, str | None]], rates: RateCard) -> None:
    """Price each share of the tokens at its model's rate, unless a cost was recorded."""
    if cost.recorded_cost_usd is not None:
        return
    for tokens, model in shares:
        price = rates.price(tokens, model)
        if price is None:
            cost.unpriced_tokens += tokens
        else:
            cost.estimated_cost_usd = (cost.estimated_cost_usd or 0.0) + price


def _model_calls(run: ReplayedRun, rates: RateCard) -> list[ModelCallCost]:
    groups: list[tuple[str | None, list[TraceEvent]]] = [
        (each.node, each.sub_events) for each in run.executions
    ]
    groups.append((None, run.orphan_sub_events))
    return [
        ModelCallCost(
            node=event.node,
            parent_node=parent,
            step=event.step,
            tokens=event.tokens or 0,
            duration_ms=event.duration_ms,
            model=event.model,
            recorded_cost_usd=event.cost_usd,
            estimated_cost_usd=rates.price(event.tokens or 0, event.model)
            if event.cost_usd is None
            else None,
        )
        for parent, events in groups
        for event in events
        if event.phase == "model"
    ]


def _merge_by_node(costs: Iterable[NodeCost], *, duration_places: int) -> list[NodeCost]:
    groups: defaultdict[str, list[NodeCost]] = defaultdict(list)
    for cost in costs:
        groups[cost.node].append(cost)
    return [
        NodeCost(
            node=node,
            **_totals(group, duration_places=duration_places),
            models=list(dict.fromkeys(model for cost in group for model in cost.models)),
        )
        for node, group in groups.items()
    ]


def _totals(costs: Sequence[NodeCost], *, duration_places: int) -> dict[str, Any]:
    """The fields that `NodeCost` and `RunCost` share, summed."""
    return {
        "executions": sum(cost.executions for cost in costs),
        "errors": sum(cost.errors for cost in costs),
        "tokens": sum(cost.tokens for cost in costs),
        "duration_ms": round(sum(cost.duration_ms for cost in costs), duration_places),
        "recorded_cost_usd": known_total(cost.recorded_cost_usd for cost in costs),
        "estimated_cost_usd": known_total(cost.estimated_cost_usd for cost in costs),
        "unpriced_tokens": sum(cost.unpriced_tokens for cost in costs),
    }
