"""The native core's copier and merger, and their rivals, outside any graph."""

import copy
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from grapharc import _core
from grapharc._state.reducers import merge
from grapharc.bench.names import CORE, DEEPCOPY, LEFT_FOLD
from grapharc.bench.workloads import Chat, Job, messages, nested_dict

Copier = Callable[[Any], Any]

_COPIERS: dict[str, Copier] = {CORE: _core.deepcopy, DEEPCOPY: copy.deepcopy}


def _copying(copier: Copier, value: Any, times: int) -> Job:
    def run() -> Any:
        for _ in range(times - 1):
            copier(value)
        return copier(value)

    return Job(run, lambda result: result == value and result is not value)


def copy_dicts(copier: Copier) -> Job:
    return _copying(copier, [nested_dict(number) for number in range(200)], times=50)


def copy_messages(copier: Copier) -> Job:
    return _copying(copier, Chat(messages=messages(1000)), times=10)


def merge_lists(contender: str) -> Job:
    writes = [[number] for number in range(10_000)]
    runs = {
        CORE: lambda: merge(operator.add, [], writes),
        LEFT_FOLD: lambda: reduce(operator.add, writes, []),
    }
    return Job(runs[contender], lambda result: result == list(range(10_000)))


COPY_WORKLOADS = {"copy_dicts": copy_dicts, "copy_messages": copy_messages}


def build(workload: str, contender: str) -> Job:
    return (
        COPY_WORKLOADS[workload](_COPIERS[contender])
        if workload in COPY_WORKLOADS
        else merge_lists(contender)
    )
