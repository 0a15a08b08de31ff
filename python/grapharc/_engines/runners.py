"""Puts a node together from its attempt and its policies."""

from grapharc._execution.node import Node, NodeRunner
from grapharc._execution.policies import WithPolicies
from grapharc._graph.nodes import GraphNode
from grapharc._state.schema import StateSchema


def runner_for(node: GraphNode, schema: StateSchema) -> NodeRunner:
    if node.executor is None:
        attempt = Node(node, schema)
    else:
        # Only a program that has an executor pays for importing `multiprocessing` and the picklers.
        from grapharc._remote.node import RemoteNode

        attempt = RemoteNode(node, schema, node.executor)
    return WithPolicies(attempt, node, schema) if node.has_policies else attempt
