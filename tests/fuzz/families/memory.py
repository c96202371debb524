"""Programs that need little memory in NumPy, and far more if views, zeros or turns are stored."""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

# In the second call, `n * m` elements take 670 MB.
_RULES = {
    "zeros": ["np.zeros((m, n))", "np.zeros((n, m)).T", "np.zeros((m, n), a.dtype)"],
    "view": ["a[i : i + n - m]", "a[i:]", "a", "a[::-1]", "a[i:][: n - m]"],
    "temporary": ["np.cumsum(a[i : i + m])", "a[i : i + m] // (abs(a[i]) + 1)"],
    "program": [
        """
        history = $zeros
        for i in range(m):
            history[i, :9] = a[:9] * i
            if i > 3 + a[0] % 3:
                break
        r = history[: i + 1, :9].copy()
        """,
        "history = $zeros\nhistory[m // 2, 1:4] += a[:3]\nr = history[m // 2 - 1 :, :5][:3] + 1",
        "views = [$view for i in range(m)]\nr = views[m // 2][:5] + views[-1][:5]",
        """
        views = []
        for i in range(m):
            views.append($view)
        r = sum([view[7] for view in views])
        """,
        "r = sum([a[i : i + n - m] for i in range(m)])",
        """
        r = np.zeros(n - m, a.dtype)
        for i in range(n - m):
            e = $temporary
            r[i] = (e * e[::-1]).sum()
        """,
    ],
}


def make(g):
    sizes = {"n": 90, "m": 20}, {"n": 24_000, "m": 3_500}
    body = grammar.statements(g, _RULES, "$program")
    return Case(body, (), (Input("a", "int64", ("n",)),), sizes, weighed=True).returning("r")
