"""A class for each hook of the copy protocol, and edits that change how a class is copied."""

import copy
import copyreg
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pydantic import BaseModel

from tests.support.object_graphs import FrozenSlotted, Mixed, Model, Record, Slotted


class Mischief:
    """Every hook calls `act`, which the current scene supplies."""

    @staticmethod
    def rest(hook: str, memo: dict[int, Any] | None = None) -> None:
        pass

    act: Callable[..., None] = rest


class Holder:
    def __init__(self, first: Any = None) -> None:
        self.first = first

    def __hash__(self) -> int:
        return 1  # The order of a set must not depend on addresses.


class OnDeepcopy(Holder):
    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        twin = memo[id(self)] = OnDeepcopy()
        Mischief.act("__deepcopy__", memo)
        twin.first = copy.deepcopy(self.first, memo)
        return twin


class OnState(Holder):
    def __getstate__(self) -> Any:
        Mischief.act("__getstate__")
        return [self.first]

    def __setstate__(self, state: Any) -> None:
        self.first = state
        Mischief.act("__setstate__")


class OnReduce(Holder):
    def __reduce__(self) -> Any:
        Mischief.act("__reduce__")
        return OnReduce, (), None, self._yield(self.first), self._yield(("key", self.first))

    def _yield(self, item: Any) -> Iterator[Any]:
        yield item
        Mischief.act("__next__")

    def append(self, item: Any) -> None:
        self.first = item
        Mischief.act("append")

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, value)
        Mischief.act("__setitem__")


class OnNew(Holder):
    def __new__(cls, *_args: Any) -> Any:
        Mischief.act("__new__")
        return super().__new__(cls)


class OnHash(Holder):
    def __hash__(self) -> int:
        Mischief.act("__hash__")
        return 1


class OnLookUp(Holder):
    def __getattr__(self, name: str) -> Any:
        # How often a missing hook is looked for is no part of the protocol, so only one counts.
        if name == "__deepcopy__":
            Mischief.act("__getattr__")
        raise AttributeError(name)


HOOKED = [OnDeepcopy, OnState, OnReduce, OnNew, OnHash, OnLookUp]


def _replacement(name: str, result: Callable[[], Any]) -> tuple[str, Callable[..., Any]]:
    def hook(*_args: Any) -> Any:
        Mischief.act(name)
        return result()

    return name, hook


_REGISTRATION = "copyreg"
_REPLACEMENTS = [
    _replacement("__deepcopy__", lambda: ["replaced"]),
    _replacement("__reduce_ex__", lambda: (list, ())),
    _replacement("__reduce__", lambda: "a_global"),
    _replacement("__getstate__", lambda: None),
    _replacement("__setstate__", lambda: None),
    _replacement(_REGISTRATION, lambda: (dict, ())),
    ("__deepcopy__", None),
]
CLASS_EDITS = [
    (kind, name, hook)
    for kind in (Record, Slotted, Mixed, FrozenSlotted, Model, BaseModel, Holder)
    for name, hook in _REPLACEMENTS
]


@contextmanager
def edited_class(kind: type, name: str, hook: Any) -> Iterator[None]:
    with ExitStack() as undo:
        if name == _REGISTRATION:
            undo.callback(copyreg.dispatch_table.pop, kind, None)
            copyreg.pickle(kind, hook)
        else:
            if name in vars(kind):
                undo.callback(setattr, kind, name, vars(kind)[name])
            else:
                undo.callback(delattr, kind, name)
            setattr(kind, name, hook)
        yield
