"""What counts as progress for an idle timeout, as in LangGraph."""

from collections.abc import Callable
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.runnables import RunnableConfig

from grapharc._langgraph import keys

Refresh = Callable[[], None]


def with_heartbeat(config: RunnableConfig, refresh: Refresh) -> RunnableConfig:
    runtime = config["configurable"][keys.RUNTIME].override(heartbeat=refresh)
    return {**config, "configurable": {**config["configurable"], keys.RUNTIME: runtime}}


def with_progress_reports(config: RunnableConfig, refresh: Refresh) -> RunnableConfig:
    """`config`, under which a write, a custom chunk, a call of a `@task` and any callback call `refresh`."""

    def reporting(fn: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            refresh()
            return fn(*args, **kwargs)

        return call

    configurable = {**config["configurable"]}
    runtime = configurable[keys.RUNTIME]
    configurable[keys.RUNTIME] = runtime.override(stream_writer=reporting(runtime.stream_writer))
    for key in (keys.SEND, keys.CALL):
        configurable[key] = reporting(configurable[key])

    callbacks, handler = config.get("callbacks"), _ProgressHandler(refresh)
    if isinstance(callbacks, BaseCallbackManager):
        callbacks = callbacks.copy()
        callbacks.add_handler(handler)
    else:
        callbacks = [*(callbacks or ()), handler]
    return {**config, "callbacks": callbacks, "configurable": configurable}


class _ProgressHandler(BaseCallbackHandler):
    run_inline = True

    def __init__(self, refresh: Refresh) -> None:
        self._refresh = refresh

    def _report(self, *args: Any, **kwargs: Any) -> None:
        self._refresh()


for _event in dir(BaseCallbackHandler):
    if _event.startswith("on_"):
        setattr(_ProgressHandler, _event, _ProgressHandler._report)
