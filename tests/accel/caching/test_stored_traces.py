"""A trace from disk is used only where tracing would give the same.

A module that is run again has new functions, classes and globals, as it has in a new process.
"""

import sys
import textwrap
import types

import numpy as np
import pytest

from accel import kernel
from accel.caching import disk_cache
from accel.caching.encoding import Decoder, Encoder
from accel.serving import dispatch
from lower import pipeline
from tests.support.oracle import assert_same
from tracer.python import tracing
from tracer.traces.replay import Binding

X = np.linspace(1, 2, 37)
HELPERS = """
import collections, dataclasses, enum
import numpy as np

GAIN = 2.0
Pair = collections.namedtuple("Pair", "low high")

class Mode(enum.IntEnum):
    SLOW = 1
    FAST = 2

@dataclasses.dataclass
class Box:
    value: object
    extra: object = dataclasses.field(default_factory=lambda: 1.0)

class Base:
    def shift(self):
        return 1.0

class Other:
    def shift(self):
        return 5.0

class Model(Base):
    @property
    def scale(self):
        return 3.0

def adder(k):
    return lambda x: x + k

bump = adder(4.0)

def helper(x, by=0.5):
    return np.floor(x * GAIN) + by
"""
MAIN = """
def f(x, model, mode):
    pair, box = h.Pair(x + 1, x * 2), h.Box(h.helper(x))
    y = h.bump(box.value) * model.scale + model.shift() + box.extra + pair.low * mode.value
    return y[1:], pair, isinstance(model, h.Base), mode
"""


@pytest.fixture
def traced(cache_dir, monkeypatch):
    """The names of the functions that have been traced."""
    names, trace = [], dispatch._trace
    monkeypatch.setattr(dispatch, "_trace", lambda f, *a: names.append(f.__name__) or trace(f, *a))
    return names


@pytest.fixture
def load(tmp_path, monkeypatch):
    def run(name, source, **names):
        path, module = tmp_path / f"{name}.py", types.ModuleType(name)
        path.write_text(source := textwrap.dedent(source))
        monkeypatch.setitem(sys.modules, name, module)
        vars(module).update(names, np=np)
        exec(compile(source, str(path), "exec"), vars(module))
        return module

    return run


def test_editing_any_helper_is_seen_and_nothing_else_is_traced_again(load, traced):
    def is_traced(helpers):
        h = load("helpers", helpers)
        f, given = load("main", MAIN, h=h).f, (X, h.Model(), h.Mode.FAST)
        traced.clear()
        want, got = f(*given), kernel(f, strict=True)(*given)
        assert_same(want, got, exact=True)
        assert type(got[1]) is h.Pair and got[3] is h.Mode.FAST
        return bool(traced)

    assert [is_traced(HELPERS), is_traced(HELPERS)] == [True, False]
    for old, new in [
        ("+ by", "- by"),
        ("by=0.5", "by=1.5"),
        ("GAIN = 2.0", "GAIN = 7.0"),
        ("np.floor", "np.ceil"),
        ("adder(4.0)", "adder(6.0)"),
        ("return 3.0", "return 8.0"),
        ("Model(Base)", "Model(Other)"),
        ("lambda: 1.0", "lambda: 2.0"),
        ('"low high"', '"high low"'),
        ("FAST = 2", "FAST = 3"),
    ]:
        assert is_traced(HELPERS.replace(old, new)), new
        assert not is_traced(HELPERS.replace(old, new)), new


def test_helpers_that_no_longer_share_their_globals_or_cells(load, traced):
    scaling = "K = {}\ndef g(x): return x * K\ndef make(k): return (lambda: k), (lambda: k)"
    main = "def f(x): return first(x) + second(x) * one() + other()"
    for shares in "all", "globals", "cells":
        a, b = load("scaling", scaling.format(2.0)), load("scaling", scaling.format(3.0))
        one, other = a.make(4.0)
        second = types.FunctionType(a.g.__code__, vars(b if shares == "cells" else a))
        other = a.make(5.0)[1] if shares == "globals" else other
        f = load("main", main, first=a.g, second=second, one=one, other=other).f
        assert_same(f(X), kernel(f, strict=True)(X), exact=True)
    assert len(traced) == 3


def test_a_class_whose_instances_are_linked_at_run_time(load, traced):
    source = """
    class Task:
        def __init__(self, size, before):
            self.size, self.before = size, before
        def cost(self):
            return self.size * 2

    def f(sizes):
        task, total = None, 0.0
        for size in sizes:
            task = Task(size, task)
        while task is not None:
            total, task = total + task.cost(), task.before
        return total
    """

    def is_traced(then=""):
        exec(then, vars(module := load("main", source)))
        traced.clear()
        assert kernel(module.f, strict=True)(X) == module.f(X)
        return bool(traced)

    assert [is_traced(), is_traced()] == [True, False]
    assert is_traced("Task.cost = lambda self: -self.size")


def test_a_registration_that_is_gone_is_seen(load, traced):
    source = """
    import abc
    class Scaled(abc.ABC): pass
    class Thing: pass
    def f(x, thing): return x * (2 if isinstance(thing, Scaled) else 3)
    """
    for is_registered in True, False, True, False:
        module = load("main", source)
        if is_registered:
            module.Scaled.register(module.Thing)
        given = X, module.Thing()
        assert_same(module.f(*given), kernel(module.f, strict=True)(*given), exact=True)
    assert len(traced) == 2


def test_other_sizes_share_a_trace_unless_the_tracer_would_choose_otherwise(traced):
    def f(a, scale):
        return (a * scale).sum(axis=1)

    def is_traced(a, scale=2.0):
        traced.clear()
        assert_same(f(a, scale), kernel(f, strict=True)(a, scale), exact=True)
        return bool(traced)

    assert is_traced(np.ones((300, 40)))
    assert not is_traced(np.ones((500, 70)), 3.0)
    assert is_traced(np.ones((300, 80))[:, ::2])
    assert is_traced(np.ones((3000, 3)))


def test_what_has_varied_is_remembered_with_the_traces(load, traced):
    def program(gains):
        module = load("main", "def f(x): return x * GAIN")
        fast = kernel(module.f, strict=True)
        traced.clear()
        for module.GAIN in gains:
            assert_same(module.f(X), fast(X), exact=True)
        return len(traced), fast.cache_info().misses

    assert program([2.0]) == (1, 1)
    assert program([2.0, 3.0, 4.0]) == (1, 2)
    assert program([2.0, 3.0, 4.0]) == (0, 2)
    assert program([3.0, 4.0]) == (2, 2)  # not the general trace first


def test_an_error_from_a_stored_trace_has_the_users_line(traced):
    def f(x):
        if x[0] < 0:
            raise ValueError(f"negative: {x[0]}")
        return x + 1

    kernel(f, strict=True)(X)
    with pytest.raises(ValueError, match=r"negative: -1\.0") as caught:
        kernel(f, strict=True)(-X)
    assert traced == ["f"]
    assert "raise ValueError" in str(caught.traceback[-1].statement)


def test_a_damaged_or_missing_entry_of_either_kind_is_made_again(cache_dir, traced):
    def f(x):
        return x * 3 - 1

    kernel(lambda x: x - 1)(X)  # a process's first call makes other entries too
    before = set(cache_dir.glob("*"))
    kernel(f)(X)
    entries = [e for e in set(cache_dir.glob("*")) - before if b"entry" not in e.read_bytes()]
    assert len(entries) >= 2
    for entry in entries[:2]:
        for damage in entry.unlink, lambda entry=entry: entry.write_bytes(entry.read_bytes()[:-9]):
            damage()
            traced.clear()
            for _ in range(2):
                assert_same(f(X), kernel(f, strict=True)(X), exact=True)
            assert traced == ["f"]


RECORD = [("price", "f8"), ("size", "i2"), ("pair", "f4", 2)]


@pytest.mark.parametrize(
    "body, make",
    [
        ("x['price'] * x['size']", lambda _: np.ones(9, RECORD)),
        ("x[x['price'] > 0]", lambda _: np.ones(9, np.dtype(RECORD[:2], align=True))),
        ("x.price * 2 + x.size", lambda _: np.ones(9, RECORD[:1]).view(np.recarray)),
        ("x + np.timedelta64(3, 's') > x[4]", lambda _: np.arange(9).astype("M8[250ms]")),
        ("x * 2 + 1", lambda folder: np.memmap(folder / "data", float, "w+", shape=9)),
        ("x * math.erfc(x[0]) + math.lgamma(x[1])", lambda _: X),
        ("x * sum(TABLE.values()) + ((1, 2) in TABLE)", lambda _: X),
        ("x * 2 + Both().shift()", lambda _: X),
    ],
)
def test_rarer_arrays_guards_and_ops_are_stored_too(body, make, load, traced, tmp_path):
    source = f"""
    import math
    TABLE = {{(1, 2): 3.0}}
    class Base:
        def shift(self): return 1.0
    class Middle(Base): pass
    class Both(Middle):
        def shift(self): return super().shift() * 2
    def f(x): return {body}
    """
    for _ in range(2):
        f, x = load("main", source).f, make(tmp_path)
        assert_same(f(x), kernel(f, strict=True)(x), exact=True)
    assert traced == ["f"]


@pytest.mark.parametrize(
    "dtype",
    [
        np.dtype(RECORD, align=True),
        np.dtype((np.record, RECORD)),
        np.dtype({"names": ["a", "b"], "formats": [">i4", RECORD], "titles": ["A", None]}),
        np.dtype(
            {"names": ["b", "a"], "formats": ["S3", "m8[D]"], "offsets": [9, 1], "itemsize": 16}
        ),
        np.dtype("q"),
    ],
)
def test_a_dtype_comes_back_whole(dtype):
    encoder = Encoder(assert_same)
    row = encoder.value(dtype)
    again = Decoder(assert_same, Binding((), {}), *encoder.finish()).value(row)
    assert again.__reduce__() == dtype.__reduce__() and again.type is dtype.type


def test_dtypes_that_are_equal_but_not_alike(cache_dir):
    def f(x):
        return np.concatenate([x, x])[::2].copy(), x.copy()

    plain, fast = np.dtype(RECORD[:2]), kernel(f)
    noted = [np.dtype(each, metadata={"unit": "m"}) for each in (plain, float)]
    for dtype in plain, (np.record, plain), float, *noted:
        x = np.ones(5, dtype)
        for _ in range(20):  # the later calls take the native entry
            got = fast(x)[1], kernel(f)(x)[1]
            assert all(each.dtype.__reduce__() == x.dtype.__reduce__() for each in got)


def test_keys_that_are_equal_but_of_other_types(cache_dir):
    def f(x, table):
        return x + sum(a + b for a, b in table)

    with np.printoptions(legacy="1.25"), np.errstate(over="ignore"):
        for kind in int, np.uint8:
            table = {(kind(200), kind(100)): None}
            assert_same(f(X, table), kernel(f)(X, table), exact=True)


def test_a_break_that_an_edit_adds_is_seen_beyond_a_stored_one(load, traced):
    source = "import zlib\ndef f(x):\n zlib.crc32(x)\n return g(x * 2 + 1) * 2 + 1\n"
    for body, breaks in ("x", 1), ("x + zlib.adler32(x)", 2):
        f = load("main", f"{source}def g(x): return {body}").f
        fast = kernel(f)
        assert_same(f(X), fast(X), exact=True)
        assert len(fast.dispatcher.regions.tallied()) == breaks


def test_what_cannot_be_encoded_is_not_stored(traced):
    noted = np.dtype(float, metadata={"unit": "m"})

    def f(x):
        return x * noted.itemsize

    for _ in range(2):
        assert_same(f(X), kernel(f, strict=True)(X), exact=True)
    assert traced == ["f", "f"]


def test_the_key_covers_the_tracer(monkeypatch):
    monkeypatch.setattr(disk_cache, "_source_digest", lambda roots: roots)
    roots = disk_cache._compiler_identity.__wrapped__()[-1]
    assert all(module.__file__.startswith(roots) for module in (dispatch, pipeline, tracing))


def test_the_same_bits_cold_warm_and_with_no_cache(run_script, cache_dir):
    """Other calls come first in the cache, and a warm process loads none of the compiler."""
    source = """
    import os

    @kernel(cache=os.environ["CACHE"] == "1")
    def f(a, power):
        total = (np.tanh(a) ** power).sum(axis=1)
        print(end="")
        return (np.exp(total / 9) * total).sum(), a[1:]

    a = np.random.default_rng(0).random((3000, 9))
    for rows, columns, power in eval(os.environ["CALLS"]):
        print(f(a[:rows, :columns].copy(), power)[0].hex())
    heavy = "lower.cpu.llvm", "lower.pipeline", "tracer.python.tracing", "tracer.arrays"
    print(any(name in sys.modules for name in heavy))
    """
    calls = "(3000, 3, 3), (2000, 4, 2)"
    run_script(source, CACHE="1", CALLS="(2000, 4, 2), (3000, 3, 3)")
    none, cold, warm = (run_script(source, CACHE=cache, CALLS=calls) for cache in "011")
    assert none[:-1] == cold[:-1] == warm[:-1]
    assert warm[-1] == "False" or sys.platform != "linux"
