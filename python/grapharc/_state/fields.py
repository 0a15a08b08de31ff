"""What one field of the state accepts."""

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Annotated, Any

from langchain_core.messages import RemoveMessage, convert_to_messages
from langgraph.types import Overwrite
from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import InitErrorDetails, PydanticCustomError

from grapharc._errors import BudgetExceeded, StateTypeError, mismatch, type_name
from grapharc._state.isolation import detach
from grapharc._state.reducers import EMPTY, Reducer, merge, overwritten

# Gives the stored state. Only an unusual write to a reduced field needs it.
Stored = Callable[[], Mapping[str, Any]]

# Validation turns even a subclass of these into the plain type, and builds these containers anew.
_SCALARS = ("str", "int", "float", "bool")
_MEMBER_SCHEMAS = {
    "list": ["items_schema"],
    "set": ["items_schema"],
    "dict": ["keys_schema", "values_schema"],
}


class Field:
    """A field that each write replaces."""

    def __init__(self, name: str, info: FieldInfo, *, arbitrary_types: bool) -> None:
        self.name = name
        self.annotation: Any = info.annotation
        self._constrained: Any = (
            Annotated[self.annotation, *info.metadata] if info.metadata else self.annotation
        )
        self._arbitrary_types = arbitrary_types

    @cached_property
    def validate(self) -> Callable[[Any], Any]:
        """Converts a value by the field's annotation and constraints, in pydantic's lax mode."""
        try:
            return self._adapter.validator.validate_python
        except PydanticUserError as error:
            raise StateTypeError(
                f"the state field {self.name!r} has the type {type_name(self.annotation)}, "
                "which pydantic cannot validate on its own"
            ) from error

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        # A model, a dataclass or a TypedDict refuses a config, so it is given only when needed.
        try:
            return TypeAdapter(self._constrained)
        except PydanticUserError:
            if not self._arbitrary_types:
                raise
            config = ConfigDict(arbitrary_types_allowed=True)
            return TypeAdapter(self._constrained, config=config)

    @cached_property
    def validate_type(self) -> Callable[[Any], Any]:
        """Like `validate`, but by the annotation alone."""
        return Field(
            self.name, FieldInfo(annotation=self.annotation), arbitrary_types=self._arbitrary_types
        ).validate

    @cached_property
    def is_flat(self) -> bool:
        """Whether it holds scalars, or a container of them. Accepting a write then leaves nothing shared."""
        schema: Any = self._adapter.core_schema
        schema = schema["schema"] if schema["type"] == "nullable" else schema
        members = [schema.get(key, {}) for key in _MEMBER_SCHEMAS.get(schema["type"], ())] or [schema]
        return all(member.get("type") in _SCALARS for member in members)

    def accept(self, value: Any, stored: Stored) -> Any:
        """The write to store for `value`. It raises `ValidationError` if there is none."""
        return self.validate(value)

    def keeps_as_given(self, value: Any, converted: Any) -> bool:
        """Whether valid input is stored as it came. An iterator is used up by the check."""
        return not isinstance(value, Iterator)

    def refusal(self, who: str, value: Any, error: ValidationError) -> StateTypeError:
        first = error.errors(include_url=False)[0]
        place = f" (at {'.'.join(map(str, (self.name, *first['loc'])))})" if first["loc"] else ""
        return StateTypeError(
            f"{who} wrote {self.name!r} with a value that does not fit it: "
            f"{mismatch(self.annotation, value)}; {first['msg']}{place}"
        )


class ReducedField(Field):
    """A field that takes whatever its reducer takes, as long as it keeps its type."""

    def __init__(self, name: str, info: FieldInfo, reducer: Reducer, *, arbitrary_types: bool) -> None:
        super().__init__(name, info, arbitrary_types=arbitrary_types)
        self.reducer = reducer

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
        current = stored().get(self.name, EMPTY)
        merged = merge(self.reducer, current, [value])
        converted = self._whole(merged)
        # An item that was appended is stored as the field's type would have it.
        if isinstance(merged, list) and len(merged) == len(current) + 1 and merged[-1] == value:
            return converted[-1]
        return detach(value)

    def keeps_as_given(self, value: Any, converted: Any) -> bool:
        # `[] + ("a",)` would fail.
        mergeable = type(value) is type(converted) or self.reducer not in (operator.add, operator.or_)
        return mergeable and super().keeps_as_given(value, converted)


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
