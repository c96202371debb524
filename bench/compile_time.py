"""Check that compile time grows in step with the number of operations in a function.

Each row is a kind of long function. Times are CPU seconds for its first call, without the disk
cache, in a process that has already loaded the compiler.
"""

import argparse
import linecache
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import accel

MAX_GROWTH = 2.0  # in the time for each operation, from the smaller size to the larger


class Shape(NamedTuple):
    """A function of `x` and `y` that repeats one step. `{k}` counts the steps, `{c}` is a float."""

    start: str
    step: str
    operations: int  # in one step
    result: str


SHAPES = {
    "chain": Shape("t = x", "t = t * {c} + y", 2, "t"),
    "math": Shape("t = x", "t = np.sin(t) * {c} + y", 3, "t"),
    "scalars": Shape("s = x[0]", "s = s * {c} + y[{k} % 7]", 3, "s"),
    "integers": Shape("i = len(x)", "i = (i * 3 + {k}) % len(x)", 3, "x[i]"),
    "choices": Shape("s = x[0]", "s = s * {c} if s > y[{k} % 7] else s + 1", 4, "s"),
    "temporaries": Shape("a, b = x, y", "t{k} = a * {c}; a = t{k} + b; b = t{k} - a", 3, "a + b"),
    "outputs": Shape("out = []", "out.append(x * {c} + y)", 2, "out"),
    "updates": Shape("", "x *= {c}; x += y", 2, "x"),
    "slices": Shape("t = x.copy()", "t[{k} % 7 :: 7] += y[{k} % 7 :: 7] * {c}", 4, "t"),
    "elements": Shape("t = x.copy()", "t[{k} % 50] = t[({k} + 1) % 50] * {c}", 3, "t"),
    "stencils": Shape("t = x.copy()", "t[1:-1] = (t[:-2] + t[2:]) * {c} / 2", 6, "t"),
    "reductions": Shape("s = 0.0", "s += (x * {c} + y).sum()", 4, "s"),
    "dependent": Shape("t = x", "t = t - t.mean() * {c}", 3, "t"),
    "branches": Shape("t = x", "if y[{k} % 7] > {c}: t = t + y", 3, "t"),
}


def long_function(shape: Shape, operations: int) -> Callable[..., Any]:
    steps = range(max(1, operations // shape.operations))
    body = [shape.start, *[shape.step.format(k=k, c=1 - 1 / (k + 2)) for k in steps]]
    lines = ["def f(x, y):\n", *[f"    {line}\n" for line in [*body, f"return {shape.result}"]]]
    name = f"<{operations} operations like {shape.step}>"
    linecache.cache[name] = (0, None, lines, name)
    scope: dict[str, Any] = {"np": np, "__name__": "generated"}
    exec(compile("".join(lines), name, "exec"), scope)
    return scope["f"]


def inputs() -> tuple[np.ndarray, np.ndarray]:
    return np.linspace(1, 2, 70), np.linspace(1.5, 0.5, 70)


def first_call_seconds(shape: Shape, operations: int) -> float:
    function = accel.kernel(long_function(shape, operations), strict=True, cache=False)
    start = time.process_time()
    function(*inputs())
    return time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.compile_time", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(SHAPES))
    parser.add_argument("--operations", type=int, nargs=2, default=(100, 1000), metavar="N")
    given = parser.parse_args()
    if unknown := set(given.names) - set(SHAPES):
        parser.error(f"there is no shape named {min(unknown)}")
    few, many = given.operations
    if not 0 < few < many:
        parser.error("give the smaller number of operations first")

    print(f"{'operations':12}{few:9,}{many:9,}   growth")
    is_linear = True
    for name in given.names or SHAPES:
        first_call_seconds(SHAPES[name], 10)  # loads the parts of the compiler that it needs
        try:
            short, long = (first_call_seconds(SHAPES[name], count) for count in (few, many))
        except accel.FallbackError as error:
            print(f"{name:12}{error}")
            continue
        is_linear &= long / short <= MAX_GROWTH * many / few
        print(f"{name:12}{short:8.2f}s{long:8.2f}s{long / short:8.1f}x", flush=True)
    return int(not is_linear)


if __name__ == "__main__":
    sys.exit(main())
