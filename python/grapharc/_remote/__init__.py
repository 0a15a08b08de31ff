"""Node bodies that run on a `concurrent.futures.Executor`, while the contract stays with the run.

The body may be sync, async or a Runnable, and the graph runs under `invoke` as well as `ainvoke`.

- Its input and its result are pickled. A process pool needs importable functions and classes, Dask also takes
  closures, and a thread pool pickles nothing.
- Its `ctx` has the run's identity, and a meter that stands where the run's stood when the task was sent.
  `credit_seconds` reaches the run only when the body ends.
- `get_config()` has the tags, and the scalar entries of `metadata` and `configurable`. The chunks of
  `get_stream_writer()` are delivered when the body ends.
- The run's `context` goes to a Runnable, and to a body with a `runtime` parameter, and must then pickle.
- It has no store and none of the caller's callbacks. `interrupt()`, `@task` and `push_message` raise
  `RemoteNodeError`, and an `idle_timeout` is refused.

Under `ainvoke`, a run hands a standard pool no more calls than it has workers free, but submits all of them
to Dask at once. `invoke` keeps as many out as a Python thread pool has threads. `max_concurrency` replaces
those bounds.

`max_seconds` and `timeout` count from submission, which relies on the machines' clocks agreeing. The run
waits at most 50 ms longer. On its worker the body is interrupted, but a long C call only when it returns, and
so is a blocking call on a thread pool or on Dask. A `Send`'s own `timeout` does not reach the body.

Tokens and cost come back to the meter, also when the body fails. The spend of a body that the run left behind
arrives as a `late` event. It is lost if the worker dies, and on Dask, which drops the result of a cancelled
task.

- A body's exception arrives as the same class, with its traceback, cause and attributes. One that cannot be
  rebuilt is a `RuntimeError` with its text.
- What cannot be pickled or unpickled is a `RemoteNodeError`, which is never retried or handled.
- When a run stops, work that has not started is cancelled, and stays pending in the checkpoint. Ctrl-C in a
  terminal also reaches local workers.
- If a pool's process dies, every call in the pool fails with `WorkerDied`, and the pool is renewed in place.
  Dask reruns a task up to its `allowed-failures`, and then raises `KilledWorker`. `RetryPolicy()` retries
  both.
"""
