"""What a call costs: by the program's rate cards, or by the data that genai-prices ships."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from grapharc._errors import quote
from grapharc._limits.model_call import ModelCall
from grapharc._limits.usage import Usage, counts_of
from grapharc.observe._rates import RateCard, listed_rate, price_at


def price(call: ModelCall, usage: Usage, cards: Sequence[RateCard]) -> float | None:
    """A card's default comes last, so that one for local models does not make a hosted model free."""
    counts = counts_of(usage)
    for card in cards:
        for name in call.names:
            if (rate := listed_rate(card, name)) is not None:
                return price_at(rate, counts)
    if (shipped := _shipped_price(call, usage, counts)) is not None:
        return shipped
    return next((price_at(card.default, counts) for card in cards if card.default is not None), None)


def can_only_be_priced_by_name(call: ModelCall) -> bool:
    """Otherwise the reply may yet state its cost, as a gateway's does, or name a model that has a price."""
    if call.provider == "openai":
        return not (call.base_url or os.environ.get("OPENAI_BASE_URL"))
    return call.provider in ("anthropic", "ollama")


def no_price(call: ModelCall) -> str:
    if call.model is None:
        return (
            "max_usd cannot be held: a model gives no name, and so has no price; "
            "give the Budget rates=RateCard(default=...), in USD per 1,000 tokens"
        )
    name = quote(call.model)
    return (
        f"max_usd cannot be held: the model {name} has no price; "
        f"give the Budget rates=RateCard(per_model={{{name}: ...}}), in USD per 1,000 tokens"
    )


def _shipped_price(call: ModelCall, usage: Usage, counts: dict[str, Any]) -> float | None:
    # A local model may bear the name of a hosted one.
    if call.provider == "ollama":
        return None
    import genai_prices

    billed = genai_prices.Usage(**_billed_tokens(usage, counts))
    tier: Any = {"service_tier": call.service_tier} if call.service_tier else None
    # One client serves many providers, so the address says more than the client's name.
    hints: list[dict[str, Any]] = [{"provider_api_url": call.base_url}, {"provider_id": call.provider}, {}]
    for hint in hints:
        for name in call.names if all(hint.values()) else ():
            with suppress(LookupError):
                found = genai_prices.calc_price(
                    billed, name.removeprefix("models/"), price_context=tier, **hint
                )
                return float(found.total_price)
    return None


def _billed_tokens(usage: Usage, counts: dict[str, Any]) -> dict[str, int]:
    """No part is larger than its whole, which genai-prices would refuse."""
    of_input, of_output = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
    read = max(0, counts["input_tokens"])
    written = max(0, counts["tokens"] - read)
    cached = min(counts.get("cached_tokens", 0), read)
    cache_write = min(counts.get("cache_write_tokens", 0), read - cached)
    reasoning = min(counts.get("reasoning_tokens", 0), written)
    return {
        "input_tokens": read,
        "cache_read_tokens": cached,
        "cache_write_tokens": cache_write,
        "cache_write_1h_tokens": min(of_input.get("ephemeral_1h_input_tokens") or 0, cache_write),
        "input_audio_tokens": min(of_input.get("audio") or 0, read - cached - cache_write),
        "cache_audio_read_tokens": 0,
        "output_tokens": written,
        "output_reasoning_tokens": reasoning,
        "output_audio_tokens": min(of_output.get("audio") or 0, written - reasoning),
    }
