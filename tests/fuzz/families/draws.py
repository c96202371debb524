"""Random draws of every kind, in loops and branches, before errors, and feeding array code."""

from tests.fuzz import grammar
from tests.fuzz.case import Case
from tests.fuzz.inputs import Input

_RULES = {
    "rng": ["g", "g", "h", "r"],
    "modern": ["g", "g", "h"],
    "size": ["n", "n", "n", "3", "(2, n)", "(n, 3)", "i", "n - 4"],
    "scale": ["1.5", "0.25", "s", "i", "abs(a[i])", "a[i]"],
    "chance": ["0.3", "0.9", "1 / (i + 1)", "@rng.random()"],
    "law": [
        *("random(", "standard_normal(", "normal(s, $scale, ", "uniform(-1, $scale, "),
        *("exponential($scale, ", "gamma($scale, 2.0, ", "poisson($scale, ", "beta(0.5, $scale, "),
        *("binomial(i * 40, $chance, ", "geometric($chance, ", "choice(a, ", "laplace(s, 1, "),
    ],
    "index": [
        *("$modern.integers(n)", "$modern.integers(-n, n + i)", "r.randint(n)", "p.randrange(n)"),
        *("$rng.choice(n)", "p.randint(0, i)", "$rng.choice(3, p=[0.2, 0.5, 0.3])"),
    ],
    "real": [
        *["$rng.$law size=None)"] * 4,
        *("p.random()", "p.gauss(s, 2)", "p.expovariate($scale)", "p.uniform(0, s)", "$index"),
    ],
    "row": [
        *["$rng.$law size=n)"] * 4,
        *(
            "$rng.normal(a, 2)",
            "$rng.permutation(a)",
            "$rng.permutation(n)",
            "r.randint(9, size=n)",
        ),
        *("$modern.integers(0, 7, n, np.uint8)", "($modern.integers(2**40, size=n) % 9)"),
        *("$modern.random(n, np.float32)", "$rng.choice(n, n, replace=False)", "r.randn(n)"),
    ],
    "array": [
        *("$row", "$rng.$law size=$size)", "$row * 2 + a", "$row - $row", "($row < $row).sum()"),
        *("$row[1:] + a[:-1]", "$row[: n // 2] + 1", "np.diff($row)", "$row[::-1] + 1"),
        *("$rng.$law size=(n, 3)).max(axis=1)", "np.maximum($row, 0.5).max()", "$row[::2] * 3"),
    ],
    "step": [
        *("a[i] = $real", "a[$index] += 1", "s = $real / 4", "$real", "a[i] = $real - $real"),
        "if $real > 0.5:\n    a[i] = $real",
        "if a[i] > 0 or $rng.random() < 0.3:\n    continue",
        "if $real > 3:\n    break",
        "h = np.random.default_rng([i, 3])",
        "seen.append(float($real))",
        "a[:3] = $rng.random(3)",
        "a[i] = len(str(int(1e30 * (a[i] > 2))))",
    ],
    "steps": ["$step", "$step\n$step", "$step\n$step\n$step"],
    "statement": [
        *["t = $array", "u = $array", "for i in range(min(n, 9)):\n    $steps"] * 3,
        *("a += $row", "$rng.shuffle(a)", "p.shuffle(a[:9])", "r.seed(n)", "p.seed(n)", "$array"),
        *("h = np.random.default_rng(n)", "u = $real", "t = a[$index + 3]"),
    ],
}
_KINDS = ("PCG64", "PCG64", "PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64")
_START = "s, i = 0.5, 1\nseen = []\nt = u = 0"


def make(g):
    def generator(front):
        return f"np.random.{front}(np.random.{g.among(_KINDS)}(seed))"

    inputs = (
        Input("a", "float64", ("n",), g.pick("C", "C", "strided", "reversed")),
        Input("g", alias=generator("Generator")),
        Input(
            "h", alias=g.pick("g", "np.random.Generator(g.bit_generator)", generator("Generator"))
        ),
        Input("r", alias=g.pick(*["np.random.RandomState(seed)"] * 3, generator("RandomState"))),
        Input("p", alias="random.Random(seed)"),
    )
    sizes = {"n": g.pick(4, 9, 33)}, {"n": g.pick(5, 700, 20_011, 70_001)}
    case = Case(grammar.parse(_START), grammar.some(g, "s", "seen", "h"), inputs, sizes)
    return grammar.grown(g, case, _RULES, g.pick(1, 2, 3, 4)).returning("t", "u")
