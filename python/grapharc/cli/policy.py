"""Which edge policy a command applies, and where it came from."""

from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from grapharc._decision import Decision
from grapharc.cli.config import Settings
from grapharc.cli.output import CommandError
from grapharc.cli.project import Project
from grapharc.planner.admission import EdgePolicy, EdgeRule

_BUILT_IN = EdgePolicy(
    rules=(EdgeRule(action=Decision.DENY, target="apply_change"), EdgeRule(action=Decision.ALLOW))
)


@dataclass(frozen=True)
class Policy:
    edges: EdgePolicy
    source: str
    description: str

    def data(self) -> dict[str, str]:
        return {"policy": self.description, "policy_source": self.source}

    def __str__(self) -> str:
        return f"{self.description}  [{self.source}]"


def refuse_policy_documents(settings: Settings, arguments: Namespace) -> None:
    """Going on without a document's rules would admit what its author meant to forbid."""
    configured = settings.resolve_path("policy", arguments.policy)
    settings.resolve("tenant", arguments.tenant)
    cached = min(Path(".grapharc").glob("generated-policy*.toml"), default=None)
    if configured is not None:
        ways = {"flag": "drop --policy", "env": "unset GRAPHARC_POLICY"}
        way_out = ways.get(settings.sources["policy"], f"remove `policy` from {settings.path}")
    elif cached is not None:
        way_out = "move the file away"
    else:
        return
    raise CommandError(
        f"cannot enforce {configured or cached}: policy documents are not supported. "
        f"Put its rules in the registry's `default_edge_policy`, then {way_out}"
    )


def policy_of(project: Project) -> Policy:
    declared = getattr(project.module, "default_edge_policy", None)
    if declared is None:
        return Policy(_BUILT_IN, "builtin-default", f"built-in default ({_summary(_BUILT_IN)})")
    edges = declared() if callable(declared) else declared
    if not isinstance(edges, EdgePolicy):
        raise CommandError(
            f"--registry {project.target}: default_edge_policy must give an EdgePolicy, "
            f"got {type(edges).__name__}"
        )
    return Policy(edges, "registry-default", f"{project.target} default ({_summary(edges)})")


def _summary(policy: EdgePolicy) -> str:
    parts: list[str] = []
    otherwise = policy.default
    for action in (Decision.ALLOW, Decision.ASK, Decision.DENY):
        rules = [rule for rule in policy.rules if rule.action == action]
        if any(rule.source == rule.target == "*" for rule in rules):
            # It hides every rule of a lower tier.
            parts, otherwise = [], action
        else:
            parts[:0] = [_rule_summary(rule) for rule in rules]
    return ", ".join([*parts, f"otherwise {otherwise}"])


def _rule_summary(rule: EdgeRule) -> str:
    source = "" if rule.source == "*" else f"{rule.source} "
    return f"{rule.action} {source}-> {rule.target}"
