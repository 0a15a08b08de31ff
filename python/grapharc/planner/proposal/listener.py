"""Keeps what a model sent, which a parser that raises, or a stream that breaks, would lose."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook


class ReplyListener(BaseCallbackHandler):
    """What is known of the latest model call."""

    run_inline = True

    # The whole reply, once the call has ended well.
    message: Any = None
    streamed = False
    # What the chunks have reported so far.
    streamed_tokens = 0
    # The arguments of a tool call, as they were streamed. LangChain closes the brackets of unfinished ones.
    arguments = ""

    def on_chat_model_start(self, *args: Any, **kwargs: Any) -> None:
        self.message, self.streamed, self.streamed_tokens, self.arguments = None, False, 0, ""

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **kwargs: Any) -> None:
        part = getattr(chunk, "message", None)
        usage = getattr(part, "usage_metadata", None) or {}
        self.streamed = True
        self.streamed_tokens += usage.get("total_tokens") or 0
        self.arguments += "".join(call["args"] or "" for call in getattr(part, "tool_call_chunks", ()))

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        generations = (each for candidates in response.generations for each in candidates)
        self.message = getattr(next(generations, None), "message", None)


# A handler in the call's config would displace those that it inherits, and not every model takes a config.
_current: ContextVar[ReplyListener | None] = ContextVar("grapharc_reply_listener", default=None)
register_configure_hook(_current, inheritable=True)


@contextmanager
def listening() -> Iterator[ReplyListener]:
    listener = ReplyListener()
    token = _current.set(listener)
    try:
        yield listener
    finally:
        _current.reset(token)
