from contextlib import ExitStack

import pytest

from grapharc.checkpoint import open_saver


@pytest.fixture
def path(tmp_path):
    return tmp_path / "threads.db"


@pytest.fixture(params=["sqlite", "postgres"])
def target(request, path):
    return path if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def opened():
    """Opens one more saver, which shares nothing with the others but its database."""
    with ExitStack() as stack:
        yield lambda target, **options: stack.enter_context(open_saver(target, **options))
