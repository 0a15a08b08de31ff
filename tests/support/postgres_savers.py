"""Opens the sync or the async PostgreSQL saver, whichever suits a `Driver`."""

from contextlib import contextmanager

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg import AsyncConnection, Connection
from psycopg_pool import AsyncConnectionPool, ConnectionPool

# How long a pool waits for a connection. Its default is half a minute.
POOL_SECONDS = 0.4


@contextmanager
def open_saver(driver, url, *, pooled=False):
    pool = {"kwargs": {"autocommit": True}, "min_size": 1, "timeout": POOL_SECONDS, "open": False}

    async def connect_async():
        if pooled:
            return AsyncPostgresSaver(AsyncConnectionPool(url, **pool))
        return AsyncPostgresSaver(await AsyncConnection.connect(url, autocommit=True))

    if driver.is_async:
        saver = driver.finish(connect_async())
    else:
        saver = PostgresSaver(
            ConnectionPool(url, **pool) if pooled else Connection.connect(url, autocommit=True)
        )
    try:
        if pooled:
            driver.finish(saver.conn.open(wait=True))
        driver.finish(saver.setup())
        yield saver
    finally:
        driver.finish(saver.conn.close())
