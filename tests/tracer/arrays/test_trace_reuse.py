"""A trace that accepts a call must be right for it, whatever call it was made from."""

import os
import warnings

import numpy as np

from tests.support.oracle import Rerun, assert_same, run_trace, trace_call
from tests.support.snippets import accepts, cases, function_of, relations
from tracer.traces.refusals import Unsupported

CALLS = int(os.environ.get("ACCEL_TEST_CALLS", "25"))
ERRORS = (ValueError, IndexError)


def strided(rng, shape):
    """An array of this shape in a random order, with random gaps and directions."""
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 1, 1, 1, 2, -1], len(shape))
    room = [shape[d] * abs(s) + (rng.random() < 0.15) for d, s in zip(order, steps, strict=True)]
    owner = rng.integers(-9, 10, room) / 2
    spaced = owner[tuple(slice(None, None, s) for s in steps)]
    return spaced[tuple(slice(shape[d]) for d in order)].transpose(np.argsort(order))


def arguments(seed, names):
    rng = np.random.default_rng(seed)
    a, b, c = (int(n) for n in rng.choice([0, 1, 2, 2, 3, 4, 4, 5, 6, 6], 3))
    shapes = {"x": [b], "y": [c], "A": [a, b], "B": [rng.choice([a, a, 1, c]), b], "T": [a, b, c]}
    values = {name: strided(rng, shape) for name, shape in shapes.items()}
    values |= {"k": int(rng.integers(-1, 5)), "n": int(rng.integers(-7, 8))}
    values["i"] = rng.integers(-2, 3, c)
    return [values[name] for name in names]


@cases("""
    A * 2, A.copy("K"), A + x, np.zeros_like(T), T - 1, T.sum(1), T.astype("f4")
    A + B
    A[...] = B; None
    A += B[::-1]; A[1:] -= A[:-1]; A
    x[k:n], x[n::-2] * 1, x[:-k] + 0, x[-3:], x[1:-1]
    x[n:k:k] * 1
    x[k:] + y[:n]
    A[k], A[:, n] * 1
    A.ravel(), A.ravel("F"), T.flatten(), T.ravel() * 1
    A.reshape(-1), T.reshape(-1) * 1
    A.reshape(k, -1), A.reshape(-1, k) * 1
    T.reshape(len(T), -1), T.reshape(-1, T.shape[2]) * 1
    T.reshape(2, -1, T.shape[1]), T.reshape(T.shape[::-1], order="F") * 1
    T[:, k:].reshape(-1)[::2] = 0; None
    A.flags.c_contiguous, T.flags.f_contiguous, A[:k].flags.c_contiguous, np.ascontiguousarray(T)
    A[:k].squeeze(), A.diagonal(n), A.T[::-1]
    np.roll(A, n, 1), np.roll(x, 3), np.roll(x, -2), np.roll(T, k)
    np.concatenate((A, B)) + 0 * k, np.concatenate((x[k:], y))
    A.max(1), A.argmin(0), T.argmax()
    A[i], T[:, i] * 1
    T[i, :, i] = 7; np.add.at(x, i, y); None
    x[np.arange(k)], A[np.arange(len(A)), n]
    A[A > 0], A[:, x > 0].sum(1), T[A > 0].sum(), np.argwhere(T)
    A[A > 0] *= 2; T[:, x > 0] = y; x[x < 0] = y[:k]; None
    A += 1; x[x > 2] + y[:k], y[y > 0]
    np.arange(k, n), np.arange(n, k, -2), np.arange(0, n, 0.75), np.zeros((k, 2))
    np.add.accumulate(A[:, k:], 1), np.subtract.reduce(x[:n])
""")
def test_accepted_calls_agree_with_numpy(snippet):
    f, names = function_of(snippet)
    traces, compared = [], 0
    for seed in range(CALLS):
        plain, args = arguments(seed, names), arguments(seed, names)
        try:
            with warnings.catch_warnings(action="error"):
                want = f(*plain)
        except ERRORS as error:
            want = error
        except DeprecationWarning:  # older versions let a bad index pass if the result is empty
            continue
        try:
            traced = next((t for t in traces if accepts(t, *arguments(seed, names))), None)
            if traced is None:
                traces.append(traced := trace_call(f, *args))
            got = run_trace(traced, args)
        except Unsupported as refusal:
            assert isinstance(want, ERRORS) or not refusal.raises, (seed, refusal.reason)
        except Rerun:
            assert isinstance(want, ERRORS), seed
        except ERRORS as error:
            assert type(error) is type(want), (seed, error)
            assert_same(plain, args)
        else:
            assert_same((want, plain), (got, args), at=f"seed {seed}")
            if all(map(np.size, args)):  # the stride order of an empty array is not traced
                assert relations(got, args) == relations(want, plain), seed
            compared += 1
    assert compared
