"""How a pydantic class validates each field on its own, as its core schema shows."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import is_dataclass
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel, PydanticUserError
from pydantic_core import SchemaValidator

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
from grapharc._state.shapes import shape_of, with_shortcut

_SCALARS = ("str", "int", "float", "bool")


class FieldRule:
    def __init__(self, schema: Schema, definitions: Definitions, config: Any, by_name: bool) -> None:
        self._schema = schema
        self._definitions = definitions
        self._config = config
        self._by_name = by_name
        self.sees_other_fields = any(map(_sees_other_fields, _parts(schema, definitions)))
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
    rules = {
        name: FieldRule(field["schema"], definitions, schema.get("config"), bool(aliases))
        for name, field in fields.items()
    }
    return None if any(rule.sees_other_fields for rule in rules.values()) else rules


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


def _has_a_say(part: Schema) -> bool:
    return bool(part.get("now_op")) or part["type"] == "generator" or calls_user_code(part)
