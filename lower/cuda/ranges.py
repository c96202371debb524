"""Whether a launch's index arithmetic fits in 32 bits, by intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import field

from tracer.ir import index
from tracer.ir.analysis.value_ranges import Ends, unwrapped
from tracer.ir.expr import Const, Expr, Poly, Sym, is_op
from tracer.ir.records import record

LIMIT = 2**31 - 2**24  # which leaves room for the step past the end of a loop


@record
class Ranges:
    """All that a kernel computes in 32 bits, in the order in which it does."""

    given: list[Expr] = field(default_factory=list)  # by the host
    _steps: list[tuple[Expr, Expr | None, bool]] = field(default_factory=list)
    _answers: dict[tuple[Ends, ...], bool] = field(default_factory=dict)
    _last: tuple[tuple[int, ...] | None, bool] = (None, False)

    def check(self, e: Expr) -> None:
        self._steps.append((e, None, False))

    def name(self, sym: Sym, value: Expr) -> None:
        self._steps.append((sym, value, False))

    def count(self, sym: Sym, extent: Expr) -> None:
        self._steps.append((sym, extent, True))

    def fit(self, values: tuple[int, ...]) -> bool:
        """Given the values of `given`. A loop on the host changes those, so try a rough answer."""
        last = self._last  # another thread may replace it
        if values != last[0]:
            rough = tuple(map(_octave, values))
            if rough not in self._answers:
                self._answers[rough] = self._fit(rough)
            last = self._last = values, self._answers[rough] or self._fit([(n, n) for n in values])
        return last[1]

    def _fit(self, given: Sequence[Ends]) -> bool:
        known = dict(zip(self.given, given, strict=True))
        meanings: dict[Expr, Expr] = {}

        def of(e: Expr) -> Ends:
            return (int(e.value),) * 2 if isinstance(e, Const) else known[e]

        for e, source, counts in self._steps:
            if source is not None:
                known[e] = (0, max(of(source)[1] - 1, 0)) if counts else of(source)
                meanings[e] = e if counts else source
            elif divisor := _divisor_of_remainder(e, meanings, known):
                known[e] = 0, of(divisor)[1] - 1
            else:
                low, high = unwrapped(e, of) or (-LIMIT, LIMIT)
                ceilings = [of(c)[1] for c in _ceilings(e) if isinstance(c, Const) or c in known]
                known[e] = low, max(min([high, *ceilings]), low)
            if not _fits(known[e]):
                return False
        return all(map(_fits, given))


def _fits(interval: Ends) -> bool:
    return interval[0] > -LIMIT and interval[1] < LIMIT


def _octave(n: int) -> Ends:
    top = (1 << abs(n).bit_length()) - 1
    return (-top, -(top + 1) // 2) if n < 0 else ((top + 1) // 2, top)


def _divisor_of_remainder(
    e: Expr, meanings: dict[Expr, Expr], known: dict[Expr, Ends]
) -> Expr | None:
    """`b`, if `e` is `a - b * (a // b)`. That is how a tile's number is taken apart."""
    for atom in e.args if isinstance(e, Poly) else ():
        if is_op(ratio := meanings.get(atom, atom), "quotient"):
            a, b = ratio.args
            positive = (index.static(b) or known.get(b, (0, 0))[0]) > 0
            if positive and e is index.sub(a, index.mul(b, atom)):
                return b
    return None


def _ceilings(e: Expr) -> list[Expr]:
    """What `e` cannot exceed: for a tile's length, `min(start + size, n) - start`, the size."""
    minima = [a for a in e.args if is_op(a, "minimum")] if isinstance(e, Poly) else []
    rests = [(a, index.sub(e, a)) for a in minima]
    return [index.add(rest, x) for a, rest in rests if a not in rest.args for x in a.args]
