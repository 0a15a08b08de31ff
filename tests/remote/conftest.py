import asyncio
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import dask
import pytest
from distributed import Client

from tests.support import remote_bodies
from tests.support.drivers import Driver


@pytest.fixture(params=["sync", "asyncio"])
def driver(request):
    """A second kind of loop would add time here, and nothing else."""
    with asyncio.Runner() as runner:
        yield Driver(runner if request.param == "asyncio" else None)


@pytest.fixture(scope="module")
def _threads():
    with ThreadPoolExecutor(2) as pool:
        yield pool


@pytest.fixture(scope="module")
def process_context():
    method = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
    # A pool that is renewed then starts in no time.
    multiprocessing.set_forkserver_preload([remote_bodies.__name__, "grapharc._remote.pickled_call"])
    return multiprocessing.get_context(method)


@pytest.fixture(scope="module")
def _processes(process_context):
    with ProcessPoolExecutor(2, process_context) as pool:
        yield pool


@pytest.fixture(scope="module")
def _patient_cluster():
    """A cluster otherwise drops a dead worker for good if its restart takes 15 seconds."""
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "10 minutes"}):
        yield


@pytest.fixture(scope="module")
def dask_client(_patient_cluster):
    with Client(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        preload=[remote_bodies.__name__, "grapharc._remote.pickled_call"],
        # Dask would otherwise hide a death by running the task again itself.
        scheduler_kwargs={"allowed_failures": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as client:
        yield client


@pytest.fixture
def _dask(dask_client):
    dask_client.wait_for_workers(2)
    return dask_client.get_executor()


def _ready(request, tmp_path_factory):
    executor = request.getfixturevalue(f"_{request.param}")
    remote_bodies.occupy_two_workers(executor, tmp_path_factory.mktemp("warm-up"))
    return executor


@pytest.fixture(params=["threads", "processes", "dask"])
def executor(request, tmp_path_factory):
    """An executor with two idle workers."""
    return _ready(request, tmp_path_factory)


@pytest.fixture(params=["processes", "dask"])
def far_executor(request, tmp_path_factory):
    return _ready(request, tmp_path_factory)


@pytest.fixture(params=["threads", "processes"])
def pool(request, tmp_path_factory):
    return _ready(request, tmp_path_factory)
