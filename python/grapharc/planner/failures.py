"""Why a call to a model gave no reply.

Clients share no exception classes, and none of them need be installed. So an error is known by its
class's name, its HTTP status, or the type that the server gave it inside a stream.
"""

import re
from collections.abc import Iterator, Mapping
from json import JSONDecodeError
from typing import Any, Literal, NamedTuple, cast

Failure = Literal[
    "rate_limit",
    "server_error",
    "unavailable",
    "timeout",
    "no_connection",
    "lost_connection",
    "credentials",
    "not_found",
    "bad_request",
    "client_error",
]

# How an outcome's error begins when the model raised, and did not reply.
CALL_FAILED = "planner model call failed"


class Kind(NamedTuple):
    summary: str
    # Pieces of the lower-cased names that clients and servers give such an error, without underscores.
    signs: tuple[str, ...] = ()
    # Whether a loop asks again. Asking at once would only add to a rate limit, or repeat a long wait.
    retried: bool = False
    unreachable: bool = True


KINDS: Mapping[Failure, Kind] = {
    "credentials": Kind(
        "the server refused the credentials", ("authentication", "permission", "unauthorized", "forbidden")
    ),
    "rate_limit": Kind(
        "a rate limit or a spent quota",
        ("ratelimit", "quota", "insufficient", "toomanyrequests", "throttl", "resourceexhausted", "billing"),
    ),
    "not_found": Kind("the server has no such model", ("notfound",)),
    "timeout": Kind("a timeout", ("timeout", "deadlineexceeded")),
    "unavailable": Kind("the service is unavailable", ("serviceunavailable",)),
    "no_connection": Kind(
        "no connection", ("connectionerror", "connecterror", "connectionrefused", "proxyerror")
    ),
    "lost_connection": Kind(
        "a lost connection",
        (
            *(
                "remoteprotocol",
                "readerror",
                "writeerror",
                "disconnected",
                "chunkedencoding",
                "clientpayload",
            ),
            *("connectionreset", "connectionaborted", "brokenpipe", "incompleteread", "incompletestream"),
        ),
        retried=True,
    ),
    "server_error": Kind("a server error", ("servererror", "overloaded", "modelapierror"), retried=True),
    "bad_request": Kind(
        "the server refused the request",
        ("badrequest", "invalidrequest", "contextoverflow"),
        retried=True,
        unreachable=False,
    ),
    "client_error": Kind("an error in the model's client", retried=True, unreachable=False),
}

_BY_STATUS: Mapping[int, Failure] = {
    401: "credentials",
    402: "rate_limit",
    403: "credentials",
    404: "not_found",
    408: "timeout",
    429: "rate_limit",
}
_STATUS_KEYS = ("status_code", "status", "http_status", "code", "HTTPStatusCode")
# Where an error keeps what the server sent, and where that in turn keeps the status or the type.
_PARTS = ("response", "ResponseMetadata", "body", "error")
_CLIENT_PACKAGES = ("anthropic", "ollama", "openai")
# LangChain raises a plain `ValueError` for a stream that closes before its first chunk.
_EMPTY_STREAM = re.compile("No data received from|No generations found in stream|No generation chunks")
_LABEL = re.compile(rf" \[({'|'.join(KINDS)})(?:, HTTP \d+)?\]\Z")
_CLASS_NAME = re.compile(rf"{CALL_FAILED}: (\w+)")


def failure_of(error: BaseException) -> Failure:
    """The kind of failure that `error` is, or else the first of its causes that can be told."""
    return next(filter(None, map(_own_failure, _with_causes(error))), "client_error")


def provider_failure_of(error: BaseException) -> Failure | None:
    """As `failure_of`, for code that calls other services too: `None` unless a model's provider failed."""
    for each in _with_causes(error):
        if any(map(_belongs_to_a_client, type(each).__mro__)) and KINDS[kind := failure_of(each)].unreachable:
            return kind
    return None


def describe(error: BaseException, failure: Failure) -> str:
    """The text of a failed call. It is labelled with its kind, unless the error's name tells as much."""
    text = f"{CALL_FAILED}: {error!r}"
    if failure_in(text) == failure:
        return text
    status = next(filter(None, map(_status, _with_causes(error))), None)
    return f"{text} [{failure}, HTTP {status}]" if status else f"{text} [{failure}]"


def failure_in(text: str) -> Failure:
    """The kind of failure that a text from `describe` tells of. Any other text is searched for a sign."""
    if label := _LABEL.search(text):
        return cast(Failure, label[1])
    name = _CLASS_NAME.search(text)
    return _named(name[1] if name else text) or "client_error"


def _own_failure(error: BaseException) -> Failure | None:
    named = _named(type(error).__name__)
    if named and not KINDS[named].retried:
        return named
    if status := _status(error):
        return _BY_STATUS.get(status, "server_error" if status >= 500 else "bad_request")
    for part in _parts(error):
        if kind := _named(f"{_field(part, 'code')}/{_field(part, 'type')}"):
            return kind
    if kind := next(filter(None, (_named(base.__name__) for base in type(error).__mro__)), None):
        return kind
    if _EMPTY_STREAM.match(str(error)):
        return "lost_connection"
    return "server_error" if _is_error_in_a_response(error) else None


def _is_error_in_a_response(error: BaseException) -> bool:
    """Whether the server answered with status 200, and then sent an error or a body that is not JSON."""
    return (
        isinstance(error, JSONDecodeError)
        or isinstance(_field(error, "status_code"), int)
        or type(error).__name__ == "APIError"
        or any(isinstance(part, Mapping) and "message" in part for part in _parts(error))
    )


def _named(name: str) -> Failure | None:
    name = name.lower().replace("_", "").replace(" ", "")
    return next((key for key, kind in KINDS.items() if any(sign in name for sign in kind.signs)), None)


def _status(error: BaseException) -> int | None:
    values = (_field(part, key) for part in _parts(error) for key in _STATUS_KEYS)
    texts = (str(value) for value in values if isinstance(value, int | str))
    return next((int(text) for text in texts if re.fullmatch(r"[45]\d\d", text)), None)


def _parts(error: BaseException) -> list[Any]:
    parts: list[Any] = [error, *(argument for argument in error.args if isinstance(argument, Mapping))]
    for name in _PARTS:
        parts += [inner for part in parts if (inner := _field(part, name)) is not None]
    return parts


def _field(whole: Any, name: str) -> Any:
    try:
        return whole.get(name) if isinstance(whole, Mapping) else getattr(whole, name, None)
    except Exception:  # A client's property may raise, as for a body that was never read.
        return None


def _with_causes(error: BaseException) -> Iterator[BaseException]:
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        yield link
        link = link.exceptions[0] if isinstance(link, BaseExceptionGroup) else link.__cause__


def _belongs_to_a_client(base: type) -> bool:
    package = base.__module__.partition(".")[0]
    return package in _CLIENT_PACKAGES or (package, base.__name__) == ("langchain_core", "ModelError")
