"""A map-reduce over the text files of a folder: one async worker per file counts its words."""

import asyncio
import operator
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

from langgraph.types import Checkpointer
from pydantic import BaseModel

from grapharc import Budget, GraphARC, GraphARCState
from grapharc.observe.trace import TraceRecorder
from grapharc.runtime.graph import END, START, CompiledGraphARC

BUDGET = Budget(max_iterations=100_000, max_seconds=120, max_concurrency=32)
_WORD = re.compile(r"[^\W\d_]+")
_SHORTEST_TOP_WORD = 5
_TOP_WORDS = 10


class Document(BaseModel):
    path: str


class Tally(BaseModel):
    path: str
    words: dict[str, int]


class Survey(GraphARCState):
    folder: str
    documents: list[Document] = []
    tallies: Annotated[list[Tally], operator.add] = []
    skipped: Annotated[list[str], operator.add] = []
    total_words: int = 0
    top_words: list[tuple[str, int]] = []


def find(survey: Survey) -> dict[str, Any]:
    folder = Path(survey.folder)
    paths = sorted(
        path for path in folder.rglob("*") if path.is_file() and _is_visible(path.relative_to(folder))
    )
    return {"documents": [Document(path=str(path)) for path in paths]}


def _is_visible(path: Path) -> bool:
    return not any(part.startswith(".") or part == "__pycache__" for part in path.parts)


def dispatch(survey: Survey) -> list[tuple[str, Document]]:
    return [("count", document) for document in survey.documents]


async def count(document: Document) -> dict[str, Any]:
    try:
        text = await asyncio.to_thread(Path(document.path).read_text, encoding="utf-8-sig")
    except UnicodeError:
        return {"skipped": [f"{document.path}: not UTF-8 text"]}
    except OSError as error:
        return {"skipped": [f"{document.path}: {error.strerror}"]}
    return {"tallies": [Tally(path=document.path, words=Counter(_WORD.findall(text.casefold())))]}


def combine(survey: Survey) -> dict[str, Any]:
    words: Counter[str] = Counter()
    for tally in survey.tallies:
        words.update(tally.words)
    ranked = [(word, times) for word, times in words.most_common() if len(word) >= _SHORTEST_TOP_WORD]
    return {"total_words": words.total(), "top_words": ranked[:_TOP_WORDS]}


def build(trace: TraceRecorder | None = None, checkpointer: Checkpointer = None) -> CompiledGraphARC:
    graph = GraphARC(Survey, name="word_count", strict=True, budget=BUDGET, trace=trace)
    graph.add_node("find", find, writes={"documents"})
    graph.add_node("count", count, writes={"tallies", "skipped"}, input_schema=Document)
    graph.add_node("combine", combine, writes={"total_words", "top_words"})
    graph.add_edge(START, "find").add_fanout_edge("find", dispatch)
    return graph.add_edge("count", "combine").add_edge("combine", END).compile(checkpointer)
