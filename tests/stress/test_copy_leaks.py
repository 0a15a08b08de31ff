from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from grapharc._core import deepcopy
from stress import copy_leaks


def test_copies_leave_nothing_behind():
    # In a process of its own, where no other test's garbage refers to the classes that are watched.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        growth = pool.submit(copy_leaks.run, seed=0, count=12_000).result()
    assert growth.failures > 1000
    assert growth.is_flat, growth


def test_a_copier_that_keeps_its_failures_is_caught():
    kept = []

    def leaking(value, path, spares):
        try:
            return deepcopy(value, path, spares=spares)
        except ValueError:
            kept.append(value)
            raise

    assert not copy_leaks.run(seed=0, count=600, copier=leaking).is_flat
