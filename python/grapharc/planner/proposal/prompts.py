"""What the planning model is told."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Protocol, runtime_checkable

from langgraph.constants import END, START

DEFAULT_PLANNER_SYSTEM_PROMPT = f"""\
You plan work as a graph of nodes and edges. You only propose: a program checks your plan, and runs it \
if it passes.

Nodes
- Give every node a unique `name`, and a `kind` taken from the catalog below. A kind may be used many times.
- Rules apply to the kind. Giving a refused node another name changes nothing.
- Leave `subgraph` unset.

Edges
- Each end of an edge is the name of one of your nodes, or the literal "{START}" or "{END}". Those two \
cannot be node names.
- At least one edge must leave "{START}", every node must be reachable from it, and the last node should \
lead to "{END}".
- Put independent work on parallel branches. A node with several incoming edges waits for all of them.

If the work is finished, propose no nodes.
Refusals come from code, which cannot be argued with. Change the plan instead."""
"""What the model is told of its job, before the catalog of kinds."""

PROPOSAL_EXAMPLE = json.dumps(
    {
        "nodes": [
            {"name": "prepare", "kind": "a_catalog_kind"},
            {"name": "left", "kind": "another_catalog_kind"},
            {"name": "right", "kind": "another_catalog_kind"},
            {"name": "combine", "kind": "a_third_catalog_kind"},
        ],
        "edges": [
            [START, "prepare"],
            ["prepare", "left"],
            ["prepare", "right"],
            ["left", "combine"],
            ["right", "combine"],
            ["combine", END],
        ],
        "rationale": "left and right do not depend on each other, and combine needs both",
    }
)
"""A plan as JSON, which shows the model the shape."""

TEXT_FORMAT_INSTRUCTIONS = f"""\
Reply with a single JSON object and nothing else. It has the keys "nodes", "edges" (each a \
[source, target] pair) and "rationale". This shows the shape; take your kinds from the catalog:
{PROPOSAL_EXAMPLE}"""
"""What a model without structured output is told of the form of its reply."""


@runtime_checkable
class Disclosing(Protocol):
    """A policy that can tell the model what it denies."""

    def disclosure(self) -> Iterable[str]: ...


def catalog_section(catalog: Mapping[str, str] | Iterable[str] | None) -> str:
    described = catalog if isinstance(catalog, Mapping) else dict.fromkeys(catalog or (), "")
    lines = [f"- {kind}: {described[kind]}" if described[kind] else f"- {kind}" for kind in sorted(described)]
    return "\n".join(["Catalog of node kinds:", *(lines or ["(none listed)"])])


def policy_section(*policies: Disclosing | None) -> str:
    """What the policies deny, or an empty string if they disclose nothing."""
    disclosing = (policy for policy in policies if isinstance(policy, Disclosing))
    lines = dict.fromkeys(f"- {line}" for policy in disclosing for line in policy.disclosure())
    return "\n".join(["A plan that breaks one of these rules is refused:", *lines]) if lines else ""


def correction_request(feedback: str) -> str:
    return f"Your earlier plan was refused.\n\n{feedback}\n\nSend a corrected proposal."


def encodable(text: str) -> str:
    """Escape lone surrogates. One that is quoted back would fail the next request to the model too."""
    return text.encode(errors="backslashreplace").decode()
