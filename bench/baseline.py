"""The service workloads on 0.1.7, which has only LangGraph's savers and takes no `config`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

from grapharc import GraphARC
from grapharc.bench import services, streams
from grapharc.bench.workloads import Job, Setting

WORKLOADS: dict[str, Callable[[Setting], Job]] = {
    "saver_long_thread": services.WORKLOADS["long_thread"],
    "saver_approvals": services.WORKLOADS["approvals"],
    "saver_concurrent_threads": services.WORKLOADS["concurrent_threads"],
    "saver_token_streams": streams.WORKLOADS["token_streams_sqlite"],
}


def _on_thread(entry_point: Callable[..., Any], given: Any, config: Any, **options: Any) -> Any:
    return entry_point(given, thread_id=config["configurable"]["thread_id"], **options)


class _TakingConfig(GraphARC):
    def compile(self, checkpointer: Any) -> Any:
        graph = super().compile(checkpointer)
        names = ("invoke", "ainvoke", "astream")
        return SimpleNamespace(**{name: partial(_on_thread, getattr(graph, name)) for name in names})


def build(workload: str, setting: Setting) -> Job:
    return WORKLOADS[workload](replace(setting, builder=_TakingConfig))
