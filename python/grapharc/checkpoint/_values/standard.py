"""The types that always load, each with its number in the format. A number is never used again."""

import ipaddress
import pathlib
import re
from array import array
from collections import ChainMap, Counter, OrderedDict, UserDict, UserList, UserString, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType, SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pydantic_core
from langchain_core.messages.base import TextAccessor
from langchain_core.runnables.utils import AddableDict
from langgraph.types import Send

_FACTORIES = (None, list, dict, set, int, float, str, bool, tuple, frozenset, deque, Counter, OrderedDict)


class Form(NamedTuple):
    number: int
    kind: type
    reduce: Callable[[Any], tuple[Any, ...]]
    build: Callable[..., Any]


def _converted(number: int, kind: type, convert: Callable[[Any], Any]) -> Form:
    """A type that is made from one simpler value."""
    return Form(number, kind, lambda value: (convert(value),), _checked(kind, convert))


def _checked(kind: type, convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def build(part: Any) -> Any:
        # A damaged row could otherwise ask for a `bytearray` of any size.
        if isinstance(convert, type) and type(part) is not convert:
            raise TypeError(f"a {kind.__name__} is not made from a {type(part).__name__}")
        return kind(part)

    return build


def _attributes(number: int, kind: type, *names: str) -> Form:
    return Form(number, kind, lambda value: tuple(getattr(value, name) for name in names), kind)


def _clock(number: int, kind: Any) -> Form:
    return Form(
        number,
        kind,
        lambda clock: (clock.replace(tzinfo=None).isoformat(), clock.tzinfo, clock.fold),
        lambda text, zone, fold: kind.fromisoformat(text).replace(tzinfo=zone, fold=fold),
    )


def _zone_key(zone: ZoneInfo) -> str:
    if zone.key is None:
        raise TypeError("a ZoneInfo that was read from a file has no key")
    return zone.key


def _defaultdict_parts(mapping: defaultdict[Any, Any]) -> tuple[Any, ...]:
    if mapping.default_factory not in _FACTORIES:
        raise TypeError("the factory of a defaultdict must be a standard type, such as list")
    return _FACTORIES.index(mapping.default_factory), dict(mapping)


def _url(number: int, kind: type) -> Form:
    def text(url: Any) -> str:
        if str(kind(str(url))) != str(url):
            raise TypeError("this URL is not the same once it is parsed again")
        return str(url)

    return _converted(number, kind, text)


def _integer_parts(number: int) -> tuple[bytes]:
    return (number.to_bytes(number.bit_length() // 8 + 1, signed=True),)


_ADDRESSES = "IPv4Address IPv6Address IPv4Network IPv6Network IPv4Interface IPv6Interface"
_PATHS = "PurePosixPath PureWindowsPath PosixPath WindowsPath"
_URLS = (
    "AnyUrl AnyHttpUrl HttpUrl AnyWebsocketUrl WebsocketUrl FileUrl FtpUrl PostgresDsn CockroachDsn AmqpDsn "
    "RedisDsn MongoDsn KafkaDsn NatsDsn MySQLDsn MariaDBDsn ClickHouseDsn SnowflakeDsn"
)

FORMS = (
    # The core handles any integer that fits 64 bits, and any text without a lone surrogate.
    Form(16, int, _integer_parts, lambda data: int.from_bytes(data, signed=True)),
    Form(
        17,
        str,
        lambda text: (text.encode("utf-8", "surrogatepass"),),
        lambda data: data.decode("utf-8", "surrogatepass"),
    ),
    _converted(18, bytearray, bytes),
    _converted(19, set, list),
    _converted(20, frozenset, list),
    Form(21, deque, lambda items: (list(items), items.maxlen), lambda items, most: deque(items[:], most)),
    _converted(22, OrderedDict, dict),
    _converted(23, Counter, dict),
    Form(24, defaultdict, _defaultdict_parts, lambda factory, items: defaultdict(_FACTORIES[factory], items)),
    Form(25, ChainMap, lambda chain: tuple(chain.maps), ChainMap),
    _converted(26, UserDict, dict),
    _converted(27, UserList, list),
    _converted(28, UserString, str),
    _converted(29, MappingProxyType, dict),
    Form(30, SimpleNamespace, lambda space: (vars(space).copy(),), lambda names: SimpleNamespace(**names)),
    Form(
        31, array, lambda items: (items.typecode, items.tolist()), lambda code, items: array(code, items[:])
    ),
    _attributes(32, range, "start", "stop", "step"),
    _attributes(33, complex, "real", "imag"),
    _converted(34, Decimal, str),
    _attributes(35, Fraction, "numerator", "denominator"),
    _clock(36, datetime),
    _clock(37, time),
    _attributes(38, date, "year", "month", "day"),
    _attributes(39, timedelta, "days", "seconds", "microseconds"),
    Form(40, timezone, lambda zone: zone.__getinitargs__(), timezone),
    _converted(41, ZoneInfo, _zone_key),
    _converted(42, pydantic_core.TzInfo, lambda zone: zone.utcoffset(None).total_seconds()),
    Form(43, UUID, lambda uuid: (uuid.bytes,), lambda data: UUID(bytes=data)),
    Form(44, re.Pattern, lambda pattern: (pattern.pattern, pattern.flags), re.compile),
    _converted(45, pydantic.SecretStr, pydantic.SecretStr.get_secret_value),
    _converted(46, pydantic.SecretBytes, pydantic.SecretBytes.get_secret_value),
    _attributes(47, pydantic.NameEmail, "name", "email"),
    _converted(48, pydantic.ByteSize, int),
    _converted(49, TextAccessor, str),
    _converted(50, AddableDict, dict),
    Form(
        51,
        Send,
        lambda send: (send.node, send.arg, send.timeout),
        lambda node, arg, timeout: Send(node, arg, timeout=timeout),
    ),
    _url(52, pydantic_core.Url),
    _url(53, pydantic_core.MultiHostUrl),
    *(_converted(n, getattr(ipaddress, name), str) for n, name in enumerate(_ADDRESSES.split(), 64)),
    *(_converted(n, getattr(pathlib, name), str) for n, name in enumerate(_PATHS.split(), 72)),
    *(_url(n, getattr(pydantic, name)) for n, name in enumerate(_URLS.split(), 80)),
)
