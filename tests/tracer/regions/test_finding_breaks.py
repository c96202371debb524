"""How many traces it takes to find a function's breaks."""

import builtins
import collections
import functools
import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.special

from accel import kernel
from tests.fuzz.case import load
from tracer.python import tracing
from tracer.python.interpret import statements
from tracer.python.library.unknown import is_unknown, unknown_callees
from tracer.traces.refusals import Unsupported

STEP = "x = np.sqrt(x * x + 1)\nx = x + zlib.crc32(x > 2) % 2\n"
SHAPES = {
    "in a row": "{steps}",
    "in loops": "for _ in range(n):\n for _ in range(n):\n{steps}",
    "in a helper's helper": "for _ in range(n):\n x = outer(x * 2 + 1)",
    "in branches": "for _ in range(n):\n{branches}",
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
    return load(f"{source}def f(x, n):\n{indented(SHAPES[shape].format(**parts), 1)} return x\n")[
        "f"
    ]


@pytest.mark.parametrize("shape", SHAPES)
def test_no_statement_is_walked_more_than_twice(shape, monkeypatch):
    walks, failures = collections.Counter(), []
    assign, attempt = statements.assign, tracing._attempt

    def counted(w, target, value):
        walks[target.lineno, target.col_offset, getattr(target, "id", "")] += 1
        assign(w, target, value)

    def watched(*args):
        try:
            return attempt(*args)
        except Unsupported as error:
            failures.append(error.reason)
            raise

    monkeypatch.setattr(statements, "assign", counted)
    monkeypatch.setattr(tracing, "_attempt", watched)
    f, x = program(shape), np.linspace(0, 3, 50)
    fast = kernel(f, cache=False)
    np.testing.assert_array_equal(fast(x, 5), f(x, 5))
    assert max(walks.values()) <= 2
    assert len(failures) == (COUNT if shape == "in branches" else 1)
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
    assert not any(map(is_unknown, known))
    assert all(map(is_unknown, (builtins.open, np.savetxt, collections.UserList)))


def test_a_local_name_hides_a_global_one():
    def f(x, open):
        return open(x) + np.savetxt(x)

    assert [*unknown_callees([f]).values()] == ["savetxt cannot be traced"]
