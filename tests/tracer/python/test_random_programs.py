"""Random nests of loops, branches and jumps, over variables that keep changing their types."""

import linecache
import random

import numpy as np
import pytest

from tests.support.walking import agrees
from tracer.traces.refusals import Unsupported

NUMBERS, ARRAYS = ("a", "b", "c"), ("u", "v")


class Writer:
    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []

    def pick(self, *choices):
        return self.random.choice(choices)

    def number(self, counters, depth=2):
        def inner():
            return self.number(counters, depth - 1)

        position = self.pick("0", "-1", *(f"{k} % 3" for k in counters))
        leaves = (*NUMBERS, *NUMBERS, *counters, "n", "0", "1", "0.5", "box[0]", "len(log)")
        forms = [lambda: self.pick(*leaves)] * 2 + [
            lambda: f"{self.pick('x', *ARRAYS)}[{position}]"
        ]
        if depth:
            forms += [lambda: f"({inner()} {self.pick('+', '-')} {inner()})"] * 2
            forms += [
                lambda: f"{self.pick('min', 'max')}({inner()}, {inner()})",
                lambda: f"{self.pick('int', 'float', 'abs', 'clamp')}({inner()})",
                lambda: f"({inner()} {self.pick('% 5', '// 2', '/ 2', '* 2')})",
                lambda: f"({inner()} if {self.test(counters, 0)} else {inner()})",
            ]
        return self.pick(*forms)()

    def test(self, counters, depth=1):
        a, b = self.number(counters, depth), self.number(counters, 0)
        test = f"{a} {self.pick('<', '>', '==', '!=', '>=')} {b}"
        if depth and self.random.random() < 0.3:
            return f"{test} {self.pick('and', 'or', 'and not')} {self.test(counters, 0)}"
        return test

    def simple(self, counters):
        name, value = self.pick(*NUMBERS), self.number(counters)
        return self.pick(
            *(f"{name} = {value}", f"{name} += {value}", f"{name} += 1") * 2,
            *("a, b = b, a", "u, v = v, u", "u = u + v", "v = v[::-1]", "v += u", "u = x"),
            *(f"u[1] = {value}", f"box[0] += {value}", f"box = [{value}]", "other = box"),
            *(f"log.append(float({value}))", f"late = {value}", f"bump({value})"),
        )

    def block(self, indent, counters, in_loop, depth):
        for _ in range(self.random.randint(1, 3)):
            kind = self.pick("simple", "simple", "if", "if", "for", "while") if depth else "simple"
            counter = f"k{len(self.lines)}"
            if kind == "simple":
                self.lines.append(indent + self.simple(counters))
                continue
            if kind == "if":
                self.lines.append(f"{indent}if {self.test(counters)}:")
            elif kind == "for":
                bounds = self.pick("n", "2", "len(x)", "n, 0, -2", "int(abs(x[1]))", *counters)
                self.lines.append(f"{indent}for {counter} in range({bounds}):")
            else:
                self.lines.append(f"{indent}{counter} = 0")
                self.lines.append(f"{indent}while {counter} < 3 and ({self.test(counters)}):")
                self.lines.append(f"{indent} {counter} += 1")
            inner = counters if kind == "if" else (*counters, counter)
            self.block(indent + " ", inner, in_loop or kind != "if", depth - 1)
            if kind == "if" and self.random.random() < 0.4:
                jumps = ("break", "continue") * 2 * in_loop
                self.lines.append(f"{indent} " + self.pick("return a, u", "raise KeyError", *jumps))
            if self.random.random() < 0.3:
                self.lines.append(f"{indent}else:")
                self.block(indent + " ", counters, in_loop, depth - 1)


def clamp(value):
    if value > 3:
        return 3
    return value


def program(seed):
    writer = Writer(seed)
    writer.block(" ", (), False, 3)
    exit_value = writer.pick("a, b, c, u, v", "a, box, other[0], log", "b, late", "c, v")
    lines = [
        "def f(x, n):",
        " a, b, c, u, v, log = 0, 0.0, x[0], x + 1, x * 2, []",
        " box = other = [0]",
        " def bump(step):\n  nonlocal c\n  c = c + step",
        " if x[2] > 0: late = 1",
        *writer.lines,
        f" return {exit_value}\n",
    ]
    text, name, names = "\n".join(lines), f"<program {seed}>", {"clamp": clamp}
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    exec(compile(text, name, "exec"), names)
    return names["f"], text


def check(seed):
    """Whether the program was traced; it fails only on a wrong answer."""
    f, text = program(seed)
    rng, dtype = np.random.default_rng(seed), ("f8", "f4", "i8")[seed % 3]
    calls = [(rng.integers(-3, 5, 4).astype(dtype), n) for n in (3, 0, 1, 3)]
    try:
        agrees(f, *calls, exact=True)
    except Unsupported:
        return False
    except Exception as error:
        error.add_note(text)
        raise
    return True


@pytest.mark.parametrize("batch", range(2))
def test_random_programs(batch):
    assert sum(map(check, range(batch * 12, batch * 12 + 12))) >= 9
