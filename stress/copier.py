"""Compares the copier with `copy.deepcopy` on generated graphs: `python -X dev -m stress.copier`."""

import collections
import copy
import gc
import sys
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

from grapharc._core import deepcopy, unshared_items
from stress.copying.anatomy import dissect, editable_parts
from stress.copying.scene import PLAIN, Copy, Maker, Scene
from stress.options import seeded_parser
from tests.support import object_graphs as graphs


class Fault(Exception):
    """The copier did something that `copy.deepcopy` would not."""


def reference(value: Any, spares: list[Any] | None = None, is_private: bool = False) -> Any:
    return copy.deepcopy(value)


def fresh(scene: Scene) -> list[Any]:
    original = scene.graph()[-1]
    return [original, scene.copy(original)]


def after_a_class_edit(scene: Scene) -> list[Any]:
    original = scene.graph()
    spares = [scene.copy(original)]
    scene.edit_a_class()
    return [original, scene.copy(original, spares=scene.choose([spares, None]))]


def from_a_spare(scene: Scene) -> list[Any]:
    original = scene.graph()
    spares = [scene.copy(original) if scene.below(5) else scene.graph()]
    kept, references = _tamper(scene, [original, spares[0]])
    twin = scene.copy(original, spares=spares)
    watched = [part for held in references if (part := held()) is not None]
    if watched and _overlap(watched, editable_parts(twin), but=[original, kept]):
        raise Fault("the copy contains an object to which a weak reference was kept")
    return [original, twin, kept]


def in_private(scene: Scene) -> list[Any]:
    """Hooks stay within their own objects here, and may run in any order."""
    scene.keep_hooks_quiet()
    original = scene.graph() + scene.graph()
    spares = [scene.copy(original, is_private=True) if scene.below(5) else scene.graph()]
    kept, _ = _tamper(scene, [original, spares[0]])
    return [original, scene.copy(original, spares=scene.choose([spares, None]), is_private=True), kept]


def _overlap(parts: list[Any], others: list[Any], but: Any = None) -> set[int]:
    return set(map(id, parts)).intersection(map(id, others)).difference(map(id, editable_parts(but)))


def _tamper(scene: Scene, roots: list[Any]) -> tuple[list[Any], list[weakref.ref[Any]]]:
    """Edits the graphs, and keeps strong and weak references into them."""
    parts = [part for root in roots for part in editable_parts(root)]
    for _ in range(scene.below(3)):
        scene.edit(scene.choose(parts), scene.choose([scene.choose(parts), [], 7]))
    weakly = [scene.choose(parts) for _ in range(scene.below(2))]
    references = [weakref.ref(part) for part in weakly if type(part).__weakrefoffset__]
    return [scene.choose(parts) for _ in range(scene.below(2))], references


def count_unshared(scene: Scene) -> int:
    """Checks that each item that is said to need no copy is out of reach and has no hook."""
    items = scene.graph() + scene.graph()
    kept, references = _tamper(scene, [items[:]])
    verdicts = unshared_items(items)
    for index, item in enumerate(items):
        if verdicts[index]:
            others = [items[:index], items[index + 1 :], kept, [held() for held in references]]
            if _overlap(editable_parts(item), editable_parts(others)):
                raise Fault("an unshared item can be reached from elsewhere")
            if dissect(scene.copy(item))[1] != dissect(item)[1] or scene.log:
                raise Fault("an unshared item is not as good as its copy")
    return sum(verdicts)


_TRIALS: list[Callable[[Scene], list[Any]]] = [
    *[fresh] * 4,
    *[from_a_spare, in_private] * 2,
    after_a_class_edit,
]


def check(seed: int, other_thread: Executor, plain: list[Maker], copier: Copy) -> collections.Counter[str]:
    trial = _TRIALS[seed % len(_TRIALS)]
    outcomes = []
    for contender in copier, reference:
        with Scene(seed, contender, other_thread, plain) as scene:
            result = trial(scene)
            outcomes.append((dissect(result)[1], scene.log))
    if outcomes[0] != outcomes[1]:
        raise Fault(f"{trial.__name__}: {outcomes[0]} instead of {outcomes[1]}")
    figures = collections.Counter({trial.__name__: 1, "hook calls": len(scene.log)})
    figures["failed alike"] = isinstance(result[1], type)
    if seed % 10 == 0:
        with Scene(seed, reference, other_thread, plain) as scene:
            figures["unshared items"] = count_unshared(scene)
    return figures


def run(seed: int, count: int, *, messages: bool = True, copier: Copy = deepcopy) -> collections.Counter[str]:
    """Graph number `n` has the seed `seed + n`, so a fault can be repeated alone."""
    plain = [maker for maker in PLAIN if messages or maker is not graphs.message]
    figures: collections.Counter[str] = collections.Counter()
    with ThreadPoolExecutor(1) as other_thread:
        for done, case in enumerate(range(seed, seed + count), 1):
            try:
                figures.update(check(case, other_thread, plain, copier))
            except Exception as error:
                raise Fault(f"--seed {case} --count 1: {error!r}") from error
            if done % 50_000 == 0:
                print(f"{done:,} graphs", flush=True)
    return figures


def main() -> None:
    parser = seeded_parser(__doc__, 1_000_000, "graphs")
    parser.add_argument("--no-messages", action="store_true", help="do not load LangChain, as for valgrind")
    options = parser.parse_args()
    gc.freeze()
    try:
        figures = run(options.seed, options.count, messages=not options.no_messages)
    except Fault as fault:
        sys.exit(str(fault))
    details = ", ".join(f"{number:,} {name.replace('_', ' ')}" for name, number in sorted(figures.items()))
    print(f"{options.count:,} graphs, no difference ({details}) in {time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
