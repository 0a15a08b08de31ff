"""Reads what a provider reported of a call, wherever LangChain's clients leave it."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

# In the form of a message's `usage_metadata`.
Usage = Mapping[str, Any]

NO_USAGE: Usage = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}

# For each kind of token: its details, and its keys there. OpenAI's client puts the service tier in front.
_KINDS = {
    "cached_tokens": ("input_token_details", ("cache_read", "priority_cache_read", "flex_cache_read")),
    "cache_write_tokens": (
        "input_token_details",
        ("cache_creation", "priority_cache_creation", "flex_cache_creation"),
    ),
    "reasoning_tokens": ("output_token_details", ("reasoning", "priority_reasoning", "flex_reasoning")),
}
# Anthropic's client splits the writes by how long they are kept, and may give their sum as well.
_WRITES_BY_LIFETIME = ("ephemeral_5m_input_tokens", "ephemeral_1h_input_tokens")


def counts_of(usage: Usage) -> dict[str, Any]:
    """The counts as the trace shows them. Each further kind is a part of the input or of the output."""
    counts = {
        "input_tokens": usage.get("input_tokens") or 0,
        "output_tokens": usage.get("output_tokens") or 0,
        "tokens": usage["total_tokens"],
    }
    for kind, (side, keys) in _KINDS.items():
        if details := usage.get(side):
            count = sum(details.get(key) or 0 for key in keys)
            if kind == "cache_write_tokens" and not count:
                count = sum(details.get(key) or 0 for key in _WRITES_BY_LIFETIME)
            if count:
                counts[kind] = count
    return counts


def usage_of(message: object) -> Usage | None:
    usage: Usage | None = getattr(message, "usage_metadata", None)
    return usage if usage and usage.get("total_tokens") else None


def added(first: Usage | None, second: Usage) -> Usage:
    total = dict(first or {})
    for key, value in second.items():
        if isinstance(value, Mapping):
            total[key] = added(total.get(key), value)
        elif isinstance(value, int):
            total[key] = (total.get(key) or 0) + value
    return total


def is_running_total(earlier: Usage, later: Usage) -> bool:
    """Some servers repeat the totals so far in each chunk, which shows in the prompt being counted again."""
    return bool(
        0 < earlier.get("input_tokens", 0) == later.get("input_tokens")
        and later["total_tokens"] >= earlier["total_tokens"]
    )


def usage_of_choices(choices: Sequence[Any]) -> Usage | None:
    """A client gives each choice the usage of the whole call, unless the provider counts them apart."""
    total, seen = None, []
    for choice in choices:
        if (usage := usage_of(getattr(choice, "message", None))) and usage not in seen:
            seen.append(usage)
            total = usage if total is None else added(total, usage)
    return total


def providers_usage(raw: object) -> Usage | None:
    """From the form of OpenAI's two APIs, or of Ollama's."""
    if not isinstance(raw, Mapping):
        return None
    read = _count(raw, "prompt_tokens", "input_tokens", "prompt_eval_count")
    written = _count(raw, "completion_tokens", "output_tokens", "eval_count")
    if not (total := _count(raw, "total_tokens") or read + written):
        return None
    of_input = raw.get("prompt_tokens_details") or raw.get("input_tokens_details")
    of_output = raw.get("completion_tokens_details") or raw.get("output_tokens_details")
    return {
        "input_tokens": read,
        "output_tokens": written,
        "total_tokens": total,
        "input_token_details": {
            "cache_read": _count(of_input, "cached_tokens"),
            "cache_creation": _count(of_input, "cache_write_tokens"),
        },
        "output_token_details": {"reasoning": _count(of_output, "reasoning_tokens")},
    }


def _count(raw: object, *keys: str) -> int:
    found = (raw.get(key) for key in keys) if isinstance(raw, Mapping) else ()
    return next((count for count in found if type(count) is int and count > 0), 0)


def reported_cost(output: Mapping[str, Any]) -> float | None:
    """`output` is a result's `llm_output`, or a message's `response_metadata`."""
    raw = output.get("token_usage")
    for cost in (
        raw.get("cost") if isinstance(raw, dict) else None,
        output.get("cost_usd"),
        output.get("cost"),
    ):
        if isinstance(cost, dict):
            cost = cost.get("total_cost")
        if cost is not None:
            with suppress(TypeError, ValueError):
                if math.isfinite(amount := float(cost)):
                    return amount
    return None


def reported_model(output: Mapping[str, Any]) -> str | None:
    name = output.get("model_name") or output.get("model")
    return name if isinstance(name, str) else None


def unrepeated(name: str) -> str:
    """LangChain joins the texts in its chunks' metadata, so a name that two of them give is there twice."""
    return name[: (name + name).find(name, 1)]


def rejected_reply(error: BaseException, generations: Sequence[Any]) -> Mapping[str, Any] | None:
    """The body of a reply that the provider gave, and that the client then failed to parse."""
    for generation in generations:
        about = getattr(getattr(generation, "message", None), "response_metadata", {})
        if about.get("status_code") == 200:
            return about["body"] if isinstance(about.get("body"), dict) else {}
    # OpenAI's errors for structured output that was cut off.
    dump = getattr(getattr(error, "completion", None), "model_dump", None)
    return dump(include={"model", "usage", "service_tier"}, warnings=False) if dump else None
