"""The spans of model calls, from LangChain's callbacks."""

from collections.abc import Mapping
from contextvars import ContextVar
from time import perf_counter
from typing import Any
from uuid import UUID
from weakref import WeakValueDictionary

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import _configure_hooks, register_configure_hook
from opentelemetry.trace import Span, SpanKind

from grapharc.observe._live import gen_ai, spans
from grapharc.observe._live.spans import Tracer
from grapharc.observe._observer import Failure, ModelObserver

_ABANDONED = {"grapharc.abandoned": True}


class _Call:
    def __init__(self, span: Span, owner: "dict[UUID, _Call]") -> None:
        self.span = span
        self.owner = owner
        self.began = perf_counter()
        self.first_chunk: float | None = None


# Whoever takes a call out ends its span, so that is done once. It is weak, since a call that is refused
# after its node has ended is never heard of again.
_under_way: WeakValueDictionary[UUID, _Call] = WeakValueDictionary()


def _end(run_id: UUID, attributes: dict[str, Any], failure: Failure | None) -> None:
    if (call := _under_way.pop(run_id, None)) is None:
        return
    call.owner.pop(run_id, None)
    if call.first_chunk is not None:
        waited = call.first_chunk - call.began
        attributes = attributes | {
            "gen_ai.request.stream": True,
            "gen_ai.response.time_to_first_chunk": waited,
        }
    spans.end(call.span, attributes, failure)


class ModelCalls:
    """Those of one node or router."""

    def __init__(self, tracer: Tracer, shared: Mapping[str, Any]) -> None:
        self._tracer = tracer
        self._shared = shared
        self._calls: dict[UUID, _Call] = {}

    def start(self, run_id: UUID, request: dict[str, Any]) -> None:
        """The span is not made current: a streamed call hands control back to its reader at each chunk."""
        name = f"{request['gen_ai.operation.name']} {request.get('gen_ai.request.model', '')}".rstrip()
        span = self._tracer.start_span(name, None, SpanKind.CLIENT, {**self._shared, **request})
        self._calls[run_id] = _under_way[run_id] = _Call(span, self._calls)

    def close(self, failure: Failure | None) -> None:
        """LangChain reports no end of a call that a budget refused, or of a stream that is still open."""
        for run_id in self._calls.copy():
            _end(run_id, _ABANDONED, failure)


class ModelCallHandler(BaseCallbackHandler, ModelObserver):
    """There is one for all runs, so a call in a nested run is not reported twice."""

    run_inline = True
    ignore_chain = True
    # It is read for each token, and is a property in the base class.
    ignore_llm = False

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self._start("chat", **kwargs)

    def on_llm_start(self, *args: Any, **kwargs: Any) -> None:
        self._start("text_completion", **kwargs)

    def _start(
        self, operation: str, run_id: UUID, metadata: Any = None, invocation_params: Any = None, **_: Any
    ) -> None:
        if (calls := current_calls.get()) is not None:
            calls.start(run_id, gen_ai.of_request(operation, metadata or {}, invocation_params or {}))

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if (call := _under_way.get(run_id)) is not None and call.first_chunk is None:
            call.first_chunk = perf_counter()

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        _end(run_id, gen_ai.of_response(response), None)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        attributes = gen_ai.of_response(kwargs["response"]) if kwargs.get("response") else {}
        if isinstance(error, GeneratorExit):
            _end(run_id, attributes | _ABANDONED, None)
        else:
            # A provider's message may quote the prompt, and only the node knows which values are secret.
            kind = type(error).__qualname__
            _end(run_id, attributes, Failure(kind, kind))


_HANDLER = ModelCallHandler()
current_calls: ContextVar[ModelCalls | None] = ContextVar("grapharc_model_calls", default=None)
model_handler: ContextVar[ModelCallHandler | None] = ContextVar("grapharc_model_handler", default=None)
register_configure_hook(model_handler, inheritable=True)
# Ahead of the meter's. That raises at the end of a call that reaches a limit, and later handlers miss it.
_configure_hooks.insert(0, _configure_hooks.pop())


def watch_models(calls: ModelCalls) -> None:
    """From now on, in this context."""
    current_calls.set(calls)
    model_handler.set(_HANDLER)
