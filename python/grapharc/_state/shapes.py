"""Describes a type that has no constraints and no validators, so that the core can check values against it.

A shape is None for any value, a class for its very instances, a dict of message classes to their tags,
`(list, item)`, `(dict, value, key)`, or `(None, shape)` if None will do too.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Final

from grapharc._core import validate_shape

NO_SHAPE: Final[Any] = object()

_SCALARS = {"str": str, "int": int, "float": float, "bool": bool}
_MEMBERS = {"list": (list, ["items_schema"]), "dict": (dict, ["values_schema", "keys_schema"])}
# These have no say about a value that has the very type.
_BESIDE_THE_POINT = {"type", "ref", "metadata", "serialization", "strict", "fail_fast"}
# That of LangChain's `AnyMessage`, which reads the attribute `type`.
_MESSAGE_DISCRIMINATOR = ("langchain_core.messages.utils", "_get_type")


def shape_of(
    schema: Any, config: Mapping[str, Any] | None, definitions: Mapping[str, Any] | None = None
) -> Any:
    """That of a core schema, or `NO_SHAPE`."""
    if any(setting.startswith(("str_", "allow_inf_nan", "revalidate_")) for setting in config or ()):
        return NO_SHAPE
    if schema["type"] == "definitions":
        schema, definitions = schema["schema"], {part["ref"]: part for part in schema["definitions"]}
    try:
        return _shape(schema["schema"] if schema["type"] == "default" else schema, definitions or {})
    except LookupError:
        return NO_SHAPE


def with_shortcut(validate: Callable[[Any], Any], shape: Any) -> Callable[[Any], Any]:
    return validate if shape is NO_SHAPE else partial(validate_shape, shape, validate)


def _shape(schema: Any, definitions: Mapping[str, Any]) -> Any:
    kind = schema["type"]
    if kind in ("model", "definition-ref"):
        if (model := _model_class(schema, definitions)) is None:
            raise LookupError("an instance is not taken as it is")
        return model
    if kind == "tagged-union" and _name_of(schema["discriminator"]) == _MESSAGE_DISCRIMINATOR:
        classes = {tag: _model_class(choice, definitions) for tag, choice in schema["choices"].items()}
        return {model: tag for tag, model in classes.items() if model is not None}
    container, members = (None, ["schema"]) if kind == "nullable" else _MEMBERS.get(kind, (None, []))
    if schema.keys() - _BESIDE_THE_POINT - {*members}:
        raise LookupError("it has a constraint")
    if not members:
        return None if kind == "any" else _SCALARS[kind]
    return container, *(_shape(schema.get(member, {"type": "any"}), definitions) for member in members)


def _model_class(schema: Any, definitions: Mapping[str, Any]) -> Any:
    schema = definitions.get(schema.get("schema_ref"), schema)
    settings = schema.get("config", {}) | schema
    is_kept = schema["type"] == "model" and settings.get("revalidate_instances", "never") == "never"
    return schema["cls"] if is_kept else None


def _name_of(function: object) -> tuple[object, object]:
    return getattr(function, "__module__", None), getattr(function, "__name__", None)
