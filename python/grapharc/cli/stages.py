"""The two stages of a command that runs a project's code, and what a failure means in each."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from grapharc.cli.output import CommandError


@contextmanager
def setting_up(failure: str, /, **data: Any) -> Iterator[None]:
    """Nothing has run yet, so the exit code is 2. `failure` introduces an unexpected error."""
    try:
        yield
    except CommandError as error:
        error.data = data | error.data
        raise
    except (Exception, SystemExit) as error:
        raise CommandError(f"{failure}: {describe(error)}", **data) from error


@contextmanager
def executing(**data: Any) -> Iterator[None]:
    """The run has begun, so the exit code is 1."""
    try:
        yield
    except (Exception, SystemExit) as error:
        failure = CommandError(f"the run failed: {describe(error)}", exit_code=1, **data)
        failure.notes.append(f"trace: {data['trace']}")
        raise failure from error


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
