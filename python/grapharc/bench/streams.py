"""Concurrent replies of a chat model, read token by token: through a graph, and from the model alone."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langgraph.graph import END, START

from grapharc.bench.services import Conversation, lines, new_threads, on_thread
from grapharc.bench.storage import Thread
from grapharc.bench.workloads import Job, Setting

REPLIES = 50
TOKENS = 100
# One for the input, one for the start, and one after the model's node.
CHECKPOINTS_PER_REPLY = 3

# The tokens that were read, by prompt.
Replies = dict[str, list[Any]]


def _tokens(prompt: object) -> list[str]:
    """They differ by prompt, so that a token in the wrong stream shows."""
    return [f"{str(prompt)[:8]}{number} " for number in range(TOKENS)]


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        raise NotImplementedError("this model only streams")

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        *tokens, last = _tokens(messages[-1].content)
        for token in tokens:
            await asyncio.sleep(0)
            yield ChatGenerationChunk(message=AIMessageChunk(content=token))
        await asyncio.sleep(0)
        # Unless one is marked as the last, LangChain adds an empty chunk.
        yield ChatGenerationChunk(message=AIMessageChunk(content=last, chunk_position="last"))


def _reading(
    setting: Setting, read: Callable[[str], Coroutine[Any, Any, list[Any]]], replies: int
) -> Callable[[], Replies]:
    run_async = setting.run_async
    assert run_async, "concurrent replies need an event loop"

    async def read_all() -> Replies:
        prompts = new_threads(replies)
        return dict(zip(prompts, await asyncio.gather(*map(read, prompts)), strict=True))

    return lambda: run_async(read_all())


def _all_arrived(replies: Replies) -> bool:
    return all(tokens == _tokens(prompt) for prompt, tokens in replies.items())


def model_alone(setting: Setting, replies: int = REPLIES) -> Job:
    model = ScriptedModel()

    async def read(prompt: str) -> list[Any]:
        return [chunk.content async for chunk in model.astream([HumanMessage(prompt)])]

    return Job(_reading(setting, read, replies), _all_arrived)


def token_streams(setting: Setting, replies: int = REPLIES, *, stored: bool = False) -> Job:
    model = ScriptedModel()
    storage = setting.database() if stored else None

    async def reply(state: Conversation) -> dict[str, Any]:
        return {"messages": [await model.ainvoke(state.messages)]}

    builder = setting.builder(Conversation, name="chat")
    builder.add_node("reply", reply, writes={"messages"})
    builder.add_edge(START, "reply")
    builder.add_edge("reply", END)
    graph = builder.compile(storage.saver if storage else None)

    async def read(prompt: str) -> list[Any]:
        config = on_thread(prompt) if stored else None
        chunks = graph.astream({"messages": [HumanMessage(prompt)]}, config=config, stream_mode="messages")
        return [
            chunk.content if origin["langgraph_node"] == "reply" else None async for chunk, origin in chunks
        ]

    def is_whole(prompt: str, thread: Thread) -> bool:
        said = [("human", prompt), ("ai", "".join(_tokens(prompt)))]
        return thread.checkpoints == CHECKPOINTS_PER_REPLY and lines(thread.values) == said

    def check(result: Replies) -> bool:
        if storage is None:
            return _all_arrived(result)
        whole = {prompt: is_whole(prompt, thread) for prompt, thread in storage.drain().items()}
        return whole == dict.fromkeys(result, True) and _all_arrived(result)

    return Job(_reading(setting, read, replies), check, graph)


WORKLOADS: dict[str, Callable[[Setting], Job]] = {
    "token_streams": token_streams,
    "token_streams_sqlite": partial(token_streams, stored=True),
}
