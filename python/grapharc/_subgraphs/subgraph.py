"""A compiled graph as the body of a node."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from typing import Any

from langgraph.errors import GraphInterrupt
from langgraph.pregel import Pregel
from pydantic import BaseModel

from grapharc._errors import StateTypeError, quote
from grapharc._execution.context import RunContext
from grapharc._execution.write_series import WriteSeries
from grapharc._graph.bodies import Body
from grapharc._graph.spec import GraphSpec
from grapharc._langgraph.checkpoints import with_message_ids
from grapharc._state.copies import Excerpt
from grapharc._state.schema import StateSchema
from grapharc._state.secrets import state_classes
from grapharc._state.views import Reads, View
from grapharc._subgraphs.handover import Handover
from grapharc._subgraphs.history import History
from grapharc._subgraphs.isolated import Isolated
from grapharc._subgraphs.journal import Journal, Record
from grapharc._subgraphs.stored_input import StoredInput
from grapharc._waits import Waits, adrive, drive, either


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
    def inner_with_journal(self) -> Any:
        """`inner`, but an edit that is made through it is recorded as a write."""

    @abstractmethod
    def saver_within(self) -> Any:
        """From inside the parent's node: what it is stored in."""

    @abstractmethod
    def invoke_within(self, parent: RunContext, node: str, given: Any, journal: Journal | None) -> Any: ...

    @abstractmethod
    async def ainvoke_within(
        self, parent: RunContext, node: str, given: Any, journal: Journal | None
    ) -> Any: ...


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
        self.spec = child.spec if isinstance(child, OurGraph) else None
        self.classes = graph.spec.secrets.classes if isinstance(graph, OurGraph) else state_classes(graph)
        self._who = f"subgraph {name!r}"
        self._name = name
        self._child = child
        self._schema = schema
        self._handover = Handover(self._who, schema, writes, self._channels)
        self._to_input = to_input
        self._to_update = to_update

    def body(self) -> Body:
        child = self._child
        needs_a_loop = isinstance(child, OurGraph) and child.is_async
        call = None if needs_a_loop else self._call
        return Body(call, self._acall, isinstance(child, OurGraph), reads_in=self._reads_in)

    def _reads_in(self, view: View) -> Reads | None:
        if self._to_input is None:
            return view.reads_among(self._input_names)
        return view.reads_of(self._to_input)

    def inner(self) -> Any:
        """The child as LangGraph knows it, so that `get_state(subgraphs=True)` can look inside."""
        if not isinstance(child := self._child, OurGraph):
            return child
        return child.inner if self._to_update else child.inner_with_journal()

    def _call(self, own: Any, ctx: RunContext) -> Any:
        return drive(self._running(own, ctx))

    async def _acall(self, own: Any, ctx: RunContext) -> Any:
        return await adrive(self._running(own, ctx))

    def _running(self, own: Any, ctx: RunContext) -> Waits[Any]:
        given = (self._to_input or self._shared_fields)(own)
        if self._to_update is not None:
            result = yield from self._result(ctx, given, None)
            return self._to_update({} if result is None else result)
        if isinstance(self._child, OurGraph):
            return (yield from self._recorded_update(self._child, ctx, given))
        return (yield from self._inferred_update(ctx, given))

    def _recorded_update(self, child: OurGraph, ctx: RunContext, given: Any) -> Waits[WriteSeries]:
        handover, before = self._handover, self._handed_back(given)

        def infer(earlier: Mapping[str, Any] | None, later: Mapping[str, Any]) -> Record:
            return handover.inferred(before if earlier is None else earlier, later)

        journal = Journal(child.spec.schema, handover.passed_in())
        after = (yield from self._result(ctx, given, journal)) or {}
        record = journal.record
        if not journal.has_input:
            record = yield from History(journal, child.saver_within(), ctx.meter, infer).whole_record(after)
        return handover.update(record, before, after)

    def _inferred_update(self, ctx: RunContext, given: Any) -> Waits[WriteSeries]:
        if type(given) is dict:
            # Messages are told apart by their ids.
            given = dict(with_message_ids(self._channels, given.items()))
        # Its nodes may edit what they are given.
        before = self._schema.storable(self._handed_back(given))
        stored = StoredInput(ctx.meter)
        began_with = (yield from stored.read()) if self.is_stored else None
        after = _fields_of((yield from self._result(ctx, given, None))) or {}
        if began_with is not None and (yield from stored.led_to_the_end()):
            before = self._handed_back(began_with)
        return self._handover.update(self._handover.inferred(before, after), before, after)

    def _handed_back(self, given: Any) -> dict[str, Any]:
        """The fields of an input that the node may write."""
        fields = _fields_of(given) or {}
        return {name: fields[name] for name in self._handover.names if name in fields}

    def _result(self, ctx: RunContext, given: Any, journal: Journal | None) -> Waits[Any]:
        if isinstance(child := self._child, OurGraph):
            result = yield either(child.invoke_within, child.ainvoke_within, ctx, self._name, given, journal)
        else:
            result = yield either(child.invoke, child.ainvoke, given)
        if isinstance(result, dict) and "__interrupt__" in result:
            raise GraphInterrupt(tuple(result["__interrupt__"]))
        return result

    def _shared_fields(self, own: Any) -> dict[str, Any]:
        fields: Mapping[str, Any] | None
        if type(own) is Excerpt:
            fields = {name: vars(own)[name] for name in self._input_names if name in vars(own)}
        elif (fields := _fields_of(own)) is None:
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


def _fields_of(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, Mapping):
        return value
    names = getattr(type(value), "model_fields", None) or getattr(value, "__dataclass_fields__", None)
    if names is None and not isinstance(value, BaseModel):
        return None
    return {name: getattr(value, name) for name in names or ()}
