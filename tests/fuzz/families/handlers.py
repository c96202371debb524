"""`try` and `match` around operations that fail on some of the data, in loops and recursions."""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

_RULES = {
    "int": ["i", "int(c[i])", "int(c[i]) + 4", "i - 2", "r % 5", "p"],
    "risk": [
        *("r += 12 // ($int)", "r += int(c[($int) * 2])", "s += 1 / float(c[i] % 3)"),
        *("s += math.sqrt($int) > 2", "r += math.isqrt($int)", "a[($int) * 3] += 1"),
        *("s += a[c[i : i + 2] * 2].max() > 0", "r += 1 << ($int) % 7 - 1", "assert $test"),
        *("if $test:\n    raise $raised", "r += (1, 5, 9)[$int]", "u = u[1:] if u[2] > -99 else u"),
    ],
    "raised": ["ValueError(i)", "KeyError", "IndexError(f'at {i}')", "ZeroDivisionError(r, s)"],
    "test": ["c[i] > 2", "i % 3", "r > 9", "(t := int(c[i]) % 4) == 1", "a[i] < 0"],
    "jump": ["continue", "break", "return r, s, a", "pass"],
    "plain": ["r += 1", "s -= 0.5", "a[i] = r", "seen.append(r)", "c[i] += 1", "u = u + 1"],
    "step": [
        *("$plain", "$risk", "$risk", "$risk", "$try", "$match", "if $test:\n    $jump"),
        "for j in range(i % 3):\n    $risk",
    ],
    "steps": ["$step", "$step\n$step", "$plain\n$risk\n$plain"],
    "caught": [
        *("Exception", "IndexError", "(ValueError, ZeroDivisionError)", "LookupError"),
        *("ArithmeticError", "(IndexError, AssertionError, ValueError)"),
    ],
    "handler": [
        "except $caught:\n    $plain",
        "except $caught:\n    $step",
        "except $caught:\n    $plain\n    $jump",
        "except $caught as e:\n    r += isinstance(e, $caught)\n    if $test:\n        raise",
    ],
    "try": [
        "try:\n    $steps\n$handler\nexcept Exception:\n    r += 100",
        "try:\n    $steps\n$handler\nelse:\n    $step",
        "try:\n    $steps\nfinally:\n    $plain",
        "try:\n    $steps\n$handler\nfinally:\n    $step",
    ],
    "match": [
        "match $int:\n    case 0 | 3:\n        $plain\n    case k if k > 4:\n        r += k",
        "match $int, i % 2:\n    case 1, _:\n        $step\n    case k, 1:\n        r -= k",
    ],
    "deeper": ["go(i + 1, d - 1)", "go(i + 2, d // 2)", "go(i + int(c[i]) % 3, d - 2)"],
    "level": [
        *("x += $deeper", "x = $deeper - x * 2 + $deeper % 7", "if $test:\n    x -= $deeper"),
        *("for j in range(i % 3):\n    x += $deeper % 5 + j", "$plain", "$risk"),
        "w = a[i:] * 2\nx += $deeper\ns += w[0] > 0",
        "k = 0\nwhile k < 2 and $deeper % 2:  # needed\n    k += 1  # needed\nx += k",
        "try:\n    $risk\nexcept $caught:\n    x += $deeper",
        "try:\n    x += $deeper\nexcept $caught:\n    x += 3",
    ],
    "recursion": [
        """
        def go(i, d):
            nonlocal r, s, u  # needed
            if d <= 0 or i >= n: return i  # needed
            x = d  # needed
            $level
            $level
            return x % 1000
        """
    ],
    "statement": [
        *["for i in range(n):\n    $try"] * 3,
        "try:\n    for i in range(n):\n        $steps\nexcept Exception:\n    s = -s",
        *["$recursion\ntry:\n    r = go(0, n % 4 + 2) + r\nexcept Exception:\n    s = -s"] * 2,
    ],
}
_START = "r, s, seen, u = 0, 0.0, [], a + 1"


def make(g):
    inputs = (Input("a", "float64", ("n",)), Input("c", "int64", ("n",)), Input("p", "int", None))
    sizes = {"n": g.pick(4, 5, 7)}, {"n": g.pick(9, 10, 23)}
    case = Case(grammar.parse(_START), grammar.some(g, "r", "s", "seen", "u"), inputs, sizes)
    return grammar.grown(g, case, _RULES, g.pick(1, 1, 2))
