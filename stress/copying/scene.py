"""One seeded graph of objects, and the mischief that its hooks do while it is copied."""

import copy
import gc
import random
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from typing import Any, Self

import numpy as np

from stress.copying.anatomy import dissect
from stress.copying.hooks import CLASS_EDITS, HOOKED, Mischief, edited_class
from tests.support import object_graphs as graphs

Maker = Callable[[Any, Any], Any]
Copy = Callable[..., Any]


def _object_array(first: Any, second: Any) -> Any:
    array = np.empty(2, dtype=object)
    array[0], array[1] = first, second
    return array


def _weakly_held(first: Any, _second: Any) -> Any:
    record = graphs.Record(first)
    return record, weakref.ref(record)


def _proxied(first: Any, _second: Any) -> Any:
    record = graphs.Record(first)
    return weakref.proxy(record), record


# These stay out of tuples, which the copier would share along with them.
_VALUES = [leaf for leaf in graphs.LEAVES if isinstance(leaf, graphs.VALUES)]
_LEAVES = [leaf for leaf in graphs.LEAVES if not isinstance(leaf, graphs.VALUES)]

PLAIN: list[Maker] = [*graphs.PLAIN, _weakly_held, lambda a, b: [a, *_VALUES]]
ODD: list[Maker] = [
    *graphs.ODD,
    _object_array,
    _proxied,
    lambda a, b: np.arange(6.0).reshape(2, 3).T,
    lambda a, b: weakref.WeakKeyDictionary({graphs.Record: a}),
]

_HOLDERS: list[Maker] = [
    lambda hooked, other: [other, hooked, other],
    lambda hooked, other: {"first": hooked, "second": other},
    lambda hooked, other: {hooked: other},
    lambda hooked, other: {hooked},
    lambda hooked, other: graphs.Model.model_validate({"first": hooked, "extra": other}),
    lambda hooked, other: graphs.Record(hooked),
    graphs.Slotted,
]
_ERRORS = [ValueError, AttributeError, MemoryError, KeyboardInterrupt]
# Hooks that copy or add to their container would otherwise never finish.
_MAX_ACTS = 6


class Scene(ExitStack):
    """Two scenes of one seed stay alike for as long as their copiers behave alike."""

    def __init__(self, seed: int, deepcopy: Copy, other_thread: Executor, plain: list[Maker]) -> None:
        super().__init__()
        self.log: list[Any] = []
        self._random = random.Random(seed).random
        self._deepcopy = deepcopy
        self._other_thread = other_thread
        self._home = threading.get_ident()
        self._holders: list[Any] = []
        self._acts_left = 0
        self._acts_per_copy = _MAX_ACTS
        # One odd object ends the plain attempt, so half of the graphs have none.
        self._makers = self.choose([plain, plain, plain + ODD, plain + [self._hooked] * len(plain)])

    def __enter__(self) -> Self:
        Mischief.act = self._act
        self.callback(setattr, Mischief, "act", Mischief.rest)
        self.callback(self._holders.clear)
        return self

    def below(self, limit: int) -> int:
        return int(self._random() * limit)

    def choose(self, options: list[Any]) -> Any:
        return options[int(self._random() * len(options))]

    def graph(self) -> list[Any]:
        """A list that alone keeps its graph alive, since the copier goes by reference counts."""
        made: list[Any] = []

        def member() -> Any:
            return self.choose(made if made and self.below(3) else _LEAVES)

        for _ in range(1 + self.below(3 if self.below(50) else 20)):
            made.append(self.choose(self._makers)(member(), member()))
        for _ in range(self.below(3)):
            graphs.link(self.choose(made), member())
        return made[-1 - self.below(2) :]

    def copy(self, value: Any, **options: Any) -> Any:
        """The copy, or the class of the error. Hooks only misbehave in here."""
        self._acts_left = self._acts_per_copy
        try:
            return self._deepcopy(value, **options)
        except (Exception, KeyboardInterrupt) as error:
            return type(error)
        finally:
            self._acts_left = 0

    def keep_hooks_quiet(self) -> None:
        self._acts_per_copy = 0

    def edit(self, victim: Any, member: Any) -> None:
        # An earlier edit may have left the victim without the part that this one needs.
        with suppress(AttributeError, TypeError):
            graphs.edit(victim, self.below(12), member)

    def edit_a_class(self) -> None:
        self.enter_context(edited_class(*self.choose(CLASS_EDITS)))

    def _hooked(self, first: Any, second: Any) -> Any:
        self._holders.append(self.choose(_HOLDERS)(self.choose(HOOKED)(first), second))
        return self._holders[-1]

    def _act(self, hook: str, memo: dict[int, Any] | None = None) -> None:
        if self._acts_left <= 0:
            return
        self._acts_left -= 1
        self.log.append(hook)
        holder = self.choose(self._holders) if self._holders else []
        match self.below(10):
            case 0:
                raise self.choose(_ERRORS)
            case 1:
                self._reenter(holder)
            case 2 if memo is not None:
                copy.deepcopy(holder, memo)
            case 3 | 4:
                self.edit(holder, [])
            case 5:
                self.edit(holder, [])
                gc.collect(1)
            case 6 if threading.get_ident() == self._home:
                self._other_thread.submit(self._meddle, holder).result()
            case 7:
                self.edit_a_class()

    def _reenter(self, holder: Any) -> None:
        self.log.append(dissect(self._deepcopy(holder))[1])

    def _meddle(self, holder: Any) -> None:
        self._reenter(holder)
        self.edit(holder, {})
