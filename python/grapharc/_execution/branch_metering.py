"""Under a limit on tokens or money, the model calls of a router or a dispatcher count as well."""

from collections.abc import Callable
from contextvars import Token
from types import GeneratorType
from typing import Any

from grapharc._execution.run import Run
from grapharc._execution.spans import RoutingSpend
from grapharc._limits.budget import UsageScope, current_scope
from grapharc._limits.metering import close_scope, current_handler


def metered(run: Run, source: str, fn: Callable[..., Any], state: Any, /, **extras: Any) -> Any:
    entered = _enter(run, source)
    try:
        returned = fn(state, **extras)
        return list(returned) if type(returned) is GeneratorType else returned
    finally:
        _leave(*entered)


async def ametered(run: Run, source: str, fn: Callable[..., Any], state: Any, /, **extras: Any) -> Any:
    entered = _enter(run, source)
    try:
        return await fn(state, **extras)
    finally:
        _leave(*entered)


def _enter(run: Run, source: str) -> tuple[UsageScope, Token[Any], Token[Any]]:
    trace, handler = run.trace, run.handler
    scope = UsageScope(run.meter, handler) if trace is None else RoutingSpend(trace, handler, source)
    return scope, current_scope.set(scope), current_handler.set(handler)


def _leave(scope: UsageScope, scope_token: Token[Any], handler_token: Token[Any]) -> None:
    current_scope.reset(scope_token)
    current_handler.reset(handler_token)
    if scope.calls:
        close_scope(scope)
