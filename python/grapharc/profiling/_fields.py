"""Divides a run's copy time among the state's fields.

A state is copied whole. So a sample of what was copied is kept, and copied field by field after the run.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from random import Random
from time import perf_counter
from typing import Any

from pydantic import BaseModel

from grapharc._core import deepcopy

_OTHER = "(other)"
_SAMPLES_PER_CLASS = 32
# The first copy of a small value measures little but a cold cache.
_TIMINGS = 2


@dataclass
class _Copies:
    count: int = 0
    seconds: float = 0.0
    samples: list[Any] = field(default_factory=list)


class FieldCosts:
    def __init__(self, schema: type[BaseModel]) -> None:
        self._schema = schema
        self._by_class: defaultdict[type, _Copies] = defaultdict(_Copies)
        self._random = Random(0)

    def note(self, value: Any, seconds: float) -> None:
        copies = self._by_class[type(value)]
        copies.count += 1
        copies.seconds += seconds
        # Each copy is as likely to be kept as any other, however long the run.
        if len(copies.samples) < _SAMPLES_PER_CLASS:
            copies.samples.append(value)
        elif (place := self._random.randrange(copies.count)) < _SAMPLES_PER_CLASS:
            copies.samples[place] = value

    def by_field(self) -> dict[str, float]:
        costs: dict[str, float] = defaultdict(float)
        for copies in list(self._by_class.values()):
            weights: dict[str, float] = defaultdict(float)
            for sample in copies.samples:
                for name, part in self._parts(sample).items():
                    weights[name] += min(_seconds_to_copy(part) for _ in range(_TIMINGS))
            whole = sum(weights.values()) or 1
            for name, weight in weights.items():
                costs[name] += copies.seconds * weight / whole
        return dict(Counter(costs).most_common())

    def _parts(self, value: Any) -> Mapping[str, Any]:
        """The state and a node's writes go by their fields' names, and other models by class and field."""
        kind = type(value)
        if kind is self._schema and vars(value):
            return dict(vars(value))
        if isinstance(value, BaseModel) and vars(value):
            return {f"{kind.__name__}.{name}": part for name, part in vars(value).items()}
        if kind is dict and value and value.keys() <= self._schema.model_fields.keys():
            return dict(value)
        return {_OTHER: value}


def _seconds_to_copy(value: Any) -> float:
    began = perf_counter()
    # The run passed a value that cannot be copied on by reference.
    with suppress(Exception):
        # Kept, since freeing it is no part of the time.
        _copy = deepcopy(value)
    return perf_counter() - began
