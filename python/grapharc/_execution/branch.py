"""Routers and fan-out dispatchers: they read a copy of the state and say what runs next."""

import enum
import typing
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, Literal, cast

from langgraph.constants import END
from langgraph.errors import GraphInterrupt
from langgraph.types import Send

from grapharc._callables import is_async, return_annotation
from grapharc._errors import GraphRoutingError, StateTypeError, quote
from grapharc._execution.node import describe
from grapharc._execution.run import Run
from grapharc._execution.spans import RoutingSpan
from grapharc._graph.routes import Route, destinations_hint
from grapharc._limits.deadline import Deadline, TaskDeadline, ThreadDeadline
from grapharc._state.isolation import detach_fields
from grapharc._state.views import View
from grapharc._stopwatch import timed

# Makes the state that a branch asked for from the stored values.
Build = Callable[[dict[str, Any]], Any]


class Branch(ABC):
    gives_its_copy_back = True

    def __init__(self, source: str, fn: Callable[..., Any], *, name: str, role: str) -> None:
        self.source = source
        self.fn = fn
        self.name = name
        self.is_async = is_async(fn)
        # The class that the function asked for. Without one it sees what its source sees.
        self.view: View | None = None
        self.who = f"the {role} on node {source!r}"

    @abstractmethod
    def _routes(self, run: Run, returned: Any) -> list[Route]: ...

    def call(self, run: Run, build: Build, values: dict[str, Any], extras: Mapping[str, Any]) -> list[Route]:
        routing = RoutingSpan(run, self.source) if run.trace is not None else None
        try:
            state = self._own_state(run, build, values)
            fn = timed("bodies", self.fn) if run.is_profiled else self.fn
            if not run.timed:
                return self._routes(run, fn(state, **extras))
            # A dispatcher may be a generator, whose body runs while its routes are read.
            guard = ThreadDeadline(Deadline(run.meter, self.who))
            return guard.around(lambda: self._routes(run, fn(state, **extras)))
        except BaseException as error:
            if routing and not isinstance(error, GraphInterrupt):
                routing.end("error", error=describe(error))
            raise
        finally:
            if routing:
                routing.leave()

    async def acall(
        self, run: Run, build: Build, values: dict[str, Any], extras: Mapping[str, Any]
    ) -> list[Route]:
        routing = RoutingSpan(run, self.source) if run.trace is not None else None
        try:
            state = self._own_state(run, build, values)
            fn = timed("bodies", self.fn) if run.is_profiled else self.fn
            if run.task_deadlines is None:
                return self._routes(run, await fn(state, **extras))
            with TaskDeadline(run.task_deadlines, Deadline(run.meter, self.who)):
                return self._routes(run, await fn(state, **extras))
        except BaseException as error:
            if routing and not isinstance(error, GraphInterrupt):
                routing.end("error", error=describe(error))
            raise
        finally:
            if routing:
                routing.leave()

    def _own_state(self, run: Run, build: Build, values: dict[str, Any]) -> Any:
        try:
            own = run.copies.lend(self.who, build(values))
        except StateTypeError:
            # Unlike a node, a branch gets a field that cannot be copied by reference.
            return build(detach_fields(values))
        if self.gives_its_copy_back:
            # Early, but nothing is reused while the branch still refers to it.
            run.copies.take_back(own)
        return own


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
            raise GraphRoutingError(
                f"{self.who} is annotated as declaring it returns more than its mapping has: "
                f"{', '.join(map(repr, missing))} {verdict}"
            )

    def _routes(self, run: Run, returned: Any) -> list[Route]:
        routes: list[Route] = []
        for choice in returned if isinstance(returned, list | tuple) else (returned,):
            if isinstance(choice, Send):
                routes.append(run.destinations.check_send(choice, self.who))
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

    def _routes(self, run: Run, returned: Any) -> list[Route]:
        if not isinstance(returned, Iterable) or (isinstance(returned, str) and returned):
            raise GraphRoutingError(
                f"{self.who} must return (node, payload) pairs, if any; got {quote(returned)}"
            )
        classes = run.destinations.payload_classes
        return [
            pair
            if type(pair) is tuple
            and len(pair) == 2
            and type(pair[0]) is str
            and isinstance(pair[1], classes.get(pair[0], ()))
            else run.destinations.check_send(self._as_send(pair), self.who)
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
