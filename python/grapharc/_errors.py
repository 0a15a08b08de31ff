"""The runtime's exceptions.

GraphARCError
├── AsyncNodeError
├── BudgetExceeded
│   └── NodeDeadlineExceeded
├── CheckpointCollisionError
├── GraphCycleError
├── GraphRoutingError
├── MissingRunContextError
├── RemoteNodeError
├── StateTypeError
├── StoreError
│   ├── StoredClassError
│   ├── StoreUnavailableError
│   └── UnstorableValueError
├── ThreadBusyError
│   ├── StaleResumeError
│   └── ThreadLostError
├── ThreadVersionError
├── UnknownCheckpointError
└── WritePermissionError
"""

from collections.abc import Iterable

from grapharc._names import public_module

_MAX_QUOTED_CHARS = 120
# The attribute in which an error that quotes a secret carries the text to show for it.
TRACED_TEXT = "_grapharc_traced_text"


@public_module("grapharc")
class GraphARCError(Exception):
    """The base of this package's exceptions. A node's own, LangGraph's and pydantic's pass unchanged."""


@public_module("grapharc.runtime.graph")
class WritePermissionError(GraphARCError):
    """An update names a field that the schema lacks or its writer did not declare."""


@public_module("grapharc.runtime.graph")
class StateTypeError(GraphARCError):
    """A value does not fit its field or its worker, or cannot be copied for a node."""


@public_module("grapharc.runtime.graph")
class GraphCycleError(GraphARCError):
    """A graph built with `dag=True` has a cycle, or an edge that could make one."""


@public_module("grapharc.runtime.graph")
class GraphRoutingError(GraphARCError):
    """A mapping, a router, a `goto` or a `Send` points at something that is no destination."""


@public_module("grapharc.runtime")
class RemoteNodeError(GraphARCError):
    """A node's body, input or result cannot reach or leave its executor, or the body needs the run itself."""


@public_module("grapharc.runtime.graph")
class AsyncNodeError(GraphARCError):
    """A graph with async nodes or routers was run through `invoke` or `stream`."""


@public_module("grapharc.runtime.graph")
class MissingRunContextError(GraphARCError):
    """A node was reached through `inner`, where no budget or trace would apply."""


@public_module("grapharc.runtime.budget")
class BudgetExceeded(GraphARCError):
    """A limit of the run's budget was reached."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@public_module("grapharc.runtime.budget")
class NodeDeadlineExceeded(BudgetExceeded):
    """`max_seconds` ran out while a node or a router was running."""

    UNATTRIBUTED = "max_seconds reached while a node was running"

    def __init__(self, reason: str = UNATTRIBUTED) -> None:
        super().__init__(reason)


@public_module("grapharc")
class CheckpointCollisionError(GraphARCError):
    """A LangGraph graph that a node called would have used that run's checkpoints. It has run nothing.

    It is raised for a child that has the parent's saver and thread id, and no namespace. One that is given no
    config, the node's own config unchanged, or another `thread_id` is not refused. The check is a callback
    handler that the child inherits, so it has these limits:

    - It misses a child that is called on a thread without the node's context, and is not handed the node's
      config either.
    - A second stock saver on the parent's database is recognised by its connection, or once it can read a
      checkpoint of the parent's. Two async stock savers with a connection each are not compared.
    - Other handlers may be told of the refused child's start, and of no end.
    """


@public_module("grapharc")
class UnknownCheckpointError(GraphARCError, ValueError):
    """A `checkpoint_id` names no checkpoint of the thread."""


@public_module("grapharc")
class ThreadBusyError(GraphARCError):
    """Another run has the thread, and this call was not to wait, or has waited as long as it may.

    - A run that a node starts takes no lock, unless that call passes `on_busy=` itself. Nor does plain
      LangGraph.
    - A sync call raises this where waiting would block the event loop that the other run is on.
    - `update_state` waits like a run, but goes on at once from within the run and between two chunks. The run
      may then overwrite the edit. The same holds, with a logged warning, on a thread that a node might have
      started, which is any but the main thread and the run's own, unless it is passed `on_busy=` itself.
    - Each call that waits for a thread costs more than the one before it, so 1,000 at once take about two
      seconds of processor time.
    """


@public_module("grapharc")
class StaleResumeError(ThreadBusyError):
    """A resume had to wait, and its question was answered meanwhile. It has run and stored nothing."""


@public_module("grapharc")
class ThreadLostError(ThreadBusyError):
    """A run was stopped because a later call took its thread, or its lease ran out.

    Under `on_busy="cancel"`, the older run's async nodes are cancelled, and its running sync nodes are waited
    for. A run in another process finds out within a second. A node that was stopped may have acted already,
    and runs again on a resume. A resume replaces the answer of the run that it stops, unless that run is in
    the same process and has the same answer, in which case it waits.

    A stream that has been taken over stores nothing more. It raises this if it is read again, unless it had
    only its one question left.
    """


@public_module("grapharc")
class ThreadVersionError(GraphARCError):
    """A thread is from a newer version of the graph, or waits at a node that the graph no longer has."""


@public_module("grapharc.checkpoint")
class StoreError(GraphARCError):
    """The saver's database is someone else's, of a newer format, damaged or closed."""


@public_module("grapharc.checkpoint")
class StoreUnavailableError(StoreError):
    """The saver's database is locked, full or out of reach. What was committed before is safe."""


@public_module("grapharc.checkpoint")
class StoredClassError(StoreError):
    """A stored value's class is gone, is not allowed, or no longer fits the value."""


@public_module("grapharc.checkpoint")
class UnstorableValueError(StoreError, TypeError):
    """A value would not come back as it is. The message has the path to it."""


def unknown_checkpoint(thread_id: object, checkpoint_id: object) -> UnknownCheckpointError:
    return UnknownCheckpointError(
        f"thread {quote(thread_id)} has no checkpoint {quote(checkpoint_id)}; see get_state_history()"
    )


CONTRACT_ERRORS = (WritePermissionError, StateTypeError, GraphRoutingError, RemoteNodeError)


def describe(error: BaseException) -> str:
    """An error as the trace gives it. The contract's own messages need no class name."""
    return str(error) if isinstance(error, CONTRACT_ERRORS) else safe_repr(error)


def stop_iteration_in(node: str, cause: StopIteration) -> RuntimeError:
    """What takes its place, since no future or generator can carry a `StopIteration`."""
    error = RuntimeError(f"node {node!r} raised StopIteration")
    error.__cause__ = cause
    return error


def safe_repr(value: object) -> str:
    """`repr` without secrets, for an error path on which a second failure would hide the first."""
    # It imports pydantic, which `import grapharc` does not.
    from grapharc._redaction.masking import masked

    try:
        noted = vars(value).get(TRACED_TEXT) if isinstance(value, BaseException) else None
        return noted or repr(masked(value))
    except Exception:
        return f"<unprintable {type(value).__name__}>"


def quote(value: object) -> str:
    text = safe_repr(value)
    return text if len(text) <= _MAX_QUOTED_CHARS else text[:_MAX_QUOTED_CHARS] + "…"


def listing(keys: Iterable[object]) -> str:
    """A sorted list of keys, which need not all be strings."""
    ordered = sorted(keys, key=lambda key: (False, key) if isinstance(key, str) else (True, quote(key)))
    return f"[{', '.join(map(quote, ordered))}]"


def type_name(annotation: object) -> str:
    return annotation.__name__ if isinstance(annotation, type) else str(annotation).replace("typing.", "")


def mismatch(expected: object, value: object, *, is_secret: bool) -> str:
    shown = "not shown, as it may hold a secret" if is_secret else quote(value)
    return f"expected {type_name(expected)}, got {type(value).__name__} ({shown})"
