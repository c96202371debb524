"""Random nests of element loops, dense in the dependences that decide what may be reordered."""

import linecache
import math
import random

import numpy as np

SIZE = 14  # counters stay below 5, so every generated index is in range
MATRICES, VECTORS = ["a", "b"], ["x", "y"]


class _Writer:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.lines = ["def f(a, b, x, y, p, n, m):", "    s = x[0] * 0", "    c = 0"]
        self.counters, self.locals = [], []

    def index(self):
        rng = self.rng
        i, j = rng.choice(self.counters[-2:]), rng.choice(self.counters)
        forms = [f"{i} + 1", f"{i} + 2", f"2 * {i}", f"2 * {i} + 1", f"n - {i}", f"{i} - 1"]
        return rng.choice([*[i] * 12, *forms, f"{i} + {j}", "3", f"p[{i}]"])

    def element(self):
        if self.rng.random() < 0.4:
            return f"{self.rng.choice(VECTORS)}[{self.index()}]"
        point = self.counters[-2:] if self.rng.random() < 0.5 else []
        point = [*point, self.index(), self.index()][:2]
        return f"{self.rng.choice(MATRICES)}[{point[0]}, {point[1]}]"

    def row(self, length):
        name, i, start = self.rng.choice(MATRICES), self.index(), self.rng.choice("001")
        part = f"{start}:{start} + {length}"
        return self.rng.choice([f"{name}[{i}, {part}]", f"{name}[{part}, {i}]", f"x[{part}]"])

    def value(self, depth=2):
        if depth == 0 or self.rng.random() < 0.3:
            return self.rng.choice([self.element(), self.element(), *self.locals[-2:]])
        return f"({self.value(depth - 1)} {self.rng.choice('+-*')} {self.value(depth - 1)} * 0.3)"

    def emit(self, text):
        self.lines.append("    " * self.depth + text)

    def block(self, depth, count):
        known = list(self.locals)
        for _ in range(count):
            self.depth = depth
            self.statement(depth)
        self.locals = known

    def loop(self, depth):
        rng, name = self.rng, "ijk"[len(self.counters)]
        triangles = [f"{c} + 1, n" for c in self.counters] + self.counters
        bounds = rng.choice(["n", "m"] * 3 + ["n, 0, -1", "0, m, 2", *triangles])
        self.emit(f"for {name} in range({bounds}):")
        self.counters.append(name)
        self.block(depth + 1, rng.choice([1, 1, 2, 2, 3]))
        self.counters.pop()

    def statement(self, depth):
        rng = self.rng
        if not self.counters or (len(self.counters) < 3 and rng.random() < 0.35):
            return self.loop(depth)
        kind = rng.choice(
            ["store"] * 5 + ["local"] * 2 + ["if"] * 2 + ["rows"] * 2 + ["sum", "skip"]
        )
        test = rng.choice([f"{self.value(1)} > 0", f"{rng.choice(self.counters)} > 1"])
        if kind == "store":
            self.emit(f"{self.element()} {rng.choice(['=', '=', '+=', '-='])} {self.value()}")
        elif kind == "local":
            name = rng.choice([f"t{len(self.lines)}", *self.locals])
            self.emit(f"{name} = {self.value()}")
            self.locals.append(name)
        elif kind == "sum":
            self.emit(rng.choice([f"s += {self.value(1)}", f"s -= {self.value(1)}", "c += 2"]))
        elif kind == "skip":
            self.emit(f"if {test}: {rng.choice(['continue'] * 3 + ['break'])}")
        elif kind == "rows":
            length = rng.choice(["n", "m", "9", rng.choice(self.counters)])
            source = rng.choice([self.row(length), f"{self.row(length + ' + 1')}.max()"])
            self.emit(f"{self.row(length)} {rng.choice(['=', '+='])} {source} * {self.value(0)}")
        else:
            for head in [f"if {test}:", "else:"][: rng.choice([1, 2])]:
                self.depth = depth
                self.emit(head)
                self.block(depth + 1, rng.choice([1, 2]))
        return None


def defined(source, name):
    """The function `f` of some source, which the tracer can find under this file name."""
    namespace = {"np": np, "math": math}
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    exec(compile(source, name, "exec"), namespace)
    return namespace["f"]


def loop_nest(seed):
    """A function, its source, and arguments for it."""
    writer = _Writer(seed)
    writer.block(1, writer.rng.choice([1, 1, 2]))
    source = "\n".join([*writer.lines, "    return s, c", ""])
    rng = np.random.default_rng(seed)
    a, b = rng.uniform(-1, 1, (2, SIZE, SIZE))
    x, y = rng.uniform(-1, 1, (2, SIZE))
    b = [b.copy(), b.copy(order="F"), a][rng.choice([0, 0, 0, 1, 1, 2])]
    return (
        defined(source, f"<loop nest {seed}>"),
        source,
        (a.copy() if b is not a else b, b, x.copy(), y.copy(), rng.integers(0, 4, SIZE), 4, 5),
    )
