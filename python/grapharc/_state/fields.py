"""What one field of the state accepts."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Annotated, Any, NoReturn, cast

from langchain_core.messages import RemoveMessage, convert_to_messages
from langgraph.channels import DeltaChannel
from langgraph.types import Overwrite
from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import InitErrorDetails, PydanticCustomError, SchemaError
from typing_extensions import TypeAliasType

from grapharc._errors import BudgetExceeded, StateTypeError, mismatch, type_name
from grapharc._redaction.rules import Rule, rule_of
from grapharc._state.conversion import converter
from grapharc._state.core_schemas import Schema, is_library_code, runs_user_code, split, unwrapped
from grapharc._state.instances import same
from grapharc._state.isolation import detach
from grapharc._state.masked_errors import ErrorMasker, raise_as_it_is
from grapharc._state.reducers import EMPTY, Reducer, is_add_messages, merge, overwritten
from grapharc._state.secrets import texts_in_writes
from grapharc._state.shapes import NO_SHAPE, shape_of, with_shortcut

# Gives the stored state. Only an unusual write to a reduced field needs it.
Stored = Callable[[], Mapping[str, Any]]

# Validation turns even a subclass of these into the plain type, and builds these containers anew.
_SCALARS = ("str", "int", "float", "bool")
_MEMBER_SCHEMAS = {
    "list": ["items_schema"],
    "set": ["items_schema"],
    "dict": ["keys_schema", "values_schema"],
}
_COLLECTIONS = ("list", "tuple", "set", "frozenset", "deque")
# Up to this length, a field is merged and validated whole for each write that is no value of its type.
_SHORT = 8


class Field:
    """A field that each write replaces."""

    def __init__(self, name: str, info: FieldInfo, config: ConfigDict) -> None:
        self.name = name
        self.annotation: Any = info.annotation
        self._constrained: Any = (
            Annotated[self.annotation, *info.metadata] if info.metadata else self.annotation
        )
        self._config = config

    @cached_property
    def validate(self) -> Callable[[Any], Any]:
        """Converts a value by the field's annotation and constraints, in pydantic's lax mode."""
        try:
            return with_shortcut(self._adapter.validator.validate_python, self.shape)
        except PydanticUserError as error:
            raise StateTypeError(
                f"the state field {self.name!r} has the type {type_name(self.annotation)}, "
                "which pydantic cannot validate on its own"
            ) from error

    @cached_property
    def shape(self) -> Any:
        return shape_of(self._adapter.core_schema, None)

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        """The class's config does not hold for a write, but for what its type cannot do without."""
        with suppress(PydanticUserError, SchemaError):
            return TypeAdapter(self._constrained)
        config = ConfigDict(arbitrary_types_allowed=self._config.get("arbitrary_types_allowed", False))
        # Under an alias, because a dataclass or a TypedDict refuses a config.
        aliased: Any = TypeAliasType("aliased", self._constrained)
        with suppress(SchemaError):
            return TypeAdapter(aliased, config=config)
        config["regex_engine"] = self._config.get("regex_engine", "rust-regex")
        return TypeAdapter(aliased, config=config)

    @cached_property
    def validate_type(self) -> Callable[[Any], Any]:
        """Like `validate`, but by the annotation alone."""
        return Field(self.name, FieldInfo(annotation=self.annotation), self._config).validate

    @cached_property
    def _may_edit(self) -> bool:
        """Whether validation runs code of the user's, which may edit what it is given."""
        try:
            return runs_user_code(*split(self._adapter.core_schema))
        except PydanticUserError:
            return False

    def expendable(self, value: Any) -> Any:
        """`value`, or a copy if validating it could edit it."""
        return detach(value) if self._may_edit else value

    @cached_property
    def _outline(self) -> Schema:
        """The schema of its type, inside any validators and a union with `None`."""
        schema, definitions = split(self._adapter.core_schema)
        schema = unwrapped(schema, definitions)
        return unwrapped(schema["schema"], definitions) if schema["type"] == "nullable" else schema

    def repeatable(self, write: Iterator[Any]) -> Any:
        """Validation would use it up, if the field is a collection."""
        return list(write) if self._outline["type"] in _COLLECTIONS else write

    @cached_property
    def is_flat(self) -> bool:
        """Whether it holds scalars, or a container of them. Accepting a write then leaves nothing shared."""
        schema: Any = self._adapter.core_schema
        schema = schema["schema"] if schema["type"] == "nullable" else schema
        members = [schema.get(key, {}) for key in _MEMBER_SCHEMAS.get(schema["type"], ())] or [schema]
        return all(member.get("type") in _SCALARS for member in members)

    @property
    def accepts_its_shape(self) -> bool:
        """Whether `accept` has nothing to add for a value that has the field's very type."""
        return self.shape is not NO_SHAPE

    def accept(self, value: Any, stored: Stored) -> Any:
        """The write to store for `value`. It raises `ValidationError` if there is none."""
        return self.validate(value)

    def check_beside(self, write: Any, stored: Mapping[str, Any]) -> None:
        """What `accept` leaves to the end of the step, which is too late for a caller's own write."""

    def keeps_as_given(self, value: Any, converted: Any) -> bool:
        """Whether valid input is stored as it came. An iterator is used up by the check."""
        return not isinstance(value, Iterator)

    def refuse(self, who: str, value: Any, error: ValidationError) -> NoReturn:
        # Without its fields, so that no part of a value that has secrets is quoted.
        rule = Rule(options=[rule_of(self._constrained)])
        masker = ErrorMasker(texts_in_writes([value], rule), {error.title: rule})
        cause = cast(ValidationError, masker.masked(error))
        first = cause.errors(include_url=False)[0]
        place = f" (at {'.'.join(map(str, (self.name, *first['loc'])))})" if first["loc"] else ""
        refusal = StateTypeError(
            f"{who} wrote {self.name!r} with a value that does not fit it: "
            f"{mismatch(self.annotation, value, is_secret=rule.has_secrets)}; {first['msg']}{place}"
        )
        refusal.__cause__ = refusal.__context__ = cause
        raise_as_it_is(refusal)


class ReducedField(Field):
    """A field that takes whatever its reducer takes, as long as it keeps its type."""

    def __init__(self, name: str, info: FieldInfo, reducer: Reducer, config: ConfigDict) -> None:
        super().__init__(name, info, config)
        self.reducer = reducer
        self.has_custom_reducer = not (reducer in (operator.add, operator.or_) or is_add_messages(reducer))

    def merge(self, current: Any, writes: Sequence[Any]) -> Any:
        return merge(self.reducer, current, writes)

    @property
    def accepts_its_shape(self) -> bool:
        # A dict may spell an `Overwrite`.
        return super().accepts_its_shape and self._outline["type"] in ("list", *_SCALARS)

    def _current(self, stored: Stored) -> Any:
        return stored().get(self.name, EMPTY)

    def accept(self, value: Any, stored: Stored) -> Any:
        if type(value) is list:
            # The usual write, by the shortest way.
            try:
                return self.validate(value)
            except (ValidationError, TypeError):
                pass
        if (replacement := overwritten(value)) is not EMPTY:
            return Overwrite(self._whole(replacement))
        try:
            return self._whole(value)
        except ValidationError:
            try:
                return self._partial(value, stored)
            except BudgetExceeded:
                raise
            except Exception:
                # The reducer has no use for it either, and the first error says more.
                pass
            raise

    def _whole(self, value: Any) -> Any:
        converted = self.validate(value)
        if type(converted) is list and _iterates_its_fields(value):
            raise _invalid(value, "Input should be a valid list")
        return converted

    def _partial(self, value: Any, stored: Stored) -> Any:
        """A write that is no value of the field's type, such as one item for a list."""
        current = self._current(stored)
        if self._is_tried_alone(value, current):
            try:
                if (accepted := self._tried_alone(value, current)) is not EMPTY:
                    return accepted
            except BudgetExceeded:
                raise
            except Exception:
                # It may make sense only beside what is stored.
                pass
        return self._tried_on(current, value)

    def _tried_on(self, current: Any, value: Any) -> Any:
        merged = self.merge(current, [value])
        converted = self._whole(self.expendable(merged))
        # An item that was appended is stored as the field's type would have it.
        if isinstance(merged, list) and len(merged) == len(current) + 1 and merged[-1] == value:
            return converted[-1]
        return detach(value)

    def _is_tried_alone(self, write: Any, current: Any) -> bool:
        """Whether it is one item for a long field. `merge_checked` then sees the whole, once for the step."""
        if type(current) not in (list, dict, set) or len(current) <= _SHORT or not self.has_custom_reducer:
            return False
        if overwritten(write) is not EMPTY:
            return False
        return type(write) is not type(current) or (type(write) is dict and not self._is_value(write))

    def _is_value(self, write: Any) -> bool:
        """Whether it has the field's type, whatever validators and constraints would say."""
        try:
            self.convert(write)
        except ValidationError:
            return False
        return True

    @cached_property
    def convert(self) -> Callable[[Any], Any]:
        """Gives a value the field's type, with no validator and no constraint."""
        return converter(self.annotation, self._config)

    def _tried_alone(self, value: Any, current: Any) -> Any:
        """The write to store, going by what it makes of an empty field. `EMPTY` if that does not tell."""
        merged = self.merge(type(current)(), [value])
        limit = self._outline.get("max_length")
        if type(merged) is not type(current) or (limit is not None and len(current) + len(merged) > limit):
            return EMPTY
        converted = self.validate_type(self.expendable(merged))
        if type(merged) is not list or not same(merged, [value]):
            return detach(value)
        # A reducer that looks at the stored items may not append this one, and must then get it as it is.
        return converted[0] if same(converted, merged) or self._appends_blindly(value) else EMPTY

    def _appends_blindly(self, value: Any) -> bool:
        earlier = _Unreadable()
        merged = self.reducer([earlier], detach(value))
        return len(merged) == 2 and merged[0] is earlier

    def merge_checked(self, current: Any, writes: Sequence[Any]) -> Any:
        """Refuses a step whose writes, which were tried alone, cost the field its type."""
        try:
            merged = self.merge(current, writes)
        except Exception as error:
            texts = texts_in_writes([current, *writes], rule_of(self._constrained))
            ErrorMasker(texts, {}).note_traced_text(error)
            raise
        if any(self._is_tried_alone(write, current) for write in writes):
            try:
                self._whole(self.expendable(merged))
            except ValidationError as error:
                self.refuse("a step", merged, error)
        return merged

    def check_beside(self, write: Any, stored: Mapping[str, Any]) -> None:
        if self._is_tried_alone(write, current := stored.get(self.name)):
            self._whole(self.expendable(self.merge(current, [write])))

    def keeps_as_given(self, value: Any, converted: Any) -> bool:
        # `[] + ("a",)` would fail.
        mergeable = type(value) is type(converted) or self.reducer not in (operator.add, operator.or_)
        return mergeable and super().keeps_as_given(value, converted)


class DeltaField(ReducedField):
    """A field in a `DeltaChannel`, whose reducer is given all of a step's writes in one list."""

    accepts_its_shape = False

    def __init__(self, name: str, info: FieldInfo, channel: DeltaChannel[Any], config: ConfigDict) -> None:
        super().__init__(name, info, partial(_reduce_one, channel.reducer), config)
        self._channel = channel
        self.has_custom_reducer = not is_library_code(channel.reducer)

    def merge(self, current: Any, writes: Sequence[Any]) -> Any:
        if any(overwritten(write) is not EMPTY for write in writes):
            replacement = super().merge(current, writes)
            return self._channel.typ() if replacement is None else replacement
        if current is EMPTY:
            # Only strict state has no start value. Its input replaces the default, if it can.
            if len(writes) == 1 and self.has_custom_reducer and self._is_value(writes[0]):
                return writes[0]
            current = self._channel.typ()
        return self._channel.reducer(detach(current), list(map(detach, writes)))

    def _current(self, stored: Stored) -> Any:
        current = super()._current(stored)
        return self._channel.typ() if current is EMPTY else current

    def accept(self, value: Any, stored: Stored) -> Any:
        if overwritten(value) is None:
            return Overwrite(self._channel.typ())
        accepted = super().accept(value, stored)
        # A reducer that takes single items would put a whole list into the list.
        is_collection = self.has_custom_reducer and type(accepted) in (list, dict, set)
        if is_collection and not self._keeps_type(self._channel.typ(), accepted):
            self.convert(self.merge(self._current(stored), [accepted]))
        return accepted

    def _keeps_type(self, current: Any, write: Any) -> bool:
        try:
            return self._is_value(self.merge(current, [write]))
        except BudgetExceeded:
            raise
        except Exception:
            return False


def _reduce_one(reducer: Callable[[Any, Sequence[Any]], Any], current: Any, write: Any) -> Any:
    return reducer(current, [write])


class _Unreadable:
    """Stands for a stored item, to find out whether a reducer looks at those."""

    def _refuse(self, *args: object) -> Any:
        raise LookupError

    __getattribute__ = __eq__ = __ne__ = __hash__ = __bool__ = __repr__ = _refuse


class MessagesField(ReducedField):
    """A field that `add_messages` reduces."""

    is_flat = False

    def _whole(self, value: Any) -> Any:
        if isinstance(value, tuple) and value and isinstance(value[0], str):
            raise _invalid(value, "Input should be a list of messages, not a role and its text")
        try:
            return super()._whole(value)
        except TypeError as error:
            # LangChain's `AnyMessage` raises this for anything without a `type`.
            raise _invalid(value, "Input should be a list of messages") from error

    def _partial(self, value: Any, stored: Stored) -> Any:
        messages = convert_to_messages(value if isinstance(value, list) else [value])
        self._whole([message for message in messages if not isinstance(message, RemoveMessage)])
        return messages


def _iterates_its_fields(value: object) -> bool:
    """Pydantic would take such a model for a list of (name, value) pairs."""
    return isinstance(value, BaseModel) and type(value).__iter__ is BaseModel.__iter__


def _invalid(value: object, message: str) -> ValidationError:
    details = InitErrorDetails(type=PydanticCustomError("list_type", message), input=value)
    return ValidationError.from_exception_data("list", [details])
