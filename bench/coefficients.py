"""Derive the constants of the vector math routines: `python -m bench.coefficients`.

Each polynomial is the shortest whose error, as it shows in the routine's result, stays under a set
fraction of an ULP. Its coefficients are rounded one at a time, and the later ones are fitted again
to absorb each rounding. Needs mpmath.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.prec = 300
PRECISIONS = {"double": 53, "float": 24}
NODES = 300
OUTPUT = Path(__file__).parents[1] / "lower" / "cpu" / "math" / "constants.py"


@dataclass(frozen=True)
class Fit:
    """`exact(x)` is to be `head(x) + factor(x) * P(x)`, or `P(x**2)` if the interval is `even`."""

    formula: str
    exact: Callable
    head: Callable
    factor: Callable
    low: float
    high: float
    even: bool = False
    ulps: float = 0.15
    kinds: tuple[str, ...] = tuple(PRECISIONS)


def odd(name, exact, high, **options):
    formula = f"{name}(x) = x + x**3 P(x**2)"
    return Fit(formula, exact, lambda x: x, lambda x: x**3, 0, high, even=True, **options)


def cosine(name, exact, high):
    formula = f"{name}(x) = 1 + x**2 P(x**2)"
    return Fit(formula, exact, lambda x: 1, lambda x: x**2, 0, high, even=True)


def exponential(high, **options):
    formula = "exp(x) = 1 + x + x**2 P(x)"
    return Fit(formula, mp.exp, lambda x: 1 + x, lambda x: x**2, -high, high, **options)


def exponential_less_one(high, **options):
    formula = "expm1(x) = x + x**2 P(x)"
    return Fit(formula, mp.expm1, lambda x: x, lambda x: x**2, -high, high, **options)


HALF_LN2 = 0.3467
QUARTER_PI = 0.8  # with room for the error in the number of quadrants
LOW, HIGH = 0.7071 - 1, 1.4143 - 1  # of a mantissa, less one
RATIO = HIGH / (HIGH + 2)

FITS = {
    "EXP": exponential(HALF_LN2, ulps=0.1, kinds=("float",)),
    "EXP_SIXTEENTH": exponential(HALF_LN2 / 16, kinds=("double",)),
    "EXP_FINE": exponential(HALF_LN2 / 256, kinds=("double",)),
    "EXP2": Fit(
        "2**x = 1 + x P(x)", lambda x: 2**x, lambda x: 1, lambda x: x, -0.5, 0.5, kinds=("float",)
    ),
    "EXPM1": exponential_less_one(HALF_LN2),
    "EXPM1_FINE": exponential_less_one(HALF_LN2 / 256, kinds=("double",)),
    "SINH": odd("sinh", mp.sinh, HALF_LN2),
    "COSH": cosine("cosh", mp.cosh, HALF_LN2),
    "TANH": odd("tanh", mp.tanh, HALF_LN2 / 2),
    "LOG1P": Fit(
        "log1p(x) = x + x**2 P(x)", mp.log1p, lambda x: x, lambda x: x**2, LOW, HIGH,
        kinds=("float",),
    ),
    "LOG1P_FINE": Fit(
        "log1p(x) = x + x**2 P(x)", mp.log1p, lambda x: x, lambda x: x**2, -0.0025, 0.0041,
        ulps=0.3, kinds=("double",),
    ),
    "LOG2_NEAR": Fit(
        "log2(1 + x) = x / log(2) + x**2 P(x)",
        lambda x: mp.log1p(x) / mp.ln2, lambda x: x / mp.ln2, lambda x: x**2, -0.028, 0.028,
        ulps=2**-7, kinds=("float",),
    ),
    "LOG_RATIO": Fit(
        "log((1 + x) / (1 - x)) = 2 x + x**3 P(x**2)",
        lambda x: 2 * mp.atanh(x), lambda x: 2 * x, lambda x: x**3, 0, RATIO,
        even=True, kinds=("double",),
    ),
    "LOG_RATIO_TAIL": Fit(
        "log((1 + x) / (1 - x)) = 2 x + 2/3 x**3 + x**5 P(x**2)",
        lambda x: 2 * mp.atanh(x), lambda x: 2 * x + 2 * x**3 / 3, lambda x: x**5, 0, RATIO,
        even=True, ulps=2**-12,
    ),
    "SIN": odd("sin", mp.sin, QUARTER_PI),
    "COS": cosine("cos", mp.cos, QUARTER_PI),
    "SIN_FINE": odd("sin", mp.sin, QUARTER_PI / 64, ulps=0.5, kinds=("double",)),
    "TAN": odd("tan", mp.tan, QUARTER_PI),
    "ARCTAN": odd("arctan", mp.atan, 0.5),
    "ARCSIN": odd("arcsin", mp.asin, 0.5),
    "INVERSE_CBRT": Fit(
        "(1 + x)**(-1/3) = P(x), to 15 bits",
        lambda x: 1 / mp.cbrt(1 + x), lambda x: 0, lambda x: 1, LOW, HIGH,
        ulps=2**8, kinds=("float",),
    ),
}  # fmt: skip

# name: (value, parts, low bits of the first part that are left zero)
SUMS = {
    "LN2": (mp.ln2, 2, 0),
    "LN2_SHORT": (mp.ln2, 2, 11),
    "LOG2_E": (1 / mp.ln2, 2, 0),
    "LOG10_E": (1 / mp.ln10, 2, 0),
    "LOG10_2": (mp.log10(2), 2, 0),
    "HALF_PI": (mp.pi / 2, 3, 0),
    "TWO_THIRDS": (mp.mpf(2) / 3, 2, 0),
}


def rounded(x, bits):
    with mp.workprec(bits):
        return float(+mp.mpf(x))


def minimax(basis, wanted):
    """Lawson's iteration: least squares, with weights that move to where the error is largest."""
    scales = np.abs(basis).max(axis=0)
    weights = np.ones(len(wanted))
    for _ in range(40):
        root = np.sqrt(weights)
        solution = np.linalg.lstsq(basis / scales * root[:, None], wanted * root)[0] / scales
        weights *= np.abs(basis @ solution - wanted) + 1e-300
        weights /= weights.max()
    return solution


def polynomial(fit, bits):
    """The coefficients, lowest first, and their relative error in units of 2**-bits."""
    turns = (np.arange(NODES) + 0.5) * np.pi / NODES
    xs = [mp.mpf(x) for x in fit.low + (fit.high - fit.low) * (1 - np.cos(turns)) / 2]
    exact = np.array([fit.exact(x) for x in xs])
    wanted = 1 - np.array([fit.head(x) for x in xs]) / exact
    factors = np.array([fit.factor(x) for x in xs]) / exact
    arguments = np.array([x * x if fit.even else x for x in xs])
    for count in itertools.count(1):
        basis = np.stack([factors * arguments**power for power in range(count)], axis=1)
        coarse = basis.astype(float)
        terms = np.array([mp.mpf(0)] * count)
        for fixed in (0, *range(count)):
            terms[fixed:] += minimax(coarse[:, fixed:], (wanted - basis @ terms).astype(float))
            terms[fixed] = mp.mpf(rounded(terms[fixed], bits))
            error = float(max(abs(wanted - basis @ terms))) * 2**bits
            if error > max(100 * fit.ulps, 100):
                break
        if error <= fit.ulps:
            return [float(term) for term in terms], error
        if count > 20:
            raise ArithmeticError(f"no polynomial is good enough for {fit.formula}")


def parts(value, count, bits, spare):
    found = [rounded(value, bits - spare)]
    while len(found) < count:
        found.append(rounded(value - mp.fsum(found), bits))
    return found


def reciprocals():
    """For each 32nd of the float mantissas, a number so short that `m * it - 1` is exact."""
    start = np.float32(0.5**0.5).view(np.int32)
    edges = (start + (np.arange(33, dtype=np.int32) << 18)).view(np.float32).tolist()
    for low, high in itertools.pairwise(edges):
        step = 2**-6 if low > 1 else 2**-5
        inverse = 1.0 if low <= 1 < high else round(2 / (low + high) / step) * step
        assert max(1 - low * inverse, high * inverse - 1) < FITS["LOG2_NEAR"].high
        yield inverse


def numbers(values, indent):
    rows = [values[start : start + 3] for start in range(0, len(values), 3)]
    return [" " * indent + " ".join(f"{value!r}," for value in row) for row in rows]


def table(name, by_kind):
    lines = [f"{name}: Table = {{"]
    for kind, values in by_kind.items():
        lines += [f'    "{kind}": (', *numbers(values, 8), "    ),"]
    return [*lines, "}"]


def main():
    lines = [
        '"""Written by `python -m bench.coefficients`: change that, not this."""',
        "",
        "# fmt: off",
        "Table = dict[str, tuple[float, ...]]  # by LLVM's name for the type",
        "",
        "# Numbers as sums of floats, largest first. A whole exponent times LN2_SHORT[0] is exact.",
    ]
    for name, (value, count, spare) in SUMS.items():
        lines += table(name, {k: parts(value, count, b, spare) for k, b in PRECISIONS.items()})

    inverses = list(reciprocals())
    logs = [-mp.log(inverse, 2) for inverse in inverses]
    shorts = [float(mp.nint(log * 2**16)) / 2**16 for log in logs]
    lows = [rounded(log - short, 24) for log, short in zip(logs, shorts, strict=True)]
    lines += ["", "# -log2(INVERSES) = LOGS + LOGS_LOW. A whole exponent plus LOGS[j] is exact."]
    for name, values in (("INVERSES", inverses), ("LOGS", shorts), ("LOGS_LOW", lows)):
        lines += table(name, {"float": values})

    for name, fit in FITS.items():
        found = {kind: polynomial(fit, PRECISIONS[kind]) for kind in fit.kinds}
        print(name, *(f"{k}: {len(terms)} terms, {e:.2g} ULP" for k, (terms, e) in found.items()))
        lines += ["", f"# {fit.formula}, for x from {fit.low:.4g} to {fit.high:.4g}"]
        lines += table(name, {kind: terms for kind, (terms, _) in found.items()})
    OUTPUT.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
