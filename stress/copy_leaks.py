"""Checks that copies, failed ones too, leave nothing behind: `python -m stress.copy_leaks`."""

import gc
import itertools
import random
import resource
import sys
import threading
from dataclasses import dataclass
from typing import Any

from grapharc._core import deepcopy, unshared_items
from stress.copying.anatomy import SCALARS, dissect
from stress.copying.scene import ODD, PLAIN, Copy
from stress.options import seeded_parser
from tests.support import object_graphs as graphs

_GRAPHS = 200
# The interpreter's own caches move by less than this. One leak per round of graphs is far more.
_SPARE_BLOCKS = 200
_SPARE_KIB = 1024


class Refusing:
    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        raise ValueError("not to be copied")


@dataclass
class Growth:
    copies: int
    failures: int
    changed_counts: int
    blocks: int
    peak_kib: int

    @property
    def is_flat(self) -> bool:
        return self.changed_counts == 0 and self.blocks <= _SPARE_BLOCKS and self.peak_kib <= _SPARE_KIB

    def __str__(self) -> str:
        return (
            f"{self.copies:,} copies, of which {self.failures:,} failed: {self.changed_counts} reference "
            f"counts changed, {self.blocks:+} blocks, peak memory {self.peak_kib:+} KiB"
        )


def _originals(seed: int) -> list[Any]:
    """Plain graphs, odd ones, and some of each that fail late in the copy."""
    generator = random.Random(seed)

    def numbers(width: int, count: int) -> list[list[int]]:
        return [generator.choices(range(200), k=width) for _ in range(count)]

    originals = []
    for _ in range(_GRAPHS):
        graph = graphs.build(generator.choice([PLAIN, PLAIN, PLAIN + ODD]), numbers(3, 3), numbers(2, 1))
        ending = generator.choice([None] * 6 + [Refusing(), threading.Lock()])
        originals.append([*graph, {"ending": ending}])
    return originals


def _copy(originals: list[Any], count: int, copier: Copy) -> int:
    """Copies each original afresh, from a spare of its own and from its neighbour's. Counts failures."""
    failures = 0
    spares: list[Any] = []
    turns = itertools.cycle(itertools.product(originals, [spares, spares, None]))
    for original, given in itertools.islice(turns, count):
        try:
            spares[:] = [copier(original, [], spares=given)]
        except (TypeError, ValueError, RecursionError):
            failures += 1
        unshared_items(original if given is None else spares)
    return failures


def _reading(watched: list[Any]) -> tuple[list[int], int, int]:
    # The cache of attribute look-ups keeps up to 4,096 names alive.
    getattr(sys, "_clear_internal_caches" if sys.version_info >= (3, 13) else "_clear_type_cache")()
    gc.collect()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_kib = peak // 1024 if sys.platform == "darwin" else peak
    return [sys.getrefcount(part) for part in watched], sys.getallocatedblocks(), peak_kib


def run(seed: int, count: int, copier: Copy = deepcopy) -> Growth:
    originals = _originals(seed)
    parts = dissect(originals)[0]
    # Built-in classes and constants are also counted by whatever else the process does.
    classes = {type(part) for part in parts if type(part).__module__ != "builtins"} - SCALARS
    watched = [*(part for part in parts if gc.is_tracked(part) or type(part) is dict), *classes]
    _copy(originals, 15 * _GRAPHS, copier)
    counts, blocks, peak = _reading(watched)
    failures = 0
    for done in range(0, count, 100_000):
        if done:
            print(f"{done:,} copies", flush=True)
        failures += _copy(originals, min(100_000, count - done), copier)
    counts_after, blocks_after, peak_after = _reading(watched)
    changed = sum(before != after for before, after in zip(counts, counts_after, strict=True))
    return Growth(count, failures, changed, blocks_after - blocks, peak_after - peak)


def main() -> None:
    options = seeded_parser(__doc__, 1_000_000, "copies").parse_args()
    growth = run(options.seed, options.count)
    if not growth.is_flat:
        sys.exit(f"a leak with --seed {options.seed}: {growth}")
    print(growth)


if __name__ == "__main__":
    main()
