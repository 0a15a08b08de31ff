"""Keeps a node's `goto` to the edges that were admitted."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

from langgraph.constants import END
from langgraph.errors import ParentCommand
from langgraph.types import Command, Send

from grapharc._callables import is_async, takes_two_arguments
from grapharc._errors import listing
from grapharc._execution.context import RunContext
from grapharc.planner.materialize.errors import UnadmittedTransition
from grapharc.planner.materialize.names import engine_name


def confined(name: str, body: Callable[..., Any], successors: Collection[str]) -> Callable[..., Any]:
    """`body`, which may now route only to `successors` and END. So may a graph that it calls."""
    takes_context = takes_two_arguments(body)

    def call(state: Any, ctx: RunContext) -> Any:
        try:
            returned = body(state, ctx) if takes_context else body(state)
        except ParentCommand as raised:
            returned = replace(raised.args[0], graph=None)
        return _checked(name, returned, successors)

    async def acall(state: Any, ctx: RunContext) -> Any:
        try:
            returned = await (body(state, ctx) if takes_context else body(state))
        except ParentCommand as raised:
            returned = replace(raised.args[0], graph=None)
        return _checked(name, returned, successors)

    return acall if is_async(body) else call


def _checked(name: str, returned: object, successors: Collection[str]) -> object:
    if isinstance(returned, list):
        # The results of a `ToolNode`.
        return [_checked(name, result, successors) for result in returned]
    if not isinstance(returned, Command):
        return returned
    goto = [returned.goto] if isinstance(returned.goto, str | Send) else returned.goto
    if not isinstance(goto, Iterable):
        # The runtime refuses it, and says why.
        return returned
    routes = list(goto)
    for route in routes:
        target = route.node if isinstance(route, Send) else route
        if not (isinstance(target, str) and (target == END or target in successors)):
            raise UnadmittedTransition(
                f"node {name!r} routed to {target!r}, but the admitted plan declared no edge to it; "
                f"its successors are {listing(successors)}"
            )
    # The plan's own edge leads to a named successor. Going there as well would start a join early.
    return replace(returned, goto=[_addressed(route) for route in routes if isinstance(route, Send)])


def _addressed(send: Send) -> Send:
    name = engine_name(send.node)
    return send if name == send.node else Send(name, send.arg, timeout=send.timeout)
