"""Guesses the tokens of a call that reported none, from the size of its text."""

from collections.abc import Iterable, Mapping
from typing import Any

_BYTES_PER_TOKEN = 4
# For its role and its delimiters.
_TOKENS_PER_MESSAGE = 3
# An image, a recording or a file. The size of its encoding says little of its tokens.
_TOKENS_PER_ATTACHMENT = 1000
_ATTACHMENTS = (
    *("image", "image_url", "input_image", "image_generation_call"),
    *("audio", "input_audio", "video", "media", "file", "input_file"),
)
# The keys of a content block that hold no words of the conversation.
_LABELS = frozenset({"type", "id", "index", "signature", "encrypted_content", "cache_control"})
# The parameters of a call that a provider adds to the prompt.
_DEFINITIONS = ("tools", "functions", "response_format", "format")


def prompt_tokens(prompt: Iterable[Any], parameters: Mapping[str, Any]) -> int:
    """`prompt` has messages, or the text for a model that is no chat model."""
    size = sum(_TOKENS_PER_MESSAGE * _BYTES_PER_TOKEN + _message_size(message) for message in prompt)
    for name in _DEFINITIONS:
        if definition := parameters.get(name):
            size += _size(str(getattr(definition, "model_fields", definition)))
    return _tokens(size)


def reply_tokens(parts: Iterable[Any]) -> int:
    """`parts` are generations, their chunks, or plain content."""
    return _tokens(sum(_message_size(getattr(part, "message", None) or _text(part)) for part in parts))


def _text(part: Any) -> Any:
    return getattr(part, "text", part)


def _tokens(size: int) -> int:
    return -(-size // _BYTES_PER_TOKEN)


def _message_size(message: Any) -> int:
    if not hasattr(message, "content"):
        return _size(message)
    size = _size(message.content) + _size(message.additional_kwargs.get("reasoning_content"))
    # Where the content is a list of blocks, the tool calls are mostly among them.
    if isinstance(message.content, str) or not size:
        calls = getattr(message, "tool_call_chunks", None) or [
            *getattr(message, "tool_calls", ()),
            *getattr(message, "invalid_tool_calls", ()),
        ]
        size += sum(_size(call.get("name")) + _size(str(call.get("args") or "")) for call in calls)
    return size


def _size(content: Any) -> int:
    if isinstance(content, str):
        return len(content.encode("utf-8", "replace"))
    if isinstance(content, list):
        return sum(map(_size, content))
    if not isinstance(content, dict):
        return 0
    if content.get("type") in _ATTACHMENTS or content.get("type") == "base64":
        return _TOKENS_PER_ATTACHMENT * _BYTES_PER_TOKEN
    return sum(_size(value) for key, value in content.items() if key not in _LABELS)
