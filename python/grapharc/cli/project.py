"""A project's registry module: its node kinds, and the optional names that go with them.

`--registry` is `module:attr` or `path.py:attr`. The attribute is a `NodeRegistry`, or a function that returns
one and may take the model and `workspace`. Where a name is missing, that of `grapharc.examples.plan_incident`
is used, unless the list says otherwise.

- `STATE_SCHEMA` is the state class. A `goal` field gets the goal.
- `WRITES` gives the fields that each kind may write. Without it, each body's `writes` does.
- With `CHECK_WRITE_CONFLICTS`, `run` refuses parallel writers of a plain field, where it would only warn.
- `default_edge_policy` is an `EdgePolicy`, or a function that returns one. Without it, only edges into
  `apply_change` are denied.
- `MUTATING_KINDS` mark a plan as `mutating`. Without it, every plan is.
- `scripted_planner_replies` is a function that returns the replies for `--scripted`.
- `build_loop` builds the `GovernedLoop` for `plan` and `go`, and so sets the check of the goal.
"""

import hashlib
import importlib.util
import inspect
import os
import sys
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import BaseModel

from grapharc.cli.output import CommandError
from grapharc.cli.stages import describe
from grapharc.examples import plan_incident
from grapharc.planner.admission import NodeRegistry
from grapharc.planner.proposal import Subgraph

DEFAULT_REGISTRY = "grapharc.examples.plan_incident:build_registry"


@dataclass(frozen=True)
class Project:
    target: str
    module: ModuleType
    registry_or_factory: Any

    @classmethod
    def load(cls, target: str) -> "Project":
        location, _, attribute = target.rpartition(":")
        if not location or not attribute:
            raise _refusal(target, "expected module:attr or path.py:attr")
        is_path = location.endswith(".py") or "/" in location or os.sep in location
        if is_path and not os.path.isfile(location):
            raise _refusal(target, f"no such file: {location}")
        try:
            module = _import_file(Path(location)) if is_path else importlib.import_module(location)
        except (Exception, SystemExit) as error:
            raise _refusal(target, f"cannot import {location}: {describe(error)}") from error
        if not hasattr(module, attribute):
            raise _refusal(target, f"{location} has no attribute {attribute!r}")
        return cls(target, module, getattr(module, attribute))

    def registry(self, model: object = None, workspace: Path | None = None) -> NodeRegistry:
        found = self.registry_or_factory
        parameters = list(inspect.signature(found).parameters.values()) if callable(found) else []
        keywords = {}
        if workspace is not None:
            if not workspace.is_dir():
                raise CommandError(f"--workspace {workspace}: no such directory")
            if not any(each.name == "workspace" or each.kind is each.VAR_KEYWORD for each in parameters):
                raise _refusal(self.target, "it takes no `workspace` argument, so --workspace cannot apply")
            keywords["workspace"] = workspace.resolve()
        if callable(found):
            first = parameters[0] if parameters else None
            takes_model = first and first.kind <= first.VAR_POSITIONAL and first.name != "workspace"
            found = found(model, **keywords) if takes_model else found(**keywords)
        if not isinstance(found, NodeRegistry):
            raise _refusal(self.target, f"expected a NodeRegistry, got {type(found).__name__}")
        return found

    @property
    def state_schema(self) -> type[BaseModel]:
        schema = getattr(self.module, "STATE_SCHEMA", None) or plan_incident.IncidentState
        if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
            raise _refusal(self.target, f"STATE_SCHEMA must be a pydantic model class, got {schema!r}")
        return schema

    @property
    def writes(self) -> Any:
        return getattr(self.module, "WRITES", None)

    @property
    def refuses_write_conflicts(self) -> bool:
        return bool(getattr(self.module, "CHECK_WRITE_CONFLICTS", False))

    def own_or_example(self, name: str) -> Any:
        return getattr(self.module, name, None) or getattr(plan_incident, name)

    def initial_state(self, goal: str) -> BaseModel:
        schema = self.state_schema
        return schema(goal=goal) if "goal" in schema.model_fields else schema()

    def is_mutating(self, proposal: Subgraph | None) -> bool:
        """A project that does not say which kinds change things is assumed to."""
        kinds = getattr(self.module, "MUTATING_KINDS", None)
        if kinds is None:
            return True
        scopes = proposal.scopes() if proposal else ()
        return any(node.kind in kinds for _, _, scope in scopes for node in scope.nodes)


def _refusal(target: str, reason: str) -> CommandError:
    return CommandError(f"--registry {target}: {reason}")


def _import_file(path: Path) -> ModuleType:
    path = path.resolve()
    name = f"_grapharc_registry_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}"
    if name in sys.modules:
        return sys.modules[name]
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    # Pydantic resolves postponed annotations through `sys.modules` while the file runs.
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
