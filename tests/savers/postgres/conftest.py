import asyncio
from contextlib import ExitStack

import pytest

from tests.support.drivers import Driver
from tests.support.postgres_savers import open_saver


@pytest.fixture(params=["sync", "async"])
def driver(request):
    """One driver for each saver."""
    with asyncio.Runner() as runner:
        yield Driver(runner if request.param == "async" else None)


@pytest.fixture
def connect(driver, postgres_url):
    """Opens one more saver on the test's database, or on another."""
    with ExitStack() as stack:
        yield lambda url=postgres_url, **options: stack.enter_context(open_saver(driver, url, **options))
