"""What one field of the state accepts."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any

from langchain_core.messages import RemoveMessage, convert_to_messages
from langgraph.types import Overwrite
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from grapharc.runtime.contract.reducers import EMPTY, Reducer, is_add_messages, merge, overwritten
from grapharc.runtime.errors import BudgetExceeded, StateTypeError, mismatch, type_name

# Gives the stored state. Only an unusual write to a reduced field needs it.
Stored = Callable[[], Mapping[str, Any]]


class Field:
    """A field that each write replaces."""

    def __init__(self, name: str, info: FieldInfo, *, arbitrary_types: bool) -> None:
        self.name = name
        self.annotation: Any = info.annotation
        self._constrained = Annotated[self.annotation, *info.metadata] if info.metadata else self.annotation
        self._arbitrary_types = arbitrary_types

    @cached_property
    def validate(self) -> Callable[[Any], Any]:
        """Converts a value by the field's annotation and constraints, in pydantic's lax mode."""
        try:
            return self._adapter().validator.validate_python
        except PydanticUserError as error:
            raise StateTypeError(
                f"the state field {self.name!r} has the type {type_name(self.annotation)}, "
                "which pydantic cannot validate on its own"
            ) from error

    def _adapter(self) -> TypeAdapter[Any]:
        # A model, a dataclass or a TypedDict refuses a config, so it is given only when needed.
        try:
            return TypeAdapter(self._constrained)
        except PydanticUserError:
            if not self._arbitrary_types:
                raise
            config = ConfigDict(arbitrary_types_allowed=True)
            return TypeAdapter(Annotated[self._constrained, None], config=config)

    def accept(self, value: Any, stored: Stored) -> Any:
        """The write to store for `value`. It raises `ValidationError` if there is none."""
        return self.validate(value)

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
        if type(value) is not list and (replacement := overwritten(value)) is not EMPTY:
            return Overwrite(self.validate(replacement))
        try:
            return self.validate(value)
        except ValidationError:
            try:
                return self._accept_partial(value, stored)
            except BudgetExceeded:
                raise
            except Exception:
                # The reducer has no use for it either, and the first error says more.
                pass
            raise

    def _accept_partial(self, value: Any, stored: Stored) -> Any:
        """A write that is no value of the field's type, such as one item for a list."""
        if is_add_messages(self.reducer):
            messages = convert_to_messages(value if isinstance(value, list) else [value])
            self.validate([message for message in messages if not isinstance(message, RemoveMessage)])
            return messages
        current = stored().get(self.name, EMPTY)
        merged = merge(self.reducer, current, [value])
        converted = self.validate(merged)
        # An item that was appended is stored as the field's type would have it.
        if isinstance(merged, list) and len(merged) == len(current) + 1 and merged[-1] == value:
            return converted[-1]
        return value
