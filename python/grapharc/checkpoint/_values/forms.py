"""What the core's encoder and decoder ask about the types that they do not know themselves."""

import dataclasses
import sys
from collections.abc import Callable
from enum import Enum, Flag
from functools import lru_cache
from typing import Any, NamedTuple

from langgraph.store.base import Item, SearchItem
from pydantic import BaseModel, SecretBytes, SecretStr

from grapharc._errors import StoredClassError
from grapharc._langgraph.checkpoints import is_transcript
from grapharc.checkpoint._values import instances, standard
from grapharc.checkpoint._values.classes import Classes, Name, is_langgraphs, name_of, shown

# The core has 0 and 1, and `standard` has those from 16.
MODEL, INSTANCE, NAMED_TUPLE, ENUM, FLAG, ARRAY, IMPORTED = range(2, 9)

Reduced = tuple[int, tuple[Any, ...]]

_BY_TYPE = {form.kind: form for form in standard.FORMS}
_BY_NUMBER = {form.number: form.build for form in standard.FORMS}
_SLOTTED = (Item, SearchItem)


@dataclasses.dataclass(eq=False)
class Imported:
    """An object of a stock saver, which is carried over without its class."""

    name: str
    payload: Any


class StoredObject(dict[str, Any]):
    """An object's fields, with the name of its class under `__class__`."""

    __hash__ = object.__hash__  # type: ignore[assignment]


class Shape(NamedTuple):
    name: Name
    fields: tuple[str, ...]
    # Set if the core may fill an instance by itself.
    cls: type | None


class Forms:
    def __init__(self, classes: Classes) -> None:
        self._classes = classes

    @staticmethod
    def reduce(value: Any) -> Reduced:
        return _reducer(type(value))(value)  # type: ignore[arg-type]

    @staticmethod
    @lru_cache(maxsize=4096)
    def shape(cls: type) -> tuple[Name, tuple[str, ...]] | None:
        if not issubclass(cls, BaseModel) or cls.__pydantic_root_model__:
            return None
        return _name_of_plain(cls), tuple(cls.__pydantic_fields__)

    def layout(self, shape: tuple[Name, tuple[str, ...]]) -> Shape:
        cls = self._find(shape[0], _is_model)
        fields = tuple(cls.__pydantic_fields__)
        if fields == shape[1] and not cls.__private_attributes__ and not cls.__pydantic_root_model__:
            return Shape(shape[0], fields, cls)
        return Shape(*shape, None)

    def build(self, form: int, parts: Any) -> Any:
        if form in _BY_NUMBER:
            return _BY_NUMBER[form](*parts)
        return _build_array(*parts) if form == ARRAY else self._build_named(form, *parts)

    def _build_named(self, form: int, name: Name, *parts: Any) -> Any:
        if form == MODEL:
            return instances.build_model(self._find(name, _is_model), *parts)
        if form == INSTANCE:
            return instances.build_instance(self._find(name, _is_record), *parts)
        if form == NAMED_TUPLE:
            return instances.build_named_tuple(self._find(name, _is_named_tuple), *parts)
        if form in (ENUM, FLAG):
            return _member(self._find(name, _is_enum), form, *parts)
        if form == IMPORTED:
            return _build_imported(self._classes.find(name), *parts)
        raise ValueError(f"it has a value of the unknown form {form}")

    def _find(self, name: Name, is_of_kind: Callable[[type], bool]) -> Any:
        if not is_of_kind(cls := self._classes.find(name)):
            raise StoredClassError(f"the stored class {shown(name)} is now another kind of class")
        return cls


class FormsWithoutClasses(Forms):
    """Gives a `StoredObject` for an instance of any class but the standard ones and LangGraph's."""

    def layout(self, shape: tuple[Name, tuple[str, ...]]) -> Shape:
        return Shape(*shape, None)

    def _build_named(self, form: int, name: Name, *parts: Any) -> Any:
        if is_langgraphs(name):
            return super()._build_named(form, name, *parts)
        fields = parts[0] if isinstance(parts[0], dict) else {"value": parts[0]}
        extra = parts[2] if form == MODEL else None
        return StoredObject({"__class__": shown(name), **fields, **(extra or {})})


@lru_cache(maxsize=4096)
def _reducer(cls: type) -> Callable[[Any], Reduced]:
    if (form := _BY_TYPE.get(cls)) is not None:
        return lambda value: (form.number, form.reduce(value))
    if cls is Imported:
        return lambda imported: (IMPORTED, (imported.name, imported.payload))
    if is_transcript(cls):
        raise TypeError("this saver has no transcripts; a plain list is stored item by item")
    if _is_enum(cls):
        name = name_of(cls)
        if issubclass(cls, Flag):
            return lambda flag: (FLAG, (name, flag.value))
        return lambda member: (ENUM, (name, _member_name(member)))
    if _is_named_tuple(cls):
        name = name_of(cls)
        return lambda items: (NAMED_TUPLE, (name, dict(zip(items._fields, items, strict=True))))
    if _is_model(cls):
        name = _name_of_plain(cls)
        return lambda model: (MODEL, (name, *instances.model_parts(model)))
    if _is_record(cls):
        name = _name_of_plain(cls)
        return lambda instance: (INSTANCE, (name, instances.attributes_of(instance)))
    if (numpy := sys.modules.get("numpy")) and (cls is numpy.ndarray or issubclass(cls, numpy.generic)):
        return _reduce_array
    raise TypeError(
        f"{cls.__module__}.{cls.__qualname__} is no standard type, pydantic model, dataclass or enum"
    )


def _name_of_plain(cls: type) -> Name:
    try:
        object.__new__(cls)
    except TypeError:
        raise TypeError(f"{cls.__qualname__} has a built-in base class, whose state would be lost") from None
    return name_of(cls)


def _is_model(cls: type) -> bool:
    return issubclass(cls, BaseModel)


def _is_record(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or cls in _SLOTTED


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_field_defaults")


def _is_enum(cls: type) -> bool:
    return issubclass(cls, Enum)


def _member_name(member: Enum) -> str:
    if type(member).__members__.get(member._name_) is not member:
        raise TypeError(f"{member!r} is no declared member of its enum")
    return member._name_


def _member(cls: Any, form: int, key: Any) -> Any:
    try:
        return cls.__members__[key] if form == ENUM else Enum.__new__(cls, key)
    except (KeyError, ValueError):
        raise StoredClassError(f"the enum {shown(name_of(cls))} no longer has the member {key!r}") from None


def _reduce_array(array: Any) -> Reduced:
    if array.dtype.kind not in "biufcmMSU":
        raise TypeError(f"a NumPy value of the dtype {array.dtype} is not plain data")
    is_scalar = type(array) is not sys.modules["numpy"].ndarray
    return ARRAY, (array.dtype.str, None if is_scalar else array.shape, array.tobytes())


def _build_array(dtype: str, shape: tuple[int, ...] | None, data: bytes) -> Any:
    try:
        import numpy
    except ImportError as error:
        raise StoredClassError("the stored class numpy.ndarray needs NumPy to be installed") from error
    if type(data) is not bytes:
        # `bytearray` would take a number for the size to allocate.
        raise ValueError("it has an array with no bytes")
    array = numpy.ndarray(shape or (), dtype, bytearray(data)) if "O" not in dtype else None
    if array is None or array.dtype.kind not in "biufcmMSU":
        raise ValueError(f"it has an array of the dtype {dtype}")
    return array[()] if shape is None else array


def _build_imported(cls: Any, payload: Any) -> Any:
    """A stock saver keeps a model's dump, and only validation turns that back into nested models."""
    if _is_model(cls):
        try:
            return cls.model_validate(payload, by_name=True)
        except ValueError:
            return (
                cls.model_construct(payload)
                if cls.__pydantic_root_model__
                else cls.model_construct(**payload)
            )
    if _is_enum(cls):
        return _member(cls, FLAG, payload)
    if _is_named_tuple(cls):
        return instances.build_named_tuple(cls, payload)
    if _is_record(cls):
        return instances.build_instance(cls, payload)
    if cls in (SecretStr, SecretBytes):
        return cls(payload)
    raise StoredClassError(f"the imported class {cls.__module__}.{cls.__qualname__} is of no kind that loads")
