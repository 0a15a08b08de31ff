"""What differs between the two databases."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

_T = TypeVar("_T")

Row = tuple[Any, ...]
# A write that is not synced may be lost with the power, unless a synced one follows it.
Mode = Literal["read", "write", "write unsynced"]


class Transaction(ABC):
    """A statement has `?` for each parameter, and may have these: `{now}`, `{key}` and `{bytes}`."""

    # Whether a write has the whole database to itself, and so need not lock any row.
    is_alone = False

    @abstractmethod
    def execute(self, sql: str, *parameters: Any) -> list[Row]: ...

    @abstractmethod
    def execute_over(self, sql: str, rows: Sequence[Row], *parameters: Any) -> list[Row]:
        """`{rows}` is a table of `rows`, with `column1` and so on. It must come after any `?`."""

    def select_over(self, sql: str, rows: Sequence[Row], width: int) -> list[Row]:
        """`execute_over` for a query with `width` columns and no large values, in any order."""
        return self.execute_over(sql, rows)

    @abstractmethod
    def table_names(self) -> set[str]:
        """Those that tell whose database this is. Until the end, no other process creates ours."""


class Database(ABC):
    # For messages. It has no password.
    name: str
    # Tells apart copies of one store.
    location: str = ""
    # Whether an unsynced commit can be lost only along with this process. A server can lose one by itself.
    is_embedded = False

    @abstractmethod
    def transact(self, mode: Mode, work: Callable[[Transaction], _T]) -> _T:
        """A read sees one state throughout. Any failure of the database is a `StoreError`.

        It is no context manager, since Ctrl-C can keep the `__exit__` of one from running.
        """

    @abstractmethod
    def close(self) -> None: ...

    def is_held_here(self) -> bool:
        """Whether this thread is in a transaction that any other would have to wait for."""
        return False

    def prepare(self) -> None:  # noqa: B027
        """Called once the database is known to be ours or empty."""

    def release_space(self) -> None:  # noqa: B027
        """Called after rows were deleted."""

    def before_fork(self) -> None:  # noqa: B027
        pass

    def after_fork(self, *, in_child: bool) -> None:  # noqa: B027
        pass
