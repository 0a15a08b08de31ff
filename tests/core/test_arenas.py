"""A large copy has the interpreter's arenas mapped ahead, and leaves its allocator as it was."""

import ctypes

from grapharc._core import deepcopy


def arena_allocator():
    allocator = (ctypes.c_void_p * 3)()
    ctypes.pythonapi["PyObject_GetArenaAllocator"](allocator)
    return list(allocator)


def test_the_allocator_is_put_back():
    before, value = arena_allocator(), [{"items": [number]} for number in range(30_000)]
    assert deepcopy(value) == value
    # This one gives up on the plain way at its very end.
    assert deepcopy([*value, {"items": [iter(())]}])[:-1] == value
    assert arena_allocator() == before
