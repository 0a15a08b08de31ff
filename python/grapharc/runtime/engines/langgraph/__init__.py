"""The durable engine: checkpoints, resumes, event streams and callbacks, all by LangGraph."""

from grapharc.runtime.engines.langgraph.build import build_inner
from grapharc.runtime.engines.langgraph.engine import LangGraphEngine

__all__ = ["LangGraphEngine", "build_inner"]
