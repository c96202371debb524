"""Each mistake is reported in the user's terms, and nothing is compiled for it."""

import numpy as np
import pytest

import accel
from accel import Func, Input, RDom
from accel.caching.compiler import Compiler
from tests.support import func_runs
from tests.support.func_runs import x
from tests.support.pipelines import blur, product


@pytest.fixture(autouse=True)
def nothing_runs(monkeypatch):
    monkeypatch.setattr(Compiler, "executable", lambda *_: pytest.fail("it was compiled"))


def names():
    a, f, g, r = Input(np.arange(10, dtype=np.int32), "a"), Func("f"), Func("g"), RDom(4)
    f[x] = a[x + 1]
    rows, out, _ = blur()
    c, k, _ = product(3, 3, 3)
    return {
        **vars(func_runs),
        **locals(),
        "np": np,
        **{n: getattr(accel, n) for n in accel.__all__},
    }


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("g.realize(3)", ValueError, "g is not defined yet"),
        ("g[x] += 1", ValueError, "g is not defined yet"),
        ("g.parallel(x)", ValueError, "g is not defined yet"),
        ("f[x, y]", IndexError, r"f has 1 dimension\(s\), not 2"),
        ("f[x, y] = 1", IndexError, r"f has 1 dimension\(s\), not 2"),
        ("f.realize(3, 4)", ValueError, r"f has 1 dimension\(s\), not 2"),
        ("f.realize(-1)", ValueError, "negative"),
        ("f.realize(2**31)", OverflowError, "does not fit int32"),
        ("f.realize(3, target=Target('', '', ''))", ValueError, "target must be"),
        ("f[x / 2]", IndexError, "an index of f is float64"),
        ("f.realize(10)", IndexError, r"f \(line \d+\) reads a from 1 to 10 .* length is 10"),
        ("g[x] = f[x - 2]; g.realize(3)", IndexError, "reads a from -1 to 1"),
        ("g[x] = f[x - 2]; g.compile_to_c()", IndexError, "reads a from -1"),
        ("out.realize(2**30, 2**30)", MemoryError, "too large"),
        ("g[x] = a[x + Param(8)]; g.realize(3)", IndexError, "reads a from 8 to 10"),
        ("g[x] = a[x * Param(2**62)]; g.realize(5)", OverflowError, "overflows int32"),
        ("g[x] = Input([]).wrap()[x]; g.realize(1)", IndexError, "length is 0"),
        ("g[x] = f[a[x]]; g.realize(3)", IndexError, "no bounds on its index .* of f"),
        ("g[x] = a[np.clip(a[x] / 2, 0, 9).astype(int)]; g.realize(3)", IndexError, "no bounds"),
        ("g[x] = np.arange(3)[x]", TypeError, r"Input\(array\)"),
        ("g[x] = f", TypeError, "index it first"),
        ("np.where(x > 1)", TypeError, "needs both values"),
        ("np.clip(x, 0, 1, dtype=float)", TypeError, "only its two bounds"),
        ("import copy; copy.deepcopy(f)", TypeError, "f cannot be copied"),
        ("import pickle; pickle.dumps(x)", TypeError, "cannot be copied or pickled"),
        ("g[x] = x if x > 0 else 0", TypeError, "np.where"),
        ("g[x] = np.sum(x)", TypeError, "not sum"),
        ("g[x] = x ** -1", ValueError, "negative integer powers"),
        ("g[x] = a[x].astype('u1') + 300", OverflowError, "out of bounds for uint8"),
        ("g[x] = y", ValueError, "y must stand alone as an index of g"),
        ("g[x + 1] = 0", ValueError, "distinct Vars"),
        ("g[x, x] = 0", ValueError, "distinct Vars"),
        ("g[x] = r", ValueError, "only an update of g can use the RDom"),
        ("f[x] = f[x - 1]", ValueError, "can read f only at that x"),
        ("f[x] += 0.5", TypeError, "f is int32, .* cannot be updated with float64"),
        ("g[x] = f[x]; f[0] = 1", ValueError, "f cannot be updated once g has used it"),
        ("f[x] += RDom(2, 2)", TypeError, "unpack it"),
        ("RDom(0, 10)", ValueError, "give a range"),
        ("a.array = np.zeros(3)", TypeError, "a is int32"),
        ("Param(1, 'n').value = 0.5", TypeError, "n is int64"),
        ("a.pad(0.5)", TypeError, "cannot be padded"),
        ("f.vectorize(y, 4)", ValueError, "f has no loop over y; its loops are over x"),
        ("f.split(x, xo, xi, 4).parallel(x)", ValueError, "its loops are over xo, xi"),
        ("f.split(x, xo, xi, 0)", ValueError, "at least 1"),
        ("out.split(x, xo, y, 4)", ValueError, "not yet loops"),
        ("f.vectorize(x)", ValueError, "needs a factor"),
        ("f.vectorize(x, 6)", ValueError, "power of two"),
        ("f.vectorize(x, 128)", ValueError, "at most 64 lanes"),
        ("f.unroll(x, 1000).realize(3)", ValueError, "unrolled more than"),
        ("c.parallel(k)", ValueError, r"c.parallel\(k\): its turns write the same elements"),
        ("c.vectorize(k, 4)", ValueError, "the result would change"),
        ("c.split(k, xo, xi, 2).reorder(xi, xo)", ValueError, "must stay in order"),
        ("f[r] = f[r + 1] * 2; f.parallel(r)", ValueError, "f is a scan over r"),
        ("out.vectorize(x, 4).parallel(y).realize(3, 3)", ValueError, "reorder it inside y"),
        ("out.compute_at(rows, x)", ValueError, "rows does not use out"),
        ("rows.compute_at(out, xo); out.realize(3, 3)", ValueError, "out has no loop over xo"),
        (
            "g[x] = rows[x, 0] + out[x, 0]; rows.compute_at(out, x); g.realize(3)",
            ValueError,
            r"rows.compute_at\(out, x\): g \(line 1\) reads it outside that loop",
        ),
    ],
)
def test_mistake(code, error, message):
    with pytest.raises(error, match=message):
        exec(code, names())
