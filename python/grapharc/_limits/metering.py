"""Charges LangChain model calls to a meter, with no config passed by hand."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from grapharc._limits.budget import BudgetMeter, UsageScope, current_scope
from grapharc._names import public_module

_tally_lock = Lock()


@public_module("grapharc.runtime.usage")
class MeterCallbackHandler(BaseCallbackHandler):
    """Charges each chat model call to `meter`, and stops the call that reaches `max_tokens`."""

    raise_error = True
    run_inline = True
    # It is read for each token, and is a property in the base class.
    ignore_llm = False

    calls: int = 0
    tokens: int = 0
    cost_usd: float | None = None

    def __init__(self, meter: BudgetMeter) -> None:
        self.meter = meter
        self.models: list[str] = []
        # The tokens that each call under way has been charged.
        self._streamed: dict[UUID | None, int] = {}

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        # A retry loop that swallows the stop must not get another call.
        self.meter.check_tokens()

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **kwargs: Any) -> None:
        # A call that is cut off never ends, but what its chunks have reported is spent.
        usage = getattr(getattr(chunk, "message", None), "usage_metadata", None)
        if usage and (tokens := usage.get("total_tokens")) and self._is_reporter():
            self._streamed[run_id] = self._streamed.get(run_id, 0) + tokens
            self.meter.charge_tokens(tokens)

    def _is_reporter(self) -> bool:
        """Otherwise a handler further in reports the same call to the same meter."""
        scope = self.meter.innermost_scope()
        return scope is None or scope.reporter in (None, self)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID | None = None, **kwargs: Any) -> None:
        if not self._is_reporter():
            return
        charged, streamed = False, self._streamed.pop(run_id, 0)
        for candidates in response.generations:
            for generation in candidates:
                message = getattr(generation, "message", None)
                if tokens := (getattr(message, "usage_metadata", None) or {}).get("total_tokens"):
                    self.meter.charge_tokens(tokens - streamed, automatic=True, source=message)
                    charged, streamed = True, 0
        output = response.llm_output or {}
        cost = (output.get("token_usage") or {}).get("cost")
        if cost is None:
            cost = output.get("cost_usd")
        model = output.get("model_name")
        self.tally(charged, None if cost is None else float(cost), [model] if model else ())
        self.meter.check_tokens()

    def tally(self, calls: int, cost_usd: float | None, models: Iterable[str]) -> None:
        """Note calls whose tokens have been charged, here and on the current scope."""
        scope = self.meter.innermost_scope()
        with _tally_lock:
            self.calls += calls
            if cost_usd is not None:
                self.cost_usd = (self.cost_usd or 0.0) + cost_usd
                if scope is not None:
                    scope.cost_usd = (scope.cost_usd or 0.0) + cost_usd
            for model in models:
                if model not in self.models:
                    self.models.append(model)
                if scope is not None and model not in scope.models:
                    scope.models += (model,)
        if scope is not None and scope.reported:
            scope.report_late_spend()


current_handler: ContextVar[MeterCallbackHandler | None] = ContextVar("grapharc_handler", default=None)
register_configure_hook(current_handler, inheritable=True)


@contextmanager
def charging(meter: BudgetMeter) -> Iterator[MeterCallbackHandler]:
    """Charge every chat model call made in this context to `meter`, in a scope of its own."""
    handler = MeterCallbackHandler(meter)
    scope = UsageScope(meter, handler)
    scope_token, handler_token = current_scope.set(scope), current_handler.set(handler)
    try:
        yield handler
    finally:
        handler.tokens = scope.tokens
        current_handler.reset(handler_token)
        current_scope.reset(scope_token)
