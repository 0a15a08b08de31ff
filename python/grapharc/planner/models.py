"""From a name such as `ollama/qwen3:8b` to a chat model, and from its failures to advice."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from grapharc._errors import GraphARCError
from grapharc.planner.failures import Failure, failure_in

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

__all__ = ["ModelUnavailable", "advice_for", "load_model"]

# A model's own name may hold either separator, so only the first one counts.
_SPEC = re.compile(r"([\w-]+)[/:](\S.*)")
_PROVIDERS = ("anthropic", "ollama", "openai")
_KEY_VARIABLES = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY"}
_ADDRESS_VARIABLES = {"anthropic": "ANTHROPIC_BASE_URL", "ollama": "OLLAMA_HOST", "openai": "OPENAI_BASE_URL"}


class ModelUnavailable(GraphARCError):
    """A model cannot be set up. The message is one line that says what to do."""


def load_model(spec: str, arguments: Mapping[str, Any] = {}) -> BaseChatModel:
    """Build the model `provider/name` or `provider:name`, passing `arguments` to its class."""
    provider, name = _split(spec)
    if not provider:
        raise ModelUnavailable(f"{spec!r} is not a model: write provider/name, as in ollama/qwen3:8b")
    try:
        from langchain.chat_models import init_chat_model

        model: BaseChatModel = init_chat_model(name, model_provider=provider, **arguments)
    except ImportError as error:
        raise ModelUnavailable(_install_advice(provider, error)) from error
    except Exception as error:  # Each provider's client has exceptions of its own.
        raise ModelUnavailable(_setup_advice(spec, provider, error)) from error
    if provider == "anthropic" and _lacks_anthropic_key(model):
        raise ModelUnavailable(_missing_key_advice(provider))
    return model


def advice_for(spec: str, planner_error: str) -> str:
    """One line that says what to do about a planner's error from calling the model `spec`.

    `planner_error` is the `error` of a `PlanningOutcome`, or the `planner_error` of a round.
    """
    return advice_on(spec, failure_in(planner_error))


def advice_on(spec: str, failure: Failure) -> str:
    provider, name = _split(spec)
    provider = provider or "the provider"
    match failure:
        case "credentials":
            return f"{provider} refused the key: check {_KEY_VARIABLES.get(provider, 'your credentials')}"
        case "rate_limit":
            return f"{provider} reports a rate limit or a spent quota: wait, or check the account's limits"
        case "not_found":
            remedy = f"run `ollama pull {name}`" if provider == "ollama" else "check its name and base_url"
            return f"{provider} has no model {name!r}: {remedy}"
        case "timeout" | "unavailable":
            return f"{provider} is busy or too slow to answer: try again, or choose another model"
        case "server_error":
            return f"{provider} had a server error or is overloaded: try again later, or choose another model"
        case "lost_connection":
            return f"the connection to {provider} was lost before the reply was complete: try again"
        case "no_connection":
            remedy = "start it with `ollama serve`" if provider == "ollama" else "check the network"
            address = " or ".join(filter(None, [_ADDRESS_VARIABLES.get(provider), "the base_url argument"]))
            return f"cannot reach {provider}: {remedy}, or give its address in {address}"
        case "bad_request":
            return (
                f"{provider} refused the request: check the model's arguments, context size and tool support"
            )
        case "client_error":
            return f"{spec} gave no plan: check the model's name and arguments, or choose another model"


def _split(spec: str) -> tuple[str, str]:
    match = _SPEC.fullmatch(spec.strip())
    return (match[1].lower().replace("-", "_"), match[2]) if match else ("", spec)


def _install_advice(provider: str, error: ImportError) -> str:
    if provider in _PROVIDERS:
        return f"{provider} models need their client: run pip install langchain langchain-{provider}"
    if error.name in ("langchain", "langchain.chat_models"):
        return f"{provider} models need LangChain: run pip install langchain"
    return _first_line(str(error))


def _setup_advice(spec: str, provider: str, error: Exception) -> str:
    if isinstance(error, ValidationError):
        # Pydantic's own text quotes the input, which may hold a key.
        first = error.errors()[0]
        reason = ": ".join([*map(str, first["loc"]), first["msg"]])
    else:
        reason = str(error)
    if provider in _KEY_VARIABLES and _KEY_VARIABLES[provider] in reason:
        return _missing_key_advice(provider)
    if reason.startswith("Unsupported"):
        return (
            f"unknown provider {provider!r}: use {', '.join(_PROVIDERS)} or another that LangChain supports"
        )
    return f"cannot set up {spec}: check its arguments ({_first_line(reason)})"


def _missing_key_advice(provider: str) -> str:
    return f"{provider} models need a key: set {_KEY_VARIABLES[provider]}"


def _lacks_anthropic_key(model: Any) -> bool:
    """Anthropic's client accepts a missing key, and fails only at the first call."""
    return not (model.anthropic_api_key or model.default_headers or os.environ.get("ANTHROPIC_AUTH_TOKEN"))


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0]
