"""Reading a model's reply as a proposal.

A wrong plan is worse than none, and an empty one ends the run as finished. So nothing is pieced together
from a broken reply.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, ValidationError
from pydantic_core import PydanticSerializationError

from grapharc.planner.proposal.size import check_size
from grapharc.planner.proposal.subgraph import Subgraph
from grapharc.planner.proposal.tolerant import PlanProposal
from grapharc.runtime.parsing import extract_json

# Where providers say why a reply ended, and how they say that it ended early.
_ENDING_KEYS = ("finish_reason", "stop_reason", "done_reason", "status")
_EARLY_ENDINGS = ("length", "max_tokens", "model_context_window_exceeded", "content_filter", "incomplete")
_FAILED_ENDINGS = ("error", "failed")


class UnusableReply(Exception):
    """A reply holds no proposal. The message tells the model why."""


@dataclass(frozen=True)
class Reply:
    """A model's message, with what LangChain's parser made of it on the structured path."""

    message: Any = None
    parsed: Any = None
    parsing_error: Any = None

    @classmethod
    def of_structured(cls, result: Any) -> Reply:
        if isinstance(result, dict) and result.keys() & {"raw", "parsed", "parsing_error"}:
            return cls(result.get("raw"), result.get("parsed"), result.get("parsing_error"))
        return cls(parsed=result)

    @property
    def tokens(self) -> int:
        return (getattr(self.message, "usage_metadata", None) or {}).get("total_tokens") or 0

    @property
    def endings(self) -> dict[str, str]:
        """What the server said of why the reply ended. A stream that broke off has none."""
        metadata = getattr(self.message, "response_metadata", None) or {}
        return {key: str(metadata[key]) for key in _ENDING_KEYS if metadata.get(key)}

    @property
    def ended_in_error(self) -> bool:
        return any(ending.lower() in _FAILED_ENDINGS for ending in self.endings.values())

    @property
    def text(self) -> str:
        """What the model wrote: the arguments of a tool call that was not understood, or else its prose."""
        message = self.message
        if self.parsed is None:
            if broken := getattr(message, "invalid_tool_calls", None):
                return broken[0]["args"] or ""
            if calls := getattr(message, "tool_calls", None):
                return json.dumps(calls[0]["args"], default=str)
        if isinstance(message, BaseMessage):
            return str(message.text)
        return str(getattr(message, "content", message) or "")

    def proposal(self) -> Subgraph:
        """The plan in this reply. Raises `UnusableReply` if there is none."""
        for key, ending in self.endings.items():
            if ending.lower() in _EARLY_ENDINGS:
                raise UnusableReply(f"the reply was cut off ({key}: {ending}); send a shorter plan")
        calls = getattr(self.message, "tool_calls", None)
        if calls and not calls[0]["args"]:
            # Clients report a call that broke off before its arguments just as they report `{}`.
            raise UnusableReply('the tool call has no arguments; if no work is left, send "nodes": []')
        text = self.text
        if self.parsed is None:
            if self.parsing_error and not text:
                raise UnusableReply(f"the structured reply could not be parsed: {self.parsing_error}")
            return _validated(_json_in(text))
        if "{" in text and not calls:
            # LangChain's parser closes the brackets of unfinished JSON, which makes a plan of a fragment.
            _json_in(text)
        return _validated(self.parsed)


def _json_in(text: str) -> Any:
    data = extract_json(text, salvage=False)
    # Beside other braces, `{}` is more likely a stray piece than the answer "nothing is left to do".
    if data is None or (data == {} and text.count("{") > 1):
        raise UnusableReply("the reply holds no JSON object that is complete and well formed")
    return data


def _validated(data: Any) -> Subgraph:
    if isinstance(data, BaseModel) and type(data) is not Subgraph:
        data = data.model_dump()
    if isinstance(data, dict) and data and data.keys().isdisjoint(PlanProposal.model_fields):
        raise UnusableReply("the reply is not a plan: it has no top-level 'nodes', 'edges' or 'rationale'")
    try:
        check_size(data)
    except ValueError as error:
        raise UnusableReply(str(error)) from error
    try:
        proposal = Subgraph.model_validate(data)
    except ValidationError:
        proposal = _tolerated(data)
    try:
        # Everything downstream takes the fingerprint, which a lone surrogate or very deep `args` break.
        proposal.fingerprint()
    except PydanticSerializationError as error:
        raise UnusableReply(f"the plan cannot be stored as JSON: {error}") from error
    return proposal


def _tolerated(data: Any) -> Subgraph:
    try:
        return PlanProposal.model_validate(data).to_subgraph()
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        location = ".".join(map(str, first["loc"])) or "the top level"
        raise UnusableReply(f"the plan is not valid at {location}: {first['msg']}") from error
