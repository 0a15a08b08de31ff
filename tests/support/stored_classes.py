"""A thread that holds classes of ours. `python stored_classes.py DATABASE` stores it."""

import sqlite3
import sys
from contextlib import closing

from langgraph.checkpoint.sqlite import SqliteSaver

from grapharc import Budget, GraphARC, GraphARCState
from grapharc.planner import LoopStop, ProposedNode, Subgraph
from grapharc.runtime.graph import START

VALUES = {
    "plan": Subgraph(nodes=[ProposedNode(name="look", kind="gather")], proposal_id="p"),
    "budget": Budget(max_tokens=5),
    "stop": next(iter(LoopStop)),
}


class Planning(GraphARCState):
    plan: Subgraph
    budget: Budget
    stop: LoopStop


def build(saver):
    graph = GraphARC(Planning, name="planning").add_node("wait", lambda state: None, writes=())
    return graph.add_edge(START, "wait").compile(saver)


if __name__ == "__main__":
    with closing(sqlite3.connect(sys.argv[1], check_same_thread=False)) as connection:
        build(SqliteSaver(connection)).invoke(VALUES, thread_id="t")
        connection.executescript("PRAGMA journal_mode = DELETE; PRAGMA page_size = 512; VACUUM")
