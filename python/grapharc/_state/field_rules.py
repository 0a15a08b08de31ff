"""How a pydantic class validates each field on its own, as its core schema shows."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import is_dataclass
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel, PydanticUserError
from pydantic_core import SchemaValidator, core_schema

from grapharc._state.construction import has_own_post_init
from grapharc._state.core_schemas import (
    RECORDS,
    Definitions,
    Schema,
    calls_user_code,
    function_of,
    runs_user_code,
    split,
    walk,
)
from grapharc._state.isolation import detach
from grapharc._state.reducers import EMPTY
from grapharc._state.shapes import shape_of, with_shortcut
from grapharc._state.validators import fields_read_by

_SCALARS = ("str", "int", "float", "bool")


class FieldRule:
    def __init__(
        self,
        name: str,
        schema: Schema,
        definitions: Definitions,
        config: Any,
        by_name: bool,
        earlier: Mapping[str, "FieldRule"],
    ) -> None:
        self._name = name
        self._earlier = dict.fromkeys(earlier)
        self._schema = schema
        self._definitions = definitions
        self._config = config
        self._by_name = by_name
        informed = [part for part in _parts(schema, definitions) if _sees_other_fields(part)]
        self.takes_info = bool(informed)
        looked_up = [_scalars_read(part, earlier) for part in informed]
        # The fields that its validators look up in `info.data`. None if they may do more than read scalars.
        self.reads = None if None in looked_up else [name for names in looked_up for name in names or ()]
        # Whether the user's code, or the clock, has a say about every value.
        self.is_watched = any(_has_a_say(part) for part in _parts(schema, definitions))
        # Whether that code runs at least when a nested model is built from a dict.
        self.runs_user_code = self.is_watched or runs_user_code(schema, definitions)
        while schema["type"] in ("default", "nullable") and not schema.get("on_error"):
            schema = schema["schema"]
        self.is_scalar = schema["type"] in _SCALARS
        # Whether a list or a dict is valid just when each of its members is.
        self.is_itemwise = schema["type"] in ("list", "dict") and not {"min_length", "max_length"} & {*schema}

    @cached_property
    def _validator(self) -> SchemaValidator:
        schema: Any = self._schema
        if self.takes_info:
            fields = {name: core_schema.model_field(core_schema.any_schema()) for name in self._earlier}
            schema = core_schema.model_fields_schema(fields | {self._name: core_schema.model_field(schema)})
        if self._definitions:
            schema = {"type": "definitions", "schema": schema, "definitions": [*self._definitions.values()]}
        return SchemaValidator(schema, self._config)

    @cached_property
    def validate(self) -> Callable[[Any], Any]:
        """It leaves the value that it is given as it is."""
        validate: Callable[..., Any] = self._validator.validate_python
        validate = partial(validate, by_name=True) if self._by_name else validate
        guarded = self.guarded
        in_full = (lambda value: validate(guarded(value))) if self.runs_user_code else validate
        return with_shortcut(in_full, shape_of(self._schema, self._config, self._definitions))

    def validate_beside(self, value: Any, others: Mapping[str, Any]) -> Any:
        """In place of `validate` and `default`, if it takes info. `others` has the fields that it reads."""
        given = {**self._earlier, **others} | ({} if value is EMPTY else {self._name: detach(value)})
        return self._validator.validate_python(given, by_name=self._by_name or None)[0][self._name]

    def guarded(self, value: Any) -> Any:
        """A stored value, or a copy of it if the user's code would get to see it."""
        members = value if type(value) is list else (value,)
        is_built = not self.is_watched and all(
            isinstance(one, BaseModel) or is_dataclass(one) for one in members
        )
        return value if is_built else detach(value)

    def default(self) -> Any:
        if (default := self._validator.get_default_value()) is None:
            raise LookupError("the field is required")
        return default.value


def field_rules(model: type[BaseModel]) -> dict[str, FieldRule] | None:
    """None if the class has code that looks at several fields, and so counts as reading them all."""
    try:
        schema, definitions = split(model.__pydantic_core_schema__)
    except PydanticUserError:
        # It names a class that is not defined. Building an instance will say so.
        return None
    if schema["type"] != "model" or schema.get("custom_init") or has_own_post_init(model):
        return None
    if (fields := schema["schema"].get("fields")) is None:
        return None
    aliases = {name: alias for name, field in fields.items() if (alias := field.get("validation_alias"))}
    if any(_may_take_another_field(name, alias, fields) for name, alias in aliases.items()):
        return None
    rules: dict[str, FieldRule] = {}
    for name, field in fields.items():
        rules[name] = FieldRule(
            name, field["schema"], definitions, schema.get("config"), bool(aliases), rules
        )
    return None if any(rule.reads is None for rule in rules.values()) else rules


def _may_take_another_field(name: str, alias: Any, fields: Mapping[str, Any]) -> bool:
    if isinstance(alias, list):
        return any(_may_take_another_field(name, step, fields) for step in alias)
    return alias != name and alias in fields


def _parts(schema: Schema, definitions: Definitions) -> Iterator[Schema]:
    """Those that have a say about a value whose models are instances already."""
    return walk(schema, definitions, enters=_is_validated_again)


def _is_validated_again(part: Schema) -> bool:
    """A model's validators that are around it, and not within, run on an instance too."""
    settings = part.get("config", {}) | part
    return part["type"] not in RECORDS or bool(settings.get("revalidate_instances", "never") != "never")


def _sees_other_fields(part: Schema) -> bool:
    takes_info = function_of(part) and part["function"]["type"] == "with-info"
    return bool(takes_info or part.get("default_factory_takes_data"))


def _scalars_read(part: Schema, earlier: Mapping[str, FieldRule]) -> Collection[str] | None:
    """A validator could edit any other value in place, and a function would have to see that."""
    if part.get("default_factory_takes_data") or not calls_user_code(part):
        return None
    scalars = [name for name, rule in earlier.items() if rule.is_scalar]
    return None if (read := fields_read_by(function_of(part), scalars)) is scalars else read


def _has_a_say(part: Schema) -> bool:
    return bool(part.get("now_op")) or part["type"] == "generator" or calls_user_code(part)
