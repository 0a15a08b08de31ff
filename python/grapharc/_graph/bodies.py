"""What a node calls: a function, or a pair of them for something that can run both ways."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from langchain_core.runnables import Runnable

from grapharc._callables import is_async, parameters, takes_two_arguments
from grapharc._langgraph.parameters import acall_with_extras, call_with_extras, extras_for_node
from grapharc._state.views import Reads, View


class Body(NamedTuple):
    """The sync entry points use `call`. The async ones prefer `acall`."""

    call: Callable[..., Any] | None
    acall: Callable[..., Awaitable[Any]] | None
    # Whether it runs a graph of ours as a part of the same run.
    is_subgraph: bool = False
    # The user's own function, where `call` or `acall` only passes on to it.
    declared: Callable[..., Any] | None = None
    # The keywords that it is given from its task's config.
    extras: Sequence[str] = ()
    is_runnable: bool = False
    # Tells which fields it needs, where its code does not show that.
    reads_in: Callable[[View], Reads | None] | None = None

    @property
    def function(self) -> Any:
        """Whichever form has the signature."""
        return self.declared or self.call or self.acall

    @property
    def takes_context(self) -> bool:
        fn = self.function
        return takes_two_arguments(fn) and not (self.extras and parameters(fn)[1].name in self.extras)


def body_of(name: str, fn: object) -> Body:
    if isinstance(fn, Body):
        return fn
    if callable(fn) and (extras := extras_for_node(fn)):
        if is_async(fn):
            return Body(None, partial(acall_with_extras, fn, extras), declared=fn, extras=extras)
        return Body(partial(call_with_extras, fn, extras), None, declared=fn, extras=extras)
    if callable(fn):
        return Body(None, fn) if is_async(fn) else Body(fn, None)
    if not isinstance(fn, Runnable):
        raise TypeError(f"node {name!r} must be a callable or a Runnable, got {type(fn).__name__}")
    # Partials, because an executor may have to pickle them.
    return Body(partial(_invoke, fn), partial(_ainvoke, fn), is_runnable=True)


def _invoke(runnable: Runnable[Any, Any], state: Any) -> Any:
    return runnable.invoke(state)


async def _ainvoke(runnable: Runnable[Any, Any], state: Any) -> Any:
    return await runnable.ainvoke(state)
