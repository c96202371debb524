"""Sorts, selections and transforms on views, among neighbours that may share their blocks."""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import LAYOUTS, Input

_RULES = {
    "x": [
        "a",
        "b",
        "r",
        "a[::-1]",
        "b[:, ::-1]",
        "(a + b)",
        "np.maximum(r, b[0])",
        "(a * b[:, :1])",
    ],
    "axis": ["0", "1", "-1"],
    "kind": ["None", "'stable'"],
    "whole": [
        "np.sort($x, $axis, $kind)",
        "np.argsort($x, $axis, $kind).astype(a.dtype)",
        "np.take_along_axis($x, $x.argsort(@axis, $kind), @axis)",
        "np.partition($x, 1, $axis)",
        "np.argpartition($x, [0, -2], $axis).astype(a.dtype)",
        "np.lexsort(($x, $x), $axis).astype(a.dtype)",
        "np.rint(np.fft.irfft(np.fft.rfft(whole($x) * 1.0), m) + 0.25).astype(a.dtype)",
        "np.rint(np.fft.ifft2(np.fft.fft2(whole($x) * 1.0)).real + 0.25).astype(a.dtype)",
    ],
    "summary": [
        "np.median($x, $axis)",
        "np.median($x)",
        "np.percentile($x + 0, [10, 55], axis=$axis)",
        "np.quantile($x + 0, 0.3, axis=$axis, keepdims=True)",
        "np.nanmedian($x + 0, 1)",
        "np.argsort($x, kind=$kind)[:, :k] + 0",
        "np.argsort($x, 0, $kind)[-k:].sum(axis=0)",
        "np.unique($x, return_inverse=True, return_counts=True)",
        "np.isin($x, b[0])",
        "np.setdiff1d($x, b[1])",
        "np.array([np.median(row) for row in $x])",
    ],
    "target": ["a", "r", "a[1:]", "r[:, 1:]", "b.T", "a[0]", "a[:, 1]"],
    "step": [
        "r = $whole",
        "r = $whole + $x",
        "a[...] = $whole",
        "b += $whole",
        "$target.sort(kind=$kind)",
        "s = $summary",
    ],
    "statement": [
        *["$step"] * 4,
        "for turn in range(k):\n    $step",
        "for i in range(n):\n    r[i] = np.sort($x[i], kind=$kind)",
    ],
}


def make(g):
    dtype = g.pick("float64", "float64", "float32", "int64", "int16")
    inputs = tuple(
        Input(name, dtype, ("n", "m"), g.among(LAYOUTS[:-1]), g.pick("small", "small", "wide"))
        for name in "ab"
    )
    sizes = tuple({"n": g.pick(3, 9, 70, 400), "m": g.pick(3, 5, 33, 90), "k": 2} for _ in "12")
    case = Case(grammar.statements(g, _RULES, "r = a + b\ns = r"), (), inputs, sizes)
    return grammar.grown(g, case, _RULES, g.pick(1, 2, 3)).returning("r", "s")
