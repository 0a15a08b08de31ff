"""A reviewer fans out to sub-agents under SQLite checkpoints, crashes, and resumes where it stopped."""

import operator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from grapharc import START, Budget, GraphARC, GraphARCState
from grapharc.checkpoint import open_saver
from grapharc.testing import ScriptedChatModel

REPLIES = {
    "auth.py": "the token never expires",
    "cache.py": "entries are never evicted",
    "db.py": "the query is built from user input",
}
models = {file: ScriptedChatModel(responses=[reply]) for file, reply in REPLIES.items()}
outages = {"db.py"}


class Review(GraphARCState):
    files: list[str]
    findings: Annotated[list[str], operator.add] = []


class FileReview(GraphARCState):
    file: str
    suspicion: str = ""
    findings: list[str] = []


def read(review: FileReview) -> dict[str, object]:
    return {"suspicion": models[review.file].invoke(f"Review {review.file}").text}


def confirm(review: FileReview) -> dict[str, object]:
    if review.file in outages:
        outages.remove(review.file)
        raise ConnectionError(f"the checker went away during {review.file}")
    return {"findings": [f"{review.file}: {review.suspicion}"]}


finder = GraphARC(FileReview, name="finder", strict=True)
finder.add_node("read", read, writes={"suspicion"})
finder.add_node("confirm", confirm, writes={"findings"})
finder.add_edge(START, "read").add_edge("read", "confirm")

reviewer = GraphARC(Review, name="reviewer", strict=True, budget=Budget(max_tokens=1_000))
reviewer.add_subgraph("find", finder.compile(), writes={"findings"}, input=lambda file: {"file": file})
reviewer.add_fanout_edge(START, lambda review: [("find", file) for file in review.files])


def main(folder: Path) -> None:
    database = folder / "threads.db"
    with open_saver(database) as saver:
        try:
            reviewer.compile(saver).invoke({"files": list(REPLIES)}, thread_id="review-1")
        except ConnectionError as error:
            print(f"crashed: {error}")

    # The database is all that a new process would need.
    with open_saver(database) as saver:
        result = reviewer.compile(saver).invoke(None, thread_id="review-1")

    print(*result["findings"], sep="\n")
    print(f"model calls: {sum(model.call_count for model in models.values())}")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
