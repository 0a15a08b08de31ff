"""A FastAPI service that streams a tool-calling agent as server-sent events.

uvicorn chat_service:app
curl -N localhost:8000/threads/1/messages --json '{"text": "Where is order A-17?"}'
curl -N localhost:8000/threads/1/answers --json '{"question_id": "...", "approved": true}'
curl -N localhost:8000/threads/1/resume -X POST    # after a lost connection
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, AnyMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from langgraph.graph.message import add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from pydantic import BaseModel

from grapharc import END, START, Budget, Command, CompiledGraphARC, GraphARC, GraphARCState, interrupt
from grapharc.checkpoint import ThreadBusyError, open_saver
from grapharc.observe.trace import TraceRecorder
from grapharc.testing import ScriptedChatModel

refunded: list[str] = []


class Chat(GraphARCState):
    messages: Annotated[list[AnyMessage], add_messages] = []


class Message(BaseModel):
    text: str


class Answer(BaseModel):
    question_id: str
    approved: bool


@tool
async def refund(order: str) -> str:
    """Refund an order, if a person agrees."""
    # A resume runs the node again from its start, so the side effect comes after the question.
    if not interrupt(f"Refund {order}?"):
        return f"The refund of {order} was declined."
    refunded.append(order)
    return f"{order} is refunded."


class StandInModel(ScriptedChatModel):
    """Refunds the order that a message names, and replies a word at a time."""

    async def _astream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        last, calls = messages[-1], []
        if isinstance(last, ToolMessage):
            text = f"Thanks for waiting. {last.text}"
        elif order := re.search(r"\b[A-Z]-\d+", last.text):
            text = "Let me ask."
            calls = [ToolCall(name="refund", args={"order": order[0]}, id=f"call-{len(messages)}")]
        else:
            text = f"I see no order in: {last.text}"
        words = re.findall(r"\S+\s*", text)
        for word in words:
            await asyncio.sleep(0.02)
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        usage = UsageMetadata(input_tokens=0, output_tokens=len(words), total_tokens=len(words))
        yield ChatGenerationChunk(message=AIMessageChunk(content="", tool_calls=calls, usage_metadata=usage))


def build_agent(model: BaseChatModel, trace: TraceRecorder) -> GraphARC[Chat]:
    with_tools = model.bind_tools([refund])

    async def think(chat: Chat) -> dict[str, object]:
        return {"messages": [await with_tools.ainvoke(chat.messages)]}

    agent = GraphARC(Chat, name="support", budget=Budget(max_iterations=10), trace=trace)
    agent.add_node("think", think, writes={"messages"})
    agent.add_node("tools", ToolNode([refund]), writes={"messages"})
    agent.add_edge(START, "think").add_edge("tools", "think")
    return agent.add_conditional_edge("think", tools_condition, {"tools": "tools", END: END})


def event(name: str, **data: object) -> str:
    # JSON has no line breaks, so no text can end its event or forge another.
    return f"event: {name}\ndata: {json.dumps(data)}\n\n"


async def as_events(chunks: AsyncIterator[Any]) -> AsyncIterator[str]:
    try:
        async for mode, chunk in chunks:
            if mode == "messages":
                message, _ = chunk
                if message.text:
                    yield event("token" if isinstance(message, AIMessage) else "tool", text=message.text)
            else:
                for question in chunk.get("__interrupt__", ()):
                    yield event("question", id=question.id, text=question.value)
    except ThreadBusyError as error:
        yield event("busy", text=str(error))
    # A stream that ends without this was cut short.
    yield event("done")


def create_app(model: BaseChatModel, folder: Path) -> FastAPI:
    graph: CompiledGraphARC

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        nonlocal graph
        async with open_saver(folder / "threads.db") as saver:
            graph = build_agent(model, TraceRecorder(folder / "trace.jsonl")).compile(saver)
            yield

    async def take_turn() -> AsyncIterator[AsyncExitStack]:
        """Lasts until the response is over, from FastAPI 0.118 on."""
        async with AsyncExitStack() as turn:
            yield turn

    def reply(turn: AsyncExitStack, thread_id: str, given: object) -> StreamingResponse:
        # Of two clicks on "approve", the second waits, and then finds its question answered.
        on_busy = "wait" if isinstance(given, Command) else "reject"
        chunks = graph.astream(
            given, thread_id=thread_id, stream_mode=["messages", "updates"], on_busy=on_busy
        )
        # Starlette does not close a stream whose client leaves during a send. Closing stops the run.
        turn.push_async_callback(chunks.aclose)
        return StreamingResponse(as_events(chunks), media_type="text/event-stream")

    app = FastAPI(lifespan=lifespan)

    @app.post("/threads/{thread_id}/messages")
    async def say(
        thread_id: str, message: Message, turn: Annotated[AsyncExitStack, Depends(take_turn)]
    ) -> StreamingResponse:
        if (await graph.aget_state(thread_id)).tasks:
            raise HTTPException(409, "the last reply is unfinished: answer its question, or resume it")
        return reply(turn, thread_id, {"messages": [("user", message.text)]})

    @app.post("/threads/{thread_id}/answers")
    async def answer(
        thread_id: str, answer: Answer, turn: Annotated[AsyncExitStack, Depends(take_turn)]
    ) -> StreamingResponse:
        waiting = {question.id for question in (await graph.aget_state(thread_id)).interrupts}
        if answer.question_id not in waiting:
            raise HTTPException(409, "this question is not waiting for an answer")
        return reply(turn, thread_id, Command(resume={answer.question_id: answer.approved}))

    @app.post("/threads/{thread_id}/resume")
    async def resume(
        thread_id: str, turn: Annotated[AsyncExitStack, Depends(take_turn)]
    ) -> StreamingResponse:
        if not (await graph.aget_state(thread_id)).tasks:
            raise HTTPException(409, "this thread has no unfinished reply")
        return reply(turn, thread_id, None)

    return app


app = create_app(StandInModel(), Path())
