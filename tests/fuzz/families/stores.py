"""Partial writes to `a`, whose other elements lie in memory that faults when it is stored to.

`a` starts below 100 and is only given values above that, so what is assigned is what changes.
"""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

_RULES = {
    "mask": ["b > 0", "b > 4", "b > 100", "a < 0", "(a > 0) & (b < 0)", "chosen", "~chosen"],
    "value": ["abs(b) + 200", "a + 200", "b * b + 200"],
    "store": ["= 200", "+= 200"],
    "part": ["1:", ":-1", "1:-1", "2:-3", "1::2", "-2:0:-1", "n // 2 :", "3:4", "..., 1:-1"],
    "write": [
        "a[$mask] $store",
        "mask = $mask\na[mask] = ($value)[mask]",
        "a[$part] $store",
        "a[@part] = ($value)[@part]",
        "a[@part][($mask)[@part]] $store",
        "a[1:-1] = abs(a[2:] + a[:-2]) // 2 + 200",
        "a[1:-1] = abs(b[2:] - b[:-2]) + 200\nb[1:-1] = a[2:] - a[:-2]",
        "np.add(a, 200, out=a, where=$mask)",
        "np.copyto(a, $value, where=$mask)",
        "np.putmask(a, $mask, $value)",
        "a[np.nonzero($mask)] $store",
        "np.add.at(a, np.nonzero($mask), 200)",
        "$sweep",
        "$sweep",
    ],
    "statement": ["$write", "$write", "for step in range($steps):\n    $write"],
    "steps": ["2", "5", "k", "k"],
    "range": ["n", "1, n", "1, n - 1", "n - 2, 0, -1"],
    "turn": [
        "if b[AT] > 0:\n    a[AT] $store",
        "if a[AT] < 0:\n    a[AT] = abs(b[AT]) + 200",
        "if chosen[AT]:\n    continue\na[AT] $store",
        "if b[AT] > 6:\n    break\na[AT] $store",
        "if b[AT] > 0:\n    a[AT] $store\nelse:\n    b[AT] = 1",
        "a[AT] = abs(a[BEFORE]) + 200",
    ],
}
_SWEEPS = {
    1: "for i in range($range):\n    $turn",
    2: "for i in range($range):\n    for j in range(1, m):\n        $turn",
}


def make(g):
    dtype, rank = g.pick("float64", "float64", "float32", "int64", "int32"), g.pick(1, 1, 2)
    shape, at = ("n", "m")[:rank], ("i", "i, j")[rank - 1]
    inputs = Input("a", dtype, shape), Input("b", dtype, shape), Input("chosen", "bool_", shape)
    turns = [t.replace("AT", at).replace("BEFORE", at + " - 1") for t in _RULES["turn"]]
    rules = _RULES | {"sweep": [_SWEEPS[rank]], "turn": turns}
    longer = g.pick(37, 64, 257) if rank == 1 else g.pick(12, 19)
    sizes = {"n": g.pick(8, 9, 17), "m": 10, "k": 3}, {"n": longer, "m": 33, "k": 4}
    case = grammar.grown(g, Case((), (), inputs, sizes, fenced="a"), rules, g.pick(1, 1, 2))
    return case.returning("a") if g.chance(0.3) else case
