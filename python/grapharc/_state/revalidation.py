"""Validates only the new end of a long list, where no validator could tell the difference."""

from collections.abc import Mapping
from operator import is_
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import BaseModel, ValidationError

from grapharc._state.views import View

_WORTHWHILE_LENGTH = 16
_NOT_VALIDATION = ("metadata", "serialization", "default", "config")

_BUILDERS = ("model", "dataclass", "default", "call", "generator")

_growing_fields: WeakKeyDictionary[View, dict[str, bool]] = WeakKeyDictionary()


class Revalidator:
    """Remembers, for one run, the long lists that were validated and what came of each."""

    __slots__ = ("_known",)

    def __init__(self) -> None:
        self._known: dict[tuple[View, str], tuple[list[Any], list[Any]]] = {}

    def build(self, view: View, values: dict[str, Any]) -> Any:
        for value in values.values():
            if type(value) is list and len(value) >= _WORTHWHILE_LENGTH:
                return self._build_from_tails(view, values)
        return view.build(values)

    def _build_from_tails(self, view: View, values: dict[str, Any]) -> Any:
        if view not in _growing_fields:
            _growing_fields[view] = _independent_lists(view.schema)
        fields = _growing_fields[view]
        heads = {
            name: self._head(view, name, values[name]) for name in fields if type(values.get(name)) is list
        }
        tails = {name: values[name][len(head) :] for name, head in heads.items()}
        try:
            state = view.build(values | tails)
        except ValidationError:
            # Again in full, so that the error has the right positions.
            return view.build(values)
        for name, head in heads.items():
            tail = state.__dict__[name]
            whole = state.__dict__[name] = head + tail
            # A model that is made from a dict may get other defaults each time.
            if not fields[name] or all(map(is_, tail, tails[name])):
                self._known[view, name] = values[name], whole
        return state

    def _head(self, view: View, name: str, items: list[Any]) -> list[Any]:
        """The validated start of `items`. Neither a stored nor a validated list is ever changed."""
        stored, validated = self._known.get((view, name), ([], []))
        is_prefix = stored is items or (len(stored) <= len(items) and all(map(is_, stored, items)))
        return validated if is_prefix else []


def _independent_lists(model: type[Any]) -> dict[str, bool]:
    """The list fields whose items are validated one by one, with no code of the user's looking on.

    With each, whether validating an item may build an object.
    """
    if not issubclass(model, BaseModel):
        return {}
    schema: Any = model.__pydantic_core_schema__
    definitions = {part["ref"]: part for part in schema.get("definitions", ())}
    schema = schema["schema"] if schema["type"] == "definitions" else schema
    schema = definitions.get(schema.get("schema_ref"), schema)
    if schema["type"] != "model" or schema.get("custom_init") or schema.get("post_init"):
        return {}
    fields = schema["schema"].get("fields")
    if fields is None or any(map(_sees_other_fields, _parts(fields, definitions))):
        return {}
    names = {}
    for name, field in fields.items():
        kind = field["schema"]["schema"] if field["schema"]["type"] == "default" else field["schema"]
        parts = _parts(kind, definitions)
        unconstrained = kind["type"] == "list" and not {"min_length", "max_length"} & kind.keys()
        if unconstrained and not any(map(_may_change_its_mind, parts)):
            names[name] = any(part["type"] in _BUILDERS for part in parts)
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


def _may_change_its_mind(part: dict[str, Any]) -> bool:
    if part.get("now_op") or part.get("on_error"):
        return True
    # What LangChain's own message classes run depends on the message alone.
    functions = [part.get("discriminator"), part.get("function")]
    return any(
        callable(fn) and not str(getattr(fn, "__module__", "")).startswith("langchain_core.")
        for fn in functions
    )
