"""What many tests need: tracing into the interpreter, and comparing with NumPy."""

import random
from collections import deque
from types import FunctionType, MethodType, ModuleType

import numpy as np

from tracer.ir import interpreter
from tracer.ir.program import MISS, RERUN
from tracer.ir.verifier import verify
from tracer.traces import replay
from tracer.traces.trace import History

# By the size of the real type.
RTOL = {2: 4e-3, 4: 1e-5, 8: 1e-12}  # relative to each element
NORM_TOL = {2: 4e-3, 4: 1e-4, 8: 1e-9}  # relative to the array's largest element
_SHARED = (type, FunctionType, MethodType, ModuleType)

_STATES = {
    np.random.Generator: lambda rng: rng.bit_generator.state,
    np.random.RandomState: lambda rng: rng.get_state(legacy=False),
    random.Random: lambda rng: (np.array(rng.getstate()[1]), rng.gauss_next),
}


class Rerun(AssertionError):
    """The program gave up before any visible write, so that NumPy can run the call."""


def trace_call(f, *args, **kwargs):
    """The verified Trace of this call. Raises Unsupported as the tracer does."""
    from tracer.python import trace  # tests of the IR alone should not depend on the walker

    traced = trace(f, args, kwargs, History())
    verify(traced.program)
    return traced


def run_trace(traced, args, kwargs=None, run=interpreter.run):
    """Finish a call with `run(program, inputs, parameters)`; the trace must accept the call."""
    binding = replay.bind(traced.guards, args, kwargs or {})
    assert binding is not None, "a guard fails"
    program = traced.program
    code, values = run(program, binding.inputs(program), binding.parameters(program))
    assert code != MISS, "a requirement fails"
    if code == RERUN:
        raise Rerun
    return replay.build(traced.results[code], values, binding)


def interpret(f, *args, **kwargs):
    """`f(*args, **kwargs)` by way of the tracer and the interpreter.

    Where the program asks for a rerun, the plain function must raise, and its exception is raised.
    If it returns instead, the result would prove nothing, so that raises Rerun.
    """
    try:
        return run_trace(trace_call(f, *args, **kwargs), args, kwargs)
    except Rerun:
        pass
    f(*args, **kwargs)
    raise Rerun("the program asked for a rerun, but the plain function does not raise")


def assert_same(want, got, *, exact=False, by_norm=False, at="result", met=None):
    """Equal structure, types, dtypes and shapes; equal values, NaNs and signs of zero.

    Floats may differ by RTOL, or by NORM_TOL with `by_norm`, or not at all with `exact`.
    `met` has the pairs of objects that are compared already, since their links may form a cycle.
    """
    assert type(want) is type(got), f"{at}: {type(got).__name__}, expected {type(want).__name__}"
    met = {} if met is None else met
    options = {"exact": exact, "by_norm": by_norm, "met": met}
    if isinstance(want, set | deque):
        assert getattr(want, "maxlen", None) == getattr(got, "maxlen", None), f"{at}: maxlen"
        assert_same(list(want), list(got), **options, at=at)
    elif isinstance(want, tuple | list):
        assert len(want) == len(got), f"{at}: {len(got)} items, expected {len(want)}"
        for k, pair in enumerate(zip(want, got, strict=True)):
            assert_same(*pair, **options, at=f"{at}[{k}]")
    elif isinstance(want, dict):
        assert list(want) == list(got), f"{at}: keys {list(got)}, expected {list(want)}"
        assert_same(list(want), list(got), exact=True, at=f"the keys of {at}")
        for key in want:
            assert_same(want[key], got[key], **options, at=f"{at}[{key!r}]")
    elif isinstance(want, np.ndarray | np.generic | float | complex):
        _assert_same_array(np.asarray(want), np.asarray(got), exact, by_norm, at)
    elif type(want) in _STATES:
        assert_same(_STATES[type(want)](want), _STATES[type(want)](got), at=f"the state of {at}")
    elif hasattr(want, "__dict__") and not isinstance(want, _SHARED):
        if (pair := (id(want), id(got))) not in met:
            met[pair] = want, got  # so that their ids stay theirs
            assert_same(vars(want), vars(got), **options, at=at)
    else:
        assert want == got, f"{at}: {got!r}, expected {want!r}"


def _assert_same_array(want, got, exact, by_norm, at):
    found, expected = (got.dtype, got.shape), (want.dtype, want.shape)
    assert found == expected, f"{at}: {found}, expected {expected}"
    with np.errstate(all="ignore"):
        wrong = np.argwhere(~np.asarray(_agreement(want, got, exact, by_norm)))
    if len(wrong):
        first = tuple(wrong[0].tolist())
        raise AssertionError(
            f"{at}: {len(wrong)} of {want.size} values differ; "
            f"at {first} it is {got[first]!r}, expected {want[first]!r}"
        )


def _agreement(want, got, exact, by_norm):
    if want.dtype.names:
        fields = (_agreement(want[name], got[name], exact, by_norm) for name in want.dtype.names)
        return np.all([np.all(f, axis=tuple(range(want.ndim, f.ndim))) for f in fields], axis=0)
    if want.dtype.kind in "mM":
        return want.view(np.int64) == got.view(np.int64)
    if want.dtype.kind not in "fc":
        return want == got
    if want.dtype.kind == "c" and (exact or not np.isfinite(want).all()):
        real, imag = (_agreement(f(want), f(got), exact, by_norm) for f in (np.real, np.imag))
        return real & imag
    size = min(np.finfo(want.dtype).dtype.itemsize, 8)
    if by_norm and not exact:
        largest = np.abs(want[np.isfinite(want)]).max(initial=0)
        return np.isclose(got, want, rtol=0, atol=NORM_TOL[size] * largest, equal_nan=True)
    close = np.isclose(got, want, rtol=0 if exact else RTOL[size], atol=0, equal_nan=True)
    if want.dtype.kind == "c":
        return close
    return close & ((want != 0) | (np.signbit(want) == np.signbit(got)))
