"""Operations that warn, that are guarded so as not to, and that Python does silently.

Every value is returned, so under a filter that makes warnings errors the kernel must raise too.
"""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

_RULES = {
    "x": ["a", "b", "(a - b)", "np.rint(a)", "abs(b)"],
    "array": [
        *("$x + $x", "$x * $x", "$x / $x", "$x // $x", "$x % $x", "np.sqrt($x)", "$x * 1e38"),
        *("np.isfinite(np.log($x))", "np.isinf(np.exp($x * 1000))", "np.isnan(np.arcsin($x))"),
        *("c // (c - 1)", "c % c", "c / c", "c * c", "np.divmod($x, $x)", "$x.astype(np.float16)"),
        *("np.sqrt($x) / $x", "np.sqrt(abs($x)) + $x / 3", "np.where(@x > 0, np.sqrt(@x), 0)"),
        *("np.sqrt(@x[@x > 0])", "np.divide(1, @x, out=np.zeros_like(@x), where=@x != 0)"),
        *("np.maximum($x, $x) + 0", "$x < $x", "np.isclose($x, $x)", "np.cumsum($x)"),
        *("np.mean(whole(a)[a > $bar])", "np.isnan(np.var(whole(a)[a > $bar], ddof=1))"),
        *("np.nanmax(np.where(a > $bar, a, np.nan)) + 0", "np.nanmean(whole(a) + $missing)"),
        *("np.isnan(np.einsum('i,i->i', $x, $x))", "np.isnan(np.convolve($x, b[:1]))"),
        "np.isnan(np.bincount(c % 2, weights=$x))",
    ],
    "bar": ["0", "7", "100"],
    "missing": ["0", "np.nan"],
    "scalar": [
        *("a[i] * b[i]", "a[i] / np.rint(b[i])", "np.sqrt(a[i])", "c[i] * c[i]", "c[i] - c[0]"),
        *("float(a[i]) * 1e308", "float(a[i]) - float(b[i])", "float(a[i]) * 1e308 * b[i]"),
        *("-c[i]", "abs(c[i])", "c[i] // c[0]", "int(c[i]) * 3"),
        *(
            "(np.sqrt(a[i]) if a[i] > 0 else a[i])",
            "(1 / np.rint(a[i]) if abs(a[i]) > 1 else a[0])",
        ),
    ],
    "kind": ["all", "invalid", "divide", "over"],
    "plain": [
        *["RESULT = $array"] * 4,
        "RESULT = np.zeros(n)\nfor i in range(n):\n    RESULT[i] = $scalar",
        "RESULT = np.zeros(n)\nfor i in range(n):\n    if a[i] > 0:\n        RESULT[i] = $scalar",
        "RESULT = c[0]\nfor i in range(n):\n    RESULT = RESULT * 3 + c[i]",
        "i = n - 1\nRESULT = $scalar",
        "RESULT = a\na $update b",
    ],
    "update": ["+=", "*=", "/="],
    "statement": ["$plain"] * 4 + ["with np.errstate($kind='ignore'):\n    $plain"],
}


def make(g):
    dtype = g.pick("float64", "float64", "float32")
    inputs = (
        *(Input(name, dtype, ("n",), values=g.pick("small", "wide")) for name in "ab"),
        Input("c", g.pick("int64", "int32", "int8"), ("n",), values=g.pick("small", "wide")),
    )
    sizes = {"n": g.pick(3, 9, 33)}, {"n": g.pick(5, 70, 257)}
    case = Case((), (), inputs, sizes, warnings=g.pick("always", "always", "error"))
    for name in "rst"[: g.pick(1, 1, 2, 3)]:
        rules = _RULES | {"plain": [text.replace("RESULT", name) for text in _RULES["plain"]]}
        if (longer := grammar.grown(g, case, rules, 1)) != case:
            case = longer.returning(name)
    return case
