"""Routers and fan-out dispatchers as they were declared, and the routes that their results mean."""

import enum
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, cast

from langgraph.constants import END
from langgraph.types import Send

from grapharc._callables import is_async, return_annotation
from grapharc._errors import GraphRoutingError, quote
from grapharc._graph.routes import Destinations, Route, as_send, destinations_hint
from grapharc._langgraph.parameters import extras_for
from grapharc._state.views import View


class Branch(ABC):
    gives_its_copy_back = True
    # Whether callbacks are told of its calls.
    is_traced = True
    # Whether it sees the keys that its node returned, even those that are no fields.
    sees_returned = False

    def __init__(self, source: str, fn: Callable[..., Any], *, name: str, role: str) -> None:
        self.source = source
        self.fn = fn
        self.name = name
        self.is_async = is_async(fn)
        # The class that the function asked for. Without one it sees what its source sees.
        self.view: View | None = None
        self.who = f"the {role} on node {source!r}"
        # A key of the mapping for each target.
        self._keys: dict[str, Any] = {}

    @abstractmethod
    def routes(self, destinations: Destinations, returned: Any) -> list[Route]: ...

    @property
    def targets(self) -> Collection[str] | None:
        """None if it may lead to any node."""
        return None

    def extras(self) -> list[str]:
        """The keywords that it takes from its task's config."""
        return extras_for(self.fn)

    def with_returned(self, update: dict[str, Any] | None, values: dict[str, Any]) -> dict[str, Any]:
        return values

    def shown_input(self, update: dict[str, Any] | None, values: dict[str, Any]) -> Any:
        """What callbacks see."""
        return values

    def choices(self, routes: list[Route]) -> Any:
        """`routes` as a LangGraph router would return them, which is what callbacks see."""
        choices = [self._keys[route] if isinstance(route, str) else as_send(route) for route in routes]
        is_one_key = len(routes) == 1 and isinstance(routes[0], str) and not isinstance(choices[0], tuple)
        return choices[0] if is_one_key else choices


class Router(Branch):
    def __init__(
        self,
        source: str,
        fn: Callable[..., Any],
        mapping: Mapping[Any, str] | Sequence[str],
        nodes: Collection[str],
    ) -> None:
        name = getattr(getattr(fn, "func", fn), "__name__", type(fn).__name__)
        super().__init__(source, fn, name="condition" if name == "<lambda>" else name, role="router")
        is_names = isinstance(mapping, list | tuple) and all(isinstance(name, str) for name in mapping)
        self.mapping: dict[Any, str] = (
            {name: name for name in mapping} if is_names else dict(cast(Any, mapping))
        )
        self._check_mapping(nodes)
        self._keys = {target: key for key, target in self.mapping.items()}

    @property
    def targets(self) -> Collection[str]:
        return self.mapping.values()

    def _check_mapping(self, nodes: Collection[str]) -> None:
        if not self.mapping:
            raise GraphRoutingError(f"{self.who} has an empty mapping, so it could route nowhere")
        strays = [
            f"{key!r} -> {target!r}"
            for key, target in self.mapping.items()
            if not (isinstance(target, str) and (target == END or target in nodes))
        ]
        if strays:
            raise GraphRoutingError(
                f"{self.who} maps to nodes that have not been added: {', '.join(strays)}; "
                f"{destinations_hint(nodes)}"
            )
        if missing := [key for key in _declared_keys(self.fn) if key not in self.mapping]:
            verdict = "is not a key" if len(missing) == 1 else "are not keys"
            lacking, keys = (", ".join(map(repr, some)) for some in (missing, self.mapping))
            raise GraphRoutingError(
                f"{self.who} has an annotation declaring it returns {lacking}, "
                f"but {lacking} {verdict} of its mapping, which has {keys}"
            )

    def routes(self, destinations: Destinations, returned: Any) -> list[Route]:
        routes: list[Route] = []
        for choice in returned if isinstance(returned, list | tuple) else (returned,):
            if isinstance(choice, Send):
                routes.append(destinations.check_send(choice, self.who))
                continue
            try:
                routes.append(self.mapping[choice])
            except (KeyError, TypeError):
                keys = ", ".join(map(repr, self.mapping))
                raise GraphRoutingError(f"{self.who} returned {quote(choice)}; its keys are {keys}") from None
        return routes


class Dispatcher(Branch):
    # Its payloads are mostly parts of its copy, and need no copy of their own once the rest is gone.
    gives_its_copy_back = False

    def __init__(self, source: str, fn: Callable[..., Any]) -> None:
        super().__init__(source, fn, name="dispatch", role="fan-out dispatcher")

    def routes(self, destinations: Destinations, returned: Any) -> list[Route]:
        if not isinstance(returned, Iterable) or (isinstance(returned, str) and returned):
            raise GraphRoutingError(
                f"{self.who} must return (node, payload) pairs, if any; got {quote(returned)}"
            )
        classes = destinations.payload_classes
        return [
            pair
            if type(pair) is tuple
            and len(pair) == 2
            and type(pair[0]) is str
            and isinstance(pair[1], classes.get(pair[0], ()))
            else destinations.check_send(self._as_send(pair), self.who)
            for pair in returned
        ]

    def _as_send(self, pair: Any) -> Send:
        try:
            return pair if isinstance(pair, Send) else Send(*pair)
        except TypeError:
            raise GraphRoutingError(
                f"{self.who} returned {quote(pair)}, not a (node, payload) pair"
            ) from None


def _declared_keys(router: Callable[..., Any]) -> Iterable[Hashable]:
    annotation = return_annotation(router)
    if typing.get_origin(annotation) is Literal:
        return typing.get_args(annotation)
    return annotation if isinstance(annotation, enum.EnumType) else ()
