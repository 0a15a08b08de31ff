"""State comes back from the database as it went in."""

import operator
from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, AnyMessage
from langgraph.graph import add_messages
from pydantic import BaseModel, Field

from grapharc import GraphARCState
from grapharc.runtime.graph import StateTypeError
from tests.support.graphs import chain


class Order(BaseModel):
    price: Decimal
    placed: datetime
    tags: set[str]


class Shop(GraphARCState):
    stock: int = Field(default=1, ge=0)
    orders: Annotated[list[Order], operator.add] = []
    messages: Annotated[list[AnyMessage], add_messages] = []


ORDER = Order(price=Decimal("9.90"), placed=datetime(2025, 1, 2, tzinfo=UTC), tags={"gift", "café"})
REPLY = AIMessage("sold", id="m1")


def sell(shop):
    return {"stock": shop.stock - 1, "orders": [ORDER], "messages": [REPLY]}


@pytest.mark.parametrize("strict", [False, True])
def test_models_reach_a_node_over_another_connection(driver, connect, strict):
    seen = []
    builder = chain(sell, lambda shop: seen.append(shop), schema=Shop, strict=strict)
    driver.invoke(builder.compile(connect(), interrupt_before=["b"]), {}, thread_id="t")
    driver.invoke(builder.compile(connect()), None, thread_id="t")
    assert seen == [Shop(stock=0, orders=[ORDER], messages=[REPLY])]


def test_strict_state_stores_no_invalid_checkpoint(driver, connect):
    saver = connect()
    with pytest.raises(StateTypeError, match="stock"):
        driver.invoke(chain(sell, sell, schema=Shop, strict=True).compile(saver), {}, thread_id="t")
    config = {"configurable": {"thread_id": "t"}}
    latest = driver.finish(getattr(saver, f"{driver.prefix}get")(config))
    assert latest["channel_values"]["stock"] == 0
