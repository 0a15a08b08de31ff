"""`difflib`'s alignment of two paths, without its cost for names that repeat."""

from collections.abc import Sequence
from difflib import Match, SequenceMatcher


class PathMatcher(SequenceMatcher[str]):
    """Gives the opcodes of `SequenceMatcher(None, a, b, autojunk=False)`.

    The stock search visits every pair of equal items, which is 10**8 pairs for two fan-outs of
    10,000 workers. A suffix automaton finds the same match in linear time.
    """

    def __init__(self, a: Sequence[str], b: Sequence[str]) -> None:
        super().__init__(None, a, b, autojunk=False)
        self._a, self._b = a, b

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        """The longest common stretch. Of several, the first in `a`, and then the first in `b`."""
        a, b = self._a[alo:ahi], self._b[blo:bhi]
        if a == b:
            return Match(alo, blo, len(a))
        best = Match(alo, blo, 0)
        state, size = _automaton(b), 0
        for end, name in enumerate(a, 1):
            while name not in state.moves and state.suffix is not None:
                state = state.suffix
                size = state.longest
            if name in state.moves:
                state, size = state.moves[name], size + 1
            if size > best.size:
                best = Match(alo + end - size, blo + state.first_end - size, size)
        return best


class _State:
    """The stretches of a sequence that all end at the same places, the first of which is `first_end`."""

    __slots__ = ("first_end", "longest", "moves", "suffix")

    def __init__(
        self, longest: int, first_end: int, suffix: "_State | None", moves: "dict[str, _State]"
    ) -> None:
        self.longest = longest
        self.first_end = first_end
        self.suffix = suffix
        self.moves = moves


def _automaton(names: Sequence[str]) -> _State:
    """The start state of the suffix automaton of `names`, by the standard online construction."""
    start = whole = _State(0, 0, None, {})
    for end, name in enumerate(names, 1):
        state: _State | None = whole
        whole = _State(end, end, start, {})
        while state is not None and name not in state.moves:
            state.moves[name] = whole
            state = state.suffix
        if state is None:
            continue
        target = state.moves[name]
        if target.longest == state.longest + 1:
            whole.suffix = target
            continue
        # The shorter stretches of `target` now end in one more place than its longer ones.
        shorter = _State(state.longest + 1, target.first_end, target.suffix, dict(target.moves))
        target.suffix = whole.suffix = shorter
        while state is not None and state.moves.get(name) is target:
            state.moves[name] = shorter
            state = state.suffix
    return start
