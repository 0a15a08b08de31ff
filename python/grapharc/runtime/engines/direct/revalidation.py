"""Validates only the new end of a long list, where no validator could tell the difference."""

from collections.abc import Mapping
from operator import is_
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import BaseModel, ValidationError

from grapharc.runtime.contract.views import View

_WORTHWHILE_LENGTH = 16
_NOT_VALIDATION = ("metadata", "serialization", "default", "config")

_growing_fields: WeakKeyDictionary[View, list[str]] = WeakKeyDictionary()


class Revalidator:
    """Remembers, for one run, the lists whose items came through validation untouched."""

    __slots__ = ("_valid",)

    def __init__(self) -> None:
        self._valid: dict[tuple[View, str], list[Any]] = {}

    def build(self, view: View, values: dict[str, Any]) -> Any:
        for value in values.values():
            if type(value) is list and len(value) >= _WORTHWHILE_LENGTH:
                return self._build_from_tails(view, values)
        return view.build(values)

    def _build_from_tails(self, view: View, values: dict[str, Any]) -> Any:
        if view not in _growing_fields:
            _growing_fields[view] = _independent_lists(view.schema)
        # Stored lists are never changed in place, so a prefix that was valid still is.
        known = {}
        for name in _growing_fields[view]:
            if type(items := values.get(name)) is list:
                valid = self._valid.get((view, name), ())
                known[name] = len(valid) if len(valid) <= len(items) and all(map(is_, valid, items)) else 0
        tails = {name: values[name][length:] for name, length in known.items()}
        try:
            state = view.build(values | tails)
        except ValidationError:
            # Again in full, so that the error has the right positions.
            return view.build(values)
        for name, length in known.items():
            tail = state.__dict__[name]
            if all(map(is_, tail, tails[name])):
                self._valid[view, name] = values[name]
            state.__dict__[name] = values[name][:length] + tail
        return state


def _independent_lists(model: type[Any]) -> list[str]:
    """The list fields whose items are validated one by one, with no code of the user's looking on."""
    if not issubclass(model, BaseModel):
        return []
    schema: Any = model.__pydantic_core_schema__
    definitions = {part["ref"]: part for part in schema.get("definitions", ())}
    schema = schema["schema"] if schema["type"] == "definitions" else schema
    schema = definitions.get(schema.get("schema_ref"), schema)
    if schema["type"] != "model" or schema.get("custom_init") or schema.get("post_init"):
        return []
    fields = schema["schema"].get("fields")
    if fields is None or any(map(_sees_other_fields, _parts(fields, definitions))):
        return []
    names = []
    for name, field in fields.items():
        kind = field["schema"]["schema"] if field["schema"]["type"] == "default" else field["schema"]
        unconstrained = kind["type"] == "list" and not {"min_length", "max_length"} & kind.keys()
        if unconstrained and not any(map(_runs_user_code, _parts(kind, definitions))):
            names.append(name)
    return names


def _parts(schema: Any, definitions: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every part of a core schema that has a say about a value whose models are instances already."""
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
            elif part["type"] != "model" or _is_revalidated(part):
                pending += [value for key, value in part.items() if key not in _NOT_VALIDATION]
    return parts


def _is_revalidated(model: dict[str, Any]) -> bool:
    settings = model.get("config", {}) | model
    return bool(settings.get("revalidate_instances", "never") != "never")


def _sees_other_fields(part: dict[str, Any]) -> bool:
    return part["type"] == "with-info" or bool(part.get("default_factory_takes_data"))


def _runs_user_code(part: dict[str, Any]) -> bool:
    # What LangChain's own message classes run depends on the message alone.
    functions = [part.get("discriminator"), part.get("function")]
    return any(
        callable(fn) and not str(getattr(fn, "__module__", "")).startswith("langchain_core.")
        for fn in functions
    )
