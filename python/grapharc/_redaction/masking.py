"""Copies of values with a mask in place of each secret. The renderer of the trace calls this too."""

import dataclasses
import gc
from collections import ChainMap, UserDict, UserList, deque
from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType, NoneType, SimpleNamespace
from typing import Any

from pydantic import BaseModel

from grapharc._core import may_show_secrets
from grapharc._redaction.marker import MASK
from grapharc._redaction.rules import SECRET_TYPES, Rule, alternatives, any_secrets, is_record, rule_of
from grapharc._redaction.text import scrubbed, texts_of

SECRET = Rule(is_secret=True)

_MAX_DEPTH = 100
_SCALARS: frozenset[Any] = frozenset({str, int, float, bool, NoneType})
_COLLECTIONS = (list, tuple, set, frozenset, deque)
# These print what they hold, and so do LangGraph's `Send` and `Interrupt`.
_WRAPPERS = (BaseException, SimpleNamespace, MappingProxyType, UserDict, UserList, ChainMap)


@lru_cache(maxsize=1024)
def needs_masking(kind: type) -> bool:
    """Whether an instance may show a secret that is not inside another such instance."""
    return rule_of(kind).has_secrets or (not is_record(kind) and _is_wrapper(kind))


def _is_wrapper(kind: type) -> bool:
    return issubclass(kind, _WRAPPERS) or kind.__module__ == "langgraph.types"


def masked(value: Any) -> Any:
    """By the classes of the instances within it. It is `value` itself if that has no secrets."""
    shown = (masker := Masker()).mask(value)
    return shown if masker.hidden else value


class _Printed:
    """Stands for an object of which no masked copy can be made."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


class Masker:
    """It errs towards the mask: a value that does not have its declared form is masked whole."""

    def __init__(self) -> None:
        # What the masks stand for.
        self.hidden: list[Any] = []
        # Each entry keeps its value alive, so that no other gets its id.
        self._done: dict[tuple[Any, ...], tuple[Any, Any]] = {}
        self._depth = 0

    def mask(self, value: Any, rules: Sequence[Rule] = ()) -> Any:
        """`rules` are the types that `value` was declared with. An instance's own class always counts."""
        if not any_secrets(rules):
            if not may_show_secrets(value):
                return value
            rules = ()
        if (key := (id(value), *rules)) not in self._done:
            # A cycle finds this.
            self._done[key] = value, MASK
            self._depth += 1
            self._done[key] = value, self._masked(value, alternatives(rules))
            self._depth -= 1
        return self._done[key][1]

    def _member(self, value: Any, rules: list[Rule]) -> Any:
        """Beside a secret, what is in the place of a scalar and is not one may be that secret, misplaced."""
        kinds: set[Any] = {option.kind for option in alternatives(rules) if not option.options}
        is_misplaced = kinds and kinds <= _SCALARS and not isinstance(value, (*kinds, int, float, NoneType))
        return self._hide(value) if is_misplaced else self.mask(value, rules)

    def _hide(self, value: Any) -> str:
        self.hidden.append(value)
        return MASK

    def _masked(self, value: Any, options: list[Rule]) -> Any:
        if value is None:
            return None
        if isinstance(value, SECRET_TYPES):
            return self._emptied(value)
        if self._depth > _MAX_DEPTH or any(option.is_secret for option in options):
            return self._hide(value)
        is_plain = not options or any(_takes_plainly(option, value) for option in options)
        if isinstance(value, _COLLECTIONS) and (is_plain or any(option.items for option in options)):
            return self._collection(value, options)
        if not is_plain:
            # A reducer may take one member for a collection.
            options = alternatives([*options, *(item for option in options for item in option.items)])
            if any(option.is_secret for option in options):
                return self._hide(value)
        is_described = any(option.fields or option.entry for option in options)
        if isinstance(value, Mapping) and (is_plain or is_described):
            return self._mapping(value, options, is_plain)
        is_declared = any(option.kind in type(value).__mro__ for option in options)
        if (isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))) and (
            is_plain or is_declared
        ):
            return self._record(value, options)
        if not is_plain:
            return self._hide(value)
        return self._printed(value) if _is_wrapper(type(value)) else value

    def _emptied(self, secret: Any) -> Any:
        """It prints as before, but a serializer that asks for its value gets nothing."""
        self.hidden.append(inner := secret.get_secret_value())
        empty = object.__new__(type(secret))
        vars(empty).update(vars(secret))
        if not isinstance(inner, str | bytes) or inner:
            empty._secret_value = MASK.encode() if isinstance(inner, bytes) else MASK
        return empty

    def _collection(self, value: Any, options: list[Rule]) -> Any:
        is_named = is_record(kind := type(value))
        places = [option.items for option in ([*options, rule_of(kind)] if is_named else options)]
        members = [
            self._member(member, [rule for items in places for rule in _at(items, place, len(value))])
            for place, member in enumerate(value)
        ]
        if is_named:
            return tuple.__new__(kind, members)
        return tuple(members) if isinstance(value, tuple) else members

    def _mapping(self, value: Mapping[Any, Any], options: list[Rule], is_plain: bool) -> dict[Any, Any]:
        entries = [option.entry for option in options if option.entry]
        shown = {}
        for key, member in value.items():
            rules = [rule for option in options for rule in option.fields.get(key, ())]
            rules += [values for _, values in entries]
            # A key that its record lacks may be a secret's, misspelt or yet to be renamed by a validator.
            shown[self.mask(key, [keys for keys, _ in entries])] = self._member(
                member, rules or ([] if is_plain else [SECRET])
            )
        return shown

    def _record(self, value: Any, options: list[Rule]) -> Any:
        kind = type(value)
        options = [*options, rule_of(kind)]

        def member(name: str, given: Any) -> Any:
            return self._member(given, [rule for option in options for rule in option.fields.get(name, ())])

        if not isinstance(value, BaseModel):
            names = [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]
            parts = {name: member(name, getattr(value, name)) for name in names}
        else:
            # Without cached properties, which may have been computed from a secret.
            fields = {
                name: member(name, one) for name, one in vars(value).items() if name in kind.model_fields
            }
            parts = {"__dict__": fields, "__pydantic_fields_set__": value.model_fields_set}
            if not kind.__pydantic_root_model__:
                parts["__pydantic_extra__"] = self.mask(value.__pydantic_extra__)
                parts["__pydantic_private__"] = self.mask(value.__pydantic_private__)
        if isinstance(value, BaseException):
            return self._printed(value)
        # Not by the class's own hooks, which might give back the instance itself.
        shown = object.__new__(kind)
        for name, part in parts.items():
            object.__setattr__(shown, name, part)
        return shown

    def _printed(self, value: Any) -> Any:
        for part in gc.get_referents(value):
            self.mask(part)
        return _Printed(scrubbed(repr(value), texts_of(self.hidden))) if self.hidden else value


def _takes_plainly(option: Rule, value: Any) -> bool:
    return option.kind in type(value).__mro__ and not option.has_secrets


def _at(items: list[Rule], place: int, length: int) -> list[Rule]:
    return [items[place]] if len(items) == length else items
