"""Running one line of NumPy code both ways and comparing all that a caller can observe.

A snippet is statements separated by `;`, of which the last gives the result, or else a
function's whole body on several lines. Names in `DATA` are its arguments.
"""

import ast
import itertools
import linecache
import textwrap
import warnings

import numpy as np
import pytest

from tests.support.oracle import assert_same, interpret
from tracer.ir import interpreter
from tracer.ir.program import MISS
from tracer.traces import replay
from tracer.traces.refusals import Unsupported


def _numbers(seed, shape, dtype="f8"):
    """Multiples of 1/4, so that sums are exact in any order."""
    values = np.random.default_rng(seed).integers(-20, 21, shape)
    return (values / 4 if np.dtype(dtype).kind in "fc" else values).astype(dtype)


def _frozen():
    array = _numbers(9, 12)
    array.flags.writeable = False
    return array


DATA = {
    "x": lambda: _numbers(0, 12),
    "y": lambda: _numbers(1, 12),
    "w": lambda: _numbers(2, 6),
    "x32": lambda: _numbers(3, 12, "f4"),
    "x16": lambda: _numbers(4, 12, "f2"),
    "z": lambda: _numbers(5, 12) + 1j * _numbers(6, 12),
    "odd": lambda: np.array([0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 2.5, -2.5, 0.5, np.nan, 9]),
    "i8": lambda: _numbers(7, 12, "i1") * 6,
    "u8": lambda: _numbers(8, 12, "u1"),
    "i32": lambda: _numbers(9, 12, "i4"),
    "i64": lambda: _numbers(10, 12, "i8"),
    "u64": lambda: _numbers(11, 12, "u8"),
    "m": lambda: _numbers(12, 12) > 0,
    "A": lambda: _numbers(13, (4, 6)),
    "B": lambda: _numbers(14, (4, 6)),
    "F": lambda: np.asfortranarray(_numbers(15, (4, 6))),
    "S": lambda: _numbers(16, (8, 20))[::2, 18:0:-3],
    "Q": lambda: _numbers(17, (5, 5)),
    "M": lambda: _numbers(18, (4, 6)) > 0,
    "T": lambda: _numbers(19, (3, 4, 6)),
    "P": lambda: _numbers(20, (6, 3, 4)).transpose(1, 2, 0),
    "wide": lambda: np.broadcast_to(_numbers(21, 6), (4, 6)),
    "column": lambda: _numbers(22, (4, 1)),
    "one": lambda: np.array([1.5]),
    "point": lambda: np.array(2.5),
    "none": lambda: np.zeros(0),
    "hollow": lambda: np.zeros((0, 6)),
    "frozen": _frozen,
    "i": lambda: np.array([2, 0, -1, 2, 1]),
    "j": lambda: np.array([1, 1, 3, -4, 0], "i4"),
    "k": lambda: 3,
    "n": lambda: -2,
    "big": lambda: 300,
    "h": lambda: 0.5,
    "s32": lambda: np.float32(1.5),
    "s64": lambda: np.int64(2),
}
_serials = itertools.count()


def function_of(snippet):
    """The snippet as a function with source, and the names of its arguments."""
    if "\n" in snippet:
        lines = textwrap.dedent(snippet).strip().splitlines()
    else:
        *lines, last = (line.strip() for line in snippet.split(";"))
        lines.append(f"return {last}")
    body = textwrap.indent("\n".join(lines), "    ")
    used = {n.id for n in ast.walk(ast.parse(f"def f():\n{body}")) if isinstance(n, ast.Name)}
    names = [name for name in DATA if name in used]
    source, path = f"def f({', '.join(names)}):\n{body}\n", f"<snippet {next(_serials)}>"
    linecache.cache[path] = len(source), None, source.splitlines(keepends=True), path
    namespace = {"np": np}
    exec(compile(source, path, "exec"), namespace)
    return namespace["f"], names


def _arrays_in(value):
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


def relations(result, args):
    """Strides, writeability, identity and sharing among the results and the arguments."""
    arrays = _arrays_in([result, args])
    layouts = [
        (
            [s for s, n in zip(a.strides, a.shape, strict=True) if n > 1 and a.size],
            a.flags.writeable,
        )
        for a in arrays
    ]
    spans = [(a, *np.lib.array_utils.byte_bounds(a)) for a in arrays]  # most pairs are far apart
    return layouts, [
        (a is b, a_low < b_high and b_low < a_high and np.shares_memory(a, b))
        for (a, a_low, a_high), (b, b_low, b_high) in itertools.combinations(spans, 2)
    ]


def _outcome(run, names):
    args = [DATA[name]() for name in names]
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return run(*args), args


def assert_agrees(snippet):
    f, names = function_of(snippet)
    want, got = _outcome(f, names), _outcome(lambda *args: interpret(f, *args), names)
    assert_same(want, got)
    assert relations(*got) == relations(*want)


def assert_raises_alike(snippet):
    """Tracing foresees the error, or the program raises it after the same writes."""
    f, names = function_of(snippet)
    plain, traced = ([DATA[name]() for name in names] for _ in range(2))
    with pytest.raises((ArithmeticError, LookupError, ValueError, TypeError)) as expected:
        f(*plain)
    with pytest.raises((expected.type, Unsupported)) as found:
        interpret(f, *traced)
    if isinstance(found.value, Unsupported):
        assert found.value.raises, found.value.reason
    else:
        assert_same(plain, traced)


def cases(text):
    """Parametrise a test over the lines of a text."""
    return pytest.mark.parametrize("snippet", [s.strip() for s in text.strip().splitlines()])


def accepts(traced, *args):
    binding, program = replay.bind(traced.guards, args, {}), traced.program
    return (
        binding is not None
        and interpreter.run(program, binding.inputs(program), binding.parameters(program))[0]
        != MISS
    )
