"""Time each supported function alone in a kernel, and list those that are slower than NumPy.

The functions come from the tracer's own tables, and their arguments from trying the forms below.
"""

import argparse
import copy
import functools
import itertools
import math
import operator
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from accel import FallbackError, kernel
from tracer.arrays import dispatch, registry
from tracer.ir.ops import OPS
from tracer.traces.refusals import Why

Function = Callable[..., Any]

# The first is compiled for, and its time shows which of the others would take too long.
SIZES = (1000, 8, 30_000, 1_000_000)
OPERANDS = ("float64:C", "float32:F", "int64:C", "int8:F", "bool:C")  # F also strides vectors
SLACK, OVERHEAD = 1.1, 1e-6  # the contract's
_LONGEST = 0.006  # seconds: NumPy is not given a size at which it would take longer
_SAMPLE = 50e-6  # seconds
_GUARDS_SHOW = 100_000  # beside the work on up to so many elements
_CLEAR_WIN = 0.7
_MOST_SAMPLES = 30

# Letters stand for arguments; see `argument`. The first form of each kind that NumPy takes is used.
FORMS = {
    "vectors": (
        "v",
        "u",
        "vv",
        "uu",
        "sv",
        "v2",
        "vi",
        "bv",
        "L",
        "vss",
        "bvv",
        "vbv",
        "viv",
        "n",
        "n2",
    ),
    "matrices": ("m", "mm", "mv", "m2", "m01", "M"),
    "axis 0": ("m", "m2", "M"),
    "axis 1": ("m", "m2", "M"),
    "sparse": ("b", "bv", "vb", "bvv", "vb2"),
    "dense": ("b", "bv", "vb", "bvv", "vb2"),
}
_DENSITIES = {"sparse": 0.001, "dense": 0.999}  # of masks; otherwise a half


@functools.cache
def argument(letter: str, size: int, operands: str, density: float, seed: int = 0) -> Any:
    dtype, order = operands.split(":")
    rng, side = np.random.default_rng(seed), math.isqrt(size)
    match letter:
        case "v":
            numbers = rng.random(size * (2 if order == "F" else 1))
            numbers = numbers < 0.5 if dtype == "bool" else (numbers * 50 + 1).astype(dtype)
            return numbers[::2] if order == "F" else numbers
        case "u":
            return argument("v", size, operands, density, seed) / np.float32(52)
        case "m":
            numbers = argument("v", size, f"{dtype}:C", density, seed)
            return numbers[: side * side].reshape(side, side, order=order)
        case "s":
            return np.sort(argument("v", size, operands, density, seed))
        case "b":
            return rng.random(size) < density
        case "i":
            return rng.integers(0, size, size)
        case "L" | "M":
            item = "v" if letter == "L" else "m"
            return tuple(argument(item, size, operands, density, k) for k in range(2))
    return size if letter == "n" else int(letter)


def _set_item(array: Any, key: Any, value: Any) -> None:
    array[key] = value


def functions() -> dict[str, Function]:
    dispatch.load_all()
    found = {f.__name__: f for f in registry.FUNCTIONS if callable(f) and hasattr(f, "__name__")}
    found |= {op.name: op.ufunc for op in OPS.values() if op.ufunc}
    found |= {"getitem": lambda array, key: array[key], "setitem": _set_item}
    found |= {"iadd": lambda a, b: operator.iadd(a, b)}
    methods = {name: getattr(np.ndarray, name, None) for name in registry.METHODS}
    return dict(sorted(({n: f for n, f in methods.items() if f} | found).items()))


def caller(function: Function, kind: str) -> Function:
    if not kind.startswith("axis"):
        return lambda *args: function(*args)
    axis = int(kind[-1])
    return lambda *args: function(*args, axis=axis)


def _sample(call: Function, args: Sequence[Any], repeats: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call(*args)
    return (time.perf_counter() - start) / repeats


def race(plain: Function, fast: Function, args: Sequence[Any]) -> tuple[float, float]:
    """The best time of each. They take turns, and only what looks like a loss gets many."""
    theirs, ours = _sample(plain, args), math.inf
    for count in range(1, _MOST_SAMPLES + 1):
        repeats = max(1, int(_SAMPLE / theirs))
        ours = min(ours, _sample(fast, args, repeats))
        theirs = min(theirs, _sample(plain, args, repeats))
        is_settled = count >= 3 and not is_loss(theirs, ours)
        if is_settled or ours < _CLEAR_WIN * theirs or (count >= 6 and ours > 2 * theirs + 1e-4):
            break
    return theirs, ours


def is_loss(theirs: float, ours: float) -> bool:
    return ours > SLACK * theirs + OVERHEAD


def _elements(result: Any) -> int:
    if isinstance(result, tuple | list):
        return sum(map(_elements, result))
    return result.size if isinstance(result, np.ndarray) else 1


def cases(
    plain: Function, kind: str, operands: str, sizes: Sequence[int]
) -> Iterator[tuple[int, list[Any]]]:
    """Arguments of each size. Functions share them, unless one writes to them."""

    def arguments(form: str, size: int) -> list[Any]:
        density = _DENSITIES.get(kind, 0.5)
        return [argument(x, size, operands, density, k) for k, x in enumerate(form)]

    for form in FORMS[kind]:
        probes = [copy.deepcopy(arguments(form, size)) for size in (100, 400)]
        try:
            with np.errstate(over="raise", invalid="raise"):  # outside the function's domain
                small, large = (_elements(plain(*args)) for args in probes)
        except Exception:
            continue
        writes = not all(map(np.array_equal, probes[1], arguments(form, 400)))
        for size in sizes:
            args = arguments(form, math.isqrt(size) if large > 5 * small else size)
            yield size, copy.deepcopy(args) if writes else args
        return


def _applies(function: Function, kind: str, operands: str) -> bool:
    """Leaves out what would time the same code again."""
    if isinstance(function, np.ufunc) and function.signature is None:
        return kind == "vectors"
    return kind not in _DENSITIES or operands == OPERANDS[0]


def _is_left_to_numpy(fast: Any) -> bool:
    return any(getattr(variant, "why", None) is Why.LONE for variant in fast.dispatcher.variants)


def timings(
    function: Function, kind: str, operands: str, sizes: Sequence[int], strict: bool
) -> Iterator[tuple[int, float, float, bool]]:
    """Each size, NumPy's time, ours, and whether the call was compiled."""
    plain = caller(function, kind)
    fast, pace = kernel(plain, strict=strict, cache=False), 0.0
    for size, args in cases(plain, kind, operands, sizes):
        if size > sizes[0] and pace * size > _LONGEST:
            return
        fallbacks = fast.cache_info().fallbacks
        try:
            fast(*args), fast(*args)
        except (ArithmeticError, LookupError, ValueError, TypeError, FallbackError):
            continue
        has_code = fast.cache_info().fallbacks == fallbacks
        if size > _GUARDS_SHOW and not has_code and _is_left_to_numpy(fast):
            continue  # NumPy would be timed against itself
        theirs, ours = race(plain, fast, args)
        pace = theirs / size if size >= sizes[0] else pace
        yield size, theirs, ours, has_code


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.alone", description=__doc__)
    parser.add_argument("names", nargs="*", help="only these functions")
    parser.add_argument("--part", default="1/1", help="only one of so many parts of the functions")
    parser.add_argument("--operands", nargs="+", default=OPERANDS, metavar="DTYPE:ORDER")
    parser.add_argument("--kinds", nargs="+", default=list(FORMS), choices=list(FORMS))
    parser.add_argument("--sizes", nargs="+", default=SIZES, type=int)
    parser.add_argument("--strict", action="store_true", help="compile what NumPy would be left")
    parser.add_argument("--all", action="store_true", help="list the wins too")
    given, table, start = parser.parse_args(), functions(), time.perf_counter()
    part, parts = map(int, given.part.split("/"))
    names, timed, compiled, losses = (given.names or list(table))[part - 1 :: parts], 0, 0, 0
    warnings.simplefilter("ignore")
    for name, kind, operands in itertools.product(names, given.kinds, given.operands):
        if not _applies(table[name], kind, operands):
            continue
        for size, theirs, ours, has_code in timings(
            table[name], kind, operands, given.sizes, given.strict
        ):
            lost = is_loss(theirs, ours)
            timed, compiled, losses = timed + 1, compiled + has_code, losses + lost
            if lost or given.all:
                row = f"{name}, {kind}, {operands}, {size}, {'compiled' if has_code else 'NumPy'}"
                times = f"{ours * 1e6:.1f} us against {theirs * 1e6:.1f}"
                print(f"{row}: {theirs / ours:.2f}x, {times}" + ", a loss" * lost, flush=True)
    seconds = time.perf_counter() - start
    print(f"{losses} losses in {timed} cases, {compiled} of them compiled; {seconds:.0f} s")
    return losses > 0


if __name__ == "__main__":
    sys.exit(main())
