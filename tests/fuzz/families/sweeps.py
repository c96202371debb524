"""Loops over time, over bins and under masks, on arrays large enough for bands and strips."""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

# Whole numbers, whose sums are the same in any order.
_START = "a //= 1\nb //= 1\nr = np.zeros(k)"
_RULES = {
    "u": ["a", "b"],
    "shift": ["1", "-1", "2", "-3"],
    "mode": ["'wrap'", "'edge'", "'reflect'"],
    "beyond": [
        "np.roll($u, $shift, 0)",
        "np.roll($u, $shift, 1)",
        "np.pad($u, 1, $mode)[2:, 1:-1]",
        "np.concatenate((b[@shift:], b[:@shift]))",
        "$u[(np.arange(n) + $shift) % n]",
    ],
    "update": [
        "$u[...] = np.maximum($beyond, $beyond) - 1",
        "$u[1:-1] = ($u[2:] + $u[:-2]) // 2",
        "b = ($beyond - b) // 2",
    ],
    "border": [
        "$u[0] = $u[-2]",
        "a[:2] = a[-4:-2]\na[-2:] = a[2:4]",
        "$u[:, -1] = $u[:, 1]",
        "edge = $u[-1] + 1\na[1:] -= b[:-1] > 0\nb[0] = edge",
        "a[3, 2] += t",
        "a, b = b, a",
    ],
    "mask": [
        "(a >= j - 4) & (a < j - 3)",
        "(b > 0) & (a // 2 == j)",
        "abs(a - b) < j",
        "(a > $edge) & (a <= $edge)",
        "(b >= j - 6) & (b <= $edge)",
        "a == $edge",
    ],
    "edge": ["j - 6", "j - 5", "2 * j - 9", "5 - j", "j // 2"],
    "total": ["mask.sum()", "b[mask].sum()", "np.where(mask, abs(b), 0).max()", "(b * mask).sum()"],
    "bin": [
        "r[j] += $total",
        "count = mask.sum()\nif count < 3:\n    continue\nr[j] = $total - count",
        "top = $total\nr[j] = (b[mask] < top).sum()",
        "r[j] = $total + r[j - 1]",
    ],
    "masked": [
        "$u[on] -= 1",
        "b = np.where(on, b // 2, b)",
        "c += on",
        "c[on] += t",
        "z[on] = z[on] * 1j + 1",
    ],
    "going": ["$u > -3", "abs(z) < 5", "c < b", "abs(a) ** -1.5 > 0.11"],
    "stop": ["if not on.any():\n    break", "if (~on).all():\n    break"],
    "iteration": [
        "for t in range(k):\n    $masked\n    $masked\n    on &= $going\n    $stop",
        "for t in range(k * 99):\n    $stop\n    $masked\n    c[on] += 1\n    on &= c < b",
    ],
    "position": ["@i % k", "(@i + 1) % n", "np.clip(@i, 0, k - 1)", "@i % (k - 6)", "@i % (n + 1)"],
    "i": ["a[:, 0].astype(np.int64)", "b[:, 1].astype(np.int64)"],
    "change": ["pass", "at[0] = -1", "at[1] = n", "at -= 2", "at[:] = at[::-1]"],
    "statement": [
        "for t in range(k):\n    $update\n    $border",
        "for t in range(k):\n    $border\n    $update\n    $update\n    $border",
        "for j in range(k):\n    mask = $mask\n    $bin",
        "on, c, z = $u > -2, np.zeros((n, m), np.int32), a + 2j\n$iteration\nb += c + (z.real > 1)",
        "at = $position\n$change\nnp.add.at(b[:, 0], at, 1)\nr[0] += a[at, 1].sum()",
        """
        y = a[0, :3] / 4
        for t in range(n):
            y = y / 2 + np.array([y[1], np.tanh(t / 8) > 0.7, b[t, 0]]) / 4
            r[1] += y[1] > 0.3
        """,
    ],
}


def make(g):
    dtype = g.pick("float64", "float64", "int64")
    inputs = Input("a", dtype, ("n", "m")), Input("b", dtype, ("n", "m"))
    sizes = {"n": g.pick(9, 17), "m": 10, "k": 5}, {"n": g.pick(90, 161), "m": 333, "k": 13}
    start = grammar.statements(g, _RULES, _START)
    return grammar.grown(g, Case(start, (), inputs, sizes), _RULES, 1).returning("a", "b", "r")
