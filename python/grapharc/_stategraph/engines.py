"""A compiled `StateGraph` in the form that each engine runs, and the choice between them."""

from copy import copy
from functools import cached_property
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph

from grapharc._engines.base import Engine, RunOptions
from grapharc._engines.choice import EngineChoice
from grapharc._engines.compiled_spec import CompiledSpec, Inner
from grapharc._engines.direct import DirectEngine, ExecutionPlan, InheritedConfig, Nesting, StoredThread
from grapharc._engines.langgraph import Thread
from grapharc._execution.enclosure import stand_in
from grapharc._langgraph import keys
from grapharc._langgraph.checkpoints import admitting_synonyms
from grapharc._langgraph.config import inherited_context
from grapharc._langgraph.pregel import saver_of
from grapharc._langgraph.tasks import with_subgraph_number
from grapharc._limits.budget import BudgetMeter
from grapharc._stategraph.fallback import FallbackEngine, with_contract
from grapharc._stategraph.translation import Translation
from grapharc._waits import Waits

# Those of a task that a direct subgraph gets anew.
_OF_THE_PARENT = (keys.RESUMING, keys.RESUME_MAP, keys.REPLAY_STATE, keys.CHECKPOINTER, keys.STREAM)


class Forms:
    """What the copies of a graph share, such as those that `with_config` makes."""

    def __init__(self, graph: Inner, translation: Translation) -> None:
        self.translation = translation
        self._graph = graph

    @cached_property
    def plan(self) -> ExecutionPlan:
        return ExecutionPlan(self.translation.spec)

    @cached_property
    def nodes(self) -> dict[str, Any]:
        return with_contract(self._graph, self.translation.spec)


class AdoptedSpec(CompiledSpec):
    """Hosts assign a saver or a store to a compiled graph, so each run reads them anew."""

    def __init__(self, graph: Inner, forms: Forms) -> None:
        self.graph = graph
        self.forms = forms
        self.spec = forms.translation.spec
        self.options = {}
        self._plan: ExecutionPlan | None = None

    @property
    def plan(self) -> ExecutionPlan:
        plan, graph = self._plan, self.graph
        if plan is None or plan.cache is not graph.cache or plan.name != graph.get_name():
            plan = self._plan = copy(self.forms.plan)
            plan.name, plan.cache = graph.get_name(), graph.cache
        return plan

    @property  # type: ignore[misc]
    def inner(self) -> Inner:
        inner: Inner = CompiledStateGraph.__new__(CompiledStateGraph)
        vars(inner).update(vars(self.graph), nodes=self.forms.nodes, config=None)
        return inner

    def is_changed_by_hand(self) -> bool:
        return False

    @property
    def checkpointer(self) -> Any:
        return self.graph.checkpointer

    def saver_for(self, thread_id: str) -> Any:
        return stand_in(self, thread_id) or admitting_synonyms(saver_of(self.graph))


class AdoptedChoice(EngineChoice):
    """The config of a call is resolved already, and keeps all that the caller has put in it."""

    _graph: AdoptedSpec

    def _config_of(self, options: RunOptions) -> RunnableConfig | None:
        return options.config

    def _inherited(self, config: Any, nesting: Nesting, thread_id: str) -> InheritedConfig:
        configurable = config["configurable"]
        runtime = configurable.get(keys.RUNTIME)
        store = self._graph.graph.store if runtime is None else runtime.store
        return InheritedConfig(config, store, nesting, configurable.get("thread_id"), is_resolved=True)

    def _with_compiled_pauses(self, options: RunOptions) -> RunOptions:
        graph = self._graph.graph
        if not (graph.interrupt_before_nodes or graph.interrupt_after_nodes):
            return options
        return options._replace(
            interrupt_before=options.interrupt_before or graph.interrupt_before_nodes,
            interrupt_after=options.interrupt_after or graph.interrupt_after_nodes,
        )

    def _obstacle_in(self, options: RunOptions, inherited: InheritedConfig) -> str | None:
        found = self._graph.forms.translation.obstacle or options.obstacle
        return found or super()._obstacle_in(options, inherited)

    def _obstacle_in_thread(self, thread: StoredThread, options: RunOptions) -> str | None:
        if options.needs_checkpoint and thread.saved is None and thread.failure is None:
            return "a Command is the input of a new thread"
        return super()._obstacle_in_thread(thread, options)

    def _on_langgraph(
        self, config: Any, options: RunOptions, reason: str, thread_id: str, thread: Thread | None
    ) -> Engine:
        if thread is not None and config["configurable"].get("checkpoint_ns"):
            # It names a checkpoint of a subgraph, which LangGraph finds by itself.
            thread = thread._replace(is_new=True)
        graph, options = self._graph, _with_own_context(options)
        return FallbackEngine(graph.inner, graph.spec, config, options, reason, thread=thread)

    def for_nested_call(self, options: RunOptions, meter: BudgetMeter) -> Waits[Engine]:
        """For a call with the config of a task, which makes the run a subgraph of that."""
        config: Any = options.config
        graph, task, options = self._graph, config["configurable"], self._with_compiled_pauses(options)
        if self._requested() == "langgraph":
            obstacle: str | None = "that engine was asked for"
        elif keys.TASK_ID not in task:
            obstacle = "its config lends it a saver"
        elif task.get(keys.DIRECT_TASK) != (task[keys.TASK_ID], task.get("checkpoint_ns")):
            obstacle = "its parent runs on LangGraph"
        else:
            number = task[keys.SCRATCHPAD].subgraph_counter()
            nesting = Nesting.under(task, number, remembers=graph.checkpointer is True)
            nesting = nesting._replace(durability=options.durability or nesting.durability)
            own = {key: value for key, value in task.items() if key not in _OF_THE_PARENT}
            inherited = self._inherited(config | {"configurable": own}, nesting, "")
            thread, obstacle = yield from self._nested_thread(task, inherited, options, meter)
            if not obstacle:
                return DirectEngine(graph.plan, inherited, options, thread)
            numbered = with_subgraph_number(nesting.scratchpad, number)
            config = config | {"configurable": task | {keys.SCRATCHPAD: numbered}}
        options = _with_own_context(options)
        return FallbackEngine(graph.inner, graph.spec, config, options, str(obstacle), nested=True)


def _with_own_context(options: RunOptions) -> RunOptions:
    """LangGraph finds an inherited one by itself, and only then leaves it as it is."""
    return options._replace(context=None) if options.context is inherited_context(options.config) else options
