"""OpenTelemetry spans as a run goes. Only `instrument()`, or a remote call made under it, imports this."""

from grapharc.observe._live.observers import Tracing

__all__ = ["Tracing"]
