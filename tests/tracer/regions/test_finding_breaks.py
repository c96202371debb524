"""How many traces it takes to find a function's breaks."""

import ast
import builtins
import collections
import functools
import io
import itertools
import logging
import math
import threading
import time
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special

from accel import kernel
from tests.fuzz.case import load
from tracer.ir.program import For
from tracer.ir.walk import contains
from tracer.python import survey, tracing
from tracer.python.interpret import statements
from tracer.python.library.unknown import verdict_on
from tracer.regions import Tally
from tracer.traces.refusals import Unsupported

STEP = "x = np.sqrt(x * x + 1)\nx = x + zlib.crc32(x > 2) % 2\n"
SHAPES = {
    "in a row": "{steps}",
    "in loops": "for _ in range(n):\n for _ in range(n):\n{steps}",
    "in a helper's helper": "for _ in range(n):\n x = outer(x * 2 + 1)",
    "in branches": "for _ in range(n):\n{branches}",
    "in a method": "x = Model().run(x)",
    "in a method of a global": "for each in MODELS:\n x = each(x)",
}
COUNT = 8


def program(shape):
    def indented(text, depth):
        return "".join(" " * depth + line + "\n" for line in text.splitlines())

    branch = STEP.replace("\nx = x +", "\nif x[0] > 0:\n x = x +")
    depth = SHAPES[shape].count("for ")
    parts = {"steps": indented(STEP * COUNT, depth), "branches": indented(branch * COUNT, depth)}
    source = f"import zlib\ndef inner(x):\n{indented(STEP * COUNT, 1)} return x\n"
    source += "def outer(x):\n return inner(x * 3 + 1)\n"
    source += f"class Model:\n def run(self, x):\n{indented(branch * COUNT, 2)}  return x\n"
    source += " def __call__(self, x):\n  return self.run(x)\nMODELS = [Model(), Model()]\n"
    return load(f"{source}def f(x, n):\n{indented(SHAPES[shape].format(**parts), 1)} return x\n")[
        "f"
    ]


@pytest.fixture
def failures(monkeypatch):
    """The reasons of the traces that fail."""
    found, attempt = [], tracing._attempt

    def watched(*args):
        try:
            return attempt(*args)
        except Unsupported as error:
            found.append(error.reason)
            raise

    monkeypatch.setattr(tracing, "_attempt", watched)
    return found


@pytest.mark.parametrize("shape", SHAPES)
def test_no_statement_is_walked_more_than_twice(shape, failures, monkeypatch):
    walks, assign = collections.Counter(), statements.assign

    def counted(w, target, value):
        walks[target.lineno, target.col_offset, getattr(target, "id", "")] += 1
        assign(w, target, value)

    monkeypatch.setattr(statements, "assign", counted)
    f, x = program(shape), np.linspace(0, 3, 50)
    fast = kernel(f, cache=False)
    np.testing.assert_array_equal(fast(x, 5), f(x, 5))
    assert max(walks.values()) <= 2
    assert len(failures) == 1
    found = [b for b, _ in fast.dispatcher.regions.tallied()]
    assert [b.reason for b in found] == ["crc32 cannot be traced"] * COUNT


def test_what_the_walker_knows_is_not_foreseen():
    known = np.sum, np.add, np.float32, np.random.RandomState, scipy.special.softmax, math.sqrt, len
    known += (
        range,
        functools.partial,
        itertools.product,
        collections.deque,
        KeyError,
        SimpleNamespace,
    )
    assert {*map(verdict_on, known)} == {""}
    assert all(map(verdict_on, (builtins.open, np.savetxt, collections.UserList)))
    assert verdict_on(program) is None


def test_a_local_name_hides_a_global_one():
    def f(x, open):
        return open(x) + np.savetxt(x)

    assert [s.reason for s in survey(f, (1, len), {}, {})] == ["savetxt cannot be traced"]


class Solver:
    def __init__(self, verbose):
        self.verbose, self.log = verbose, logging.getLogger("solver")
        self.out, self.lock = io.StringIO(), threading.Lock()

    @property
    def now(self):
        return time.monotonic() * 0

    def relax(self, u, steps):
        for step in range(steps):
            u[1:-1] = (u[:-2] + u[2:]) / 2
            if self.verbose and step % 10 == 0:
                self.log.debug("%d: %g", step, u.max())

    def solve(self, u):
        self.out.write("begun")
        self.relax(u, 30)
        u = np.sqrt(u * u + 1) + self.now
        with self.lock:
            u = np.sqrt(u * u + 2)
        while u.sum() > 1:
            u = u * u / (u + 4)
            if not u.min() > 0.5:
                self.log.debug("small")
        return [zlib.crc32(b"a") % 2 + (u * k + 1) for k in range(2)]


@pytest.mark.parametrize("verbose", [False, True])
def test_breaks_of_several_kinds_take_one_trace(verbose, failures):
    fast, u = kernel(Solver.solve, cache=False), np.linspace(0, 3, 50)
    np.testing.assert_array_equal(fast(Solver(verbose), u.copy()), Solver(verbose).solve(u.copy()))
    assert len(failures) == 1
    found = collections.Counter(b.function for b, _ in fast.dispatcher.regions.tallied())
    assert found == {"Solver.solve": 4, "Solver.now": 1} | ({"Solver.relax": 1} if verbose else {})


def smooth(u, steps, level):
    for _ in range(steps):
        u[1:-1] = (u[:-2] + u[2:]) / 2
        if level > 1:
            zlib.crc32(u)


def by_a_result(u):
    level = zlib.crc32(b"")
    for _ in range(9):
        u[1:-1] = (u[:-2] + u[2:]) / 2
        if level > 1:
            zlib.crc32(u)


def by_a_shape(u):
    zlib.crc32(u)
    for _ in range(9):
        u[1:-1] = (u[:-2] + u[2:]) / 2
        if u.ndim > 1 or len(u) < 3 or not isinstance(u, np.ndarray):
            zlib.crc32(u)


def by_a_jump(u):
    is_quiet = not zlib.crc32(b"")
    for _ in range(9):
        u[1:-1] = (u[:-2] + u[2:]) / 2
        if is_quiet:
            continue
        zlib.crc32(u)


def in_a_helper(u):
    smooth(u, 9, zlib.crc32(b""))


def in_a_handler(u):
    zlib.crc32(u)
    for _ in range(9):
        try:
            u[1:-1] = (u[:-2] + u[2:]) / 2
        except KeyError:
            zlib.crc32(u)


def by_a_field(u, options=SimpleNamespace(is_loud=True)):  # noqa: B008
    options.is_loud = bool(zlib.crc32(b""))
    for _ in range(9):
        u[1:-1] = (u[:-2] + u[2:]) / 2
        if options.is_loud:
            zlib.crc32(u)


def by_nothing_to_match(u, at=None, among=(), hooks={}):  # noqa: B006
    zlib.crc32(u)
    for step in range(9):
        u[1:-1] = (u[:-2] + u[2:]) / 2
        if step == at or step in among:
            zlib.crc32(u)
        for _ in hooks:
            zlib.crc32(u)


@pytest.mark.parametrize(
    "f",
    [
        by_a_result,
        by_a_shape,
        by_a_jump,
        in_a_helper,
        in_a_handler,
        by_a_field,
        by_nothing_to_match,
    ],
)
def test_a_loop_stays_compiled_if_its_break_may_be_switched_off(f):
    fast, got, want = kernel(f, cache=False), np.arange(50.0) ** 2, np.arange(50.0) ** 2
    fast(got)
    f(want)
    np.testing.assert_array_equal(got, want)
    parts = fast.dispatcher.regions.splitter.parts
    programs = [part.kernel.dispatcher.variants[0].trace.program for part in parts]
    assert any(contains(For, program.body) for program in programs)


def test_a_helper_keeps_its_loop_for_the_calls_that_do_not_break():
    def f(u):
        smooth(u, 9, 0)
        smooth(u, 9, 2)

    [seen] = survey(f, (np.ones(9),), {}, {})
    assert any(isinstance(node, ast.For) for node in seen.doubted)
    [seen] = survey(smooth, (np.ones(9), 9, 2), {}, {})
    assert not seen.doubted


def test_a_survey_follows_super_and_enters_a_recursion_once():
    class Loud(Solver):
        def relax(self, u, steps):
            ways = lambda k: ways(k - 1) + ways(k - 2) + ways(k - 3) + time.time()  # noqa: E731
            ways(len(u))
            super().relax(u, steps)

    reasons = [seen.reason for seen in survey(Loud.relax, (Loud(True), np.ones(9), 5), {}, {})]
    assert reasons == ["time cannot be traced", "Logger.debug cannot be traced"]


@pytest.mark.parametrize("seconds", [2.0**-20, 2.0**-10])
def test_only_a_sample_of_a_short_break_is_timed(seconds, monkeypatch):
    def f(turns):
        for _ in range(turns):
            zlib.crc32(b"")

    looks = itertools.count()
    monkeypatch.setattr(Tally, "clock", lambda: next(looks) * seconds)
    (fast := kernel(f, cache=False))(20_000)
    [(_, tally)] = fast.dispatcher.regions.tallied()
    assert tally.runs == 20_000 and tally.seconds == pytest.approx(20_000 * seconds, rel=0.01)
    assert (next(looks) < 3000) == (seconds < 1e-5)
