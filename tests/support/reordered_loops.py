"""Random loops of the kinds that the passes reorder, and near misses of each kind."""

import copy
import random
import sys

import numpy as np

from lower import pipeline
from lower.context import Context, Options
from lower.cpu.host import host_target
from tests.support.loop_nests import defined
from tests.support.oracle import assert_same, run_trace, trace_call
from tracer.ir import interpreter
from tracer.ir.verifier import verify


def _some(rng, choices, most):
    return [rng.choice(choices)() for _ in range(rng.randint(1, most))]


def _indented(lines):
    return ["    " + part for line in lines for part in line.split("\n")]


def _sweep(rng):
    """A time loop over three fields, with boundaries, sources, records and swaps."""

    def field():
        return rng.choice("abc")

    def shifted():
        rows, columns = rng.choice(["2:-2", "1:-3", "3:-1", ":-4", "4:"]), rng.choice([":-1", "1:"])
        return f"{field()}[{rows}, {columns}]"

    def renewed():
        return f"new = c * 0.5\nnew[2:-2, 1:] += {shifted()}\n" + rng.choice(
            ["c = new", "b, c = c, new"]
        )

    kinds = [
        lambda: f"{field()}[2:-2, 1:] {rng.choice(['=', '-='])} 0.3 * ({shifted()} - {shifted()})",
        lambda: f"{field()}[2:-2, 1:] = 0.3 * ({shifted()} + {shifted()}) + t",
        lambda: f"{field()}[{rng.choice(['1:-1:2', '2:-1:2'])}] *= 0.9",
        lambda: rng.choice(["a[0] = a[1]", "b[-1] = c[-2]", "a[:, 0] = b[:, -1]", "c[0] *= 0.5"]),
        lambda: rng.choice(
            [
                "a[5, 3] += math.sqrt(n - t)",
                "x[t] = a[7, 2]",
                "x[t // 2] = c[9, 1]",
                "b[t, 1] = y[t]",
            ]
        ),
        lambda: rng.choice(["a[0] = a[-2]", "if t % 2:\n    b[1:] += a[:-1]", "a[b > 0] = 0.25"]),
    ]
    last = rng.choice([[], [], ["a, b = b, a"], ["a, b, c = b, c, a"], [renewed()]])
    return ["for t in range(m):", *_indented([kinds[0](), *_some(rng, kinds, 3), *last])]


def _ring(rng):
    """A time loop whose borders wrap around, mirror or repeat."""

    def field():
        return rng.choice("abc")

    def beyond():
        f, mode = field(), rng.choice(["wrap", "wrap", "edge", "reflect", "symmetric"])
        rolled = f"np.roll({f}, {rng.choice([1, -1, 2, -3])}, {rng.choice([0, 0, 0, 1])})"
        padded = f"np.pad({f}, ((2, 2), (0, 0)), {mode!r})[{rng.choice([':-4', '3:-1', '4:'])}]"
        joined = [f"np.concatenate(({f}[{k}:], {f}[:{k}]))" for k in (1, -1, 2)]
        return rng.choice([rolled, rolled, padded, rng.choice(joined)])

    borders = [
        "{0}[0] = {1}[-2]",
        "{0}[-1] = {0}[1]",
        "{0}[:2] = {0}[-4:-2]\n{0}[-2:] = {0}[2:4]",
        "{0}[:2] = {1}[3:1:-1]",
        "{0}[0] = 0.5 * ({1}[1] + {1}[-1])",
        "edge = {0}[-1] * 0.5\n{1}[1:] -= {0}[:-1]\n{1}[0] += edge",
        "{0}[:, 0] = {0}[:, -2]",
        "x[t] = {0}[-1, 2]",
    ]
    kinds = [
        lambda: f"{field()}[...] = 0.5 * ({beyond()} - {beyond()})",
        lambda: f"{field()}[1:-1] = 0.25 * ({field()}[2:] + {field()}[:-2])",
        lambda: rng.choice(borders).format(field(), field()),
        lambda: rng.choice(borders).format(field(), field()),
    ]
    last = rng.choice([[], [], ["a, b = b, a"], [f"c = 0.5 * (c + {beyond()})"]])
    return [
        "for t in range(m):",
        *_indented([rng.choice(kinds[:2])(), *_some(rng, kinds, 3), *last]),
    ]


def _table(rng):
    """Elements that are made from their neighbours, in place."""

    def near():
        i, j = (f"{v} + {rng.choice([-2, -1, -1, 0, 0, 1, 2])}" for v in "ij")
        return rng.choice([f"a[{i}, {j}]"] * 4 + [f"b[{i}, {j}]", f"y[{j}]", f"x[{i}]", "s"])

    kinds = [
        lambda: f"b[i, j] = min({near()}, {near()})",
        lambda: f"if {near()} > 0:\n    b[i, j + 1] = {near()}",
        lambda: rng.choice(["y[j] = a[i, j]", "s = 0.5 * s + a[i, j]", "b[i, 3] = a[j, j]"]),
    ]
    turn = [f"a[i, j] = 0.3 * (a[i, j - 1] + a[i - 1, j] - {near()})", *_some(rng, kinds, 2)[1:]]
    before = rng.choice(["s = x[i]", "s = x[i]\na[i, 1] = i", "s = 0.5", "s = a[i - 1, 9]"])
    after = rng.choice(["pass", "pass", "x[i] = a[i, 7]", "a[i, -1] = s"])
    columns = rng.choice(["2, a.shape[1] - 2"] * 3 + ["a.shape[1] - 3, 1, -1", "2, m"])
    inner = [before, f"for j in range({columns}):", *_indented(turn), after]
    return ["for i in range(2, len(a) - 2):", *_indented(inner)]


def _recurrence(rng):
    """Costly work on either side of what passes from turn to turn."""

    def value():
        near = f"{rng.choice('xy')}[i + {rng.choice([-1, 0, 0, 1])}]"
        return rng.choice([near, near, "s", "r", "a[i, 2]"])

    def costly():
        return f"np.{rng.choice(['tanh', 'cos', 'arctan'])}({value()} * 0.5)"

    kinds = [
        lambda: f"s = 0.5 * s + {costly()}",
        lambda: f"r = {costly()}",
        lambda: f"{rng.choice(['x[i]', 'y[i]', 'a[i, 2]', 'b[i, 0]'])} = {costly()} + {value()}",
        lambda: f"{rng.choice('xy')}[i] = {value()} * 2",
        lambda: f"if {value()} > 0:\n    {rng.choice(['r', 'b[i, 1]'])} = {costly()}",
    ]
    turn = [*_some(rng, kinds, 3), *_some(rng, kinds, 2)]
    return ["s = r = x[0]", "for i in range(1, len(y) - 1):", *_indented(turn), "x[0] = s + r"]


def _totals(rng):
    """A loop of its own in each turn, whose results alone are tied to the other turns."""
    step = rng.choice(["r = 0.5 * r + a[i, j]", "r = max(r, b[i, j]) * 0.5", "r = r * y[j] - s"])
    works = [
        f"r = x[i]\nfor j in range(m):\n    {step}\n    if r > 3:\n        break",
        "r = abs(a[i, 1])\nwhile r > 0.1:\n    r *= 0.5",
        "w = np.linalg.solve(a[:9, :9] + (99 + i) * np.eye(9), b[i, :9])\nr = w[3]\np += w",
    ]
    kinds = [
        lambda: "s = 0.5 * s + r",
        lambda: "if r > s:\n    s = r\n    c[1, 1] = i",
        lambda: rng.choice(["c[i, 2] = s", "c[2] += r", "x[i - 1] = r", "y[1] = r", "b[3, 3] = r"]),
    ]
    turn = [rng.choice(works), kinds[0](), *_some(rng, kinds, 2)]
    start, end = "s, p = x[0], np.zeros(9)", "x[0], y[:9] = s, p"
    return [start, "for i in range(len(a)):", *_indented(turn), end]


def _product(rng):
    """Products as loops and broadcasts, over rectangles and triangles."""
    part = rng.choice([":", ":i + 1", ":i", "i:", "i + 1:"])
    left, right = rng.choice(["b[i]", "b[:, i]"]), rng.choice(["c", "c.T", "c[::-1]"])
    turn = rng.choice(
        [
            f"a[i, {part}] = {right}[{part}] @ {left} / 4",
            f"a[i, {part}] += {left} @ {right}[:, {part}]",
            f"a[i] = {left}[{part}] @ {right}[{part}]",
            f"a[{part}, i] = ({right}[{part}] + {left}).min(axis=1) - y[i]",
            f"a[i, {part}] = a[{part}, i] = {left} @ {right}[:, {part}]",
            f"for k in range(m):\n    a[i, {part}] -= b[i, k] * {right}[{part}, k] * y[{part}]",
        ]
    )
    square = [f"{name} = {name}[: len(y), : len(y)]" for name in "abc"]
    return [*square, "for i in range(len(a)):", *_indented([turn])]


def _window(rng):
    """Products with a window that moves along its operand, forward, back or in strides."""
    start = rng.choice(["i", "i", "i + 1", "2 * i", "5 - i"])
    part, other = f"{start} : {start} + m", rng.choice(["b[i, :m]", "y[:m]", "b[:m, i]"])
    turn = rng.choice(
        [
            f"a[i] = {other} @ c[{part}]",
            f"a[i] += {other} @ c[{part}][::-1]",
            f"a[i, :m] = c[{part}] @ b[i]",
            f"a[i] = (c[{part}] + {other}[:, None]).min(axis=0, initial=9)",
            f"for k in range(m):\n    a[i] -= b[i, k] * c[{start} + k]",
        ]
    )
    return ["for i in range(len(a) // 4):", *_indented([turn])]


def _iteration(rng):
    """Elements that are worked on until they settle."""
    kinds = [
        lambda: "b[on] += 1",
        lambda: "c = np.where(on, c + a, c)",
        lambda: "c[on & (b > 2)] = 0.5",
        lambda: rng.choice(["b += 1", "c[~on] = t", "b[1:][on[:-1]] = 2", "b[on] = t"]),
    ]
    work = ["a[on] = a[on] * 0.5", *_some(rng, kinds, 2)]
    mask = rng.choice(["on &= abs(a) > 0.2", "on[abs(a) < 0.2] = False", "on = abs(a) > 0.2"])
    test = f"if {rng.choice(['not on.any()', 'not on.any()', '(~on).all()'])}:\n    break"
    turn = rng.choice([[*work, mask, test], [mask, test, *work]])
    return ["on = a != 0", "for t in range(m):", *_indented(turn)]


def _index_set(rng):
    """The same, with the positions of those that are left in place of a mask."""
    kinds = [
        lambda: "y[left] += 1",
        lambda: "y[left] = t * x[left]",
        lambda: rng.choice(
            ["y[left] = x[left - 1]", "y[0] += left.size", "y[left] += x[left].sum()"]
        ),
    ]
    start = rng.choice(["np.arange(len(y))", "np.flatnonzero(y > 1)", "np.arange(len(y)) // 2"])
    keep = rng.choice(["left = left[abs(x[left]) > 0.2]", "left = left[new * new > 0.1]"])
    test = f"if {rng.choice(['left.size == 0', 'not len(left)', 'left.size < 3'])}:\n    break"
    work = ["new = x[left] * 0.5", "x[left] = new", *_some(rng, kinds, 2), keep]
    turn = rng.choice([[*work, test], [test, *work], work])
    copies = "x, y = x[: len(y)].copy(), y.copy()"
    return [copies, f"left = {start}", "for t in range(m):", *_indented(turn), "a[0], a[1] = x, y"]


def _histograms(rng):
    """Scatters and sums in order with costly operands, which some of them share."""

    def histogram():
        samples, weights = rng.choice(["y", "y", "a[0]"]), rng.choice(["y", "y * y", "None"])
        return f"{rng.choice('pq')} += np.histogram({samples}, len(y), weights={weights})[0]"

    kinds = [
        histogram,
        histogram,
        lambda: "for i in range(len(y)):\n    q[1] += np.tanh(y[i])",
        lambda: rng.choice(["y[2] = p[3]", "a[0] = p"]),
    ]
    lines = _some(rng, kinds, 2) + _some(rng, kinds, 2)
    return ["p, q = np.zeros(len(y)), np.zeros(len(y))", *lines, "a[1], a[2] = p, q"]


# With each, the words by which a pass says that it has reordered the loop.
KINDS = {
    "sweep": (_sweep, "several turns in each pass"),
    "ring": (_ring, "several turns in each pass"),
    "table": (_table, "along a wavefront"),
    "recurrence": (_recurrence, "cut into several"),
    "totals": (_totals, "runs ahead, in parallel"),
    "product": (_product, "panel by panel"),
    "window": (_window, "panel by panel"),
    "iteration": (_iteration, "leaves the loop when it is done"),
    "index set": (_index_set, "becomes a mask"),
    "histograms": (_histograms, "a strip at a time"),
}


def reordered_loop(kind, seed):
    """A function, its source, and arguments for it. Their sums are exact in any order."""
    rng = random.Random(f"{kind} {seed}")
    lines = ["def f(a, b, c, x, y, n, m):", *_indented([*KINDS[kind][0](rng), "return a, b, c"])]
    source = "\n".join([*lines, ""])
    shape = rng.choice([41, 67] if kind in ("sweep", "ring") else [23, 26]), rng.choice([19, 21])
    data = np.random.default_rng(seed)
    a, b, c, x, y = (data.integers(-31, 32, s) / 8 for s in (*[shape] * 3, *shape))
    if rng.random() < 0.2:
        a, b, c = map(np.asfortranarray, (a, b, c))
    b = a if rng.random() < 0.05 else b
    counts = rng.choice([30, 30, 30, 4]), rng.choice([0, 1, 2, 5, 7, 9, 11, 12])
    return defined(source, f"<{kind} {seed}>"), source, (a, b, c, x, y, *counts)


def scheduled(f, args, **options):
    """The trace of a call, its program after the passes, and what those noted."""
    traced = trace_call(f, *args)
    program, context = traced.program, Context(pipeline.CPU, host_target(), Options(**options))
    for run in pipeline.PASSES:
        program = run(program, context)
    verify(program)
    return traced, program, "\n".join(map(str, context.notes))


def check_reordered(kind, seed):
    """Compare the interpreter with NumPy. Gives whether the loop was reordered."""
    f, source, args = reordered_loop(kind, seed)
    print(source)
    traced, program, notes = scheduled(f, args, tile=random.Random(seed).choice([2, 3, 5, 20]))

    def interpreted(*args):
        return run_trace(traced, args, run=lambda _, *given: interpreter.run(program, *given))

    assert_same(outcome(f, args), outcome(interpreted, args), exact=True)
    return KINDS[kind][1] in notes


def outcome(f, args):
    """The result or the type of the error, and the arguments afterwards."""
    args = copy.deepcopy(args)
    try:
        return f(*args), args
    except ValueError as error:
        return type(error).__name__, args


if __name__ == "__main__":
    for kind in sys.argv[2:] or KINDS:
        seeds = range(int(sys.argv[1]) if sys.argv[1:] else 100)
        print(f"{kind}: {sum(check_reordered(kind, seed) for seed in seeds)} were reordered")
