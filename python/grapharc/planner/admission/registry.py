"""The kinds of node that a plan may use."""

from collections.abc import Callable, Iterable
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from grapharc._names import public_module
from grapharc.planner.admission.costs import CostEstimate


@public_module("grapharc.planner.admission")
class NodeSpec(BaseModel):
    """One kind. `factory(build)` makes the body of an instance, and `worst_case` is one execution's cost."""

    model_config = ConfigDict(frozen=True)

    name: str
    description: str = ""
    worst_case: CostEstimate = CostEstimate(iterations=1)
    factory: Callable[..., Any] | None = None
    args_schema: type[BaseModel] | None = None


@public_module("grapharc.planner.admission")
class NodeRegistry:
    """An allowlist of kinds, with no wildcard."""

    def __init__(self, specs: Iterable[NodeSpec] = ()) -> None:
        self._specs: dict[str, NodeSpec] = {}
        self._frozen = False
        for spec in specs:
            self.register(spec)

    def register(self, spec: NodeSpec) -> Self:
        """Add a kind. A name that is taken, or a frozen registry, is a `ValueError`."""
        if self._frozen:
            raise ValueError(f"cannot register {spec.name!r}: this registry is frozen")
        if spec.name in self._specs:
            raise ValueError(f"the kind {spec.name!r} is already registered")
        self._specs[spec.name] = spec
        return self

    def freeze(self) -> Self:
        """Refuse further kinds, so that a running node cannot widen what the next round may use."""
        self._frozen = True
        return self

    @property
    def frozen(self) -> bool:
        """Whether `freeze` has been called."""
        return self._frozen

    def get(self, name: str) -> NodeSpec | None:
        """The kind of this name, or `None`."""
        return self._specs.get(name)

    def __contains__(self, name: object) -> bool:
        return name in self._specs

    def names(self) -> list[str]:
        """The names of the kinds, sorted."""
        return sorted(self._specs)

    def catalog(self) -> dict[str, str]:
        """Each kind with its description, as a planner is shown them."""
        return {name: self._specs[name].description for name in self.names()}
