"""The graph's cache as LangGraph sees it."""

from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.cache.base import BaseCache, FullKey, Namespace

from grapharc._engines.langgraph.strict_channels import current_run
from grapharc._execution.caching import detach_writes, record_hit
from grapharc._graph.nodes import GraphNode
from grapharc._langgraph.cache import node_in, node_namespace

Entries = Mapping[FullKey, tuple[Any, int | None]]


class NodeCache(BaseCache[Any]):
    """LangGraph would name a namespace after our wrapper, and on a hit it calls nothing else of ours."""

    def __init__(self, cache: BaseCache[Any], nodes: Mapping[str, GraphNode]) -> None:
        super().__init__(serde=cache.serde)
        self._cache = cache
        self._nodes = nodes

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        asked = {self._key(key): key for key in keys}
        return self._hits(asked, self._cache.get(tuple(asked)))

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, Any]:
        asked = {self._key(key): key for key in keys}
        return self._hits(asked, await self._cache.aget(tuple(asked)))

    def set(self, pairs: Entries) -> None:
        self._cache.set(self._entries(pairs))

    async def aset(self, pairs: Entries) -> None:
        await self._cache.aset(self._entries(pairs))

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        self._cache.clear(namespaces and list(map(self._namespace, namespaces)))

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        await self._cache.aclear(namespaces and list(map(self._namespace, namespaces)))

    def _namespace(self, namespace: Namespace) -> Namespace:
        if (name := node_in(namespace)) is None or name not in self._nodes:
            return namespace
        return node_namespace(self._nodes[name].cache_name, name)

    def _key(self, key: FullKey) -> FullKey:
        return self._namespace(key[0]), key[1]

    def _entries(self, pairs: Entries) -> Entries:
        return {self._key(key): (detach_writes(writes), ttl) for key, (writes, ttl) in pairs.items()}

    def _hits(self, asked: Mapping[FullKey, FullKey], found: Mapping[FullKey, Any]) -> dict[FullKey, Any]:
        hits = {asked[key]: detach_writes(writes) for key, writes in found.items()}
        if (state := current_run.get()) is not None:
            for (namespace, _), writes in hits.items():
                if (name := node_in(namespace)) is not None:
                    record_hit(state.run, self._nodes[name], writes)
        return hits
