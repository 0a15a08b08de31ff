"""Under a limit on tokens or money, the model calls of a router or a dispatcher count as well."""

from collections.abc import Callable
from types import GeneratorType
from typing import Any

from grapharc._execution.run import Run
from grapharc._execution.spans import RoutingSpend
from grapharc._limits.budget import UsageScope, current_scope
from grapharc._limits.metering import close_scope, current_handler


class _Metering:
    __slots__ = ("_handler", "_scope", "_tokens")

    def __init__(self, run: Run, source: str) -> None:
        trace, handler = run.trace, run.handler
        self._handler = handler
        self._scope = (
            UsageScope(run.meter, handler) if trace is None else RoutingSpend(trace, handler, source)
        )

    def __enter__(self) -> None:
        self._tokens = current_scope.set(self._scope), current_handler.set(self._handler)

    def __exit__(self, *exception: object) -> None:
        current_scope.reset(self._tokens[0])
        current_handler.reset(self._tokens[1])
        if self._scope.calls:
            close_scope(self._scope)


def metered(run: Run, source: str, fn: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with _Metering(run, source):
            returned = fn(*args, **kwargs)
            return list(returned) if type(returned) is GeneratorType else returned

    return call


def ametered(run: Run, source: str, fn: Callable[..., Any]) -> Callable[..., Any]:
    async def call(*args: Any, **kwargs: Any) -> Any:
        with _Metering(run, source):
            return await fn(*args, **kwargs)

    return call
