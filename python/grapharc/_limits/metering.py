"""Charges LangChain model calls to a meter, with no config passed by hand."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import Any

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

    calls: int = 0
    tokens: int = 0
    cost_usd: float | None = None

    def __init__(self, meter: BudgetMeter) -> None:
        self.meter = meter
        self.models: list[str] = []

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        # A retry loop that swallows the stop must not get another call.
        self.meter.check_tokens()

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        scope = self.meter.innermost_scope()
        if scope is not None and scope.reporter not in (None, self):
            # A handler further in reports the same call to the same meter.
            return
        charged = False
        for candidates in response.generations:
            for generation in candidates:
                message = getattr(generation, "message", None)
                if tokens := (getattr(message, "usage_metadata", None) or {}).get("total_tokens"):
                    self.meter.charge_tokens(tokens, automatic=True, source=message)
                    charged = True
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
