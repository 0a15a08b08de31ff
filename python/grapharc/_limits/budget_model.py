"""The limits that a program sets."""

import math
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from grapharc._names import public_module
from grapharc.observe._rates import RateCard

# The fields that 0.1.7 lacks. A budget without them dumps and prints as it does there.
_LATER_FIELDS = {"max_usd": None, "rates": None}


@public_module("grapharc.runtime.budget")
class Budget(BaseModel):
    """The limits of one run, or of a thread. `None` is unlimited, and a limit is reached at `used >= limit`.

    `max_iterations` bounds the executions of nodes, `max_seconds` the time, and `max_concurrency` the nodes
    that run at once. `max_tokens` bounds the tokens of model calls, and `max_usd` their price in US dollars.
    A call costs what its provider says, or else what `rates` or the data of genai-prices make of its tokens.

    Each call of a LangChain model is charged once, with what its provider bills:

    - A cache hit costs nothing, and so does a request that the provider refused or never got.
    - Several choices are one call, and several prompts are one call each. A model that only passes a request
      on to another adds nothing.
    - A stream that breaks, and structured output that fails to parse, are charged what they have reported.
    - Under `max_tokens` or `max_usd`, what a call leaves unreported is estimated at a token for four bytes of
      text, and 1,000 for an image or a file. The calls of routers and dispatchers count only under those
      limits too.

    A model's price is that of the longest key in `rates.per_model` that its name starts with, or else that of
    genai-prices, or else `rates.default`. A model under Ollama is priced by `rates` alone. One without a
    price under `max_usd` is refused before its call where that can be known, and otherwise after it.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    max_iterations: int | None = None
    max_tokens: int | None = None
    max_seconds: float | None = None
    max_concurrency: int | None = None
    max_usd: float | None = Field(default=None, exclude_if=lambda value: value is None)
    rates: RateCard | None = Field(default=None, exclude_if=lambda value: value is None)

    @field_validator("max_seconds", "max_usd")
    @classmethod
    def _refuse_nan(cls, limit: float | None) -> float | None:
        if limit is not None and math.isnan(limit):
            raise ValueError("NaN is no limit; use None for an unlimited run")
        return limit

    @field_validator("rates")
    @classmethod
    def _refuse_unusable_rates(cls, card: RateCard | None) -> RateCard | None:
        for rate in (*card.per_model.values(), card.default) if card else ():
            if isinstance(rate, float) and not 0 <= rate < math.inf:
                raise ValueError(f"a rate must be zero or more, and finite; got {rate}")
        return card

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        return (arg for arg in super().__repr_args__() if arg not in _LATER_FIELDS.items())

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(
            {**state, "__dict__": {**state["__dict__"], **_LATER_FIELDS, **state["__dict__"]}}
        )
