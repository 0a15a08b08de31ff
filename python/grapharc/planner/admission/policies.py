"""Rules over kinds. Denials are tried first, then questions, then permissions, each in rule order."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TypeVar

from pydantic import BaseModel, ConfigDict

from grapharc._decision import Decision
from grapharc._names import public_module

_TIERS = {decision: tier for tier, decision in enumerate(Decision)}


@public_module("grapharc.planner.admission")
class EdgeRule(BaseModel):
    """What to do with an edge between kinds that match `source` and `target`. The planner sees `reason`."""

    model_config = ConfigDict(frozen=True)

    action: Decision
    source: str = "*"
    target: str = "*"
    reason: str = ""

    def _subject(self) -> str:
        source, target = _pattern(self.source), _pattern(self.target)
        if self.source == "*":
            return "all edges" if self.target == "*" else f"edges into {target}"
        return f"edges out of {source}" if self.target == "*" else f"edges from {source} to {target}"


@public_module("grapharc.planner.admission")
class NodeRule(BaseModel):
    """What to do with a node whose kind matches `match`. The planner sees `reason`."""

    model_config = ConfigDict(frozen=True)

    action: Decision
    match: str = "*"
    reason: str = ""

    def _subject(self) -> str:
        return "all node kinds" if self.match == "*" else f"nodes of kind {_pattern(self.match)}"


@public_module("grapharc.planner.admission")
class EdgePolicy(BaseModel):
    """Which kind may lead to which. START and END stand for themselves."""

    model_config = ConfigDict(frozen=True)

    rules: tuple[EdgeRule, ...] = ()
    default: Decision = Decision.DENY

    def rule_for(self, source_kind: str, target_kind: str) -> EdgeRule | None:
        """The rule that decides on this edge, or `None` if none matches."""
        return _deciding(
            rule
            for rule in self.rules
            if fnmatchcase(source_kind, rule.source) and fnmatchcase(target_kind, rule.target)
        )

    def decide(self, source_kind: str, target_kind: str) -> Decision:
        """The action of the deciding rule, or else the default."""
        rule = self.rule_for(source_kind, target_kind)
        return self.default if rule is None else rule.action

    def disclosure(self) -> tuple[str, ...]:
        """A line for each denial, to tell a planner beforehand."""
        return _disclosure(self.rules)


@public_module("grapharc.planner.admission")
class NodePolicy(BaseModel):
    """Which kinds a plan may hold."""

    model_config = ConfigDict(frozen=True)

    rules: tuple[NodeRule, ...] = ()
    default: Decision = Decision.DENY

    def rule_for(self, kind: str) -> NodeRule | None:
        """The rule that decides on this kind, or `None` if none matches."""
        return _deciding(rule for rule in self.rules if fnmatchcase(kind, rule.match))

    def decide(self, kind: str) -> Decision:
        """The action of the deciding rule, or else the default."""
        rule = self.rule_for(kind)
        return self.default if rule is None else rule.action

    def disclosure(self) -> tuple[str, ...]:
        """A line for each denial, to tell a planner beforehand."""
        return _disclosure(self.rules)


_Rule = TypeVar("_Rule", EdgeRule, NodeRule)


def _deciding(matching: Iterable[_Rule]) -> _Rule | None:
    return min(matching, key=lambda rule: _TIERS[rule.action], default=None)


def _pattern(pattern: str) -> str:
    return f"kinds matching {pattern!r}" if any(char in pattern for char in "*?[") else repr(pattern)


def _disclosure(rules: Iterable[EdgeRule | NodeRule]) -> tuple[str, ...]:
    lines = (
        with_reason(f"{rule._subject()} are denied by policy — do not propose them", rule)
        for rule in rules
        if rule.action is Decision.DENY
    )
    return tuple(dict.fromkeys(lines))


def with_reason(text: str, rule: EdgeRule | NodeRule | None) -> str:
    reason = rule.reason.strip() if rule else ""
    return f"{text}: {reason}" if reason else text
