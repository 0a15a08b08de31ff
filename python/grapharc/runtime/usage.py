"""Charging LangChain model calls to a meter."""

from grapharc._limits.metering import MeterCallbackHandler, charging

__all__ = ["MeterCallbackHandler", "charging"]
