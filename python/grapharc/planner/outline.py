"""A plan as it is put before the person who is to approve it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from grapharc.planner.proposal import Subgraph


def outline(proposal: Subgraph, fingerprint: str) -> dict[str, Any]:
    return {
        "proposal_id": proposal.proposal_id,
        "fingerprint": fingerprint,
        "nodes": [node.name for node in proposal.nodes],
        "kinds": [node.kind for node in proposal.nodes],
        "edges": [[edge.source, edge.target] for edge in proposal.edges],
        "rationale": proposal.rationale,
    }


def node_labels(names: Sequence[object], kinds: Sequence[object]) -> str:
    """Each name, with its kind where that differs. A request need not give the kinds."""
    pairs = zip(names, [*kinds, *names[len(kinds) :]], strict=False)
    return ", ".join(str(name) if name == kind else f"{name} ({kind})" for name, kind in pairs)
