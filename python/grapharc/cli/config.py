"""Settings. A flag beats a `GRAPHARC_<KEY>` variable, then come `grapharc.toml` and the default.

- `registry` defaults to `./registry.py` for `plan`, and else to the incident example.
- `model` is for `plan` and `go`, which defaults to the plan's. `--model-arg KEY=VALUE` is not saved.
- `max_tokens` is 100,000, and unlimited for `run`.
- `max_rounds` is 8 and `max_planning_failures` is 3, for `plan`.
- `max_iterations`, `max_seconds` and `max_concurrency` are for `run`, and unlimited.

Files are UTF-8, with or without a BOM or CRLF. A topology or a `plan.json` may hold 16 MiB.
"""

import os
import tomllib
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

from grapharc.cli.output import CommandError

__all__ = ["CONFIG_NAME", "ConfigError", "Settings", "load"]

CONFIG_NAME = "grapharc.toml"

_TABLE = "grapharc"
_TYPES: dict[str, type] = {
    **dict.fromkeys(["model", "reviewer_model", "registry", "policy", "tenant", "memory"], str),
    **dict.fromkeys(["max_rounds", "max_tokens", "max_planning_failures"], int),
    **dict.fromkeys(["max_iterations", "max_concurrency"], int),
    "max_seconds": float,
}


class ConfigError(CommandError):
    """A settings file or variable cannot be used."""


@dataclass
class Settings:
    """The file's values, and for each key resolved so far, the layer that gave it."""

    path: Path | None = None
    values: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)

    def resolve(self, key: str, flag_value: Any, default: Any = None) -> Any:
        variable = f"GRAPHARC_{key.upper()}"
        if flag_value is not None:
            source, value = "flag", flag_value
        elif text := os.environ.get(variable):
            source, value = "env", _parsed(variable, text, _TYPES.get(key, str))
        elif key in self.values:
            source, value = "config", self.values[key]
        else:
            source, value = "default", default
        self.sources[key] = source
        return value

    def resolve_path(self, key: str, flag_value: Path | None) -> Path | None:
        """As `resolve`. A relative path in the file is relative to the file."""
        value = self.resolve(key, flag_value)
        if value is None:
            return None
        if self.path is not None and self.sources[key] == "config":
            return self.path.parent / Path(value)
        return Path(value)

    def resolve_limit(self, key: str, flag_value: float | None, default: int | None = None) -> Any:
        """As `resolve`, for a number that a budget or a loop can use."""
        value = self.resolve(key, flag_value, default)
        least = 1 if key == "max_concurrency" else 0
        # Written this way round to refuse NaN too.
        if value is not None and not value >= least:
            raise ConfigError(f"{key} must be {least} or more, got {value} (from {self.sources[key]})")
        if isinstance(value, int) and value >= 2**63:
            raise ConfigError(f"{key} must be below 2**63 (from {self.sources[key]})")
        return value

    def provenance(self, *, policy_source: str | None = None) -> dict[str, Any]:
        sources = dict(self.sources)
        if policy_source and sources.get("policy") == "default":
            sources["policy"] = policy_source
        return {"config_file": None if self.path is None else str(self.path), "sources": sources}

    def describe(self) -> str:
        if self.path is None:
            return f"no {CONFIG_NAME}"
        return f"{self.path} sets {', '.join(sorted(self.values)) or 'nothing'}"


def load(explicit: str | Path | None = None, *, cwd: str | Path | None = None) -> Settings:
    """Read `explicit`, or else `grapharc.toml` in `cwd` if there is one. Parents are not searched."""
    path = Path(cwd or Path.cwd(), CONFIG_NAME) if explicit is None else Path(explicit)
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError as error:
        if explicit is None:
            return Settings()
        raise ConfigError(f"--config {path}: no such file") from error
    except (OSError, ValueError, RecursionError) as error:
        raise ConfigError(f"cannot read {path}: {error}") from error
    return Settings(path, {key: _checked(path, key, value) for key, value in _table(path, document).items()})


def _table(path: Path, document: dict[str, Any]) -> dict[str, Any]:
    table = document.get(_TABLE)
    if not isinstance(table, dict):
        return document
    if strays := sorted(document.keys() - {_TABLE}):
        raise ConfigError(f"{path}: {strays[0]!r} sits beside the [{_TABLE}] table; move it inside")
    return table


def _checked(path: Path, key: str, value: object) -> object:
    if key not in _TYPES:
        raise ConfigError(f"{path}: unknown key {key!r}; the keys are {', '.join(sorted(_TYPES))}")
    expected = _TYPES[key]
    if expected is float and type(value) is int:
        return float(Decimal(value))  # Unlike `float(value)`, this overflows to infinity.
    if type(value) is not expected:
        raise ConfigError(f"{path}: {key} must be {expected.__name__}, got {type(value).__name__}")
    return value


def _parsed(variable: str, text: str, expected: type) -> object:
    try:
        return expected(text)
    except ValueError as error:
        raise ConfigError(f"{variable} must be {expected.__name__}, got {text!r}") from error
