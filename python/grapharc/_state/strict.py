"""Strict state: the stored values are at all times those of a valid instance of the state class."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from langgraph.channels import BinaryOperatorAggregate, LastValue
from pydantic import BaseModel, ValidationError, ValidationInfo, create_model, field_validator

from grapharc._callables import looks_like_reducer
from grapharc._errors import BudgetExceeded, StateTypeError, listing, safe_repr
from grapharc._state.fields import Field, MessagesField, ReducedField, Stored
from grapharc._state.isolation import detach, detach_fields
from grapharc._state.reducers import EMPTY, merge, only_write, overwritten
from grapharc._state.schema import StateSchema
from grapharc._state.stored_form import StoredForm
from grapharc._state.validators import has_model_validators, only_checks, validators_of

Values = dict[str, Any]
Writes = Mapping[str, Sequence[Any]]

# Is given a field's name, its value and its validation, and decides what becomes of the value.
FieldHook = Callable[[str, Any, Callable[[Any], Any]], Any]
_field_hook: ContextVar[FieldHook] = ContextVar("grapharc_field_hook")


class InvalidState(Exception):
    """A step's writes make no valid state. The cause says why, and `fields` which are at fault."""

    def __init__(self, fields: Sequence[str], reason: str) -> None:
        self.fields = fields
        self.reason = reason

    def blaming(self, who: str) -> StateTypeError:
        error = StateTypeError(
            f"{who} wrote {listing(self.fields)}, which would leave invalid state: {self.reason}"
        )
        error.__cause__ = self.__cause__
        return error


class StrictSchema(StateSchema):
    is_strict = True

    def __init__(self, model: type[BaseModel]) -> None:
        super().__init__(model)
        self.view.is_validated = False
        self._has_model_validators = bool(model.__pydantic_decorators__.model_validators)
        # A validator of a subclass runs around all of the class's own, and so can pass them by.
        skip = field_validator("*", mode="wrap", check_fields=False)(_around_field)
        validators: dict[str, Any] = {"_grapharc_around_field": skip}
        self._checker = create_model(model.__name__, __base__=model, __validators__=validators)
        self.stored_form = StoredForm(model)

    def _field(self, name: str, info: Any) -> Field:
        channels = self.view.channels
        if type(channels.get(name)) not in (LastValue, BinaryOperatorAggregate):
            raise ValueError(f"strict state has no custom channels or managed values, and {name!r} is one")
        for item in info.metadata:
            if looks_like_reducer(item):
                channels[name] = BinaryOperatorAggregate(info.annotation, item)
                channels[name].key = name
        return super()._field(name, info)

    def warn_of_surprises(self) -> None:
        """There are none."""

    def accept_all(self, update: Values, who: str, stored: Stored) -> Values:
        """A write is validated with the rest of its step, and only then, so that it is transformed once."""
        return {self.fields[name].name: _reusable(self.fields[name], value) for name, value in update.items()}

    def unvalidated(self, values: Values, writes: Writes) -> Values:
        """What a router sees if its node's writes are invalid alone. A sibling's may yet make them valid."""
        try:
            return values | self._merged(values, writes)
        except InvalidState:
            # The end of the step reports it.
            return values

    def _merged(self, values: Values, writes: Writes) -> Values:
        """The written fields after their reducers, not yet validated."""
        return {name: self._merge(self.fields[name], values, written) for name, written in writes.items()}

    def _merge(self, field: Field, values: Values, written: Sequence[Any]) -> Any:
        if not isinstance(field, ReducedField):
            return only_write(field.name, written)
        if not values:
            # The input of a new thread replaces the default. Messages still need their reducer's reading.
            current = [] if isinstance(field, MessagesField) else EMPTY
        elif (current := values.get(field.name, EMPTY)) is EMPTY:
            current = self._default(field.name, values)
        try:
            try:
                return merge(field.reducer, EMPTY if current is None else current, written)
            except TypeError:
                # Such as "1" for a sum, or a tuple for a list.
                return merge(field.reducer, current, [_converted(field, write) for write in written])
        except (TypeError, ValueError, NotImplementedError) as error:
            raise InvalidState([field.name], f"its reducer raised {safe_repr(error)}") from error

    def _default(self, name: str, values: Values) -> Any:
        """For a thread that was stored without strict state, and so lacks what was never written."""
        info = self.model.model_fields[name]
        return (
            EMPTY
            if info.is_required()
            else info.get_default(call_default_factory=True, validated_data=values)
        )

    def settle(self, values: Values, writes: Writes, trusted: Mapping[str, Any] | None = None) -> Values:
        """The state after `writes`. Values that were not written, or are `trusted`, keep their form."""
        written = self._merged(values, writes)
        settled = {name: value for name, value in values.items() if name not in written}
        settled |= {
            name: value for name, value in (trusted or {}).items() if written.get(name, EMPTY) is value
        }
        data = values | written
        if self._has_model_validators:
            # They may edit what they are given.
            data = detach_fields(data)
            settled = {name: data[name] for name in settled}
        state = self._validated(
            data,
            list(written),
            lambda name, value, validate: value if settled.get(name, EMPTY) is value else validate(value),
        )
        return {name: state.__dict__[name] for name in self.fields}

    def _validated(self, data: Values, suspects: list[str], hook: FieldHook) -> BaseModel:
        token = _field_hook.set(hook)
        try:
            return self._checker.model_validate(data, by_name=True)
        except BudgetExceeded:
            raise
        except ValidationError as error:
            raise self._invalid(error, suspects) from error
        except Exception as error:
            raise InvalidState(suspects, f"a validator raised {safe_repr(error)}") from error
        finally:
            _field_hook.reset(token)

    def check_stored(self, values: Values, thread_id: object, replaced: Values) -> None:
        """Refuse restored values that today's class would, once the `replaced` ones are out of the way."""

        def check(name: str, value: Any, validate: Callable[[Any], Any]) -> Any:
            if name in replaced:
                return validate(value)
            if name in self._transformed:
                self.stored_form.convert(self.model, name, value)
            else:
                validate(detach(value) if name in self._validated_by_hand else value)
            return value

        data = values | replaced
        try:
            self._validated(
                detach_fields(data) if self._has_model_validators or replaced else data, [], check
            )
        except InvalidState as invalid:
            # The caller's own values are judged with the step that they make.
            if not replaced or not set(invalid.fields) <= replaced.keys():
                raise StateTypeError(
                    f"the stored state of thread {thread_id!r} is not valid for {self.model.__name__}: "
                    f"{invalid.reason}; repair it with update_state"
                ) from invalid.__cause__

    @cached_property
    def _validated_by_hand(self) -> Collection[str]:
        return {
            name
            for name, info in self.model.model_fields.items()
            if validators_of(self.model, name) or has_model_validators(info.annotation)
        }

    @cached_property
    def _transformed(self) -> Collection[str]:
        """What validators made of a value need not pass them, or the constraints, a second time."""
        return {name for name in self.fields if not all(map(only_checks, validators_of(self.model, name)))}

    def _invalid(self, error: ValidationError, written: list[str]) -> InvalidState:
        lines = error.errors(include_url=False)
        named = {self.name_of(line["loc"][0]) for line in lines if line["loc"]}
        place = ".".join(map(str, lines[0]["loc"]))
        reason = lines[0]["msg"] + (f" (at {place})" if place else "")
        return InvalidState([name for name in written if name in named] or written or sorted(named), reason)


def _around_field(value: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
    return _field_hook.get()(info.field_name or "", value, validate)


def _reusable(field: Field, write: Any) -> Any:
    """Merging would use up an iterator, which a subgraph has yet to hand on."""
    return list(write) if isinstance(field, ReducedField) and isinstance(write, Iterator) else write


def _converted(field: Field, write: Any) -> Any:
    return write if overwritten(write) is not EMPTY else field.validate_type(write)
