"""What a node calls: a function, or a pair of them for something that can run both ways."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from langchain_core.runnables import Runnable
from langgraph.errors import InvalidUpdateError
from langgraph.types import Command, Send

from grapharc._callables import is_async, parameters, takes_two_arguments
from grapharc._langgraph.parameters import acall_with_extras, call_with_extras, extras_for_node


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
    return Body(partial(_invoke, fn), partial(_ainvoke, fn))


def _invoke(runnable: Runnable[Any, Any], state: Any) -> Any:
    return _as_one_result(runnable.invoke(state))


async def _ainvoke(runnable: Runnable[Any, Any], state: Any) -> Any:
    return _as_one_result(await runnable.ainvoke(state))


def _as_one_result(result: Any) -> Any:
    """A `ToolNode` returns a list, with an item for each call, if one of its tools gave a `Command`."""
    if not (isinstance(result, list) and any(isinstance(item, Command) for item in result)):
        return result
    update: dict[str, Any] = {}
    goto: list[Any] = []
    for item in result:
        command = item if isinstance(item, Command) else Command(update=item)
        if command.graph is not None or not isinstance(command.update, dict | None):
            # The contract refuses it, and says why.
            return command
        goto += [command.goto] if isinstance(command.goto, str | Send) else command.goto
        for field, value in (command.update or {}).items():
            if field in update and not (isinstance(value, list) and isinstance(update[field], list)):
                raise InvalidUpdateError(
                    f"two tools wrote {field!r} in one step, and only lists can be joined"
                )
            update[field] = update[field] + value if field in update else value
    return Command(update=update, goto=goto)
