"""The names that classes are stored under, and which of them may be loaded."""

import operator
import sys
import typing
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache, reduce
from importlib import import_module
from types import ModuleType, NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from grapharc._errors import StoredClassError

Allowed = str | ModuleType | type
# "module:qualname", or for a generic class a list of its origin and its arguments.
Name = str | list[Any]

_ALWAYS_ALLOWED = ("grapharc", "langchain_core.documents", "langchain_core.messages", "langgraph")
# A generic model's arguments may be generic too. Besides models, only these get subscripted.
_GENERIC_MODULES = ("builtins", "collections", "collections.abc", "typing")
# To pydantic `None` is another argument than its type. It is stored as itself.
_CONSTANTS: dict[str, Any] = {"None": NoneType, "...": ...}
# "Union" stands for `A | B`. Before Python 3.14, `Union[A, B]` gives another generic class.
_TYPING_UNION = "typing:Union"


def _module_name(allowed: Allowed) -> str:
    if isinstance(allowed, type):
        return allowed.__module__
    if not isinstance(allowed, Allowed):
        raise TypeError(f"allow takes modules, their names or classes, got {type(allowed).__name__}")
    return allowed if isinstance(allowed, str) else allowed.__name__


class Classes:
    def __init__(self, allow: Allowed | Iterable[Allowed] = ()) -> None:
        given = [allow] if isinstance(allow, Allowed) else allow
        self._packages = tuple(f"{name}." for name in (*_ALWAYS_ALLOWED, *map(_module_name, given)))

    def find(self, name: Name) -> type:
        found = self._evaluate(name)
        if not isinstance(found, type):
            raise StoredClassError(f"the stored name {shown(name)} is no class")
        return found

    def _evaluate(self, name: Name | None) -> Any:
        if name is None:
            return None
        if isinstance(name, str):
            return _CONSTANTS[name] if name in _CONSTANTS else self._look_up(name)
        head, *arguments = name
        if head == "Literal":
            return Literal[tuple(arguments)]
        arguments = list(map(self._evaluate, arguments))
        if head == "Union":
            return reduce(operator.or_, arguments)
        if head == _TYPING_UNION:
            return Union[tuple(arguments)]  # noqa: UP007
        origin = self._evaluate(head)
        is_model = isinstance(origin, type) and issubclass(origin, BaseModel)
        if not is_model and origin.__module__ not in _GENERIC_MODULES:
            raise StoredClassError(f"the stored name {shown(head)} is no generic model")
        return origin[tuple(arguments)]

    def _look_up(self, name: str) -> Any:
        module_name, _, path = name.partition(":")
        first, *rest = path.split(".")
        if f"{module_name}.".startswith(self._packages) and "__main__" not in module_name.split(".")[1:]:
            try:
                found = getattr(import_module(module_name), first, None)
            except ImportError as error:
                raise StoredClassError(f"the stored class {shown(name)} is gone: {error}") from error
        elif (module := sys.modules.get(module_name)) is not None:
            # A module's own `__getattr__` could import anything.
            found = vars(module).get(first)
        else:
            raise StoredClassError(
                f"the stored class {shown(name)} cannot be loaded: import its module first, "
                f"or pass allow=[{module_name!r}] to open_saver"
            )
        for part in rest:
            found = vars(found).get(part) if isinstance(found, type) else None
        if not isinstance(found, type) and not (module_name == "typing" and get_origin(found)):
            raise StoredClassError(f"the stored class {shown(name)} is gone from its module")
        return found


_IMPORTED = Classes()


@lru_cache(maxsize=4096)
def name_of(cls: type) -> Name:
    """A name that leads back to this very class."""
    # Pydantic takes `Page[Optional[T]][int]` for `Page[int | None]`, whatever its arguments say.
    for typing_union in (_TYPING_UNION, "Union"):
        name = _spelling(cls, typing_union)
        with suppress(StoredClassError, TypeError):
            if _IMPORTED.find(name) is cls:
                return name
    advice = "define it" if isinstance(name, str) else "subclass the generic"
    raise TypeError(
        f"the class {shown(name)} could not be found again by its name; {advice} at the top of a module"
    )


def _spelling(cls: type, typing_union: str) -> Name:
    if not (issubclass(cls, BaseModel) and (generic := cls.__pydantic_generic_metadata__["origin"])):
        return f"{cls.__module__}:{cls.__qualname__}"

    def spell(annotation: Any) -> Name | None:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if annotation is None:
            return None
        if annotation in (NoneType, ...):
            return "..." if annotation is ... else "None"
        if origin is Literal and all(type(value) in (str, bytes, int, bool, NoneType) for value in arguments):
            return ["Literal", *arguments]
        if origin in (Union, UnionType):
            return ["Union" if origin is UnionType else typing_union, *map(spell, arguments)]
        if isinstance(origin, type) and origin is not typing.Annotated:  # type: ignore[comparison-overlap]
            is_alias = annotation.__module__ == "typing"
            head = f"typing:{annotation.__name__}" if is_alias else name_of(origin)
            return [head, *map(spell, arguments)] if arguments else head
        if origin is not None or not isinstance(annotation, type):
            raise TypeError(
                f"a type argument of {generic.__qualname__} has no name to be stored under; "
                "subclass the generic at the top of a module"
            )
        return name_of(annotation)

    return [name_of(generic), *map(spell, cls.__pydantic_generic_metadata__["args"])]


def shown(name: Any) -> str:
    if isinstance(name, list) and name:
        return f"{shown(name[0])}[{', '.join(map(shown, name[1:]))}]"
    return str(name).replace(":", ".")


def is_langgraphs(name: Name) -> bool:
    return isinstance(name, str) and name.startswith("langgraph.")
