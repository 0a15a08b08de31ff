"""How a pydantic class validates each field on its own, as its core schema shows."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

from pydantic import BaseModel, PydanticUserError
from pydantic_core import SchemaValidator

from grapharc._state.isolation import detach
from grapharc._state.shapes import shape_of, with_shortcut

Schema = dict[str, Any]

_NOT_VALIDATION = ("metadata", "serialization", "default", "config")
_SCALARS = ("str", "int", "float", "bool")
# What these modules run depends on the value alone, and leaves it as it is.
_HARMLESS = (
    "collections",
    "langchain_core.",
    "pydantic._internal._generate_schema",
    "pydantic._internal._validators",
    "pydantic.networks",
)


class FieldRule:
    def __init__(self, schema: Schema, definitions: Mapping[str, Schema], config: Any, by_name: bool) -> None:
        self._schema = schema
        self._definitions = definitions
        self._config = config
        self._by_name = by_name
        parts = _parts(schema, definitions, into_models=False)
        self.sees_other_fields = any(map(_sees_other_fields, parts))
        # Whether the user's code, or the clock, has a say about every value.
        self.is_watched = any(map(_has_a_say, parts))
        # Whether that code runs at least when a nested model is built from a dict.
        self.runs_user_code = self.is_watched or any(
            _has_a_say(part) or _has_own_constructor(part)
            for part in _parts(schema, definitions, into_models=True)
        )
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
        is_built = not self.is_watched and all(isinstance(member, BaseModel) for member in members)
        return value if is_built else detach(value)

    def default(self) -> Any:
        if (default := self._validator.get_default_value()) is None:
            raise LookupError("the field is required")
        return default.value


def field_rules(model: type[BaseModel]) -> dict[str, FieldRule] | None:
    """None if the class has code that looks at several fields, and so counts as reading them all."""
    try:
        schema: Any = dict(model.__pydantic_core_schema__)
    except PydanticUserError:
        # It names a class that is not defined. Building an instance will say so.
        return None
    definitions = {part["ref"]: part for part in schema.get("definitions", ())}
    schema = schema["schema"] if schema["type"] == "definitions" else schema
    schema = definitions.get(schema.get("schema_ref"), schema)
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


def has_own_post_init(model: type[BaseModel]) -> bool:
    """pydantic has one of its own, for private attributes."""
    return not model.model_post_init.__module__.startswith("pydantic.")


def _may_take_another_field(name: str, alias: Any, fields: Mapping[str, Any]) -> bool:
    if isinstance(alias, list):
        return any(_may_take_another_field(name, step, fields) for step in alias)
    return alias != name and alias in fields


def _parts(schema: Any, definitions: Mapping[str, Schema], *, into_models: bool) -> list[Schema]:
    """Without `into_models`, those that have a say about a value whose models are instances already."""
    parts, pending, followed = [], [schema], set()
    while pending:
        part = pending.pop()
        if isinstance(part, list | tuple):
            pending += part
        elif isinstance(part, dict) and not isinstance(part.get("type"), str):
            pending += part.values()
        elif isinstance(part, dict):
            parts.append(part)
            if part["type"] == "definition-ref" and part["schema_ref"] not in followed:
                followed.add(part["schema_ref"])
                pending.append(definitions[part["schema_ref"]])
            elif into_models or part["type"] != "model" or _is_revalidated(part):
                pending += [value for key, value in part.items() if key not in _NOT_VALIDATION]
    return parts


def _is_revalidated(model: Schema) -> bool:
    settings = model.get("config", {}) | model
    return bool(settings.get("revalidate_instances", "never") != "never")


def _sees_other_fields(part: Schema) -> bool:
    return part["type"] == "with-info" or bool(part.get("default_factory_takes_data"))


def _has_a_say(part: Schema) -> bool:
    if part.get("now_op") or part["type"] == "generator":
        return True
    if part["type"] == "model" and _is_revalidated(part) and _has_own_constructor(part):
        return True
    functions = [part.get("discriminator"), part.get("function")]
    return any(callable(fn) and not _is_harmless(getattr(fn, "func", fn)) for fn in functions)


def _has_own_constructor(part: Schema) -> bool:
    return bool(part.get("post_init") or part.get("custom_init")) and not _is_harmless(part["cls"])


def _is_harmless(code: object) -> bool:
    return str(getattr(code, "__module__", "")).startswith(_HARMLESS)
