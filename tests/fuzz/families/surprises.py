"""Late statements that overturn what the walker has taken for granted, and code that repeats."""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

_RULES = {
    "item": ["a[i]", "i", "1.5", "(i, a[i])", "u * 2", "u[: i % m]", "'x' if a[i] > 0 else 'y'"],
    "list": ["found", "kept", "s.log"],
    "key": ["int(a[i] > 0)", "i % 3", "(i % 2, 1)", "'k'"],
    "mixed": ["mean", "s.mean"],
    "matrix": ["w", "w.T", "v", "w[::-1]"],
    "layer": ["u = whole(whole(u) @ $matrix + 1) - whole(u[::-1] * 2)"],
    "step": [
        "total += a[i]",
        "$list.append($item)",
        "@list.append(@item)\n@list.append(@item)",
        "table[$key] = $item",
        "counts[@key] = counts.get(@key, 0) + 1",
        "kept = [a[j] * i for j in range(n)]",
        "kept = []",
        "total = total + len($list)",
        "@mixed = 0.5 * @mixed + u",
        "rows = np.vstack([rows, u])",
        "s.count += 1",
        "picked = a[a > i]\npicked *= 2\ntotal += len(picked)",
        "$layer",
        "for x in w, v, $matrix:\n    u = whole(u @ x) + whole(u)\n    u[k] += whole(u).sum()",
    ],
    "turn": [
        "$step",
        "$step\n$turn",
        "if a[i] > 0:\n    $turn",
        "if a[i] > 2:\n    $leave\n$step",
        "for j in range(k):\n    $turn",
        "for j in 1, 2.5:\n    $step",
        "$layer\n$layer\n@mixed = 0.5 * @mixed + u\n$layer\n$step",
    ],
    "leave": ["continue", "break"],
    "statement": [
        "$step",
        "for y in s.log:\n    total += 1",
        *["for i in range(n):\n    $turn\n    $turn"] * 4,
    ],
}
_START = """i = total = 0
found, kept, table, counts = [], [], {}, {}
u, mean, rows = b * 1, 0.0, b"""
_RESULTS = "total", "found", "kept", "table", "counts", "u", "mean", "rows"


def make(g):
    inputs = (
        Input("a", "float64", ("n",)),
        Input("b", "float64", ("m",)),
        Input("w", alias="np.tri(len(b))"),
        Input("v", alias=g.pick("w", "np.eye(len(b)) * 2")),
        Input("s", alias="__import__('types').SimpleNamespace(log=[], count=0, mean=1)"),
    )
    sizes = {"n": g.pick(5, 8), "m": 7, "k": g.pick(1, 2)}, {"n": g.pick(1, 6), "m": 6, "k": 0}
    case = Case(grammar.parse(_START), grammar.some(g, *_RESULTS), inputs, sizes)
    return grammar.grown(g, case, _RULES, g.pick(1, 2, 3))
