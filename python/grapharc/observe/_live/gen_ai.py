"""A model call in the terms of OpenTelemetry's semantic conventions. No message's content is read."""

from collections.abc import Mapping
from typing import Any

from langchain_core.outputs import LLMResult

from grapharc.observe._live.spans import known

# Where the conventions spell a provider otherwise than LangChain does.
_PROVIDERS = {
    "amazon_bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google_genai": "gcp.gemini",
    "google_vertexai": "gcp.vertex_ai",
    "ibm": "ibm.watsonx.ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_NUMBERS = ("top_p", "top_k", "frequency_penalty", "presence_penalty", "seed")
# As OpenAI, Anthropic and Ollama call it.
_FINISH_REASONS = ("finish_reason", "stop_reason", "done_reason")


def of_request(operation: str, metadata: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    provider, choices = metadata.get("ls_provider", ""), parameters.get("n")
    numbers = {name: parameters.get(name) for name in _NUMBERS} | {
        "temperature": metadata.get("ls_temperature"),
        "max_tokens": metadata.get("ls_max_tokens"),
        "choice.count": None if choices == 1 else choices,
    }
    return known(
        {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider) or None,
            "gen_ai.request.model": metadata.get("ls_model_name") or None,
        }
    ) | {f"gen_ai.request.{name}": value for name, value in numbers.items() if isinstance(value, int | float)}


def of_response(response: LLMResult) -> dict[str, Any]:
    """Of a whole reply, or of as much as had come when the call failed."""
    choices = [choice for group in response.generations for choice in group]
    messages = [choice.message for choice in choices if hasattr(choice, "message")]
    details = [
        (choice.generation_info or {}) | getattr(getattr(choice, "message", None), "response_metadata", {})
        for choice in choices
    ]
    output = response.llm_output or {}
    reasons = [reason for each in details if (reason := _text([each], *_FINISH_REASONS))]
    # Each choice repeats the usage of the whole call.
    usage = next(filter(None, (getattr(message, "usage_metadata", None) for message in messages)), None)
    return known(
        {
            "gen_ai.response.model": _text([*details, output], "model_name", "model"),
            "gen_ai.response.id": _text([*details, output], "id"),
            "gen_ai.response.finish_reasons": reasons or None,
        }
        | (_of_usage(usage) if usage else _of_plain_usage(output.get("token_usage") or {}))
    )


def _of_usage(usage: Mapping[str, Any]) -> dict[str, Any]:
    # LangChain marks a reply from its cache in this way, and leaves it the usage of the first call.
    if usage.get("total_cost") == 0:
        return {"grapharc.cached": True}
    read, written = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
    return {
        "gen_ai.usage.input_tokens": usage.get("input_tokens"),
        "gen_ai.usage.output_tokens": usage.get("output_tokens"),
        "gen_ai.usage.cache_read.input_tokens": read.get("cache_read"),
        "gen_ai.usage.cache_creation.input_tokens": read.get("cache_creation"),
        "gen_ai.usage.reasoning.output_tokens": written.get("reasoning"),
    }


def _of_plain_usage(usage: Mapping[str, Any]) -> dict[str, Any]:
    """A completion has no message to carry it."""
    return {
        "gen_ai.usage.input_tokens": usage.get("prompt_tokens"),
        "gen_ai.usage.output_tokens": usage.get("completion_tokens"),
    }


def _text(sources: list[Mapping[str, Any]], *keys: str) -> str | None:
    values = (source.get(key) for source in sources for key in keys)
    return next((value for value in values if value and isinstance(value, str)), None)
