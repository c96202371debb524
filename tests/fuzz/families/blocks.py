"""Products, loops of them, siblings and arrays built by planes, large enough to be blocked.

The numbers are small and whole, so sums are exact in any order.
"""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import LAYOUTS, Input

_RULES = {
    "x": ["a", "b", "a.T", "b[::-1]", "(a + b)"],
    "row": ["a[i]", "b[i]", "a[:, i]"],
    "part": [":", ":", ":i + 1", ":i", "i:", "i + 1:"],
    "turn": [
        "r[i, @part] = $x[@part] @ $row",
        "r[i, @part] += $row @ $x[:, @part]",
        "r[:, i] = $row[@part] @ $x[@part]",
        "v[i] = ($row @ $x[:, : i + 1]).sum()",
    ],
    "siblings": [
        "u = @x @ b[0]\nv = u @ @x",
        "r += $x @ $x",
        "u = @x.sum(axis=1)\nv = @x.sum(axis=0)",
        "u = @x @ a[1]\nv = (@x - u[:, None]).sum(axis=0) + b[0] @ @x",
    ],
    "c": ["0", "1", "2", "-1"],
    "plane": ["$x * 2", "a - b", "p[..., $c] + b", "p[::-1, :, $c]", "1"],
    "use": [
        "p += e",
        "p[...] = e[::-1] - p",
        "p[...] = e + p[..., ::-1]",
        "p[..., 1:] -= e[..., :-1]",
        "p = e * 2",
        "r += e.sum(axis=2) + e[..., 1]",
        "r += e[..., n % 3]",
    ],
    "planes": [
        "e = np.zeros_like(p)\ne[..., 0] = $plane\ne[:, :, 2] = $plane\ne[..., $c] += $plane\n$use",
        "p[..., 1] = $plane\np[..., 0] = $plane\np[..., 2] = $plane",
        "p = np.stack([a + b, $x, a * 2], axis=-1)",
    ],
    "statement": ["for i in range(n):\n    $turn", "$siblings", "$planes"],
}


def make(g):
    dtype = g.pick("float64", "float64", "float32", "complex128", "int32")
    shapes = {"a": ("n", "n"), "b": ("n", "n"), "p": ("n", "n", "k")}
    layouts = (LAYOUTS[0], *LAYOUTS[:-1])
    inputs = tuple(Input(x, dtype, axes, g.among(layouts), "whole") for x, axes in shapes.items())
    sizes = tuple({"n": g.pick(3, 19, 45, 70, 270), "m": 2, "k": g.pick(3, 3, 4)} for _ in "12")
    start = grammar.statements(g, _RULES, "r = a + b\nu = a[0] * 1\nv = b[0] * 1")
    case = grammar.grown(g, Case(start, (), inputs, sizes), _RULES, g.pick(1, 1, 2))
    return case.returning("r", "u", "v", "p")
