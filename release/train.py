"""Runs the benchmarks' workloads on an instrumented extension, for profile-guided optimisation."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import traces
from grapharc import _core
from grapharc.bench import primitives, services
from grapharc.bench.names import CORE
from grapharc.bench.storage import in_our_saver
from grapharc.bench.workloads import WORKLOADS, Job, Setting, nested_dict

ROUNDS = 3
PRIMITIVES = ("copy_dicts", "copy_messages", "merge_lists")
GRAPHS = ("fan_out_200", "fan_out_traced", "fan_out_models", "tiny_loop", "chat_loop", "chat_loop_strict")


def _copy_rarer_types() -> Job:
    """No benchmark reaches these, and code that training misses is compiled for size."""
    plain = [(nested_dict(number), {number}, date.min) for number in range(5000)]
    values = [plain, [OrderedDict(), *plain]]
    return Job(lambda: list(map(_core.deepcopy, values)), lambda copies: copies == values)


def _jobs(setting: Setting, awaited: Setting) -> Iterator[Job]:
    for name in PRIMITIVES:
        yield primitives.build(name, CORE)
    yield _copy_rarer_types()
    for name in GRAPHS:
        yield WORKLOADS[name](setting)
        yield WORKLOADS[name](awaited)
    yield services.long_thread(replace(setting, open_storage=partial(in_our_saver, None)), turns=30)
    yield traces.write_events(setting)
    yield traces.summarize_large_file(setting)


def train() -> None:
    with TemporaryDirectory() as scratch, asyncio.Runner() as runner, ExitStack() as resources:
        setting = Setting(Path(scratch), resources=resources)
        for job in _jobs(setting, replace(setting, run_async=runner.run)):
            for _ in range(ROUNDS):
                if not job.check(job.run()):
                    raise SystemExit("a workload gave a wrong result")


if __name__ == "__main__":
    train()
