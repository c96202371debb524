"""Snippets as in `tests.support.snippets`, held to NumPy's very bits, and also compiled."""

import warnings

import numpy as np

import accel
from tests.support.oracle import assert_same, interpret
from tests.support.snippets import DATA, function_of, relations


def _outcome(run, names):
    args = [DATA[name]() for name in names]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return run(*args), args


def _compare(snippet, runner, exact):
    f, names = function_of(snippet)
    want, got = _outcome(f, names), _outcome(runner(f), names)
    assert_same(want, got, exact=exact)
    assert relations(*got) == relations(*want)


def assert_identical(snippet):
    _compare(snippet, lambda f: lambda *args: interpret(f, *args), exact=True)


def assert_compiles(snippet):
    _compare(snippet, accel.kernel(strict=True, cache=False), exact=False)
