"""A map-reduce over 2,000 documents that survives dropped connections, hung calls and corrupt input."""

import asyncio
import operator
from collections import Counter
from typing import Annotated

from langgraph.errors import NodeTimeoutError

from grapharc import START, Budget, GraphARC, GraphARCState, RetryPolicy
from grapharc.testing import ScriptedChatModel

models = [ScriptedChatModel(responses=[topic], on_exhausted="repeat") for topic in ("billing", "delivery")]
requests: Counter[int] = Counter()


class Corpus(GraphARCState):
    size: int
    topics: Annotated[list[str], operator.add] = []
    skipped: Annotated[list[str], operator.add] = []
    totals: dict[str, int] = {}


async def fetch(number: int) -> str:
    """Stands in for an unreliable document store."""
    requests[number] += 1
    if number % 500 == 499:
        raise ValueError("corrupt")
    if requests[number] == 1 and number % 10 == 3:
        raise ConnectionError("reset by peer")
    if requests[number] == 1 and number == 42:
        await asyncio.sleep(3600)
    return f"The text of document {number}."


async def classify(number: int) -> dict[str, object]:
    reply = await models[number % 2].ainvoke(await fetch(number))
    return {"topics": [reply.text]}


def skip(number: int, error: Exception) -> dict[str, object]:
    return {"skipped": [f"document {number}: {error}"]}


def count(corpus: Corpus) -> dict[str, object]:
    return {"totals": Counter(corpus.topics)}


graph = GraphARC(Corpus, name="classify", strict=True, budget=Budget(max_concurrency=32))
graph.add_node(
    "classify",
    classify,
    writes={"topics", "skipped"},
    input_schema=int,
    timeout=1,
    retry_policy=RetryPolicy(
        retry_on=(ConnectionError, NodeTimeoutError), initial_interval=0.01, jitter=False
    ),
    error_handler=skip,
)
graph.add_node("count", count, writes={"totals"})
graph.add_fanout_edge(START, lambda corpus: [("classify", number) for number in range(corpus.size)])
graph.add_edge("classify", "count")


async def main() -> None:
    result = await graph.compile().ainvoke({"size": 2_000}, progress=True)
    print(f"totals: {result['totals']}")
    print(*result["skipped"], sep="\n")
    print(f"retries: {requests.total() - len(requests)}")


if __name__ == "__main__":
    asyncio.run(main())
