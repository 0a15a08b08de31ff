"""Strict state on its way into a checkpoint, and back.

LangGraph's serializer has no tuples and no URLs. It stores a model's dump, and validates that again.
"""

import dataclasses
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import copy
from functools import cached_property
from operator import is_
from typing import Any

from langgraph.constants import START
from langgraph.types import Overwrite, Send
from pydantic import AnyUrl, BaseModel, ConfigDict
from pydantic.networks import _BaseMultiHostUrl

from grapharc._langgraph.checkpoints import TASKS
from grapharc._state.construction import constructed, default_of
from grapharc._state.conversion import converter
from grapharc._state.isolation import detach_fields
from grapharc._state.validators import annotations_of, parts_of

# Names the class of a model or a dataclass that is stored as the dict of its fields.
_CLASS = "__grapharc_model__"
_URLS = (AnyUrl, _BaseMultiHostUrl)
# A model whose core schema has nothing else is given back by the serializer as it was.
_PLAIN_KINDS = frozenset({"bool", "default", "dict", "float", "int", "list", "literal", "nullable", "str"})
_PLAIN_KEYS = frozenset({"type", "schema", "metadata"})

# For a saver that stores values exactly: whether it takes this one, which then needs no other form.
Keeps = Callable[[Any], bool] | None


class StoredForm:
    def __init__(self, model: type[BaseModel]) -> None:
        self._model = model
        self._converters: dict[tuple[type, str], Callable[[Any], Any]] = {}
        self._is_plain: dict[type, bool] = {}
        # No other class is ever made from a stored name, except for their subclasses.
        self._classes: dict[str, type] = {}
        self.declare(info.annotation for info in model.model_fields.values())

    def declare(self, annotations: Iterable[Any]) -> None:
        self._classes |= {_name(part): part for part in parts_of(annotations) if _is_record(part)}

    @cached_property
    def _encoded_fields(self) -> frozenset[str]:
        # A class with forward references may have been completed since.
        fields = {name: info.annotation for name, info in self._model.model_fields.items()}
        self.declare(fields.values())
        return frozenset(
            name
            for name, annotation in fields.items()
            if any(_is_url(part) or _is_record(part) for part in parts_of([annotation]))
        )

    def encode(self, name: str, value: Any, keeps: Keeps = None) -> Any:
        return self._encoded(value, keeps) if name in self._encoded_fields else value

    def encode_write(self, channel: str, value: Any, keeps: Keeps = None) -> Any:
        if channel == TASKS:
            return _with_payloads(value, lambda payload: self._encoded_payload(payload, keeps))
        if channel != START or not self._encoded_fields:
            return self.encode(channel, value, keeps)
        if isinstance(value, list):
            return [
                dataclasses.replace(one, update=self.encode_write(START, one.update or {}, keeps))
                for one in value
            ]
        return {name: self.encode(name, given, keeps) for name, given in value.items()}

    def _encoded_payload(self, payload: Any, keeps: Keeps) -> Any:
        """Only a class can give a payload its types back."""
        if type(payload) is dict:
            return {key: self._encoded_payload(item, keeps) for key, item in payload.items()}
        if type(payload) in (list, tuple):
            items = [self._encoded_payload(item, keeps) for item in payload]
            return type(payload)(items) if keeps else items
        return self._encoded(payload, keeps) if _is_record(type(payload)) else payload

    def _encoded(self, value: Any, keeps: Keeps) -> Any:
        if isinstance(value, _URLS):
            return value if keeps and keeps(value) else str(value)
        if isinstance(value, Overwrite):
            return Overwrite(self._encoded(value.value, keeps))
        if isinstance(value, dict):
            return {
                self._encoded(key, keeps) if isinstance(key, _URLS) else key: self._encoded(item, keeps)
                for key, item in value.items()
            }
        if (kind := type(value)) in (list, tuple, set, frozenset, deque):
            items = [self._encoded(item, keeps) for item in value]
            return copy(value) if keeps and all(map(is_, items, value)) else items
        if self._stays(kind) or (keeps and keeps(value)):
            return value
        return {_CLASS: _name(kind), **self._encoded(_fields_of(value) | _extras_of(value), keeps)}

    def _stays(self, kind: type) -> bool:
        """Whether every saver gets its instances as they are."""
        if kind not in self._is_plain:
            self._is_plain[kind] = not (_is_record(kind) and self._class(_name(kind))) or _is_plain(kind)
        return self._is_plain[kind]

    def _class(self, name: str) -> type | None:
        pending = [] if name in self._classes else list(self._classes.values())
        while pending:
            self._classes.setdefault(_name(kind := pending.pop()), kind)
            pending += kind.__subclasses__()
        return self._classes.get(name)

    def decode(self, name: str, value: Any) -> Any:
        """A stored value or write with its models back. Nothing else is converted."""
        if name == TASKS:
            return _with_payloads(value, self._decoded)
        return self._decoded(value) if name in self._encoded_fields else value

    def _decoded(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._decoded, value))
        if isinstance(value, Overwrite):
            return Overwrite(self._decoded(value.value))
        if type(value) is not dict:
            return value if self._stays(type(value)) else self._retyped(value)
        fields = {key: self._decoded(item) for key, item in value.items() if key != _CLASS}
        if _CLASS not in value or (kind := self._class(value[_CLASS])) is None:
            return fields
        fields = {key: self._typed(kind, key, item) for key, item in fields.items()}
        return _model_of(kind, fields) if issubclass(kind, BaseModel) else _dataclass_of(kind, fields)

    def _retyped(self, record: Any) -> Any:
        """One that a saver has kept exactly, whose class may have changed since."""
        twin = copy(record)
        for name, item in _fields_of(record).items():
            object.__setattr__(twin, name, self._typed(type(record), name, self._decoded(item)))
        return twin

    def restore(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Stored values in their declared types, with the default of each field that was added since."""
        model, values = self._model, {}
        for name, info in model.model_fields.items():
            if name in stored:
                values[name] = self._typed(model, name, self.decode(name, stored[name]))
            elif not info.is_required():
                values[name] = default_of(model, name, values)
        return values

    def _typed(self, kind: type, name: str, value: Any) -> Any:
        """A value that does not fit stays as it is, so that the thread can be read and repaired."""
        with suppress(Exception):
            return self.convert(kind, name, value)
        return value

    def convert(self, kind: type, name: str, value: Any) -> Any:
        """By the field's type alone: no validator runs, and no constraint holds."""
        if (kind, name) not in self._converters:
            annotation = annotations_of(kind).get(name, Any)
            self._converters[kind, name] = converter(annotation, getattr(kind, "model_config", ConfigDict()))
        return self._converters[kind, name](value)


def _with_payloads(sends: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(sends, list):
        return [_with_payloads(send, change) for send in sends]
    return Send(sends.node, change(sends.arg), timeout=sends.timeout) if isinstance(sends, Send) else sends


def _fields_of(record: Any) -> dict[str, Any]:
    if isinstance(record, BaseModel):
        return {name: record.__dict__[name] for name in type(record).model_fields if name in record.__dict__}
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


def _extras_of(record: Any) -> dict[str, Any]:
    return (record.model_extra or {}) if isinstance(record, BaseModel) else {}


def _model_of(model: type[BaseModel], fields: dict[str, Any]) -> BaseModel:
    instance = constructed(model, fields)
    if model.__pydantic_post_init__:
        # `model_post_init` and validators set the private attributes. Their edits to fields are undone.
        with suppress(Exception):
            model.model_validate(instance)
    instance.__dict__.update({name: fields[name] for name in model.model_fields.keys() & fields.keys()})
    return instance


def _dataclass_of(kind: Any, fields: dict[str, Any]) -> Any:
    """As `_model_of`: `__post_init__` may set more than the fields."""
    try:
        taken = {field.name for field in dataclasses.fields(kind) if field.init}
        instance = kind(**detach_fields({name: fields[name] for name in taken & fields.keys()}))
    except Exception:
        instance = object.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name in fields:
            object.__setattr__(instance, field.name, fields[field.name])
    return instance


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _is_url(part: Any) -> bool:
    return isinstance(part, type) and issubclass(part, _URLS)


def _is_record(part: Any) -> bool:
    """Whether it is a user's model or dataclass. Those of the libraries are made for the serializer."""
    return (
        isinstance(part, type)
        and (issubclass(part, BaseModel) or dataclasses.is_dataclass(part))
        and not part.__module__.startswith(("langchain_core.", "langgraph."))
        and part is not BaseModel
    )


def _is_plain(kind: type) -> bool:
    """Such a model keeps LangGraph's own form, which any reader of the thread understands."""
    if not issubclass(kind, BaseModel) or kind.__pydantic_post_init__ or kind.model_computed_fields:
        return False
    schema: Any = kind.__pydantic_core_schema__
    if schema["type"] != "model" or "serialization" in schema or schema["schema"]["type"] != "model-fields":
        return False
    is_default = not schema.get("custom_init") and schema["config"].keys() <= {"title"}
    fields = schema["schema"]["fields"].values()
    return is_default and all(
        field.keys() <= _PLAIN_KEYS and _has_plain_type(field["schema"]) for field in fields
    )


def _has_plain_type(schema: Mapping[str, Any]) -> bool:
    inner = (
        schema[key] for key in ("schema", "items_schema", "keys_schema", "values_schema") if key in schema
    )
    return (
        schema["type"] in _PLAIN_KINDS and "serialization" not in schema and all(map(_has_plain_type, inner))
    )
