"""Time each supported function alone in a kernel, and list those that are slower than NumPy.

The functions come from the tracer's own tables, and their arguments from trying the forms below.
"""

import argparse
import itertools
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from accel import kernel
from tracer.arrays import dispatch, registry
from tracer.ir.ops import OPS

SIZES = (8, 1000, 100_000, 2_000_000)
SLACK, OVERHEAD = 1.1, 1e-6  # the contract's
_LONGEST = 0.03  # seconds: NumPy is not given a size at which it would take longer

# Letters stand for arguments; see `argument`. The first form of each kind that NumPy takes is used.
FORMS = {
    "vectors": ("v", "vv", "sv", "v2", "vi", "bv", "L", "vss", "bvv", "vbv", "viv", "n", "n2"),
    "matrices": ("m", "mm", "mv", "m2", "m01"),
    "axis 0": ("m",),
    "axis 1": ("m",),
    "sparse": ("b", "bv"),
}


def argument(letter: str, size: int, dtype: str, order: str, density: float) -> Any:
    rng, side = np.random.default_rng(0), math.isqrt(size)
    numbers = (rng.random(size) * 50 + 1).astype(dtype)
    match letter:
        case "v":
            return np.repeat(numbers, 2)[::2] if order == "F" else numbers
        case "m":
            return numbers[: side * side].reshape(side, side, order=order)
        case "s":
            return np.sort(numbers)
        case "b":
            return rng.random(size) < density
        case "i":
            return rng.integers(0, size, size)
        case "L":
            return numbers, numbers
    return size if letter == "n" else int(letter)


def functions() -> dict[str, Callable[..., Any]]:
    dispatch.load_all()
    found = {f.__name__: f for f in registry.FUNCTIONS if callable(f) and hasattr(f, "__name__")}
    found |= {op.name: op.ufunc for op in OPS.values() if op.ufunc}
    methods = {name: getattr(np.ndarray, name, None) for name in registry.METHODS}
    return dict(sorted(({n: f for n, f in methods.items() if f} | found).items()))


def caller(function: Callable[..., Any], kind: str) -> Callable[..., Any]:
    if not kind.startswith("axis"):
        return lambda *args: function(*args)
    axis = int(kind[-1])
    return lambda *args: function(*args, axis=axis)


def seconds(call: Callable[..., Any], args: Sequence[Any], budget: float) -> float:
    best, end, repeats = math.inf, time.perf_counter() + budget, 1
    while best == math.inf or time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(repeats):
            call(*args)
        best = min(best, (time.perf_counter() - start) / repeats)
        repeats = max(1, min(200, int(1e-4 / best)))
    return best


def cases(
    function: Callable[..., Any], kind: str, dtype: str, order: str, sizes: Sequence[int]
) -> Iterator[tuple[int, list[Any]]]:
    """Arguments of each size, until NumPy's time or its result outgrows them."""
    plain, density = caller(function, kind), 0.001 if kind == "sparse" else 0.5
    if isinstance(function, np.ufunc) and kind not in ("vectors", "matrices"):
        return
    for form in FORMS[kind]:
        try:
            plain(*(argument(letter, 9, dtype, order, density) for letter in form))
        except Exception:
            continue
        probes = [[argument(x, n, dtype, order, density) for x in form] for n in (100, 400)]
        try:
            results = [plain(*args) for args in probes]
        except Exception:
            continue
        small, large = (r.size if isinstance(r, np.ndarray) else 1 for r in results)
        power = 2 if large > 5 * small else 1
        for size, following in itertools.pairwise([*sizes, sizes[-1]]):
            args = [argument(x, round(size ** (1 / power)), dtype, order, density) for x in form]
            yield size, args
            if seconds(plain, args, 0) * following / size > _LONGEST:
                break
        return


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.alone", description=__doc__)
    parser.add_argument("names", nargs="*", help="only these functions")
    parser.add_argument("--dtypes", nargs="+", default=["float64", "float32", "int32"])
    parser.add_argument("--orders", nargs="+", default=["C", "F"], help="F also strides vectors")
    parser.add_argument("--kinds", nargs="+", default=list(FORMS), choices=list(FORMS))
    parser.add_argument("--sizes", nargs="+", default=SIZES, type=int)
    parser.add_argument("--seconds", default=0.005, type=float, help="of samples for each figure")
    given, table, timed, losses = parser.parse_args(), functions(), 0, 0
    warnings.simplefilter("ignore")
    settings = given.names or table, given.kinds, given.dtypes, given.orders
    for name, kind, dtype, order in itertools.product(*settings):
        plain = caller(table[name], kind)
        fast = kernel(plain)
        for size, args in cases(table[name], kind, dtype, order, given.sizes):
            try:
                plain(*args), fast(*args), fast(*args)
            except (ArithmeticError, LookupError, ValueError):  # it takes no such size
                continue
            for budget in given.seconds, 4 * given.seconds:  # a loss is measured twice
                theirs, ours = seconds(plain, args, budget), seconds(fast, args, budget)
                if not (is_loss := ours > SLACK * theirs + OVERHEAD):
                    break
            timed, losses = timed + 1, losses + is_loss
            if is_loss:
                times = f"{ours * 1e6:.1f} us against {theirs * 1e6:.1f}"
                print(f"{name}, {kind}, {dtype} {order}, {size}: {ours / theirs:.2f}x, {times}")
    print(f"{losses} losses in {timed} cases")
    return losses > 0


if __name__ == "__main__":
    sys.exit(main())
