"""Takes graphs of objects apart, cheaply enough to do it millions of times."""

import collections
import enum
import functools
import itertools
import types
import weakref
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np
from pydantic import BaseModel

from tests.support.object_graphs import VALUES

# Compared by value, since the copier shares dates and the like.
SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, range, *VALUES})
_OPAQUE = (type, enum.Enum, types.FunctionType, types.BuiltinFunctionType, weakref.ref, *weakref.ProxyTypes)

Reader = Callable[[Any], Iterable[Any]]


def _entries(mapping: Any) -> Iterable[Any]:
    return itertools.chain.from_iterable(mapping.items())


def _slot_reader(slots: list[Any]) -> Reader:
    def read(value: Any) -> list[Any]:
        members = []
        for slot in slots:
            try:
                members.append(slot.__get__(value))
            except AttributeError:
                members.append("empty slot")
        return members

    return read


@functools.cache
def _readers(kind: type) -> list[Reader]:
    """What gives the members of an instance. None of it runs a hook."""
    if issubclass(kind, _OPAQUE):
        return []
    if kind is types.MethodType:
        return [lambda method: (method.__func__, method.__self__)]
    if kind is np.ndarray:
        return [
            lambda array: (array.dtype.str, str(array.shape), str(array.strides), *array.ravel().tolist())
        ]
    if kind is weakref.WeakKeyDictionary:
        return [_entries]
    readers: list[Reader] = []
    if issubclass(kind, dict):
        readers.append(_entries)
    elif issubclass(kind, list | tuple | set | frozenset | collections.deque | bytearray):
        readers.append(iter)
    if kind is collections.deque:
        readers.append(lambda queue: (queue.maxlen,))
    members = [member for base in kind.__mro__ for member in vars(base).values()]
    if slots := [member for member in members if type(member) is types.MemberDescriptorType]:
        readers.append(_slot_reader(slots))
    if kind.__dictoffset__:
        readers.append(lambda value: (object.__getattribute__(value, "__dict__"),))
    return readers


def dissect(root: Any) -> tuple[list[Any], list[Any]]:
    """The objects in a graph, and a flat description of their classes, values, order and sharing."""
    objects: list[Any] = []
    description: list[Any] = []
    numbers: dict[int, int] = {}
    pending = [root]
    for value in pending:
        kind: type = type(value)
        if kind in SCALARS:
            description += kind, value
        elif (address := id(value)) in numbers:
            description.append(numbers[address])
        else:
            numbers[address] = len(objects)
            objects.append(value)
            for read in _readers(kind):
                pending += read(value)
            description += kind, len(pending)
    return objects, description


@functools.cache
def is_editable(kind: type) -> bool:
    return issubclass(kind, list | dict | set | BaseModel) or hasattr(kind, "__dataclass_fields__")


def editable_parts(root: Any) -> list[Any]:
    return [part for part in dissect(root)[0] if is_editable(cast(type, type(part)))]
