import inspect


class Driver:
    """Lets one test cover the sync and the async entry points, and sync and async nodes."""

    def __init__(self, runner):
        self._runner = runner
        self.is_async = runner is not None
        self.prefix = "a" if self.is_async else ""

    def node(self, fn):
        """`fn` as the kind of node that is native to this driver."""
        if not self.is_async:
            return fn

        async def node(*args):
            return fn(*args)

        node.__signature__ = inspect.signature(fn)
        return node

    def finish(self, result):
        """The outcome of a call that is a coroutine under an async driver."""
        return self._runner.run(result) if self.is_async else result

    def state(self, graph, thread_id, **options):
        return self.finish(getattr(graph, f"{self.prefix}get_state")(thread_id, **options))

    def invoke(self, graph, given, **options):
        if self.is_async:
            return self._runner.run(graph.ainvoke(given, **options))
        return graph.invoke(given, **options)

    def stream(self, graph, given, each=None, **options):
        """All chunks. `each` sees every one while the run is still going."""
        chunks = []

        def take(chunk):
            chunks.append(chunk)
            if each:
                each(chunk)

        async def consume():
            async for chunk in graph.astream(given, **options):
                take(chunk)

        if self.is_async:
            self._runner.run(consume())
        else:
            for chunk in graph.stream(given, **options):
                take(chunk)
        return chunks
