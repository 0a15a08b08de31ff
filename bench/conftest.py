from contextlib import ExitStack
from functools import cache

import pytest

from bench import worker
from bench.plan import SPEED_ROWS
from bench.report import OUTPUT, files, table
from bench.results import Result
from grapharc.bench.names import BASELINE, DIRECT
from tests.support.postgres import running_server

RESULTS = pytest.StashKey[list[Result]]()


def pytest_addoption(parser):
    parser.addoption("--baseline", required=True, help="a Python that has grapharc 0.1.7")


@pytest.fixture(scope="session")
def baseline_python(request):
    return request.config.getoption("baseline")


@pytest.fixture(scope="session")
def contender(baseline_python):
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(worker.start(name, baseline_python)))


@pytest.fixture(scope="session")
def new_database():
    """Gives the URL of an empty one, on a server that syncs as in production and starts on first use."""
    with ExitStack() as stack:
        server = cache(lambda: stack.enter_context(running_server(fsync=True)))
        yield lambda: server().new_database()


@pytest.fixture
def results(request):
    return request.config.stash.setdefault(RESULTS, [])


@pytest.fixture
def progress(request):
    """Prints a dot, since one row can take minutes."""
    plugins = request.config.pluginmanager

    def tick():
        with plugins.getplugin("capturemanager").global_and_fixture_disabled():
            plugins.getplugin("terminalreporter").write(".", flush=True)

    return tick


def describe_setup(config):
    versions = {}
    for label, name in {"ours": DIRECT, "baseline": BASELINE}.items():
        with worker.start(name, config.getoption("baseline")) as process:
            versions[label] = process.ask("versions")
    machine = config.hook.pytest_benchmark_generate_machine_info(config=config)
    return files.Setup(
        cpu=machine["cpu"].get("brand_raw", machine["machine"]),
        cores=machine["cpu"]["count"],
        system=f"{machine['system']} {machine['machine']}",
        python=f"{machine['python_implementation']} {machine['python_version']}",
        versions=versions,
    )


def pytest_terminal_summary(terminalreporter, config):
    if results := config.stash.get(RESULTS, []):
        # The rows that need a fresh process are measured first, as their file sorts first, and shown last.
        results.sort(key=lambda result: (result.unit == "bytes", result.row not in SPEED_ROWS))
        terminalreporter.write(table.for_terminal(results, colour=terminalreporter.hasmarkup))
        files.write(results, describe_setup(config))
        terminalreporter.line(f"The samples, the table and the chart are in {OUTPUT}")
