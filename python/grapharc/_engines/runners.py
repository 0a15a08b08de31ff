"""Puts a node together from its attempt and its policies."""

from grapharc._execution.attempt import OneAttempt
from grapharc._execution.node import Node, NodeRunner
from grapharc._execution.policies import WithPolicies
from grapharc._graph.nodes import GraphNode
from grapharc._state.schema import StateSchema


def runner_for(node: GraphNode, schema: StateSchema, *, holds_writes: bool = False) -> NodeRunner:
    """An engine that would store what a failed task has pushed asks for a runner that `holds_writes`."""
    if node.executor is None:
        attempt = (node.runner_class or Node)(node, schema)
    else:
        # Only a program that has an executor pays for importing `multiprocessing` and the picklers.
        from grapharc._remote.node import RemoteNode

        attempt = RemoteNode(node, schema, node.executor)
    if node.has_policies:
        return WithPolicies(attempt, node, schema)
    return OneAttempt(attempt, node, schema) if holds_writes or node.timeout is not None else attempt
