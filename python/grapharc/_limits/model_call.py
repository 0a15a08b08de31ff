"""One call of a model, and what it has been charged."""

from collections.abc import Mapping, Sequence
from typing import Any

from grapharc._limits.usage import NO_USAGE, Usage, counts_of, reported_cost, reported_model


class ModelCall:
    # Most calls leave most of these as they are.
    # The model that was asked for, and the one that the reply names.
    requested_model: str | None = None
    reported_model: str | None = None
    # As LangChain names it.
    provider: str | None = None
    base_url: str | None = None
    service_tier: str | None = None
    reported_cost: float | None = None

    # What it stands charged with. Only its meter sets these.
    usage: Usage = NO_USAGE
    cost_usd: float | None = None
    is_estimate = False

    # Whether the provider has answered, and whether LangChain's cache has in its place.
    was_answered = is_cache_hit = False
    # Whether `usage` is all that the provider reported, or what the program charged by hand.
    is_counted = is_charged_by_hand = False
    # The call of another model, to which this one has only passed the request on.
    delegate: "ModelCall | None" = None

    def __init__(self, meter: Any, scope: Any) -> None:
        self.meter = meter
        self.scope = scope

    @property
    def model(self) -> str | None:
        return self.reported_model or self.requested_model

    @property
    def names(self) -> Sequence[str]:
        """Those that a price may be listed under. A deployment's name need not be its model's."""
        return [name for name in (self.reported_model, self.requested_model) if name]

    def read_output(self, output: Mapping[str, Any]) -> None:
        """`output` is a result's `llm_output`, or a message's `response_metadata`."""
        self.reported_model = reported_model(output) or self.reported_model
        self.service_tier = output.get("service_tier") or self.service_tier
        if self.reported_cost is None:
            self.reported_cost = reported_cost(output)

    def entries(self) -> list[dict[str, Any]]:
        """Its part of an event's `calls`."""
        if not (self.was_answered or self.usage["total_tokens"]) or self.delegate is not None:
            return []
        entry = {"model": self.model, **counts_of(self.usage)}
        if self.cost_usd is not None:
            entry["cost_usd"] = self.cost_usd
        if self.is_estimate:
            entry["estimated"] = True
        if self.is_cache_hit:
            entry["cache_hit"] = True
        return [entry]


def corrections(traced: Sequence[dict[str, Any]], present: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """What makes the entries on the trace add up to the present ones: any that no longer holds, negated."""
    new, reversals = list(present), []
    for entry in traced:
        if entry in new:
            new.remove(entry)
        elif entry["tokens"] or entry.get("cost_usd"):
            reversals.append({key: -v if type(v) in (int, float) else v for key, v in entry.items()})
    return reversals + new
