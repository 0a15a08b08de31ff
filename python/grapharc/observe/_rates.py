"""Prices that a program states for its models."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from grapharc._names import public_module


@public_module("grapharc.observe.cost")
class TokenRates(BaseModel):
    """One model's prices in USD per 1,000 tokens, for each kind of token.

    `input` is the price of the prompt, and `output` that of the reply. Prompt tokens that the provider reads
    from its cache cost `cached`, and those that it writes there cost `cache_write`; both default to `input`.
    The reasoning tokens of a reply cost `reasoning`, which defaults to `output`.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cached: float | None = Field(default=None, ge=0)
    cache_write: float | None = Field(default=None, ge=0)
    reasoning: float | None = Field(default=None, ge=0)


@public_module("grapharc.observe.cost")
class RateCard(BaseModel):
    """Prices in USD per 1,000 tokens, for spending that has no recorded cost.

    `per_model` maps a model's name, or the start of it, to one rate for all its tokens or to `TokenRates`.
    `default` is the rate of any other model.
    """

    model_config = ConfigDict(defer_build=True)

    per_model: dict[str, float | TokenRates] = Field(default_factory=dict)
    default: float | None = None

    def rate_for(self, model: str | None) -> float | None:
        """The rate of the longest key that `model` starts with, or else the default.

        It is `None` for a model that has `TokenRates`, since no one rate holds for all its tokens.
        """
        rate = listed_rate(self, model)
        if isinstance(rate, TokenRates):
            return None
        return self.default if rate is None else rate

    def price(self, tokens: int, model: str | None) -> float | None:
        """The price of `tokens` of `model`, or `None` if no one rate applies."""
        rate = self.rate_for(model)
        return None if rate is None else tokens / 1000 * rate


def listed_rate(card: RateCard, model: str | None) -> float | TokenRates | None:
    if not model:
        return None
    key = max(filter(model.startswith, card.per_model), key=len, default=None)
    return None if key is None else card.per_model[key]


def price_at(rate: float | TokenRates, counts: Mapping[str, Any]) -> float:
    """`counts` has the keys of an entry in an event's `calls`."""
    tokens: int = counts["tokens"]
    if not isinstance(rate, TokenRates):
        return tokens / 1000 * rate
    read: int = counts.get("input_tokens", 0)
    # Some providers count a reply's reasoning in the total alone.
    total = read * rate.input + (tokens - read) * rate.output
    for kind, own, usual in (
        ("cached_tokens", rate.cached, rate.input),
        ("cache_write_tokens", rate.cache_write, rate.input),
        ("reasoning_tokens", rate.reasoning, rate.output),
    ):
        if own is not None:
            total += counts.get(kind, 0) * (own - usual)
    return total / 1000
