"""The state of a `StateGraph`: its channels, with no validation and no copies unless they are asked for."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from langgraph.channels import BaseChannel, BinaryOperatorAggregate, DeltaChannel
from pydantic import ConfigDict
from pydantic.fields import FieldInfo

from grapharc._execution.returned import Returned
from grapharc._langgraph.pregel import Mapper, mappers_of, writes_in
from grapharc._state.fields import Stored
from grapharc._state.isolation import COPYING, SHARING, Isolation
from grapharc._state.reducers import Reducer, is_add_messages, is_pure, merge, merge_delta, merge_shared
from grapharc._state.schema import StateSchema, field_for
from grapharc._state.secrets import Secrets, state_classes
from grapharc._state.views import Values, View

_ANY_CLASS = ConfigDict(arbitrary_types_allowed=True)


class ChannelView(View):
    """Some of a compiled graph's channels, as LangGraph presents them."""

    rules = None

    def __init__(self, graph: Any, names: str | Iterable[str], mapper: Mapper, isolation: Isolation) -> None:
        self.schema = dict
        self.secrets = Secrets(state_classes(graph))
        named = {name: graph.channels[name] for name in ([names] if isinstance(names, str) else names)}
        self.channels = {name: one for name, one in named.items() if isinstance(one, BaseChannel)}
        self.managed = {name: one for name, one in named.items() if name not in self.channels}
        self._build: Callable[[Values], Any] = (
            dict if mapper is None else lambda values: mapper(isolation.detach_fields(values))
        )

    def reads_of(self, fn: object) -> None:
        return None


class StateGraphSchema(StateSchema):
    checks_input = False

    def __init__(self, graph: Any, *, isolate: bool, checked_fields: Collection[str]) -> None:
        builder, (to_state, to_output) = graph.builder, mappers_of(graph)
        self.model = builder.state_schema
        self.isolation = COPYING if isolate else SHARING
        self.view = ChannelView(graph, builder.channels, to_state, self.isolation)
        self.output_view = ChannelView(graph, graph.output_channels, to_output, self.isolation)
        self.secrets = self.view.secrets
        channels = self.view.channels
        if self.output_view.channels.keys() != channels.keys():
            self.output_keys = list(self.output_view.channels)
        self.names, self._names_by_alias = frozenset(channels), {}
        self.fields = {
            name: field_for(
                name, FieldInfo.from_annotation(channels[name].ValueType), channels[name], _ANY_CLASS
            )
            for name in checked_fields
        }
        self._input_names = [name for name in builder.schemas[builder.input_schema] if name in channels]
        reducers = {
            name: one.operator for name, one in channels.items() if isinstance(one, BinaryOperatorAggregate)
        }
        self._message_fields = [name for name, reducer in reducers.items() if is_add_messages(reducer)]
        # In LangGraph a reducer that works in place is applied again for each router.
        self.merges_once = isolate or all(map(is_pure, reducers.values()))

    def merger(self, name: str, reducer: Reducer) -> Callable[[Any, Sequence[Any]], Any]:
        merger = partial(merge if self.isolation.copies else merge_shared, reducer)
        return partial(self._merge_secret, name, merger) if name in self.secrets.fields else merger

    def _merge_secret(self, name: str, merger: Reducer, current: Any, writes: Sequence[Any]) -> Any:
        try:
            return merger(current, writes)
        except Exception as error:
            self.secrets.hide_on_trace(error, *({name: value} for value in (current, *writes)))
            raise

    def delta_merger(self, name: str, channel: DeltaChannel[Any]) -> Callable[[Any, Sequence[Any]], Any]:
        return partial(merge_delta, channel, self.isolation.copies)

    def input_writes(self, given: Any) -> Values:
        return Returned(writes_in(given, self._input_names), given)

    def checked(self, update: Values, who: str, allowed: frozenset[str] | None, stored: Stored) -> Values:
        """Only a node that has declared its writes is held to them."""
        return update if allowed is None else super().checked(update, who, allowed, stored)

    def shapes_of(self, names: Iterable[str] | None) -> Mapping[str, Any]:  # type: ignore[override]
        return {}

    def must_copy(self, names: Iterable[str] | None) -> bool:
        return False
