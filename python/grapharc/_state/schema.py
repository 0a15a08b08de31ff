"""A graph's state class, and the checks on every update to it."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.channels import BinaryOperatorAggregate, DeltaChannel
from pydantic import AliasChoices, BaseModel, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from grapharc._callables import looks_like_reducer
from grapharc._core import unknown_keys
from grapharc._errors import WritePermissionError, listing
from grapharc._state.fields import DeltaField, Field, MessagesField, ReducedField, Stored
from grapharc._state.isolation import COPYING
from grapharc._state.reducers import Reducer, is_add_messages, merge, merge_delta, name_messages
from grapharc._state.views import View


class StateSchema:
    is_strict = False
    isolation = COPYING
    # Whether input is held against the fields, as it is not under LangGraph's rules.
    checks_input = True
    # Whether the state that a lone node's router saw may serve as the next one.
    merges_once = True
    # The fields of a result, if they are others than a stream shows.
    output_keys: list[str] | None = None

    def __init__(self, model: type[BaseModel]) -> None:
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise TypeError(f"the state schema must be a pydantic model class, got {model!r}")
        self.model = model
        self.view = self.output_view = View(model)
        self.secrets = self.view.secrets
        self.fields = {name: self._field(name, info) for name, info in model.model_fields.items()}
        self.names = frozenset(self.fields)
        self._names_by_alias = {
            alias: name
            for name, info in model.model_fields.items()
            for alias in aliases_of(info)
            if alias not in self.names
        }
        self._message_fields = [
            name for name, field in self.fields.items() if isinstance(field, MessagesField)
        ]

    def _field(self, name: str, info: FieldInfo) -> Field:
        return field_for(name, info, self.view.channels.get(name), self.model.model_config)

    def merger(self, name: str, reducer: Reducer) -> Callable[[Any, Sequence[Any]], Any]:
        """What makes a reduced channel's value from its current one and a step's writes."""
        field = self.fields.get(name)
        if isinstance(field, ReducedField) and field.has_custom_reducer:
            return field.merge_checked
        return partial(merge, reducer)

    def delta_merger(self, name: str, channel: DeltaChannel[Any]) -> Callable[[Any, Sequence[Any]], Any]:
        if not isinstance(field := self.fields.get(name), DeltaField):
            return partial(merge_delta, channel, True)
        return field.merge_checked if field.has_custom_reducer else partial(merge_delta, channel, False)

    def start_values(self) -> dict[str, Any]:
        """The state of a new thread: each reduced field whose type has an empty value."""
        return {name: channel.get() for name, channel in self.view.channels.items() if channel.is_available()}

    def input_writes(self, given: Any) -> dict[str, Any]:
        """Those of a run's input, once it has passed its checks."""
        writes: dict[str, Any] = given
        return writes

    def name_of(self, key: Any) -> Any:
        return self._names_by_alias.get(key, key)

    def known(self, values: dict[Any, Any], entry: str) -> dict[str, Any]:
        """`values` by field name. Every entry point refuses unknown keys here."""
        if self._names_by_alias:
            renamed = {self.name_of(key): value for key, value in values.items()}
            if len(renamed) < len(values):
                raise WritePermissionError(f"{entry} gives a field both by its name and by its alias")
            values = renamed
        if unknown := unknown_keys(values, self.names):
            raise WritePermissionError(f"{entry} targets unknown state fields: {listing(unknown)}")
        return values

    def checked(
        self, update: dict[Any, Any], who: str, allowed: frozenset[str], stored: Stored
    ) -> dict[str, Any]:
        """The converted values of an update, all of whose keys are `allowed`."""
        if undeclared := unknown_keys(update, allowed):
            raise WritePermissionError(
                f"{who} wrote undeclared fields {listing(undeclared)}; declared writes: {listing(allowed)}"
            )
        return self.accept_all(update, who, stored)

    def accept_all(self, update: dict[str, Any], who: str, stored: Stored) -> dict[str, Any]:
        accepted = {}
        for name, value in update.items():
            field = self.fields[name]
            try:
                accepted[field.name] = field.accept(value, stored)
            except ValidationError as error:
                field.refuse(who, value, error)
        return accepted

    def shapes_of(self, names: Iterable[str]) -> dict[str, Any]:
        """For `validate_writes`, which then gives what `checked` would."""
        fields = () if self.is_strict else (self.fields[name] for name in names)
        return {field.name: field.shape for field in fields if field.accepts_its_shape}

    def must_copy(self, names: Iterable[str]) -> bool:
        """Whether a checked update of these fields may still share something with its writer."""
        return self.is_strict or not all(self.fields[name].is_flat for name in names)

    def storable(self, update: dict[str, Any]) -> dict[str, Any]:
        """`update`, sharing nothing with whoever made it."""
        self.name_messages(update)
        return self.isolation.detach_fields(update)

    def name_messages(self, update: dict[str, Any]) -> None:
        for name in self._message_fields:
            name_messages(update.get(name))

    def has_unnamed_messages(self, update: dict[str, Any]) -> bool:
        """Whether a storable update has messages in a form that could not be given an id."""
        for name in self._message_fields:
            write = update.get(name, [])
            if not all(
                isinstance(one, BaseMessage) for one in (write if isinstance(write, list) else [write])
            ):
                return True
        return False

    def warn_of_surprises(self) -> None:
        """Warn where LangGraph reads the class otherwise than pydantic would suggest."""
        starts = self.start_values()
        for name, info in self.model.model_fields.items():
            field = f"{self.model.__name__}.{name}"
            if isinstance(self.fields[name], DeltaField):
                continue
            if isinstance(self.fields[name], ReducedField):
                if _default_differs(info, starts.get(name)):
                    start = (
                        f"starts from {starts[name]!r}" if name in starts else "takes its first write as is"
                    )
                    warnings.warn(
                        f"{field} has a reducer, so it ignores its default and {start}", stacklevel=3
                    )
            elif any(map(looks_like_reducer, info.metadata)):
                warnings.warn(
                    f"the reducer of {field} is ignored: it must be last in Annotated", stacklevel=3
                )


def field_for(name: str, info: FieldInfo, channel: object, config: ConfigDict) -> Field:
    if isinstance(channel, DeltaChannel):
        return DeltaField(name, info, channel, config)
    if isinstance(channel, BinaryOperatorAggregate):
        kind = MessagesField if is_add_messages(channel.operator) else ReducedField
        return kind(name, info, channel.operator, config)
    return Field(name, info, config)


def aliases_of(info: FieldInfo) -> Iterator[str]:
    alias = info.validation_alias
    choices = alias.choices if isinstance(alias, AliasChoices) else [alias]
    return (choice for choice in choices if isinstance(choice, str))


def _default_differs(info: FieldInfo, start: object) -> bool:
    if info.is_required() or info.default_factory_takes_validated_data:
        return False
    default = info.get_default(call_default_factory=True)
    try:
        return bool(default != start) and bool(default or start or start is None)
    except (TypeError, ValueError):
        # An array, say, has no single truth value.
        return False
