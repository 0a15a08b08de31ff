"""The native core's copier and merger, and their rivals, outside any graph."""

import copy
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import copium

from bench.names import COPIUM, CORE, DEEPCOPY, LEFT_FOLD
from bench.workloads import Chat, Job, messages, nested_dict
from grapharc import _core
from grapharc.runtime.contract.reducers import merge

COPIERS = {CORE: _core.deepcopy, DEEPCOPY: copy.deepcopy, COPIUM: copium.deepcopy}


def _copying(copier: Callable[[Any], Any], value: Any, times: int) -> Job:
    def run() -> Any:
        for _ in range(times - 1):
            copier(value)
        return copier(value)

    return Job(run, lambda result: result == value and result is not value)


def copy_dicts(contender: str) -> Job:
    return _copying(COPIERS[contender], [nested_dict(number) for number in range(200)], times=50)


def copy_messages(contender: str) -> Job:
    return _copying(COPIERS[contender], Chat(messages=messages(1000)), times=10)


def merge_lists(contender: str) -> Job:
    writes = [[number] for number in range(10_000)]
    runs = {
        CORE: lambda: merge(operator.add, [], writes),
        LEFT_FOLD: lambda: reduce(operator.add, writes, []),
    }
    return Job(runs[contender], lambda result: result == list(range(10_000)))


WORKLOADS: dict[str, Callable[[str], Job]] = {
    "copy_dicts": copy_dicts,
    "copy_messages": copy_messages,
    "merge_lists": merge_lists,
}
