"""Products, loops of them, siblings, picked rows and planes, large enough to be blocked.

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
    "start": ["i", "i", "2 * i", "n // 4 - i"],
    "slide": [
        "r[i] = $row[: n // 2] @ $x[@start : @start + n // 2]",
        "r[i, : n // 2] += $x[@start : @start + n // 2] @ $row",
        "r[i] -= b[0, : n // 2] @ $x[@start : @start + n // 2]",
    ],
    "pair": ["[i, n - 1]", "[0, -1]", "[i, i // 2]", "[1, i, 1]", "[i - 1, i]"],
    "two": ["[i, n - 1]", "[i, i // 2]", "[i - 1, i]"],
    "pick": [
        "r[@pair] = r[@pair][::-1]",
        "r[:, $two] = r[:, $two] - $x[:, $two]",
        "r[$pair] += $row",
        "r[:, i - 1], r[:, i] = r[:, i] + b[i], r[:, i - 1] - a[i]",
        "on = np.arange(n) != i\n    r[on] += np.outer(a[on, i], b[i])",
        "on = $row.real > 0\n    r[on] = r[on][::-1]",
        "on = $row.real > 0\n    v[on] -= u[on][::-1]",
        "for t in range(3):\n        w[:, i] -= $row\n        v[t] += w[:, i - t] @ a[i]",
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
    "statement": [
        "for i in range(n):\n    $turn",
        "for i in range(n // 4):\n    $slide",
        "w = $x * 2\nfor i in range(n):\n    $pick",
        "$siblings",
        "$planes",
    ],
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
