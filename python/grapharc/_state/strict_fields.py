"""One field of strict state, validated apart from the others, as its class would validate it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import SchemaValidator

from grapharc._errors import BudgetExceeded
from grapharc._state.core_schemas import (
    RECORDS,
    Definitions,
    Rewriter,
    Schema,
    calling,
    dict_of,
    function_of,
    resolved,
    runs_user_code,
    split,
    unwrapped,
    walk,
)
from grapharc._state.instances import OutputRewriter, Rigor, Validate, WriteRewriter, same, transforms
from grapharc._state.isolation import detach
from grapharc._state.validators import fields_read_by

Data = Mapping[str, Any]
# Is given a value, and the state in which its validators find the other fields.
FieldValidator = Callable[[Any, Data], Any]

_LENGTHS = ("min_length", "max_length")


class StrictField:
    """No method edits what it is given, whatever the validators do."""

    def __init__(
        self, name: str, schema: Schema, definitions: Definitions, config: Any, earlier: Sequence[str]
    ) -> None:
        self.name = name
        self._schema, self._definitions, self._config, self._earlier = schema, definitions, config, earlier
        self._runs_user_code = runs_user_code(schema, definitions)
        parts = list(walk(schema, definitions, into_records=False))
        informed = [part for part in parts if function_of(part) and part["function"]["type"] == "with-info"]
        self._needs_info = bool(informed)
        # The other fields that its validators may look at.
        self.reads = frozenset(
            name for part in informed for name in fields_read_by(function_of(part), earlier)
        )

    @cached_property
    def validate(self) -> FieldValidator:
        return self._validator_of(self._schema)

    def _validator_of(self, schema: Schema) -> FieldValidator:
        rewriter = WriteRewriter(self._definitions)
        validate = self._compile(rewriter, rewriter.rewrite(schema))
        if not self._may_transform or all(
            part["type"] not in RECORDS for part in walk(schema, self._definitions)
        ):
            return validate
        # A validator may edit an instance after it was checked.
        checker = OutputRewriter(self._definitions)
        check = checker.compile(checker.field(schema, Rigor.TYPE), self._config).validate_python

        def validate_and_check(value: Any, data: Data) -> Any:
            check(valid := validate(value, data))
            return valid

        return validate_and_check

    @cached_property
    def validate_alone(self) -> Validate | None:
        """pydantic's own function, for a field that needs nothing around it."""
        parts = walk(self._schema, self._definitions)
        if self._runs_user_code or self._needs_info or any(map(_has_named_members, parts)):
            return None
        rewriter = WriteRewriter(self._definitions)
        return rewriter.compile(rewriter.rewrite(self._schema), self._config).validate_python

    @cached_property
    def check(self) -> FieldValidator:
        """For a value that was validated, and then stored or merged."""
        rewriter = OutputRewriter(self._definitions)
        return self._compile(rewriter, rewriter.field(self._schema, Rigor.LAX))

    @cached_property
    def check_exactly(self) -> FieldValidator:
        """For a value that was validated, and then in someone else's hands."""
        rewriter = OutputRewriter(self._definitions)
        return self._compile(rewriter, rewriter.field(self._schema, Rigor.EXACT))

    def _compile(self, rewriter: Rewriter, schema: Schema) -> FieldValidator:
        if not self._needs_info:
            validate = partial(rewriter.compile(schema, self._config).validate_python, by_name=True)
            if self._runs_user_code:
                return lambda value, data: detach(validate(detach(value)))
            return lambda value, data: validate(value)
        fields: dict[str, Schema] = {name: {"type": "any"} for name in self._earlier}
        fields[self.name] = calling("wrap", _carrying_errors, schema)
        among_others = dict_of(fields, required=False) | {"config": self._config}
        return partial(self._among_others, rewriter.compile(among_others, self._config))

    def _among_others(self, validator: SchemaValidator, value: Any, data: Data) -> Any:
        given = {**data, **{name: detach(data[name]) for name in self.reads if name in data}}
        given[self.name] = detach(value)
        try:
            return detach(validator.validate_python(given, by_name=True)[self.name])
        except _Carried as carried:
            raise carried.args[0] from None

    def check_against(self, value: Any, before: Data, after: Data) -> None:
        """For a value that stays while a field that it reads changes.

        Validators need not take their own output, so only a refusal that the change brings about counts.
        """
        try:
            self.validate(value, after)
        except BudgetExceeded:
            raise
        except Exception:
            if self._attempt(value, before) is not _REFUSED:
                raise

    def _attempt(self, value: Any, data: Data) -> Any:
        try:
            return self.validate(value, data)
        except BudgetExceeded:
            raise
        except Exception:
            return _REFUSED

    def validate_merged(
        self, merged: Any, current: Any, writes: Sequence[Any], merge: Callable[[list[Any]], Any], data: Data
    ) -> Any:
        """`merge` has made `merged` of `writes` and `current`, which is not to be transformed again."""
        if type(merged) is type(current) is self._container:
            try:
                if (valid := self._with_new_members(merged, current, writes, data)) is not None:
                    return valid
            except ValidationError:
                if not self._transforms:
                    # Again in full, so that the error has the right positions.
                    self.validate(merged, data)
                raise
        if not self._may_transform:
            return self.validate(merged, data)
        try:
            whole = self.validate(merged, data)
        except ValidationError:
            if self._attempt(current, data) is not _REFUSED:
                raise
        else:
            if same(whole, merged) or self._is_repeatable(current, data):
                return whole
        # Its validators would change or refuse what they have made, so each write meets them alone.
        valid_writes = [self._validated_write(write, current, data) for write in writes]
        if any(write is _REFUSED for write in valid_writes):
            return self.validate(merged, data)
        self.check(merged := merge(valid_writes), data)
        return merged

    def _is_repeatable(self, current: Any, data: Data) -> bool:
        """Whether its validators leave their own output alone. `current` may be a default, which is none."""
        again = self._attempt(current, data)
        return again is _REFUSED or same(again, current) or same(self._attempt(again, data), again)

    def _validated_write(self, write: Any, current: Any, data: Data) -> Any:
        if type(current) is not list or isinstance(write, list | tuple):
            return self._attempt(write, data)
        items = self._attempt([write], data)
        return items[0] if type(items) is list and len(items) == 1 else _REFUSED

    def _with_new_members(self, merged: Any, current: Any, writes: Sequence[Any], data: Data) -> Any:
        """None if the new members cannot be told from the old."""
        if type(merged) is dict:
            written = {key for write in writes if isinstance(write, dict) for key in write}
            new = {
                key: item
                for key, item in merged.items()
                if key in written or key not in current or not same(item, current[key])
            }
            valid = self._validate_members(new, data)
            # A validator may change a key.
            whole = {key: item for key, item in merged.items() if key not in new or key in valid} | valid
        elif same(merged[: len(current)], current):
            whole = current + self._validate_members(merged[len(current) :], data)
        elif self._transforms:
            return None
        else:
            old = set(map(id, current))
            places = [place for place, item in enumerate(merged) if id(item) not in old]
            if self._may_transform and len(places) == len(merged):
                # The reducer had copies, and a validator may edit those in place.
                return None
            valid = self._validate_members([merged[place] for place in places], data)
            if len(valid) != len(places):
                return None
            whole = merged.copy()
            for place, item in zip(places, valid, strict=True):
                whole[place] = item
        if self._check_length is not None:
            self._check_length(whole)
        return whole

    @cached_property
    def _transforms(self) -> bool:
        return transforms(self._schema, self._definitions)

    @cached_property
    def _may_transform(self) -> bool:
        """Even a validator that returns what it was given may have edited it."""
        return self._transforms or runs_user_code(self._schema, self._definitions, into_records=False)

    @cached_property
    def _bare(self) -> Schema:
        schema = self._schema
        while (schema := resolved(schema, self._definitions))["type"] in ("default", "nullable"):
            schema = schema["schema"]
        return schema

    @cached_property
    def _container(self) -> type | None:
        """`list` or `dict`, if it is one and no validator looks at all of its members at once."""
        return None if self.reads else {"list": list, "dict": dict}.get(self._bare["type"])

    @cached_property
    def _validate_members(self) -> FieldValidator:
        return self._validator_of({key: value for key, value in self._bare.items() if key not in _LENGTHS})

    @cached_property
    def _check_length(self) -> Validate | None:
        bounds: Any = {key: self._bare[key] for key in _LENGTHS if key in self._bare}
        return SchemaValidator({"type": self._bare["type"]} | bounds).validate_python if bounds else None


_REFUSED: Any = object()


class _Carried(Exception):
    """Takes a `ValidationError` past pydantic, which would put the field's name before its places."""


def _carrying_errors(value: Any, validate: Validate) -> Any:
    try:
        return validate(value)
    except ValidationError as error:
        raise _Carried(error) from None


def _has_named_members(part: Schema) -> bool:
    """Those are taken by name as well as by alias, which takes an argument."""
    return part["type"] in RECORDS or "fields" in part


@lru_cache(maxsize=256)
def strict_fields(model: type[BaseModel]) -> dict[str, StrictField]:
    root, definitions = split(model.__pydantic_core_schema__)
    record = unwrapped(root, definitions)
    fields = unwrapped(record["schema"], definitions)["fields"]
    names = list(fields)
    return {
        name: StrictField(name, fields[name]["schema"], definitions, record.get("config"), names[:place])
        for place, name in enumerate(names)
    }


def joined_errors(model: type[BaseModel], errors: Mapping[str, ValidationError]) -> ValidationError:
    """The one error that `model` would raise for those of its fields."""

    def fail(error: ValidationError) -> None:
        raise error

    schema = dict_of(dict.fromkeys(errors, calling("plain", fail)), required=True)
    config = {"title": model.__name__, "hide_input_in_errors": model.model_config.get("hide_input_in_errors")}
    try:
        Rewriter({}).compile(schema, {key: one for key, one in config.items() if one}).validate_python(errors)
    except ValidationError as error:
        return error
    raise AssertionError("there are no errors to join")
