"""The durable engine: checkpoints, resumes, event streams and callbacks, all by LangGraph."""

from grapharc._engines.langgraph.build import build_inner
from grapharc._engines.langgraph.engine import LangGraphEngine

__all__ = ["LangGraphEngine", "build_inner"]
