"""After a write to an argument, something that compiled code may have to leave to Python.

That is an empty list or selection, a number that changes its type, a table out of order, or an
error. The write must be done once, and the call must go on wherever Python does.
"""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

_RULES = {
    "bar": ["5", "9", "14", "100", "0", "p"],
    "write": [
        *("a *= 2", "a += b", "a[0] += 1", "a[1:] -= a[:-1]", "a[a < 0] += 3", "b[::2] += 1"),
        *("a[n // 2 :] *= -1", "np.add.at(a, c % n, 1)", "c += 1", "grid[:, 1:] += 1"),
        "for i in range(n):\n    a[i] += i",
        "for i in range(n):\n    grid[c[i] % n, i % 3] += 1",
        "u = a if b[0] > 0 else b\nu += 1",
    ],
    "test": ["a[i] > $bar", "a[i] < -$bar", "c[i] > $bar"],
    "item": ["i", "i", "a[i]", "c[i]", "a[i] > 0", "grid[i]", "(i, i + 1)", "float(a[i])"],
    "collect": [
        "hits = [$item for i in range(n) if $test]",
        "hits = []\nfor i in range(n):\n    a[i] += 1\n    if $test:\n        hits.append($item)",
        "hits = [0] * n\nfor i in range(n):\n    b[i] *= 2\n    if $test:\n        hits[i] = a[i]",
    ],
    "collected": [
        *("np.array(hits)", "np.array(hits)", "np.asarray(hits) * 2", "hits", "len(hits)"),
        *(
            "sum(hits)",
            "max(hits, default=-1)",
            "hits[0]",
            "np.array(hits).shape",
            "np.stack(hits)",
        ),
    ],
    "selection": ["a[a > $bar]", "np.flatnonzero(a > $bar)", "grid[a > $bar]", "a[: c[0]]"],
    "awkward": [
        *("$selection", "$selection + b[:1]", "$selection.max()", "np.cumsum($selection)"),
        *("$selection + $selection", "np.broadcast_to(a[0], $selection.shape) + a[a > $bar]"),
        *("np.searchsorted(a, b)", "np.rint(np.interp(b, a, b) * 7.3)", "np.bincount(c)"),
        *("round(abs(float(a[0]) ** 0.5) * 7.3)", "round(a[0] * 1e19)", "int(a[0] * 1e18)"),
        *("float(a[0]) in [float(b[0]), 1.0]", "a[c[0] * 3]", "a[c]", "1 // int(c[0])"),
        *("int(c[0]) ** int(c[1]) > 2", "int(c[0]) << 62", "np.zeros(c[0])", "c ** c[0]"),
        *("np.arange(2**62, 2**62 + n)", "math.factorial(n)", "math.sqrt(a[0])"),
    ],
    "loop": [
        "for i in range(n):\n    b[i] = 1 / 2 ** (i * $stride)",
        "for i in range(n):\n    a[i] = round(a[i] * 10.0 ** (i % 23))",
        "h = 1\nfor i in range(1, n):\n    h *= i * $stride\n    b[i] += 1 / h",
        "h = 0\nfor i in range(n):\n    h = (h * 131 + int(c[i])) % (2**61 - 1)\n    c[i] = h",
        "for i in range(n):\n    b[i] += 1\n    a[i] += b[c[i]] // int(c[i] + $stride)",
        "for r in range(q):\n    if r > 5 or a[0] > 9: break  # needed\n    $write",
    ],
    "stride": ["1", "3", "9"],
    "statement": ["$collect\n$result = $collected", "$result = $awkward", "$loop"],
    "result": ["r", "s"],
}


def make(g):
    inputs = (
        Input("a", g.pick("float64", "float64", "float32"), ("n",), g.pick("C", "C", "strided")),
        Input("b", "float64", ("n",), alias=g.pick(*[None] * 8, "a", "a[::-1]")),
        Input("c", "int64", ("n",)),
        Input("grid", "float64", ("n", 3), g.pick("C", "F")),
        Input("p", "float", None),
        Input("q", alias=g.pick("3", "2**63 - 1", "2**64")),
    )
    sizes = g.random.sample([{"n": g.pick(2, 4, 5)}, {"n": g.pick(10, 23, 70)}], 2)
    start = grammar.statements(g, _RULES, "r = s = 0\n$write")
    case = Case(start, (), inputs, tuple(sizes), g.pick(None, "low", "high"))
    case = grammar.grown(g, case, _RULES, g.pick(1, 1, 2))
    case = grammar.grown(g, case, _RULES | {"statement": ["$write"]}, g.pick(0, 1))
    return case.returning("r", "s")
