"""Charges LangChain model calls to a meter, with no config passed by hand."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from grapharc._errors import BudgetExceeded
from grapharc._limits import prices
from grapharc._limits.budget import BudgetMeter, UsageScope, current_scope, listening_scopes
from grapharc._limits.open_call import OpenCall
from grapharc._limits.usage import NO_USAGE
from grapharc._names import public_module

_tally_lock = RLock()

# The calls that were started in this context and may still be open, the latest last.
_started: ContextVar[tuple[OpenCall, ...]] = ContextVar("grapharc_started_calls", default=())


@public_module("grapharc.runtime.usage")
class MeterCallbackHandler(BaseCallbackHandler):
    """Charges each model call to `meter`, and stops the call that reaches `max_tokens` or `max_usd`."""

    raise_error = True
    run_inline = True
    # They are read for each token and each call, and are properties in the base class.
    ignore_llm = ignore_chat_model = False

    calls: int = 0
    tokens: int = 0
    cost_usd: float | None = None

    def __init__(self, meter: BudgetMeter) -> None:
        self.meter = meter
        self.models: list[str] = []
        # Whether a call was made under a limit, so that a node may leave something for `close_scope`.
        self.has_limited_calls = False
        # The call of the latest token, by its very id. Hashing a UUID would double the cost of a token.
        self._streaming: tuple[UUID | None, OpenCall | None] = (None, None)
        # The calls under way. `None` stands for one that a handler further in reports to the same meter.
        self._open: dict[UUID | None, OpenCall | None] = {}
        # Those that have yet to start all their calls.
        self._batches: dict[int, list[OpenCall]] = {}

    def on_chat_model_start(
        self, serialized: Any = None, messages: Sequence[Any] = (), *args: Any, **kwargs: Any
    ) -> None:
        """Open the call, or refuse it if a limit is reached."""
        run_id = kwargs.get("run_id")
        meter, scope = self.meter, self.meter.innermost_scope()
        if meter.limits_spend:
            self.has_limited_calls = True
            meter.confirm_estimates(scope)
            # A retry loop that swallows the stop must not get another call.
            meter.check_tokens()
        if not self._is_reporter(scope):
            self._open[run_id] = None
            return
        call = OpenCall(meter, scope)
        call.prompt = messages[0] if messages else ()
        call.parameters = kwargs.get("invocation_params") or {}
        about = kwargs.get("metadata") or {}
        call.provider, call.requested_model = about.get("ls_provider"), about.get("ls_model_name")
        if meter.prices_calls():
            settings = (serialized or {}).get("kwargs") or {}
            call.base_url = settings.get("openai_api_base")
            self._refuse_if_unpriced(call)
        if (size := kwargs.get("batch_size") or 1) > 1:
            self._join_batch(call, size)
        if len(call.batch) < 2:
            _note_start(call)
        meter.add_call(call)
        self._open[run_id] = call

    def on_llm_start(self, serialized: Any = None, prompts: Sequence[str] = (), **kwargs: Any) -> None:
        """Open the call of a model that is no chat model."""
        MeterCallbackHandler.on_chat_model_start(self, serialized, [prompts], **kwargs)

    def _is_reporter(self, scope: UsageScope | None) -> bool:
        return scope is None or scope.reporter is self or scope.reporter is None

    def _refuse_if_unpriced(self, call: OpenCall) -> None:
        if (
            prices.can_only_be_priced_by_name(call)
            and any(meter.budget.max_usd is not None for meter in self.meter.lineage())
            and prices.price(call, NO_USAGE, self.meter.rate_cards()) is None
        ):
            raise BudgetExceeded(prices.no_price(call))

    def _join_batch(self, call: OpenCall, size: int) -> None:
        """The calls of one `generate` are started with the same object as their parameters."""
        key = id(call.parameters)
        call.batch = batch = self._batches.setdefault(key, [])
        batch.append(call)
        if len(batch) == size:
            del self._batches[key]

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **kwargs: Any) -> None:
        """Keep a chunk, and charge any usage that it reports."""
        message = getattr(chunk, "message", None)
        latest_id, call = self._streaming
        if latest_id is not run_id or call is None or call.chunks is None:
            if (call := self._open.get(run_id)) is None:
                return
            self._streaming = run_id, call
        chunks = call.chunks if call.chunks is not None else call.begin_stream(message)
        chunks.append(token if chunk is None else chunk)
        if (usage := getattr(message, "usage_metadata", None)) and usage.get("total_tokens"):
            call.read_chunk_usage(usage)

    def on_stream_event(self, event: Any, *, run_id: UUID, **kwargs: Any) -> None:
        """Keep a part of a stream of content blocks."""
        if (call := self._open.get(run_id)) is not None:
            call.read_event(event)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID | None = None, **kwargs: Any) -> None:
        """Charge the call, and raise `BudgetExceeded` if it has reached a limit."""
        if run_id in self._open:
            call = self._open.pop(run_id)
        else:
            scope = self.meter.innermost_scope()
            call = OpenCall(self.meter, scope) if self._is_reporter(scope) else None
            if call is not None:
                self.meter.add_call(call)
        if call is None:
            return
        self._end(call, response)
        if self.meter.limits_spend and self._may_stop(call) and (reason := self.meter.tokens_exceeded()):
            # LangChain tells no further handler once one has raised, and another run may count this call.
            for other in listening_handlers():
                if (same := other._open.pop(run_id, None)) is not None:
                    other._end(same, response)
            raise BudgetExceeded(reason)

    def _end(self, call: OpenCall, response: LLMResult) -> None:
        generations = response.generations
        call.end(generations[0] if generations else (), response.llm_output)
        # LangChain ends each prompt's call by itself, but a caller of the handler need not.
        for choices in generations[1:]:
            further = OpenCall(self.meter, call.scope)
            self.meter.add_call(further)
            further.end(choices, None)
        self._close(call)

    def _may_stop(self, call: OpenCall) -> bool:
        """Not before the program could replace an estimate, nor before the rest of a batch is charged."""
        return not (call.delegate or call).is_estimate and all(
            other.is_over for other in reversed(call.batch)
        )

    def on_llm_error(self, error: BaseException, *, run_id: UUID | None = None, **kwargs: Any) -> None:
        """Charge what the provider bills for a call that failed."""
        if (call := self._open.pop(run_id, None)) is not None:
            results = getattr(kwargs.get("response"), "generations", ())
            call.fail(error, [generation for generations in results for generation in generations])
            self._close(call)

    def _close(self, call: OpenCall) -> None:
        call.release()
        if call.delegate is None:
            models = [call.reported_model] if call.reported_model else ()
            self.tally(call.usage["total_tokens"] > 0, call.cost_usd, models, call.scope)
        self.meter.report_spend(call.scope)

    def tally(
        self, calls: int, cost_usd: float | None, models: Iterable[str], scope: UsageScope | None = None
    ) -> None:
        """Note `calls` that have been charged, with their `cost_usd`, and their `models` on `scope` too."""
        with _tally_lock:
            self.calls += calls
            if cost_usd is not None:
                self.cost_usd = (self.cost_usd or 0.0) + cost_usd
            for model in models:
                if model not in self.models:
                    self.models.append(model)
                if scope is not None and model not in scope.models:
                    scope.models += (model,)


def _note_start(call: OpenCall) -> None:
    """LangChain does not tell that one model is calling another.

    But a caller gets control back only with a first chunk or a reply. So whatever starts before those, in the
    context of an open call, was started by that call's model.
    """
    started: tuple[OpenCall, ...] = ()
    earlier = None
    for each in _started.get():
        if not each.is_over:
            started += (each,)
            if each.scope is call.scope and each.meter is call.meter:
                earlier = each
    if earlier is not None and (earlier.inner or not earlier.was_answered):
        inner = [*earlier.inner, call]
        for wrapper in earlier.batch or [earlier]:
            wrapper.inner = inner
    _started.set((*started, call))


def close_scope(scope: UsageScope | None) -> None:
    """Its node has ended: charge the calls that it leaves unfinished, and let its estimates count."""
    if scope is not None and (meter := scope.meter).limits_spend:
        scope.is_closed = True
        unfinished = [call for call in scope.calls or () if isinstance(call, OpenCall) and not call.is_over]
        for call in reversed(unfinished):
            call.abandon()
        meter.confirm_estimates(scope)
        if unfinished:
            meter.report_spend(scope)


def listening_handlers() -> Iterator[MeterCallbackHandler]:
    """Those that would charge a model call made here: the innermost one of each meter."""
    return (
        scope.reporter for scope in listening_scopes() if isinstance(scope.reporter, MeterCallbackHandler)
    )


current_handler: ContextVar[MeterCallbackHandler | None] = ContextVar("grapharc_handler", default=None)
register_configure_hook(current_handler, inheritable=True)


def _is_no_budget_stop(record: logging.LogRecord) -> bool:
    """LangChain logs whatever a handler raises as a fault of that handler's."""
    match record.args:
        case (str(handler), _, str(error)) if handler == MeterCallbackHandler.__name__:
            return not error.startswith(f"{BudgetExceeded.__name__}(")
    return True


logging.getLogger("langchain_core.callbacks.manager").addFilter(_is_no_budget_stop)


@contextmanager
def charging(meter: BudgetMeter) -> Iterator[MeterCallbackHandler]:
    """Charge every model call made in this context to `meter`, in a scope of its own."""
    with handling(MeterCallbackHandler(meter), current_handler) as handler:
        yield handler


@contextmanager
def handling(
    handler: MeterCallbackHandler, hook: ContextVar[MeterCallbackHandler | None]
) -> Iterator[MeterCallbackHandler]:
    """`hook` is a variable in which LangChain looks for a handler."""
    scope = UsageScope(handler.meter, handler)
    scope_token, handler_token = current_scope.set(scope), hook.set(handler)
    try:
        yield handler
    finally:
        hook.reset(handler_token)
        current_scope.reset(scope_token)
        close_scope(scope)
        handler.tokens, handler.cost_usd = scope.tokens, scope.cost_usd
