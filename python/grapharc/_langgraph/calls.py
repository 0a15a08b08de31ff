"""What LangGraph makes of the config that a graph is called with."""

from typing import Any, NamedTuple, cast

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import CONFIG_KEYS

from grapharc._langgraph import keys
from grapharc._langgraph.config import SubgraphConfig, inherited_config


class Call(NamedTuple):
    config: RunnableConfig

    @property
    def is_subgraph(self) -> bool:
        return isinstance(self.config, SubgraphConfig)

    @property
    def thread_id(self) -> str | None:
        thread_id = self.config["configurable"].get("thread_id")
        return None if thread_id is None else str(thread_id)

    @property
    def checkpoint_id(self) -> str | None:
        return self.config["configurable"].get("checkpoint_id") or None


def call_of(bound: RunnableConfig | None, given: RunnableConfig | None, *, inherits: bool = True) -> Call:
    """`bound` is the graph's own. A run also `inherits` from the runnable that it is called in."""
    from langgraph._internal._config import merge_configs

    merged: dict[str, Any] = dict(merge_configs(bound, given))
    config = {key: merged.pop(key) for key in CONFIG_KEYS if key in merged}
    configurable = config["configurable"] | merged
    if inherits:
        configurable = inherited_config({"configurable": configurable})["configurable"]
    config["configurable"] = configurable
    is_subgraph = inherits and keys.TASK_ID in configurable
    return Call(cast(RunnableConfig, SubgraphConfig(config) if is_subgraph else config))


def lent_attributes(call: Call) -> dict[str, Any]:
    """The saver and the store that a host lends in the config, in place of the graph's own."""
    configurable, lent = call.config["configurable"], {}
    if keys.TASK_ID in configurable or configurable.get("checkpoint_ns"):
        # LangGraph itself takes those of a subgraph from there.
        return {}
    if keys.CHECKPOINTER in configurable:
        lent["checkpointer"] = configurable[keys.CHECKPOINTER]
    if (store := getattr(configurable.get(keys.RUNTIME), "store", None)) is not None:
        lent["store"] = store
    return lent
