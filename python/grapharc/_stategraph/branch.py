"""A conditional edge of a `StateGraph`."""

from collections.abc import Collection
from typing import Any

from langgraph.constants import END, START
from langgraph.errors import InvalidUpdateError
from langgraph.types import Send

from grapharc._execution.returned import returned_value
from grapharc._graph.branches import Branch
from grapharc._graph.routes import Destinations, Route
from grapharc._langgraph.pregel import BranchParts, function_in
from grapharc._state.views import View
from grapharc._stategraph.node import known_routes


class _Chosen(list[Route]):
    __slots__ = ("returned",)

    returned: Any


class StateGraphBranch(Branch):
    gives_its_copy_back = False

    def __init__(self, source: str, parts: BranchParts, view: View) -> None:
        function = function_in(parts.path)
        # Otherwise only LangGraph calls it.
        self.is_function = function is not None
        fn = function.fn if function else parts.path.invoke
        super().__init__(source, fn, name=parts.path.name or "condition", role="router")
        self.is_async = bool(function and function.is_async)
        self.is_traced = bool(function and function.is_traced)
        self.view = view
        self.sees_returned = not parts.has_schema and parts.mapper is None
        self._extras = list(function.extras) if function else []
        self._ends = parts.ends

    @property
    def targets(self) -> Collection[str] | None:
        return self._ends.values() if self._ends else None

    def extras(self) -> list[str]:
        return self._extras

    def with_returned(self, update: dict[str, Any] | None, values: dict[str, Any]) -> dict[str, Any]:
        returned = returned_value(update)
        return {**returned, **values} if isinstance(returned, dict) else values

    def shown_input(self, update: dict[str, Any] | None, values: dict[str, Any]) -> Any:
        assert self.view is not None
        return self.view.build(self.with_returned(update, values) if self.sees_returned else values)

    def routes(self, destinations: Destinations, returned: Any) -> list[Route]:
        choices, ends = returned if isinstance(returned, list | tuple) else [returned], self._ends
        targets = [choice if not ends or isinstance(choice, Send) else ends[choice] for choice in choices]
        for target in targets:
            if isinstance(target, Send):
                if target.node == END:
                    raise InvalidUpdateError("Cannot send a packet to the END node")
            elif target is None or target == START:
                raise ValueError("Branch did not return a valid destination")
        chosen = _Chosen(known_routes(targets, destinations.names))
        chosen.returned = returned
        return chosen

    def choices(self, routes: list[Route]) -> Any:
        assert isinstance(routes, _Chosen)
        return routes.returned
