"""Checks on where a node, a router or a caller sends the run next."""

import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langgraph.constants import END
from langgraph.types import Send
from typing_extensions import is_typeddict

from grapharc._core import unshared_items
from grapharc._errors import GraphRoutingError, StateTypeError, mismatch, quote
from grapharc._redaction.rules import rule_of
from grapharc._state.isolation import detach

# A pair is a `Send` that has no timeout, and is cheaper to make.
Route = str | Send | tuple[str, Any]


def as_send(route: Send | tuple[str, Any]) -> Send:
    return Send(*route) if isinstance(route, tuple) else route


def detach_payloads(routes: Sequence[Route]) -> Sequence[Route]:
    """`routes`, with a copy of each payload that anything else can reach."""
    if set(map(type, routes)) <= {str}:
        return routes
    listed = routes if isinstance(routes, list) else list(routes)
    return [
        route if unshared else _detached(route)
        for route, unshared in zip(listed, unshared_items(listed), strict=True)
    ]


def _detached(route: Route) -> Route:
    if isinstance(route, Send):
        return Send(route.node, detach(route.arg), timeout=route.timeout)
    return route if isinstance(route, str) else (route[0], detach(route[1]))


class Destinations:
    """The nodes of a graph, each with the `input_schema` that its payloads must satisfy."""

    def __init__(self, input_schemas: Mapping[str, Any]) -> None:
        self._schemas = input_schemas
        self.names = input_schemas.keys()
        self.payload_classes = {name: _payload_class(schema) for name, schema in input_schemas.items()}

    def check_send(self, send: Send, sender: str) -> Send:
        payload_class = self.payload_classes.get(send.node) if isinstance(send.node, str) else None
        if payload_class is None:
            raise GraphRoutingError(
                f"{sender} made a Send to {quote(send.node)}, which is no node. "
                f"The nodes are {', '.join(map(repr, sorted(self.payload_classes)))}; END is not one"
            )
        if not isinstance(send.arg, payload_class):
            schema = self._schemas[send.node]
            raise StateTypeError(
                f"{sender} sent node {send.node!r} a payload its input_schema rejects: "
                f"{mismatch(schema, send.arg, is_secret=rule_of(schema).has_secrets)}"
            )
        return send

    def check_goto(self, goto: object, who: str) -> list[Route]:
        if goto is None:
            raise GraphRoutingError(f"{who} gave Command(goto=None). Omit goto to follow the declared edges")
        if isinstance(goto, str | Send):
            goto = [goto]
        if not isinstance(goto, Iterable):
            raise GraphRoutingError(f"{who} gave goto={quote(goto)}: no node name, Send, or iterable of them")
        routes = list(goto)
        for route in routes:
            if isinstance(route, Send):
                self.check_send(route, who)
            elif not isinstance(route, str):
                kind = type(route).__name__
                raise GraphRoutingError(
                    f"{who} put a {kind} in goto ({quote(route)}), not a node name or a Send"
                )
            elif route != END and route not in self.payload_classes:
                raise GraphRoutingError(
                    f"{who} routed to {route!r}; {destinations_hint(self.payload_classes)}"
                )
        # A `StrEnum` member equals its name, but does not always print as it.
        return [str.__str__(route) if isinstance(route, str) else route for route in routes]


def destinations_hint(nodes: Iterable[str]) -> str:
    return f"the destinations are {', '.join([*map(repr, sorted(nodes)), 'END'])}"


def _payload_class(schema: Any) -> Any:
    """What `isinstance` can test of `schema`."""
    if schema is None or schema is Any:
        return object
    if is_typeddict(schema):
        return dict
    try:
        isinstance(None, schema)
    except TypeError:
        origin = typing.get_origin(schema)
        return origin if isinstance(origin, type) else object
    return schema
