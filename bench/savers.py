"""The service workloads with our own saver on our side, and LangGraph's for the same database on its side."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from langchain_core.messages import AnyMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph.message import _messages_delta_reducer
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from bench.names import DELTA
from grapharc import GraphARCState
from grapharc.bench import services, streams
from grapharc.bench.names import ENGINES
from grapharc.bench.plain_langgraph import PlainBuilder
from grapharc.bench.storage import RunAsync, Storage, in_our_saver
from grapharc.bench.workloads import Job, Setting, dict_fan_out, tiny_loop


class DeltaConversation(GraphARCState):
    messages: Annotated[list[AnyMessage], DeltaChannel(_messages_delta_reducer)] = []


def stock_postgres(url: str, folder: Path, resources: ExitStack, run_async: RunAsync) -> Storage:
    async def pooled() -> AsyncPostgresSaver:
        options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
        pool: Any = AsyncConnectionPool(url, kwargs=options, max_size=8, open=False)
        await pool.open()
        resources.callback(lambda: run_async(pool.close()))
        return AsyncPostgresSaver(pool)

    reader = resources.enter_context(PostgresSaver.from_conn_string(url))
    reader.setup()

    def owners() -> list[str]:
        return [row["thread_id"] for row in reader.conn.execute("SELECT thread_id FROM checkpoints")]

    return Storage(run_async(pooled()), reader, owners)


WORKLOADS: dict[str, Callable[..., Job]] = {
    "saver_long_thread": partial(services.long_thread, turns=100),
    "saver_longer_thread": partial(services.long_thread, turns=1000),
    "saver_approvals": services.WORKLOADS["approvals"],
    "saver_concurrent_threads": services.WORKLOADS["concurrent_threads"],
    "saver_postgres": services.WORKLOADS["concurrent_threads"],
    "saver_loop": partial(tiny_loop, turns=services.LOOP_STEPS, stored=Setting.database),
    "saver_fan_out": partial(dict_fan_out, workers=600, stored=Setting.database),
    "saver_token_streams": streams.WORKLOADS["token_streams_sqlite"],
}


def build(workload: str, contender: str, setting: Setting, url: str | None) -> Job:
    if contender in ENGINES:
        return WORKLOADS[workload](replace(setting, open_storage=partial(in_our_saver, url)))
    setting = replace(setting, builder=PlainBuilder)
    if url is not None:
        setting = replace(setting, open_storage=partial(stock_postgres, url))
    return WORKLOADS[workload](setting, **({"schema": DeltaConversation} if contender == DELTA else {}))
