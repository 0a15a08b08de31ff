"""A layered drawing, top to bottom: break cycles, rank, order each layer, then place and route.

Every pass is linear or a sort, and none recurses, so a graph of thousands of nodes is fine.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import fmean

_GAP = 18
_LAYER_GAP = 34
_MARGIN = 16
_SWEEPS = 3
# An edge takes a slot in each layer it crosses. A longer one runs beside the drawing, to bound the slots.
_LONGEST_THREADED_EDGE = 12
_GUTTER_TRACKS = 8

Point = tuple[float, float]
Link = tuple[int, int]


@dataclass(slots=True)
class Drawing:
    width: float
    height: float
    corners: list[Point]  # each node's top left
    paths: list[str]  # each edge's SVG path


@dataclass(slots=True, eq=False)
class _Slot:
    """A node, or the place where an edge crosses a layer."""

    rank: int
    width: float = 0
    height: float = 0
    x: float = 0
    above: list["_Slot"] = field(default_factory=list)
    below: list["_Slot"] = field(default_factory=list)


def draw(sizes: Sequence[Point], links: Sequence[Link]) -> Drawing:
    """Lay out nodes of the given widths and heights. Cycles are entered from the earliest node."""
    ranks = _ranks(len(sizes), links)
    nodes = [_Slot(rank, *size) for rank, size in zip(ranks, sizes, strict=True)]
    layers: list[list[_Slot]] = [[] for _ in range(max(ranks) + 1)]
    for node in nodes:
        layers[node.rank].append(node)
    threads = [_thread(nodes[source], nodes[target], layers) for source, target in links]
    right = _place(layers)

    heights = [max(slot.height for slot in layer) for layer in layers]
    tops = list(accumulate((height + _LAYER_GAP for height in heights), initial=float(_MARGIN)))
    paths, width = [], right
    for (source, target), thread in zip(links, threads, strict=True):
        if thread:
            paths.append(_threaded_path(thread, tops, upward=ranks[source] > ranks[target]))
        elif source == target:
            paths.append(_self_loop(nodes[source], tops))
            width = max(width, right + _GAP)
        else:
            track = right + _GAP + 6 * (target % _GUTTER_TRACKS)
            paths.append(_gutter_path(nodes[source], nodes[target], tops, track))
            width = max(width, track)
    corners = [(node.x - node.width / 2, tops[node.rank]) for node in nodes]
    return Drawing(width + _MARGIN, tops[-1] - _LAYER_GAP + _MARGIN, corners, paths)


def _ranks(count: int, links: Sequence[Link]) -> list[int]:
    """Longest-path layers. In reverse postorder, only the edges that close a cycle point backwards."""
    successors: list[list[int]] = [[] for _ in range(count)]
    for source, target in links:
        successors[source].append(target)
    seen: set[int] = set()
    postorder: list[int] = []
    stack = [(-1, iter(range(count)))]
    while stack:
        ahead = next((node for node in stack[-1][1] if node not in seen), None)
        if ahead is None:
            postorder.append(stack.pop()[0])
        else:
            seen.add(ahead)
            stack.append((ahead, iter(successors[ahead])))
    postorder.pop()

    ranks = [0] * count
    ranked: set[int] = set()
    for node in reversed(postorder):
        ranked.add(node)
        for ahead in successors[node]:
            if ahead not in ranked:
                ranks[ahead] = max(ranks[ahead], ranks[node] + 1)
    return ranks


def _thread(source: _Slot, target: _Slot, layers: list[list[_Slot]]) -> list[_Slot]:
    """The slots that an edge passes from top to bottom, or none if it runs outside the layers."""
    top, bottom = sorted((source, target), key=lambda slot: slot.rank)
    if not 0 < bottom.rank - top.rank <= _LONGEST_THREADED_EDGE:
        return []
    crossings = [_Slot(rank) for rank in range(top.rank + 1, bottom.rank)]
    for slot in crossings:
        layers[slot.rank].append(slot)
    thread = [top, *crossings, bottom]
    # A loop does not pull on its nodes, so that the forward path stays straight.
    for upper, lower in pairwise(thread):
        if source is top or not lower.width:
            lower.above.append(upper)
        if source is top or not upper.width:
            upper.below.append(lower)
    return thread


def _place(layers: list[list[_Slot]]) -> float:
    """Sweep down and up, moving slots towards their neighbours. Returns the right edge."""
    for sweep in range(2 * _SWEEPS + 1):
        upward = sweep % 2
        for layer in reversed(layers) if upward else layers:
            wanted = {}
            for slot in layer:
                neighbours = slot.below if upward else slot.above
                if slot.width:
                    neighbours = [other for other in neighbours if other.width] or neighbours
                wanted[slot] = fmean([other.x for other in neighbours]) if neighbours else slot.x
            layer.sort(key=lambda slot: round(wanted[slot]))
            _spread(layer, wanted)

    slots = [slot for layer in layers for slot in layer]
    shift = _MARGIN - min(slot.x - slot.width / 2 for slot in slots)
    for slot in slots:
        slot.x += shift
    return max(slot.x + slot.width / 2 for slot in slots)


def _spread(layer: list[_Slot], wanted: dict[_Slot, float]) -> None:
    """The closest positions that keep order and gaps, by pooling adjacent violators."""
    offsets = list(accumulate(((a.width + b.width) / 2 + _GAP for a, b in pairwise(layer)), initial=0.0))
    pools: list[tuple[float, float, int]] = []
    for slot, offset in zip(layer, offsets, strict=True):
        weight = 1 if slot.width else 0.001  # edges give way to nodes
        total, size = (wanted[slot] - offset) * weight, 1
        while pools and pools[-1][0] / pools[-1][1] > total / weight:
            earlier = pools.pop()
            total, weight, size = total + earlier[0], weight + earlier[1], size + earlier[2]
        pools.append((total, weight, size))
    origins = (total / weight for total, weight, size in pools for _ in range(size))
    for slot, offset, origin in zip(layer, offsets, origins, strict=True):
        slot.x = origin + offset


def _threaded_path(thread: list[_Slot], tops: list[float], *, upward: bool) -> str:
    def port(node: _Slot, towards: _Slot) -> float:
        # A loop attaches off centre, clear of the forward edges.
        return node.x + upward * node.width * (0.36 if towards.x > node.x - 1 else -0.36)

    first, *crossings, last = thread
    x = port(first, thread[1])
    points = [(x, tops[first.rank] + first.height), (x, tops[first.rank + 1] - _LAYER_GAP)]
    for slot in crossings:
        points += [(slot.x, tops[slot.rank]), (slot.x, tops[slot.rank + 1] - _LAYER_GAP)]
    points.append((port(last, thread[-2]), tops[last.rank]))
    points = list(dict.fromkeys(reversed(points) if upward else points))

    path = [f"M{points[0][0]:.0f} {points[0][1]:.0f}"]
    for (x0, y0), (x1, y1) in pairwise(points):
        # The curve ends early, so that an arrowhead sits on a straight piece.
        end = y1 + (y0 - y1) * 0.2
        middle = (y0 + end) / 2
        path.append(f"C{x0:.0f} {middle:.0f} {x1:.0f} {middle:.0f} {x1:.0f} {end:.0f}V{y1:.0f}")
    return "".join(path)


def _self_loop(node: _Slot, tops: list[float]) -> str:
    return f"M{node.x + node.width / 2:.0f} {tops[node.rank] + node.height / 2 + 10:.0f}c22 6 22-26 0-20"


def _gutter_path(source: _Slot, target: _Slot, tops: list[float], track: float) -> str:
    leave = tops[source.rank + 1] - _LAYER_GAP * 0.7
    arrive = tops[target.rank] - _LAYER_GAP * 0.45
    return (
        f"M{source.x + source.width / 4:.0f} {tops[source.rank] + source.height:.0f}V{leave:.0f}"
        f"H{track:.0f}V{arrive:.0f}H{target.x + target.width / 4:.0f}V{tops[target.rank]:.0f}"
    )
