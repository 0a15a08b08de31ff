import asyncio
import copy
from unittest.mock import Mock

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from pydantic import PrivateAttr

from grapharc.testing import ScriptedChatModel, charge_usage


def test_responses_come_in_order_and_calls_are_recorded():
    model = ScriptedChatModel(responses=["one", "two"])
    assert [model.invoke(prompt).content for prompt in "ab"] == ["one", "two"]
    assert [[message.content for message in call] for call in model.calls] == [["a"], ["b"]]


@pytest.mark.parametrize(("responses", "on_exhausted"), [(["one"], "raise"), ([], "raise"), ([], "repeat")])
def test_an_exhausted_script_raises_and_the_call_counts(responses, on_exhausted):
    model = ScriptedChatModel(responses=responses, on_exhausted=on_exhausted)
    for _ in responses:
        model.invoke("hi")
    with pytest.raises(RuntimeError, match=f"exhausted after {len(responses)} responses"):
        model.invoke("hi")
    assert model.call_count == len(responses) + 1


def test_the_last_response_can_repeat():
    model = ScriptedChatModel(responses=["one", "two"], on_exhausted="repeat")
    assert [model.invoke("hi").content for _ in range(4)] == ["one", "two", "two", "two"]
    assert model._cursor == 2


def test_usage_is_a_token_per_four_characters_and_at_least_one_per_text():
    model = ScriptedChatModel(responses=["x" * 23], model_name="mini")
    assert model.last_usage is None
    reply = model.invoke([SystemMessage(""), HumanMessage("x" * 11)])
    usage = {"input_tokens": 3, "output_tokens": 5, "total_tokens": 8}
    assert reply.usage_metadata == usage
    assert model.last_usage == {**usage, "cost_usd": None, "model": "mini"}
    assert "last_usage" not in model.model_dump()


@pytest.mark.parametrize(
    ("cost_usd", "llm_output"),
    [(None, None), (0.0, {"token_usage": {"cost": 0.0}, "model_name": "scripted"})],
)
def test_only_a_priced_model_reports_cost_and_name(cost_usd, llm_output):
    model = ScriptedChatModel(responses=["one"], cost_usd=cost_usd)
    assert model._generate([HumanMessage("hi")]).llm_output == llm_output


def test_parallel_callers_get_a_response_each():
    responses = [f"{number:03}" for number in range(100)]
    replies = ScriptedChatModel(responses=responses).batch(["hi"] * 100, {"max_concurrency": 8})
    assert sorted(reply.content for reply in replies) == responses


def test_a_deep_copy_follows_the_script_on_its_own():
    model = ScriptedChatModel(responses=["one", "two"])
    model.invoke("hi")
    assert copy.deepcopy(model).invoke("hi").content == "two"
    assert model.call_count == 1


def test_every_way_of_calling_goes_through_a_subclasses_generate():
    class Watched(ScriptedChatModel):
        _cursors: list[int] = PrivateAttr(default_factory=list)

        def _generate(self, messages, stop=None, run_manager=None, **kwargs):
            self._cursors.append(self._cursor)
            return super()._generate(messages, stop, run_manager, **kwargs)

    model = Watched(responses=["one", "two", "three"])
    assert model.invoke("hi").content == "one"
    assert asyncio.run(model.ainvoke("hi")).content == "two"
    assert [chunk.content for chunk in model.stream("hi")] == ["three"]
    assert model._cursors == [0, 1, 2]


def test_charge_usage_names_the_message_as_the_source():
    ctx = Mock()
    reply = ScriptedChatModel(responses=["12345678"]).invoke("1234")
    charge_usage(ctx, reply)
    ctx.meter.charge_tokens.assert_called_once_with(3, source=reply)


@pytest.mark.parametrize(
    "message",
    [
        HumanMessage("hi"),
        AIMessage("hi"),
        AIMessage("hi", usage_metadata={"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}),
    ],
)
def test_charge_usage_ignores_a_message_without_usage(message):
    ctx = Mock()
    charge_usage(ctx, message)
    ctx.meter.charge_tokens.assert_not_called()
