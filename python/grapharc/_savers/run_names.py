"""The name of a run in the metadata of the checkpoints that it writes."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig

from grapharc._savers.proxy import SaverProxy

# LangGraph's own key. It compares it with the `run_id` of a later call, so a caller who sets one keeps it.
_RUN_KEY = "run_id"
_SECOND_KEY = "grapharc_run_id"


def run_stamp(run_id: object, config: RunnableConfig) -> dict[str, str]:
    """What to add to the metadata of a checkpoint that is stored with `config`."""
    is_taken = _RUN_KEY in (config.get("metadata") or ()) or _RUN_KEY in config["configurable"]
    return {_SECOND_KEY if is_taken else _RUN_KEY: str(run_id).encode(errors="replace").decode()}


def run_named_in(metadata: Mapping[str, Any]) -> str | None:
    run_id = metadata.get(_SECOND_KEY) or metadata.get(_RUN_KEY)
    return str(run_id) if run_id else None


class NamingSaver(SaverProxy):
    """Has each checkpoint name a run."""

    def __init__(self, saver: Any, run_id: object) -> None:
        super().__init__(saver)
        self._run_id = run_id

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        named = metadata | run_stamp(self._run_id, config)
        return self.__wrapped__.put(config, checkpoint, named, new_versions)

    async def aput(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        named = metadata | run_stamp(self._run_id, config)
        return await self.__wrapped__.aput(config, checkpoint, named, new_versions)
