"""Where the report puts nodes and edges."""

import random
from itertools import combinations, pairwise

import pytest

from grapharc.observe.report._layout import draw

SIZE = (100, 40)


@pytest.mark.parametrize("seed", range(20))
def test_nodes_never_overlap_whatever_the_edges(seed):
    rng = random.Random(seed)
    sizes = [(rng.randint(50, 260), 40) for _ in range(40)]
    links = [(rng.randrange(40), rng.randrange(40)) for _ in range(seed * 6)]
    drawing = draw(sizes, links)
    boxes = [(x, y, x + width) for (x, y), (width, _) in zip(drawing.corners, sizes, strict=True)]
    assert all(left >= 0 and right <= drawing.width for left, _, right in boxes)
    assert all(a[2] < b[0] or b[2] < a[0] or abs(a[1] - b[1]) > 40 for a, b in combinations(boxes, 2))
    assert len(drawing.paths) == len(links)


def test_a_loop_leaves_its_chain_straight():
    xs, ys = zip(*draw([SIZE] * 4, [(0, 1), (1, 2), (2, 3), (3, 1)]).corners, strict=True)
    assert max(xs) - min(xs) < 1
    assert all(upper < lower for upper, lower in pairwise(ys))


def test_a_crossing_is_untangled():
    xs = [x for x, _ in draw([SIZE] * 4, [(0, 3), (1, 2)]).corners]
    assert (xs[0] < xs[1]) == (xs[3] < xs[2])


def test_the_drawing_grows_with_the_edges_and_not_with_their_length():
    links = [*pairwise(range(1000)), *((node, 999) for node in range(998))]
    assert sum(map(len, draw([SIZE] * 1000, links).paths)) < 100 * len(links)
