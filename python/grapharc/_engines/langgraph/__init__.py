"""The durable engine: checkpoints, resumes, event streams and callbacks, all by LangGraph."""

from grapharc._engines.langgraph.build import build_inner
from grapharc._engines.langgraph.engine import LangGraphEngine, Thread
from grapharc._engines.langgraph.journal_channels import with_journal
from grapharc._engines.langgraph.strict_channels import editing

__all__ = ["LangGraphEngine", "Thread", "build_inner", "editing", "with_journal"]
