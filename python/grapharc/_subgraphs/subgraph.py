"""A compiled graph as the body of a node."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any

from langgraph.channels import BaseChannel, BinaryOperatorAggregate
from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel
from pydantic import BaseModel

from grapharc._errors import StateTypeError, quote
from grapharc._execution.context import RunContext
from grapharc._graph.bodies import Body
from grapharc._graph.spec import GraphSpec
from grapharc._state.fields import ReducedField
from grapharc._state.reducers import EMPTY
from grapharc._state.schema import StateSchema
from grapharc._subgraphs.difference import is_same, write_between
from grapharc._subgraphs.isolated import Isolated


class OurGraph(ABC):
    """A graph that runs as a part of its parent's run."""

    spec: GraphSpec
    is_async: bool

    @property
    @abstractmethod
    def checkpointer(self) -> Any: ...

    @property
    @abstractmethod
    def inner(self) -> Any: ...

    @abstractmethod
    def invoke_within(self, parent: RunContext, node: str, given: Any) -> Any: ...

    @abstractmethod
    async def ainvoke_within(self, parent: RunContext, node: str, given: Any) -> Any: ...


Child = OurGraph | Pregel[Any, Any, Any, Any] | Isolated
Mapper = Callable[[Any], Any]


class Subgraph:
    def __init__(
        self,
        name: str,
        child: Child,
        schema: StateSchema,
        writes: Collection[str],
        to_input: Mapper | None,
        to_update: Mapper | None,
    ) -> None:
        self._channels: Mapping[str, Any]
        graph = child.runnable if isinstance(child, Isolated) else child
        if isinstance(graph, OurGraph):
            self._channels = graph.spec.schema.view.channels
            self._input_names: Collection[str] = graph.spec.schema.fields
            saver = graph.checkpointer
        elif isinstance(graph, Pregel):
            self._channels = graph.channels
            builder = getattr(graph, "builder", None)
            self._input_names = builder.schemas[builder.input_schema] if builder else ()
            saver = graph.checkpointer if graph is child else False
        else:
            raise TypeError(f"subgraph {name!r} must be a compiled graph, got {type(graph).__name__}")
        if saver is True and not (to_input and to_update):
            raise ValueError(
                f"subgraph {name!r} has checkpointer=True, so it would be handed again what it remembers; "
                "give add_subgraph an input= and output="
            )
        self.is_stored = saver is not False
        self._who = f"subgraph {name!r}"
        self._name = name
        self._child = child
        self._schema = schema
        self._writes = [field for field in schema.fields if field in writes]
        self._to_input = to_input or self._shared_fields
        self._to_update = to_update

    def body(self) -> Body:
        child = self._child
        needs_a_loop = isinstance(child, OurGraph) and child.is_async
        return Body(None if needs_a_loop else self._call, self._acall, isinstance(child, OurGraph))

    def inner(self) -> Any:
        """The child as LangGraph knows it, so that `get_state(subgraphs=True)` can look inside."""
        return self._child.inner if isinstance(self._child, OurGraph) else self._child

    def _call(self, own: Any, ctx: RunContext) -> Any:
        child, (given, before) = self._child, self._input(own)
        if not isinstance(child, OurGraph):
            return self._update(before, child.invoke(given))
        return self._update(before, child.invoke_within(ctx, self._name, given))

    async def _acall(self, own: Any, ctx: RunContext) -> Any:
        child, (given, before) = self._child, self._input(own)
        if not isinstance(child, OurGraph):
            return self._update(before, await child.ainvoke(given))
        return self._update(before, await child.ainvoke_within(ctx, self._name, given))

    def _input(self, own: Any) -> tuple[Any, dict[str, Any]]:
        """The child's input, and a copy of the part that its result will be compared with."""
        given = self._to_input(own)
        if self._to_update is not None:
            return given, {}
        fields = _fields_of(given) or {}
        return given, self._schema.storable({name: fields[name] for name in self._writes if name in fields})

    def _shared_fields(self, own: Any) -> dict[str, Any]:
        if (fields := _fields_of(own)) is None:
            raise StateTypeError(
                f"{self._who} got {quote(own)}, which has no fields; give add_subgraph an input="
            )
        # A `None` that was never set only stands for 'not given'.
        given = getattr(own, "model_fields_set", fields)
        return {
            name: value
            for name, value in fields.items()
            if name in self._input_names and (value is not None or name in given)
        }

    def _update(self, before: dict[str, Any], result: Any) -> Any:
        if isinstance(result, dict) and "__interrupt__" in result:
            raise GraphInterrupt(tuple(result["__interrupt__"]))
        if self._to_update is not None:
            return self._to_update({} if result is None else result)
        after = _fields_of(result) or {}
        written = {name: self._written(name, before, after[name]) for name in self._writes if name in after}
        return {name: value for name, value in written.items() if value is not EMPTY}

    def _written(self, name: str, before: dict[str, Any], after: Any) -> Any:
        if is_same(before[name] if name in before else _start_of(self._channels.get(name)), after):
            return EMPTY
        field = self._schema.fields[name]
        if before.get(name) is None or not isinstance(field, ReducedField):
            return after
        if (write := write_between(field.reducer, before[name], after)) is EMPTY:
            raise StateTypeError(
                f"{self._who} changed {name!r} in a way that no write to its reducer is known to give; "
                "give add_subgraph an output="
            )
        return write


def _fields_of(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, Mapping):
        return value
    names = getattr(type(value), "model_fields", None) or getattr(value, "__dataclass_fields__", None)
    if names is None and not isinstance(value, BaseModel):
        return None
    return {name: getattr(value, name) for name in names or ()}


def _start_of(channel: BaseChannel[Any, Any, Any] | None) -> Any:
    return channel.get() if isinstance(channel, BinaryOperatorAggregate) and channel.is_available() else EMPTY
