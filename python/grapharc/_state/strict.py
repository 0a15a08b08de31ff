"""Strict state: the stored values are at all times those of a valid instance of the state class.

The stored state is the fold of the declared writes, each put through its validators once. On a new thread,
input replaces a reduced field's default. The trace and the `updates` stream show a write as the node returned
it. A router sees only its own node's writes, and sees them unvalidated if those alone are invalid.

## What a step validates

- A field that was not written is neither validated nor copied. If its validator reads a written field in
  `info.data`, it runs again and may refuse the step, but its output is dropped.
- Of a reduced list or dict, only the new members are validated. A limit on the length holds for the whole.
- A validator of a whole reduced field gets the merged value, as sorting needs. If it would change its own
  output again, each write goes through it alone.
- Validators, reducers and default factories are given copies.
- What a model validator, a `model_post_init` or an `__init__` assigns to a field is checked and stored. What
  it edits in place is stored only within the values, or the items of a list, that the step wrote.

## Instances

pydantic trusts an instance of a model or a dataclass, even one that was edited, or made by `model_copy` or
`model_construct`. Strict state checks each one in an input or a write, at any depth and by its own class, and
stores it as it is. A value in a field of the type `Any` is not checked.

- Each value must have its declared type already, so `"5"` in an `int` field is refused. A default always
  passes.
- Constraints hold, and so do validators that return their value, or only apply built-ins such as `strip` or
  `sorted`. Any other field validator does not run, since it need not accept its own output.
- Model validators, but for `mode="before"`, run on a copy and may refuse it. For an instance that is not
  inside another, what they derive from its fields is brought up to date.
- `model_post_init` and `__post_init__` run on a copy if they have a `raise` or an `assert`.

## Stored threads

Each value comes back from any saver in its declared type, and no validator transforms it again. That holds
for a fan-out payload too, if the state or an `input_schema` names its class. A field that the class has
gained gets its default. A run checks the stored state against today's class first, and `update_state` can
repair a field that fails.

In LangGraph's savers, a nested model with more than plain fields is stored as a dict with the name of its
class, which is what a reader without strict state sees. In ours, only a model that it would otherwise refuse
is.

A `DeltaChannel` field is stored as its whole value. A thread that holds it as a history of writes is
converted by the first run or edit, and until then `get_state` leaves it out. Other custom channels and
managed values are refused.
"""

from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property, partial
from typing import Any

from langgraph.channels import BinaryOperatorAggregate, DeltaChannel, LastValue
from pydantic import BaseModel, ValidationError, ValidationInfo, create_model, field_validator

from grapharc._callables import looks_like_reducer
from grapharc._errors import BudgetExceeded, StateTypeError, listing, safe_repr
from grapharc._state.construction import default_of
from grapharc._state.field_copies import FieldCopies
from grapharc._state.fields import Field, MessagesField, ReducedField, Stored
from grapharc._state.instances import Validate, same
from grapharc._state.isolation import detach, detach_fields
from grapharc._state.reducers import EMPTY, only_write, overwritten
from grapharc._state.schema import StateSchema, aliases_of
from grapharc._state.stored_form import StoredForm
from grapharc._state.strict_fields import Data, StrictField, joined_errors, strict_fields

Values = dict[str, Any]
Writes = Mapping[str, Sequence[Any]]

# Is given a field's name, its value and the fields before it, and takes the place of its validation.
FieldHook = Callable[[str, Any, Data], Any]
_field_hook: ContextVar[FieldHook] = ContextVar("grapharc_field_hook")
_IMMUTABLE = frozenset({int, float, bool, str, bytes, type(None)})


class InvalidState(Exception):
    """A step's writes make no valid state. The cause says why, and `fields` which are at fault."""

    def __init__(self, fields: Sequence[str], reason: str) -> None:
        self.fields = fields

    @property
    def reason(self) -> str:
        """From `args`, which is where secrets are masked."""
        return str(self.args[1])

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
        decorators = model.__pydantic_decorators__
        # Whether the class has code that is given all fields at once.
        self._reads_every_field = bool(
            decorators.model_validators
            or decorators.root_validators
            or model.__pydantic_post_init__
            or model.__pydantic_custom_init__
        )
        # A validator of a subclass runs around all of the class's own, and so can pass them by.
        skip = field_validator("*", mode="wrap", check_fields=False)(_around_field)
        validators: dict[str, Any] = {"_grapharc_around_field": skip}
        self._checker = create_model(model.__name__, __base__=model, __validators__=validators)
        self.stored_form = StoredForm(model)

    def _field(self, name: str, info: Any) -> Field:
        channels = self.view.channels
        if type(channels.get(name)) not in (LastValue, BinaryOperatorAggregate, DeltaChannel):
            raise ValueError(f"strict state has no custom channels or managed values, and {name!r} is one")
        for item in info.metadata:
            if looks_like_reducer(item):
                channels[name] = BinaryOperatorAggregate(info.annotation, item)
                channels[name].key = name
        return super()._field(name, info)

    @cached_property
    def _validators(self) -> dict[str, StrictField]:
        """Not before the first run, since a class with forward references may be completed until then."""
        return strict_fields(self.model)

    @cached_property
    def _has_readers(self) -> bool:
        return any(field.reads for field in self._validators.values())

    @cached_property
    def _independent(self) -> dict[str, Validate]:
        """The validation of each field that a write replaces, and that no code of the user's looks at."""
        read = {name for field in self._validators.values() for name in field.reads}
        return {
            name: validate
            for name, field in self._validators.items()
            if not (self._reads_every_field or name in read or isinstance(self.fields[name], ReducedField))
            and (validate := field.validate_alone) is not None
        }

    def warn_of_surprises(self) -> None:
        """There are none."""

    def accept_all(self, update: Values, who: str, stored: Stored) -> Values:
        """A write is validated with the rest of its step, and only then, so that it is transformed once."""
        accepted, fields = {}, self.fields
        for name in update:
            accepted[fields[name].name] = update[name]
        return accepted

    def storable(self, update: Values) -> Values:
        is_shared = False
        for name, value in update.items():
            if type(value) not in _IMMUTABLE:
                is_shared = True
                if hasattr(value, "__next__"):
                    # A step is validated for its routers, and once more at its end.
                    update = update | {name: self.fields[name].repeatable(value)}
        return super().storable(update) if is_shared else update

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
            # A thread that was stored without strict state lacks what was never written.
            current = default_of(self.model, field.name, values)
        try:
            try:
                return field.merge(EMPTY if current is None else current, written)
            except TypeError:
                # Such as "1" for a sum, or a tuple for a list.
                return field.merge(current, [_converted(field, write) for write in written])
        except (TypeError, ValueError, NotImplementedError) as error:
            raise InvalidState([field.name], f"its reducer raised {safe_repr(error)}") from error

    def settle_simply(self, values: Values, update: Values) -> Values | None:
        """What `settle` gives for one node's update, if it has only scalars that need no more. Else None."""
        independent, settled = self._independent, values.copy()
        try:
            for name in update:
                if name not in independent or type(value := update[name]) not in _IMMUTABLE:
                    return None
                settled[name] = independent[name](value)
        except ValidationError:
            return None
        return settled if len(values) == len(self.fields) else None

    def settle(self, values: Values, writes: Writes, trusted: Data | None = None) -> Values:
        """The state after `writes`, none of which is edited, and nor is any of `values`.

        `trusted` is the input, if it was an instance of the class. Its values are only checked.
        """
        try:
            return self._settle(values, writes, trusted)
        except InvalidState as invalid:
            updates = ({name: write} for name, written in writes.items() for write in written)
            self.secrets.hide_in(invalid, values, *updates)
            raise

    def _settle(self, values: Values, writes: Writes, trusted: Data | None) -> Values:
        vouched = {
            name
            for name, value in (trusted or {}).items()
            if len(written := writes.get(name, ())) == 1 and written[0] is value
        }
        if not self._reads_every_field and len(values) == len(self.fields):
            return self._settle_fields(values, writes, vouched)
        settled, assigned = self._settle_whole(values, writes, vouched)
        if vouched and self._reads_every_field and not values:
            settled |= self._changed_twice({name: writes[name][0] for name in vouched}, settled)
        self._check_assigned(settled, assigned, list(writes))
        return settled

    def _changed_twice(self, instance: Values, settled: Values) -> Values:
        """Those of an instance's values that the class's own code changes each time, and so had changed."""
        if not (changed := {name: one for name, one in instance.items() if not same(one, settled[name])}):
            return {}
        try:
            again, _ = self._settle_whole(settled, {}, set())
        except InvalidState:
            return changed
        return {name: one for name, one in changed.items() if not same(again[name], settled[name])}

    def _settle_fields(self, values: Values, writes: Writes, vouched: set[str]) -> Values:
        """Only the fields that were written, and those whose validators read them."""
        settled = values | self._merged(values, writes)
        errors: dict[str, ValidationError] = {}
        for name in self.fields if self._has_readers else writes:
            field = self._validators[name]
            if errors and not field.reads.isdisjoint(errors):
                continue
            try:
                if name in writes:
                    settled[name] = self._written(field, settled[name], values, writes, vouched, settled)
                elif not field.reads.isdisjoint(writes):
                    field.check_against(values[name], values, settled)
            except ValidationError as error:
                errors[name] = error
            except (BudgetExceeded, InvalidState):
                raise
            except Exception as error:
                raise _crashed(list(writes), error) from error
        if errors:
            joined = joined_errors(self.model, {name: errors[name] for name in self.fields if name in errors})
            raise self._invalid(joined, list(writes)) from joined
        return settled

    def _written(
        self, field: StrictField, merged: Any, values: Values, writes: Writes, vouched: set[str], data: Data
    ) -> Any:
        """The valid value of a field that `writes` have made `merged`."""
        name, declared = field.name, self.fields[field.name]
        if name in vouched:
            field.check_exactly(merged, data)
            return merged
        is_replaced = values.get(name) is None or not isinstance(declared, ReducedField)
        if is_replaced or any(overwritten(write) is not EMPTY for write in writes[name]):
            return field.validate(merged, data)
        merge = partial(self._merge, declared, values)
        return field.validate_merged(merged, values[name], writes[name], merge, data)

    def _settle_whole(self, values: Values, writes: Writes, vouched: set[str]) -> tuple[Values, list[str]]:
        """Through the class itself, which gives the defaults and runs its own code, on copies.

        With the state come the fields that this code has changed.
        """
        own = detach_fields(values)
        merged = self._merged(own, {name: list(map(detach, written)) for name, written in writes.items()})
        data, copies = own | merged, FieldCopies(may_be_edited=self._lends_values)
        for name in values:
            if name not in writes:
                copies.keep(name, values[name])
            elif isinstance(self.fields[name], ReducedField):
                copies.keep_items(name, values[name], own[name])
        for name in vouched:
            copies.keep(name, detach(merged[name]))

        def validate(name: str, value: Any, earlier: Data) -> Any:
            field = self._validators[name]
            if copies.is_lent(name, value):
                # The class's own code has assigned what was there.
                return value
            if name in copies or name not in data or not same(value, data[name]):
                return copies.replace(name, field.validate(value, earlier))
            if name in writes:
                value = self._written(field, value, own, writes, vouched, earlier)
            elif not field.reads.isdisjoint(writes):
                field.check_against(value, values, earlier)
            return copies.lend(name, value)

        state = self._validated(data.copy(), list(writes), validate).__dict__
        return copies.returned(
            {name: state[name] for name in self.fields}, keeps_edits=self._reads_every_field
        )

    @cached_property
    def _lends_values(self) -> bool:
        """Whether code of the user's is given a field's value after its validation."""
        infos = self.model.model_fields.values()
        return self._reads_every_field or any(info.default_factory_takes_validated_data for info in infos)

    def _check_assigned(self, settled: Values, assigned: list[str], written: list[str]) -> None:
        """pydantic does not look at what a model validator or `model_post_init` has set."""
        for name in assigned:
            try:
                self._validators[name].check(settled[name], settled)
            except ValidationError as error:
                joined = joined_errors(self.model, {name: error})
                raise self._invalid(joined, written) from joined

    def _validated(self, data: Values, suspects: list[str], hook: FieldHook) -> BaseModel:
        token = _field_hook.set(hook)
        try:
            return self._checker.model_validate(data, by_name=True, by_alias=self._has_distinct_aliases)
        except (BudgetExceeded, InvalidState):
            raise
        except ValidationError as error:
            raise self._invalid(error, suspects) from error
        except Exception as error:
            raise _crashed(suspects, error) from error
        finally:
            _field_hook.reset(token)

    @cached_property
    def _has_distinct_aliases(self) -> bool:
        """An alias that is another field's name would be given that field's value."""
        return not any(
            alias != name and alias in self.names
            for name, info in self.model.model_fields.items()
            for alias in aliases_of(info)
        )

    def check_stored(self, values: Values, thread_id: object, replaced: Values) -> None:
        """Refuse restored values that today's class would, once the `replaced` ones are out of the way."""

        def check(name: str, value: Any, earlier: Data) -> Any:
            field = self._validators[name]
            if name in replaced:
                return field.validate(value, earlier)
            # One that reads a replaced field is judged with the step that replaces it.
            if field.reads.isdisjoint(replaced):
                field.check(value, earlier)
            return value

        data = values | replaced
        try:
            self._validated(detach_fields(data) if self._reads_every_field else data, [], check)
        except InvalidState as invalid:
            self.secrets.hide_in(invalid, data)
            # The caller's own values are judged with the step that they make.
            if not replaced or not set(invalid.fields) <= replaced.keys():
                raise StateTypeError(
                    f"the stored state of thread {thread_id!r} is not valid for {self.model.__name__}: "
                    f"{invalid.reason}; repair it with update_state"
                ) from invalid.__cause__

    def _invalid(self, error: ValidationError, written: list[str]) -> InvalidState:
        lines = error.errors(include_url=False)
        named = {self.name_of(line["loc"][0]) for line in lines if line["loc"]}
        place = ".".join(map(str, lines[0]["loc"]))
        reason = lines[0]["msg"] + (f" (at {place})" if place else "")
        return InvalidState([name for name in written if name in named] or written or sorted(named), reason)


def _around_field(value: Any, validate: Callable[[Any], Any], info: ValidationInfo) -> Any:
    return _field_hook.get()(info.field_name or "", value, info.data or {})


def _crashed(suspects: list[str], error: Exception) -> InvalidState:
    return InvalidState(suspects, f"a validator raised {safe_repr(error)}")


def _converted(field: ReducedField, write: Any) -> Any:
    """Without validators if that will do, since the merged value goes through them."""
    if overwritten(write) is not EMPTY:
        return write
    try:
        return field.convert(detach(write))
    except ValidationError:
        return field.validate_type(detach(write))
